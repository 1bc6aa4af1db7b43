#include "backends/cpu/sorting/long_rows.h"

#include <limits>
#include <vector>

#include "backends/cpu/sorting/counting.h"
#include "backends/cpu/sorting/words.h"
#include "core/allocator.h"
#include "runtime/parallel.h"

namespace onefold::sorting {
namespace {

/// Each thread reads the whole row, so more gain little.
constexpr int most_parts = 16;
constexpr std::int64_t least_part_length = 16384;
constexpr std::int64_t samples_per_part = 256;

/// Sorts the words of a row: its keys, or with a `packing`, those and its positions.
template <class Word>
class RowSorter {
 public:
  RowSorter(const Order& order, const Row& source, const Packing* packing)
      : order_(order), source_(source), packing_(packing) {}

  /// Calls `finish(words, count)` on each sorted part. Returns what `WordKernels::encode` does.
  template <class Finish>
  bool sort(Word* words, int threads, const Finish& finish) const {
    const auto parts =
        static_cast<int>(std::min<std::int64_t>({threads, most_parts, source_.length / least_part_length}));
    if (parts <= 1) {
      const bool met = order_.encode(source_, words);
      pack(words, 0, source_.length);
      sort_words(order_.kernels(), words, source_.length);
      finish(words, source_.length);
      return met;
    }
    const std::vector<Word> lows = least_words(parts);
    bool met = false;
    parallel_for(std::ssize(lows), parts, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t part = begin; part < end; ++part) {
        Word* const first = words + (part == 0 ? 0 : count_below(lows[part]));
        const Word high = part + 1 < std::ssize(lows) ? lows[part + 1] - 1 : std::numeric_limits<Word>::max();
        Word* last = first;
        const bool has_met = extract(lows[part], high, last);
        if (part == 0) met = has_met;
        sort_words(order_.kernels(), first, last - first);
        finish(first, last - first);
      }
    });
    return met;
  }

 private:
  void pack([[maybe_unused]] Word* keys, [[maybe_unused]] std::int64_t first,
            [[maybe_unused]] std::int64_t count) const {
    if constexpr (sizeof(Word) == 8) {
      if (packing_ != nullptr) order_.kernels().pack(keys, count, *packing_, first, 0);
    }
  }

  /// Where up to `parts` ranges of words begin, which have about equal shares of the row.
  std::vector<Word> least_words(int parts) const {
    std::vector<Word> samples(parts * samples_per_part);
    for (std::uint64_t i = 0; i < samples.size(); ++i) {
      constexpr std::uint64_t scrambler = 0x9e3779b97f4a7c15;  // even steps could meet a period of the data
      const auto position = static_cast<std::int64_t>(static_cast<__uint128_t>(i * scrambler) * source_.length >> 64);
      order_.encode(source_.part(position, position + 1), &samples[i]);
      // Ties must stay in one part.
      pack(&samples[i], packing_ != nullptr && packing_->is_exact ? position : 0, 1);
    }
    sort_words(order_.kernels(), samples.data(), std::ssize(samples));
    std::vector<Word> lows{std::numeric_limits<Word>::min()};
    for (int part = 1; part < parts; ++part) {
      if (const Word low = samples[part * samples_per_part]; low > lows.back()) lows.push_back(low);
    }
    return lows;
  }

  std::int64_t count_below(Word bound) const {
    std::int64_t below = 0;
    order_.for_each_chunk<Word>(source_, [&](Word* keys, std::int64_t first, int count) {
      pack(keys, first, count);
      below += order_.loops<Word>().count_below(keys, count, bound);
    });
    return below;
  }

  /// Appends the words in [low, high].
  bool extract(Word low, Word high, Word*& end) const {
    std::array<std::uint16_t, chunk_length> places;
    return order_.for_each_chunk<Word>(source_, [&](Word* keys, std::int64_t first, int count) {
      pack(keys, first, count);
      const int found = order_.loops<Word>().find_within(keys, count, low, high, places.data());
      end = std::transform(places.data(), places.data() + found, end, [&](int place) { return keys[place]; });
    });
  }

  const Order& order_;
  const Row& source_;
  const Packing* packing_;
};

template <class Word>
bool sort_keys(const Order& order, const Row& source, std::byte* result, int threads) {
  const bool fits = order.size() == sizeof(Word);
  const Allocation scratch = fits ? Allocation() : Allocation(source.length * sizeof(Word));
  auto* const words = reinterpret_cast<Word*>(fits ? result : scratch.data());
  return RowSorter<Word>(order, source, nullptr).sort(words, threads, [&](const Word* keys, std::int64_t count) {
    if (!fits || changes_bits(order.format())) order.decode(keys, count, result + (keys - words) * order.size());
  });
}

}  // namespace

void sort_values(const Order& order, const Row& source, std::byte* result, int threads) {
  bool met = false;
  if (const std::optional<KeyRange> range = range_for_counting(order, source)) {
    met = count_values(order, source, *range, result, threads);
  } else {
    met = (order.size() == 8 ? sort_keys<std::int64_t> : sort_keys<std::int32_t>)(order, source, result, threads);
  }
  if (met) order.restore_equals(source, {result, order.size(), source.length});
}

void sort_positions(const Order& order, const Row& source, std::int64_t* result, int threads) {
  if (const std::optional<KeyRange> range = range_for_counting(order, source))
    return count_positions(order, source, *range, result, threads);
  const Packing packing =
      order.size() == 8 ? order.packing(source.length, order.range_of(source)) : order.packing(source.length);
  RowSorter<std::int64_t>(order, source, &packing).sort(result, threads, [&](std::int64_t* words, std::int64_t count) {
    if (!packing.is_exact) order.resolve_ties(source, words, count, packing);
    order.kernels().unpack(words, count, packing.position_bits);
  });
}

}  // namespace onefold::sorting
