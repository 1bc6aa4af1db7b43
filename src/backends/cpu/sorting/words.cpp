#include "backends/cpu/sorting/words.h"

#include <algorithm>

#ifdef ONEFOLD_HAS_HIGHWAY
#include <hwy/contrib/sort/vqsort.h>
#include <hwy/targets.h>

#include <atomic>

#include "core/per_thread.h"
#endif

namespace onefold::sorting {
namespace {

template <class Word>
void sort(Word* words, std::int64_t count) {
#ifdef ONEFOLD_HAS_HIGHWAY
  // Highway 1.0.3 makes a system call for the seed of each sort. Without AVX2's masked stores, it also rewrites bytes
  // past the end.
  constexpr std::int64_t least_worth_a_seed = 32;
  static const bool has_avx2 = (hwy::SupportedTargets() & HWY_AVX2) != 0;
  if (count >= least_worth_a_seed && has_avx2) return per_thread<hwy::Sorter>()(words, count, hwy::SortAscending());
#endif
  std::sort(words, words + count);
}

}  // namespace

void sort_words(std::int32_t* words, std::int64_t count) { sort(words, count); }
void sort_words(std::int64_t* words, std::int64_t count) { sort(words, count); }

void allow_avx512([[maybe_unused]] bool allowed) {
#ifdef ONEFOLD_HAS_HIGHWAY
  static std::atomic<bool> is_allowed = true;
  // Better targets have lower bits.
  if (is_allowed.exchange(allowed) != allowed) hwy::DisableTargets(allowed ? 0 : HWY_AVX2 - 1);
#endif
}

}  // namespace onefold::sorting
