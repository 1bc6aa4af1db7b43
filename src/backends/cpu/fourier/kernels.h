// The vector code of Fourier transforms. It works on a *block*: several lines of one length, one to each lane. A term
// of a block is a vector of real parts and then one of imaginary parts, so no butterfly shuffles.
#pragma once

#include <cstddef>
#include <cstdint>

namespace onefold::fourier {

/// A length with a larger prime factor is cheaper by Bluestein's algorithm.
inline constexpr int largest_radix = 61;

/// Real numbers in memory. Strides are in bytes.
struct Part {
  std::byte* data;
  std::int64_t line_stride;
  std::int64_t stride;
};

/// Complex numbers in memory. A kernel takes no more lines than a vector has lanes.
struct Lines {
  Part real;
  Part imag;  ///< Without data, it reads as zeros and is not written.
  std::int64_t count;
  std::int64_t length;
};

/// Whether each imaginary part follows its real part. It is static, so that each instruction set has its own copy.
static constexpr bool is_interleaved(const Lines& x, std::int64_t real_bytes) {
  return x.imag.data == x.real.data + real_bytes && x.imag.stride == x.real.stride &&
         x.imag.line_stride == x.real.line_stride;
}

/// Joins each `radix` consecutive transforms of `span` terms into one, in place: a decimation in time, with sign -1.
struct Pass {
  int radix;
  std::int64_t span;
  const std::byte* twiddles;  ///< `radix - 1` for each term of the span. Null if that is 1.
  const std::byte* roots;     ///< For an odd radix: exp(2 pi i p q / radix), for p and q from 1 to radix / 2.
};

/// Entries 2j and 2j + 1 say which vectors of a block hold the parts of term j.
using Slots = const std::int32_t*;

/// Those of one instruction set and one dtype. `factors` are complex numbers, one for each term.
struct Kernels {
  int lanes;
  int real_bytes;

  /// Lanes without a line get any values.
  void (*load)(const Lines& from, std::byte* block, Slots slots);
  void (*store)(const std::byte* block, double scale, const Lines& to);
  void (*butterflies)(const Pass& pass, std::byte* block, std::int64_t length);
  /// to[slots[j]] = from[j] * factors[j] * lane_factors[j], where the last is a block, or null for ones.
  void (*multiply)(const std::byte* from, const std::byte* factors, const std::byte* lane_factors, std::int64_t length,
                   std::byte* to, Slots slots);
  /// Goes between the spectrum of 2 * half reals and that of the same taken as pairs. With a as term k, b as the
  /// conjugate of term half - k, and t = (a - b) * factors[k], they become a + b + t and the conjugate of a + b - t.
  void (*untangle)(std::byte* block, Slots slots, const std::byte* factors, std::int64_t half);
  /// The same where the lanes hold consecutive terms of one line, and `high` has the partners of `low` in reverse
  /// order. Each factor is also multiplied by the one term `lane_factors`.
  void (*untangle_across)(std::byte* low, std::byte* high, const std::byte* factors, const std::byte* lane_factors,
                          std::int64_t length);

  std::int64_t term_bytes() const { return std::int64_t{2} * lanes * real_bytes; }
};

struct KernelSet {
  Kernels float32, float64;
};

extern const KernelSet portable_kernels;

}  // namespace onefold::fourier
