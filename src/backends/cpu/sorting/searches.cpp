#include "backends/cpu/sorting/searches.h"

#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "backends/cpu/sorting/words.h"
#include "core/allocator.h"
#include "runtime/parallel.h"

namespace onefold::sorting {
namespace {

constexpr int block_length = 64;
using MaskBlock = std::array<std::uint8_t, block_length>;

/// Calls `visit(bools, first, count)` for each block that has a true element, until that returns false.
template <class Visitor>
void for_each_block(const Row mask, std::int64_t first, std::int64_t end, const Visitor& visit) {
  for (; first < end; first += block_length) {
    MaskBlock block;
    if (mask.stride == 1 && end - first >= block_length) {
      std::memcpy(block.data(), mask.at(first), block_length);
    } else {
      block = {};
      copy_elements(block.data(), 1, mask.at(first), mask.stride, std::min<std::int64_t>(block_length, end - first),
                    DType::uint8);
    }
    std::uint8_t count = 0;
#pragma omp simd reduction(+ : count)
    for (int i = 0; i < block_length; ++i) count += block[i] = block[i] != 0 ? 1 : 0;
    if (count > 0 && !visit(block, first, count)) return;
  }
}

/// Returns the end of what it wrote, which is not past `limit`.
std::int64_t* list_true(const Row& mask, std::int64_t begin, std::int64_t end, std::int64_t* next,
                        const std::int64_t* limit) {
  for_each_block(mask, begin, end, [&](const MaskBlock& block, std::int64_t first, int count) {
    if (count >= limit - next) {
      for (int i = 0; i < block_length && next < limit; ++i) {
        if (block[i] != 0) *next++ = first + i;
      }
      return false;
    }
    // Each position is written, and kept only if it is true, so nothing branches on the data.
#pragma GCC unroll 8
    for (int i = 0; i < block_length; ++i) {
      *next = first + i;
      next += block[i];
    }
    return true;
  });
  return next;
}

/// Runs `answer(keys, count, result)` on chunks of the queries.
template <class Answer>
void answer_queries(const Order& order, const Row& queries, std::uint8_t* result, std::int64_t cost,
                    const Answer& answer) {
  parallel_for(queries.length, threads_for(cost * queries.length), [&](std::int64_t begin, std::int64_t end) {
    order.for_each_chunk<std::int64_t>(
        queries.part(begin, end),
        [&](std::int64_t* keys, std::int64_t first, int count) { answer(keys, count, result + begin + first); });
  });
}

/// Several binary searches take their steps together, so that their loads overlap.
void search(const std::int64_t* sorted, std::int64_t size, const std::int64_t* keys, int count, std::uint8_t* found) {
  constexpr int together = 8;
  for (int first = 0; first < count; first += together) {
    std::array<std::int64_t, together> key{}, low{};
    const int used = std::min(together, count - first);
    std::copy_n(keys + first, used, key.begin());
    for (std::int64_t length = size; length > 1; length -= length / 2) {
      const std::int64_t step = length / 2;
#pragma GCC unroll 8
      for (int i = 0; i < together; ++i) low[i] += step & -std::int64_t{sorted[low[i] + step] <= key[i]};
    }
    for (int i = 0; i < used; ++i) found[first + i] = sorted[low[i]] == key[i] ? 1 : 0;
  }
}

}  // namespace

void find_true(const Row& mask, std::int64_t* result, std::int64_t size) {
  const int parts = threads_for(mask.length);
  const auto start_of = [&](std::int64_t part) { return mask.length * part / parts; };
  std::vector<std::int64_t> places(parts + 1);  // where each part's positions begin
  parallel_for(parts > 1 ? parts : 0, parts, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t part = begin; part < end; ++part) {
      std::int64_t total = 0;
      for_each_block(mask, start_of(part), start_of(part + 1), [&](const MaskBlock&, std::int64_t, int count) {
        total += count;
        return true;
      });
      places[part + 1] = total;
    }
  });
  std::partial_sum(places.begin(), places.end(), places.begin());
  places.back() = size;
  parallel_for(parts, parts, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t part = begin; part < end; ++part) {
      std::int64_t* const limit = result + std::min(places[part + 1], size);
      std::fill(list_true(mask, start_of(part), start_of(part + 1), result + std::min(places[part], size), limit),
                limit, -1);
    }
  });
}

void find_among(const Order& order, const Row& queries, const Row& members, std::uint8_t* result) {
  const Allocation memory(members.length * 8);
  auto* const keys = reinterpret_cast<std::int64_t*>(memory.data());
  order.encode(members, keys);
  std::int64_t size = members.length;
  if (is_floating(order.dtype())) {
    Bits nan = bits_of(NAN, order.dtype());
    std::int64_t nan_key = 0;
    order.encode({bytes_of(&nan), order.size(), 1}, &nan_key);
    size = std::remove(keys, keys + size, nan_key) - keys;
  }
  if (size == 0) return static_cast<void>(std::fill_n(result, queries.length, 0));

  KeyRange range{keys[0], keys[0], 0};
  order.kernels().survey(keys, size, range);
  const auto least = static_cast<std::uint64_t>(range.least);
  const std::uint64_t width = width_of(range);
  if (width >= 8 * static_cast<std::uint64_t>(size) + std::min<std::uint64_t>(4 * queries.length, 1 << 20)) {
    sort_words(order.kernels(), keys, size);
    return answer_queries(order, queries, result, 32, [&](const std::int64_t* chunk, int count, std::uint8_t* found) {
      search(keys, size, chunk, count, found);
    });
  }
  // The last entry stands for every key outside the range.
  std::vector<std::uint8_t> table(width + 2);
  for (std::int64_t i = 0; i < size; ++i) table[keys[i] - least] = 1;
  answer_queries(order, queries, result, 2,
                 [=, entries = table.data()](const std::int64_t* chunk, int count, std::uint8_t* __restrict found) {
#pragma GCC unroll 4
                   for (int i = 0; i < count; ++i) found[i] = entries[std::min(chunk[i] - least, width + 1)];
                 });
}

}  // namespace onefold::sorting
