// The weights with which interpolation mixes the elements around a place on an axis.
#pragma once

#include <vector>

#include "onefold/ops/arithmetic.h"

namespace onefold::ops {

struct Neighbour {
  int offset;  ///< From the last element that is not beyond the place.
  Tensor weight;
};

/// Keys's cubic convolution, for a place that is `fraction` beyond an element.
inline std::vector<Neighbour> cubic_neighbours(const Tensor& fraction) {
  constexpr double a = -0.75;
  const auto inner = [&](const Tensor& distance) { return ((a + 2) * distance - (a + 3)) * square(distance) + 1; };
  const auto outer = [&](const Tensor& beyond_one) { return a * beyond_one * square(1 - beyond_one); };
  // The outer weights are negative. Coming first, they keep the partial sums from overflowing.
  return {{-1, outer(fraction)}, {2, outer(1 - fraction)}, {0, inner(fraction)}, {1, inner(1 - fraction)}};
}

}  // namespace onefold::ops
