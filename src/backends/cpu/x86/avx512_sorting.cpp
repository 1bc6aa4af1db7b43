#include <immintrin.h>

#include "backends/cpu/sorting/kernel_loops.h"
#include "backends/cpu/x86/sorting.h"
#include "backends/cpu/x86/transpose.h"

namespace onefold::x86 {
namespace {

struct Lanes {
  static constexpr int bytes = 64;

  template <class Vector>
  static Vector in_register(Vector x) {
    asm("" : "+v"(x));
    return x;
  }

  template <class Vector>
  static bool any(Vector x) {
    return _mm512_test_epi32_mask(__m512i(x), __m512i(x)) != 0;
  }

  template <class Vector>
  static std::int64_t first_byte(Vector x) {
    return static_cast<std::int64_t>(_tzcnt_u64(_mm512_movepi8_mask(__m512i(x))));
  }

  static auto unordered(__m512 a, __m512 b) { return _mm512_movm_epi32(_mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q)); }
  static auto unordered(__m512d a, __m512d b) { return _mm512_movm_epi64(_mm512_cmp_pd_mask(a, b, _CMP_UNORD_Q)); }
};

/// Swaps the blocks of `Step` words that lie off the diagonals of a square, and then smaller ones.
template <int Step, class Vector, int... Lane>
[[gnu::always_inline]] inline void transpose_square(Vector* v, std::integer_sequence<int, Lane...> all) {
  constexpr int side = sizeof...(Lane);
#pragma GCC unroll 16
  for (int i = 0; i < side; ++i) {
    if ((i & Step) != 0) continue;
    const Vector a = v[i], b = v[i + Step];
    v[i] = __builtin_shufflevector(a, b, ((Lane & Step) != 0 ? side + Lane - Step : Lane)...);
    v[i + Step] = __builtin_shufflevector(a, b, ((Lane & Step) != 0 ? side + Lane : Lane + Step)...);
  }
  if constexpr (Step > 1) transpose_square<Step / 2>(v, all);
}

/// One side of the block is a vector's length. The last square steps back over the one before it.
template <class Word>
void transpose_strip(const Transposition block) {
  using Vector [[gnu::vector_size(Lanes::bytes)]] = Word;
  constexpr std::int64_t side = Lanes::bytes / sizeof(Word), size = sizeof(Word);
  const bool is_wide = block.lines == side;
  const std::int64_t last = (is_wide ? block.length : block.lines) - side;
  for (std::int64_t next = 0; next < last + side; next += side) {
    const std::int64_t at = next < last ? next : last;
    const std::byte* from = block.from + at * (is_wide ? size : block.from_stride);
    std::byte* to = block.to + at * (is_wide ? block.to_stride : size);
    Vector v[side];
#pragma GCC unroll 16
    for (int i = 0; i < side; ++i, from += block.from_stride) {
      std::memcpy(&v[i], from, sizeof(Vector));
      if (is_wide) __builtin_prefetch(from + 2 * Lanes::bytes);
    }
    transpose_square<side / 2>(v, std::make_integer_sequence<int, side>());
#pragma GCC unroll 16
    for (int i = 0; i < side; ++i, to += block.to_stride) {
      std::memcpy(to, &v[i], sizeof(Vector));
      if (!is_wide) __builtin_prefetch(to + 3 * Lanes::bytes);
    }
  }
}

void transpose(const Transposition& block, int word_bytes) {
  const std::int64_t shorter = block.lines < block.length ? block.lines : block.length;
  if (shorter * word_bytes != Lanes::bytes) return transpose_words(block, word_bytes);
  word_bytes == 4 ? transpose_strip<std::int32_t>(block) : transpose_strip<std::int64_t>(block);
}

}  // namespace

constinit const sorting::Kernels avx512_sorting = sorting::kernels_for<Lanes>(transpose);

}  // namespace onefold::x86
