#include <immintrin.h>

#include "backends/cpu/contraction/packing_loops.h"
#include "backends/cpu/x86/packing.h"

namespace onefold::x86 {
namespace {

// The forms with a full mask are used, since GCC takes the plain ones to read an undefined vector.
struct Lanes {
  using Vector = __m512;
  using Mask = __mmask16;
  using Indices = __m512i;

  static Mask mask_of(unsigned bits) { return static_cast<Mask>(bits); }
  static Indices indices_at(const std::int32_t* places) { return _mm512_loadu_si512(places); }
  static Vector load(const std::byte* from) { return _mm512_loadu_ps(from); }
  static Vector load(const std::byte* from, Mask mask) { return _mm512_maskz_loadu_ps(mask, from); }
  static void store(std::byte* to, Vector x) { _mm512_storeu_ps(to, x); }
  static Vector permute(Vector others, Mask taken, Indices indices, Vector x) {
    return _mm512_mask_permutexvar_ps(others, taken, indices, x);
  }

  /// Takes each quarter of the four vectors as one element.
  [[gnu::always_inline]] static void transpose_quarters(Vector& a, Vector& b, Vector& c, Vector& d) {
    const auto even = [](Vector x, Vector y) { return _mm512_maskz_shuffle_f32x4(0xffff, x, y, 0x88); };
    const auto odd = [](Vector x, Vector y) { return _mm512_maskz_shuffle_f32x4(0xffff, x, y, 0xdd); };
    const Vector halves[] = {even(a, b), even(c, d), odd(a, b), odd(c, d)};
    a = even(halves[0], halves[1]);
    b = even(halves[2], halves[3]);
    c = odd(halves[0], halves[1]);
    d = odd(halves[2], halves[3]);
  }

  [[gnu::always_inline]] static void transpose(Vector (&x)[16]) {
    const auto low = [](Vector a, Vector b) { return _mm512_maskz_unpacklo_ps(0xffff, a, b); };
    const auto high = [](Vector a, Vector b) { return _mm512_maskz_unpackhi_ps(0xffff, a, b); };
#pragma GCC unroll 4
    for (int i = 0; i < 16; i += 4) {
      const Vector pairs[] = {low(x[i], x[i + 2]), low(x[i + 1], x[i + 3]), high(x[i], x[i + 2]),
                              high(x[i + 1], x[i + 3])};
      x[i] = low(pairs[0], pairs[1]);
      x[i + 1] = high(pairs[0], pairs[1]);
      x[i + 2] = low(pairs[2], pairs[3]);
      x[i + 3] = high(pairs[2], pairs[3]);
    }
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) transpose_quarters(x[i], x[i + 4], x[i + 8], x[i + 12]);
  }

  [[gnu::always_inline]] static void transpose(Vector (&x)[8]) {
#pragma GCC unroll 4
    for (int i = 0; i < 8; i += 2) {
      const Vector first = _mm512_maskz_shuffle_ps(0xffff, x[i], x[i + 1], 0x44);
      x[i + 1] = _mm512_maskz_shuffle_ps(0xffff, x[i], x[i + 1], 0xee);
      x[i] = first;
    }
#pragma GCC unroll 2
    for (int i = 0; i < 2; ++i) transpose_quarters(x[i], x[i + 2], x[i + 4], x[i + 6]);
  }
};

void interleave(const std::byte* from, std::int64_t stride, std::int64_t lines, std::int64_t words, std::byte* to,
                std::int64_t to_stride) {
  const std::int64_t last = (lines - 1) / 16 * 16;
  const auto tail = Lanes::mask_of((1U << (lines - last)) - 1);
  for (; words > 0; --words, from += 2 * stride, to += to_stride) {
    for (std::int64_t j = 0; j <= last; j += 16) {
      const auto widened = [&](const std::byte* row) {
        const __m256i elements = _mm256_maskz_loadu_epi16(j == last ? tail : 0xffff, row + 2 * j);
        return reinterpret_cast<__v16su>(_mm512_maskz_cvtepu16_epi32(0xffff, elements));
      };
      Lanes::store(to + 4 * j, reinterpret_cast<__m512>(widened(from) | widened(from + stride) << 16));
    }
  }
}

int lowest_exponent(const std::byte* from, std::int64_t stride, std::int64_t lines, std::int64_t words) {
  // Doubling drops the sign, and negating then turns the smallest magnitude but 0 into the largest number.
  __v32hu largest{};
  const auto take = [&](__m512 bits) __attribute__((always_inline)) {
    const __v32hu negated = -(reinterpret_cast<__v32hu>(bits) << 1);
    largest = negated > largest ? negated : largest;
  };
  const std::int64_t whole = words / 16 * 64;
  const auto tail = Lanes::mask_of((1U << words % 16) - 1);
  for (; lines > 0; --lines, from += stride) {
#pragma GCC unroll 4
    for (std::int64_t at = 0; at < whole; at += 64) take(Lanes::load(from + at));
    if (tail != 0) take(Lanes::load(from + whole, tail));
  }
  std::uint16_t most = 1;
  for (int i = 0; i < 32; ++i) most = largest[i] > most ? largest[i] : most;
  return (0x10000 - most) >> 8;
}

}  // namespace

const contraction::Packers avx512_packers = contraction::packers_of<Lanes>;
const contraction::PairRoutines avx512_pairs{interleave, lowest_exponent};

}  // namespace onefold::x86
