#pragma once

#include <complex>
#include <vector>

#include "backends/cpu/fourier/kernels.h"

namespace onefold::fourier {

using Complex = std::complex<double>;

/// exp(2 pi i k / n). It is exact at quarter turns.
Complex root_of_unity(std::int64_t k, std::int64_t n);

/// Complex numbers in the kernels' dtype, aligned as their vectors are.
class Factors {
 public:
  Factors() = default;
  /// `count` of them, from `value(j)`.
  template <class Value>
  Factors(const Kernels& kernels, std::int64_t count, const Value& value, int lanes = 1) : Factors(kernels, count) {
    for (std::int64_t j = 0; j < count; ++j) set(j, lanes, value(j));
  }

  const std::byte* data() const { return reinterpret_cast<const std::byte*>(lines_.data()); }
  std::byte* data() { return reinterpret_cast<std::byte*>(lines_.data()); }

 private:
  struct alignas(64) CacheLine {
    std::byte bytes[64];
  };

  Factors(const Kernels& kernels, std::int64_t count);
  /// With several lanes they form a block, and `j` goes along its lanes first.
  void set(std::int64_t j, int lanes, Complex value);

  std::vector<CacheLine> lines_;
  int real_bytes_ = 0;
};

/// exp(sign * 2 pi i k / n), as products from two tables of about sqrt(n) entries.
class Roots {
 public:
  Roots() = default;
  Roots(std::int64_t n, std::int64_t sign);

  /// Writes `count` of them in the kernels' dtype, for k from `first` on, `step` apart, and below n.
  void write(const Kernels& kernels, std::int64_t first, std::int64_t step, std::int64_t count, std::byte* to) const;

 private:
  template <class T>
  void write(std::int64_t first, std::int64_t step, std::int64_t count, T* to) const;

  int fine_bits_ = 0;
  std::vector<Complex> fine_, coarse_;
};

}  // namespace onefold::fourier
