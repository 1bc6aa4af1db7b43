// The loops of `Kernels::extreme_finder`. Like kernel_loops.h, they are compiled once for each instruction set.
#pragma once

#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "backends/cpu/sorting/kernels.h"

namespace onefold::sorting {

/// Each lane keeps its largest element so far, and the number of the group of four vectors that it came from.
template <class Lanes, class T, class Mask>
class ExtremeLoops {
 public:
  static std::int64_t find(const std::byte* row, std::int64_t length, std::uint64_t flip) {
    const std::int64_t bytes = length * size, last = bytes - Lanes::bytes;
    const Masks flips = Masks{} + static_cast<Mask>(flip);
    const auto load = [&](std::int64_t at) {
      Masks x;
      std::memcpy(&x, row + at, sizeof(x));
      return Vector(x ^ flips);
    };
    // Vectors that would pass the end step back over those before them.
    const auto within = [&](std::int64_t at) { return at < last ? at : last; };
    T best{};
    std::int64_t best_group = 0;
    for (std::int64_t block = 0; block < bytes; block += block_bytes) {
      const std::int64_t end = block + block_bytes < bytes ? block + block_bytes : bytes;
      Vector most = load(within(block));
      Masks nans{}, number{}, numbers{};
      const auto take = [&](Vector a, Vector b, Vector c, Vector d) {
        const Vector x = larger(larger(a, b), larger(c, d));
        nans |= is_nan(a, b) | is_nan(c, d);
        numbers = x > most ? number : numbers;
        most = larger(x, most);
        number += 1;
      };
      constexpr std::int64_t step = Lanes::bytes;
      std::int64_t at = block;
      for (; at + group_bytes <= end; at += group_bytes)
        take(load(at), load(at + step), load(at + 2 * step), load(at + 3 * step));
      if (at < end) take(load(within(at)), load(within(at + step)), load(within(at + 2 * step)), load(last));
      if (is_float && Lanes::any(nans))
        return first_where(block, bytes, [&](std::int64_t place) { return is_nan(load(place), load(place)); });
      const Vector largest = across_lanes<lanes / 2>(most, all_lanes);
      if (block == 0 || largest[0] > best) {
        best = largest[0];
        const Masks earliest = across_lanes<lanes / 2>(most == largest ? ~numbers : ~number, all_lanes);
        best_group = block + ~earliest[0] * group_bytes;
      }
      if (!is_float && best == top) break;
    }
    std::int64_t found = 0;
#pragma GCC unroll 4
    for (std::int64_t i = 3; i >= 0; --i) {
      const std::int64_t at = within(best_group + i * Lanes::bytes), byte = Lanes::first_byte(load(at) == best);
      found += (at + byte - found) & (byte / Lanes::bytes - 1);  // a branch here would seldom be predicted
    }
    return found / size;
  }

  /// Any byte but 0 is true. With a `flip`, it looks for a false one.
  static std::int64_t find_bool(const std::byte* row, std::int64_t length, std::uint64_t flip) {
    const Masks wants_false = flip != 0 ? ~Masks{} : Masks{};
    return first_where(0, length, [&](std::int64_t at) {
      Masks x;
      std::memcpy(&x, row + at, sizeof(x));
      return (x != 0) ^ wants_false;
    });
  }

 private:
  static constexpr std::int64_t size = sizeof(T), group_bytes = 4 * Lanes::bytes;
  static constexpr std::int64_t block_bytes = 126 * group_bytes;  // a byte can number its groups
  static constexpr T top = std::numeric_limits<T>::max();
  static constexpr int lanes = Lanes::bytes / size;
  static constexpr std::make_integer_sequence<int, lanes> all_lanes{};
  static constexpr bool is_float = std::is_floating_point_v<T>;

  using Vector [[gnu::vector_size(Lanes::bytes)]] = T;
  using Masks [[gnu::vector_size(Lanes::bytes)]] = Mask;

  /// The first position from byte `at` on that `test(byte)` finds, or else 0. The last vector steps back over others.
  template <class Test>
  static std::int64_t first_where(std::int64_t at, std::int64_t bytes, const Test& test) {
    const std::int64_t last = bytes - Lanes::bytes;
    while (at < last && !Lanes::any(test(at))) at += Lanes::bytes;
    at = at < last ? at : last;
    return Lanes::any(test(at)) ? (at + Lanes::first_byte(test(at))) / size : 0;
  }

  template <class Any>
  static Any larger(Any a, Any b) {
    return a > b ? a : b;
  }

  /// In either.
  static Masks is_nan(Vector a, Vector b) {
    if constexpr (is_float) {
      return Masks(Lanes::unordered(a, b));
    } else {
      return Masks{};
    }
  }

  /// The largest, in every lane.
  template <int Step, class Any, int... Lane>
  [[gnu::always_inline]] static Any across_lanes(Any x, std::integer_sequence<int, Lane...> all) {
    if constexpr (Step == 0) {
      return x;
    } else {
      return across_lanes<Step / 2>(larger(x, __builtin_shufflevector(x, x, (Lane ^ Step)...)), all);
    }
  }
};

template <class Lanes>
ExtremeFinder extreme_finder(int size, DTypeKind kind) {
  if (kind == DTypeKind::boolean) return ExtremeLoops<Lanes, std::int8_t, std::int8_t>::find_bool;
  if (kind == DTypeKind::floating)
    return size == 4 ? ExtremeLoops<Lanes, float, std::int32_t>::find : ExtremeLoops<Lanes, double, std::int64_t>::find;
  if (size == 1) return ExtremeLoops<Lanes, std::int8_t, std::int8_t>::find;
  if (size == 2) return ExtremeLoops<Lanes, std::int16_t, std::int16_t>::find;
  return size == 4 ? ExtremeLoops<Lanes, std::int32_t, std::int32_t>::find
                   : ExtremeLoops<Lanes, std::int64_t, std::int64_t>::find;
}

}  // namespace onefold::sorting
