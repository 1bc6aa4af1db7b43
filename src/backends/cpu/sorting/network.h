// A bitonic sorting network over vectors, with no branch on data. It needs no shuffle to sort each lane by itself.
//
// Like kernel_loops.h, it is compiled once for each instruction set. `Lanes` keeps those copies apart.
#pragma once

#include <limits>
#include <utility>

#include "backends/cpu/sorting/kernels.h"

namespace onefold::sorting {

/// A run of vectors is its first one and a step. The step is -1 for a run that must descend in memory.
template <class Lanes, class Word>
class Network {
  using Vector [[gnu::vector_size(Lanes::bytes)]] = Word;
  static constexpr int unit = network_unit, lanes = Lanes::bytes / sizeof(Word);
  static constexpr Word largest = std::numeric_limits<Word>::max();

 public:
  static void sort_lanes(Word* words, std::int64_t count, std::int64_t wanted) {
    auto* const vectors = reinterpret_cast<Vector*>(words);
    for (; count % unit != 0; ++count) vectors[count] = Vector{} + largest;
    const std::int64_t kept = wanted <= unit ? unit : 2 * power_below(wanted);
    sort(vectors, 1, count < kept ? count : kept);
    for (std::int64_t next = kept; next < count; next += kept) {
      const std::int64_t size = count - next < kept ? count - next : kept;
      sort(vectors + next, 1, size);
      for (std::int64_t i = 0; i < size; ++i) exchange(vectors[kept - 1 - i], vectors[next + i]);
      merge(vectors, 1, kept);
    }
  }

  static void sort_across(Word* words, std::int64_t count) {
    auto* const vectors = reinterpret_cast<Vector*>(words);
    sort(vectors, 1, count);
    merge_lanes<1>(vectors, count, std::make_integer_sequence<int, lanes>());
  }

 private:
  /// The largest power of 2 that is less than `count`.
  static std::int64_t power_below(std::int64_t count) { return std::int64_t{1} << (63 - __builtin_clzll(count - 1)); }

  [[gnu::always_inline]] static void exchange(Vector& low, Vector& high) {
    const Vector a = low, b = high;
    low = a < b ? a : b;
    high = a < b ? b : a;
  }

  /// Batcher's odd-even merge of `Count` registers, `Step` apart, whose halves are in order.
  template <int Count, int Step>
  [[gnu::always_inline]] static void merge_halves(Vector* v) {
    if constexpr (Count == 2) {
      exchange(v[0], v[Step]);
    } else {
      merge_halves<Count / 2, 2 * Step>(v);
      merge_halves<Count / 2, 2 * Step>(v + Step);
#pragma GCC unroll 8
      for (std::int64_t i = 1; i < Count - 1; i += 2) exchange(v[i * Step], v[(i + 1) * Step]);
    }
  }

  template <int Count>
  [[gnu::always_inline]] static void sort_registers(Vector* v) {
    if constexpr (Count > 1) {
      sort_registers<Count / 2>(v);
      sort_registers<Count / 2>(v + Count / 2);
      merge_halves<Count, 1>(v);
    }
  }

  template <int Count>
  [[gnu::always_inline]] static void merge_registers(Vector* v) {
    if constexpr (Count > 1) {
#pragma GCC unroll 8
      for (int i = 0; i < Count / 2; ++i) exchange(v[i], v[i + Count / 2]);
      merge_registers<Count / 2>(v);
      merge_registers<Count / 2>(v + Count / 2);
    }
  }

  /// Applies `Work` to `groups` sets of `Count` vectors.
  template <int Count, void (*Work)(Vector*)>
  [[gnu::noinline]] static void in_registers(Vector* first, std::int64_t step, std::int64_t groups,
                                             std::int64_t group_step) {
    for (; groups > 0; --groups, first += group_step) {
      Vector v[Count];
#pragma GCC unroll 16
      for (int i = 0; i < Count; ++i) v[i] = Lanes::in_register(first[i * step]);
      Work(v);
#pragma GCC unroll 16
      for (int i = 0; i < Count; ++i) first[i * step] = v[i];
    }
  }

  /// The first levels of a merge, which leave `Parts` runs that can be merged each by itself.
  template <int Parts>
  static void split(Vector* first, std::int64_t step, std::int64_t part) {
    in_registers<Parts, merge_registers<Parts>>(first, step * part, part, step);
  }

  /// Sorts a run that descends and then ascends. If `count` is a power of 2, it may do those in either order.
  [[gnu::noinline]] static void merge(Vector* first, std::int64_t step, std::int64_t count) {
    if ((count & (count - 1)) != 0) {
      // It is as if the largest word filled the run to a power of 2.
      const std::int64_t half = power_below(count);
      in_registers<2, merge_registers<2>>(first, step * half, count - half, step);
      merge(first, step, half);
      return merge(first + half * step, step, count - half);
    }
    // Vectors that lie far apart share a set of the cache, which may have only 8 ways.
    const std::int64_t parts = count > 16 * unit ? 8 : count / unit;
    const std::int64_t part = count / parts;
    if (parts == 2) split<2>(first, step, part);
    if (parts == 4) split<4>(first, step, part);
    if (parts == 8) split<8>(first, step, part);
    if (parts == 16) split<16>(first, step, part);
    if (part == unit) return in_registers<unit, merge_registers<unit>>(first, step, parts, unit * step);
    for (std::int64_t i = 0; i < count; i += part) merge(first + i * step, step, part);
  }

  [[gnu::noinline]] static void sort(Vector* first, std::int64_t step, std::int64_t count) {
    if (count == unit) return in_registers<unit, sort_registers<unit>>(first, step, 1, 0);
    const std::int64_t half = power_below(count);
    sort(first + (half - 1) * step, -step, half);
    sort(first + half * step, step, count - half);
    merge(first, step, count);
  }

  /// The lesser of the two in lanes whose numbers lack `Bit`, and the greater in the others.
  template <int Bit, int... Lane>
  [[gnu::always_inline]] static Vector by_lane(Vector a, Vector b) {
    exchange(a, b);
    return __builtin_shufflevector(a, b, ((Lane & Bit) != 0 ? lanes + Lane : Lane)...);
  }

  /// The levels of a merge between lanes that are `Step` apart, or fewer.
  template <int Step, int... Lane>
  [[gnu::always_inline]] static Vector merged_within(Vector x) {
    if constexpr (Step == 0) {
      return x;
    } else {
      return merged_within<Step / 2, Lane...>(
          by_lane<Step, Lane...>(x, __builtin_shufflevector(x, x, (Lane ^ Step)...)));
    }
  }

  /// Merges pairs of sorted runs that take `Width` lanes each, until one is left.
  template <int Width, int... Lane>
  static void merge_lanes(Vector* vectors, std::int64_t count, std::integer_sequence<int, Lane...> all) {
    const auto mirrored = [](Vector x) { return __builtin_shufflevector(x, x, (Lane ^ (2 * Width - 1))...); };
    for (Vector *low = vectors, *high = vectors + count - 1; low < high; ++low, --high) {
      const Vector a = *low, b = *high;
      *low = merged_within<Width / 2, Lane...>(by_lane<Width, Lane...>(a, mirrored(b)));
      *high = merged_within<Width / 2, Lane...>(by_lane<Width, Lane...>(b, mirrored(a)));
    }
    merge(vectors, 1, count);
    if constexpr (2 * Width < lanes) merge_lanes<2 * Width>(vectors, count, all);
  }
};

}  // namespace onefold::sorting
