#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace onefold::testing {

/// The error in units of the last place. A wrong sign, or a NaN on one side only, is an infinite error.
template <class T>
double ulps(T got, long double want) {
  using Limits = std::numeric_limits<T>;
  const auto rounded = static_cast<T>(want);
  if (std::isnan(want) || std::isnan(got)) return std::isnan(want) == std::isnan(got) ? 0 : Limits::infinity();
  if (std::signbit(got) != std::signbit(want)) return Limits::infinity();
  if (got == rounded && std::isinf(got)) return 0;
  // Infinity counts as the number after the largest.
  const long double value = std::isinf(got) ? std::copysign(std::ldexp(1.0L, Limits::max_exponent), got) : got;
  const int exponent = std::max(want == 0 ? INT32_MIN : std::ilogb(want), Limits::min_exponent - 1);
  return static_cast<double>(std::abs(value - want) / std::ldexp(1.0L, exponent - Limits::digits + 1));
}

}  // namespace onefold::testing
