#pragma once

#include <cfloat>

#include "onefold/dtype.h"

namespace onefold::conform {

struct FloatFormat {
  double epsilon;
  double smallest_normal;
  double largest;

  constexpr double smallest() const { return smallest_normal * epsilon; }
};

/// `dtype` is floating-point.
constexpr FloatFormat format_of(DType dtype) {
  if (dtype == DType::float16) return {0x1p-10, 0x1p-14, 65504};
  if (dtype == DType::bfloat16) return {0x1p-7, FLT_MIN, 0x1.fep127};
  if (dtype == DType::float32) return {FLT_EPSILON, FLT_MIN, FLT_MAX};
  return {DBL_EPSILON, DBL_MIN, DBL_MAX};
}

}  // namespace onefold::conform
