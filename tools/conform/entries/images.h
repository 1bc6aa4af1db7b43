// Operands for the operators that have spatial axes.
#pragma once

#include "vocabulary.h"

namespace onefold::conform {

/// The case's shape as [batch, 2 channels, `rank` spatial sizes].
inline Dims image(const Dims& s, int rank) {
  Dims shape{s.size() > 2 ? s[0] : 1, 2};
  if (rank > 2) shape.push_back(3);
  if (rank > 1) shape.push_back(rows(s));
  shape.push_back(last(s));
  if (s.contains(0)) {  // only a batch may be empty
    for (std::int64_t& size : shape) size = size == 0 ? 4 : size;
    shape[0] = 0;
  }
  return shape;
}

inline Shapes an_image(int rank, const Values& values = small) {
  return [=](const Dims& s) { return Operands{{image(s, rank), values}}; };
}

}  // namespace onefold::conform
