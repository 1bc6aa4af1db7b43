// The composite that every Fourier transform comes down to, which the CPU takes whole.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>

namespace onefold {

enum class FourierKind : std::uint8_t {
  complex,
  from_real,  ///< Gives the first length / 2 + 1 terms. The others are their conjugates.
  to_real,    ///< Takes those terms, and ignores the imaginary part of each that is its own conjugate.
};

/// y[k] = scale * (the sum over j of x[j] * exp(sign * 2 pi i j k / length)).
///
/// These are the attributes of "fourier_transform". Its inputs are the real parts and, unless they are 0, the imaginary
/// parts, as [outer, terms, inner]. Its result is the same with a last axis for the two parts, unless it is real.
struct FourierProblem {
  FourierKind kind;
  std::int64_t length;
  std::int64_t sign;
  double scale;

  static FourierProblem of(std::span<const std::int64_t> attributes) {
    return {static_cast<FourierKind>(attributes[0]), attributes[1], attributes[2],
            std::bit_cast<double>(attributes[3])};
  }
  std::array<std::int64_t, 4> attributes() const {
    return {static_cast<std::int64_t>(kind), length, sign, std::bit_cast<std::int64_t>(scale)};
  }

  std::int64_t input_terms() const { return kind == FourierKind::to_real ? length / 2 + 1 : length; }
  std::int64_t result_terms() const { return kind == FourierKind::from_real ? length / 2 + 1 : length; }
};

/// Whether `length` has no prime factor over `largest`.
constexpr bool is_smooth(std::int64_t length, std::int64_t largest) {
  for (std::int64_t factor = 2; factor <= largest; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

/// The length of the cyclic convolution by which Bluestein's algorithm transforms `length` terms. Its factors are
/// small.
constexpr std::int64_t convolution_length(std::int64_t length) {
  std::int64_t best = INT64_MAX;
  for (std::int64_t candidate : {1, 3, 5, 7, 9, 15}) {
    while (candidate < 2 * length - 1) candidate *= 2;
    best = std::min(best, candidate);
  }
  return best;
}

}  // namespace onefold
