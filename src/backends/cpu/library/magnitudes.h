// How near to the ends of their range the elements of a matrix are.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "backends/cpu/library/fortran.h"

namespace onefold {

/// The largest magnitude among the real and imaginary parts, or NaN if one is NaN.
template <class T>
fortran::Real<T> largest_part(const T* elements, std::int64_t count) {
  using Real = fortran::Real<T>;
  using Word = std::conditional_t<std::is_same_v<Real, float>, std::int32_t, std::int64_t>;
  const auto* parts = reinterpret_cast<const Real*>(elements);
  Word largest = 0;
  for (std::int64_t i = 0; i < (std::is_same_v<T, Real> ? count : 2 * count); ++i) {
    largest = std::max(largest, std::bit_cast<Word>(std::abs(parts[i])));
  }
  return std::bit_cast<Real>(largest);
}

/// Whether an element is so small that its square underflows, but is not 0.
template <class T>
bool has_tiny_element(const T* elements, std::int64_t count) {
  const auto tiny = std::sqrt(std::numeric_limits<fortran::Real<T>>::min());
  return std::any_of(elements, elements + count, [&](const T& x) { return x != T(0) && largest_part(&x, 1) < tiny; });
}

/// An even power of two that moves elements of up to `largest` away from the ends of the range. It is 1 elsewhere.
template <class Real>
Real rescaling(Real largest) {
  if (largest > std::numeric_limits<Real>::max() * 0x1p-20F) return 0x1p-20;
  return largest > 0 && largest < std::numeric_limits<Real>::min() * 0x1p40F ? 0x1p64 : 1;
}

template <class T, class Factor>
void scale(T* elements, std::int64_t count, Factor factor, std::int64_t step = 1) {
  if (factor == Factor(1)) return;
  for (std::int64_t i = 0; i < count; ++i) elements[i * step] *= factor;
}

}  // namespace onefold
