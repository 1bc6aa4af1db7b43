#include "backends/cpu/sorting/selection.h"

#include <bit>
#include <limits>
#include <vector>

#include "backends/cpu/sorting/long_rows.h"
#include "backends/cpu/sorting/words.h"
#include "core/allocator.h"
#include "runtime/parallel.h"

namespace onefold::sorting {
namespace {

constexpr std::int64_t least_part_length = 65536;

std::int64_t group_count(std::int64_t wanted) {
  return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::max<std::int64_t>(2 * wanted, 64)));
}

/// A key that at least `wanted` of the row's do not exceed, and usually few more. The row is dealt out to groups, and
/// that many groups have such a key as their least.
template <class Word>
Word threshold_of(const Order& order, const Row& source, std::int64_t wanted) {
  const std::int64_t mask = group_count(wanted) - 1;
  std::vector<Word> minima(mask + 1, std::numeric_limits<Word>::max());
  order.for_each_chunk<Word>(source, [&](const Word* keys, std::int64_t first, int count) {
    order.loops<Word>().fold_minima(keys, count, &minima[first & mask], mask);
  });
  sort_words(order.kernels(), minima.data(), mask + 1);
  return minima[wanted - 1];
}

/// Ascending positions in [begin, end), among which the first `wanted` of that part are.
template <class Word>
std::vector<std::int64_t> candidates(const Order& order, const Row& source, std::int64_t begin, std::int64_t end,
                                     std::int64_t wanted) {
  const Row part = source.part(begin, end);
  const Word threshold = threshold_of<Word>(order, part, wanted), least = std::numeric_limits<Word>::min();
  std::vector<std::int64_t> positions;
  positions.reserve(2 * wanted);
  std::array<std::uint16_t, chunk_length> places;
  std::int64_t ties = 0;  // later ones than these cannot be wanted
  order.for_each_chunk<Word>(part, [&](const Word* keys, std::int64_t first, int count) {
    if (ties >= wanted && threshold == least) return;
    const int found =
        order.loops<Word>().find_within(keys, count, least, ties < wanted ? threshold : threshold - 1, places.data());
    for (int i = 0; i < found; ++i) {
      if (keys[places[i]] < threshold || ties++ < wanted) positions.push_back(begin + first + places[i]);
    }
  });
  return positions;
}

}  // namespace

void select_positions(const Order& order, const Row& source, std::int64_t wanted, std::int64_t* result, int threads) {
  const std::int64_t least_length = 2 * group_count(wanted);
  if (source.length < least_length) {
    const Allocation all(source.length * 8);
    auto* const positions = reinterpret_cast<std::int64_t*>(all.data());
    sort_positions(order, source, positions, threads);
    std::copy_n(positions, wanted, result);
    return;
  }
  const std::int64_t parts =
      std::clamp<std::int64_t>(source.length / std::max(8 * least_length, least_part_length), 1, threads);
  std::vector<std::vector<std::int64_t>> found(parts);
  parallel_for(parts, static_cast<int>(parts), [&](std::int64_t begin, std::int64_t end) {
    const auto find = order.size() == 8 ? candidates<std::int64_t> : candidates<std::int32_t>;
    for (std::int64_t i = begin; i < end; ++i)
      found[i] = find(order, source, source.length * i / parts, source.length * (i + 1) / parts, wanted);
  });
  std::vector<std::int64_t>& positions = found[0];
  for (std::int64_t i = 1; i < parts; ++i) positions.insert(positions.end(), found[i].begin(), found[i].end());
  const std::int64_t count = std::ssize(positions);
  const Allocation scratch(count * (8 + order.size()));
  auto* const ranking = reinterpret_cast<std::int64_t*>(scratch.data());
  const Row elements{bytes_of(ranking + count), order.size(), count};
  gather(source, order.dtype(), positions.data(), -1, count, elements.data);
  sort_positions(order, elements, ranking, threads);
  for (std::int64_t i = 0; i < wanted; ++i) result[i] = positions[ranking[i]];
}

}  // namespace onefold::sorting
