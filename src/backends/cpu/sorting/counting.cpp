#include "backends/cpu/sorting/counting.h"

#include <atomic>
#include <cstring>
#include <numeric>
#include <utility>

#include "core/allocator.h"
#include "runtime/parallel.h"

namespace onefold::sorting {
namespace {

std::int64_t key_count(const Order& order) { return std::int64_t{1} << 8 * order.size(); }

/// How often each key occurs in each of some equal parts of a row.
class Histogram {
 public:
  Histogram(const Order& order, const Row& source, int threads)
      : source_(source),
        keys_(key_count(order)),
        parts_(static_cast<int>(
            std::clamp<std::int64_t>(source.length / std::max<std::int64_t>(4 * keys_, 16384), 1, threads))),
        memory_(parts_ * keys_ * sizeof(std::uint32_t)) {
    for_each_part([&](const Row& part, std::int64_t /*first*/, std::uint32_t* counts) {
      std::fill_n(counts, keys_, 0);
      const auto tally = [&](const std::int32_t* keys, std::int64_t /*first*/, int count) {
#pragma GCC unroll 4
        for (int i = 0; i < count; ++i) ++counts[keys[i]];
      };
      if (order.for_each_chunk<std::int32_t>(part, tally)) met_ = true;
    });
  }

  int parts() const { return parts_; }
  std::uint32_t* counts(std::int64_t part) const {
    return reinterpret_cast<std::uint32_t*>(memory_.data()) + part * keys_;
  }
  /// What `WordKernels::encode` returned.
  bool met() const { return met_; }

  /// Calls `work(part, its first position, its counts)` on threads.
  template <class Work>
  void for_each_part(const Work& work) const {
    parallel_for(parts_, parts_, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t part = begin; part < end; ++part) {
        const std::int64_t first = source_.length * part / parts_;
        work(source_.part(first, source_.length * (part + 1) / parts_), first, counts(part));
      }
    });
  }

 private:
  Row source_;
  std::int64_t keys_;
  int parts_;
  Allocation memory_;
  std::atomic<bool> met_ = false;
};

/// Writes each element as often as its count says.
template <class T>
void expand(const Order& order, const std::uint32_t* counts, T* next, const T* end) {
  constexpr int group = 256;
  constexpr std::int64_t block = 32 / sizeof(T);
  std::array<std::int32_t, group> keys;
  std::array<T, group> elements;
  for (std::int32_t first = 0; next != end; first += group, counts += group) {
    if (std::reduce(counts, counts + group, 0U, std::bit_or()) == 0) continue;
    std::iota(keys.begin(), keys.end(), first);
    order.decode(keys.data(), group, bytes_of(elements.data()));
    for (int i = 0; i < group; ++i) {
      const std::int64_t count = counts[i];
      // A whole block spares a branch on the count. Later elements overwrite what is too much.
      if (count <= block && end - next >= block) {
        std::fill_n(next, block, elements[i]);
      } else {
        std::fill_n(next, count, elements[i]);
      }
      next += count;
    }
  }
}

}  // namespace

bool suits_counting(const Order& order, std::int64_t length) {
  return order.size() <= 2 && length >= key_count(order) / 2 && length <= UINT32_MAX;
}

bool count_values(const Order& order, const Row& source, std::byte* result, int threads) {
  const Histogram histogram(order, source, threads);
  std::uint32_t* const totals = histogram.counts(0);
  for (int part = 1; part < histogram.parts(); ++part)
    std::transform(totals, totals + key_count(order), histogram.counts(part), totals, std::plus());
  const auto fill = [&](auto* first) { expand(order, totals, first, first + source.length); };
  order.size() == 1 ? fill(reinterpret_cast<std::uint8_t*>(result)) : fill(reinterpret_cast<std::uint16_t*>(result));
  return histogram.met();
}

void count_positions(const Order& order, const Row& source, std::int64_t* result, int threads) {
  const Histogram histogram(order, source, threads);
  std::uint32_t before = 0;
  for (std::int64_t key = 0, keys = key_count(order); key < keys; ++key) {
    for (int part = 0; part < histogram.parts(); ++part) before += std::exchange(histogram.counts(part)[key], before);
  }
  histogram.for_each_part([&](const Row& part, std::int64_t start, std::uint32_t* places) {
    order.for_each_chunk<std::int32_t>(part, [&](const std::int32_t* keys, std::int64_t first, int count) {
      first += start;
#pragma GCC unroll 4
      for (int i = 0; i < count; ++i) result[places[keys[i]]++] = first + i;
    });
  });
}

}  // namespace onefold::sorting
