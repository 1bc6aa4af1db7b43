#include "backends/cpu/sorting/words.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "core/allocator.h"

#ifdef ONEFOLD_HAS_HIGHWAY
#include <hwy/contrib/sort/vqsort.h>
#include <hwy/targets.h>

#include <atomic>

#include "core/per_thread.h"
#endif

namespace onefold::sorting {
namespace {

template <class Word>
void sort_in_network(const WordKernels<Word>& loops, Transposer transpose, Word* words, std::int64_t count) {
  constexpr std::int64_t size = sizeof(Word);
  const auto padded =
      static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::max(count, network_unit * loops.lanes)));
  const std::int64_t vectors = padded / loops.lanes;
  const Allocation scratch(2 * padded * size);
  auto* const first = reinterpret_cast<Word*>(scratch.data());
  std::copy_n(words, count, first);
#pragma omp simd
  for (std::int64_t i = count; i < padded; ++i) first[i] = std::numeric_limits<Word>::max();
  loops.sort_across(first, vectors);
  transpose({scratch.data(), loops.lanes * size, scratch.data() + padded * size, vectors * size, vectors, loops.lanes},
            size);
  std::copy_n(first + padded, count, words);
}

template <class Word>
void sort(const WordKernels<Word>& loops, Transposer transpose, Word* words, std::int64_t count) {
  // With more lanes, the network stays ahead of a quicksort for longer.
  const std::int64_t lanes = loops.lanes;
  if (count < 12) return std::sort(words, words + count);
  const bool needs_little_padding = 10 * count >= 7 * static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(count));
  if (count <= (needs_little_padding ? 8 * lanes : 8) * lanes * lanes)
    return sort_in_network(loops, transpose, words, count);
#ifdef ONEFOLD_HAS_HIGHWAY
  // Without AVX2's masked stores, Highway 1.0.3 rewrites bytes past the end.
  static const bool has_avx2 = (hwy::SupportedTargets() & HWY_AVX2) != 0;
  if (has_avx2) return per_thread<hwy::Sorter>()(words, count, hwy::SortAscending());
#endif
  std::sort(words, words + count);
}

}  // namespace

void sort_words(const Kernels& kernels, std::int32_t* words, std::int64_t count) {
  sort(kernels.narrow, kernels.transpose, words, count);
}

void sort_words(const Kernels& kernels, std::int64_t* words, std::int64_t count) {
  sort(kernels.wide, kernels.transpose, words, count);
}

void allow_avx512([[maybe_unused]] bool allowed) {
#ifdef ONEFOLD_HAS_HIGHWAY
  static std::atomic<bool> is_allowed = true;
  // Better targets have lower bits.
  if (is_allowed.exchange(allowed) != allowed) hwy::DisableTargets(allowed ? 0 : HWY_AVX2 - 1);
#endif
}

}  // namespace onefold::sorting
