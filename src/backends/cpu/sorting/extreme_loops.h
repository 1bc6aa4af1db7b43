// The loops of `Kernels::extreme_finder`. Like kernel_loops.h, they are compiled once for each instruction set.
#pragma once

#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "backends/cpu/sorting/kernels.h"

namespace onefold::sorting {

/// One pass finds the largest element of each block, and a second goes over the best block alone.
template <class Lanes, class T, class Mask>
class ExtremeLoops {
 public:
  static std::int64_t find(const std::byte* row, std::int64_t length, std::uint64_t flip) {
    const std::int64_t bytes = length * size;
    const Masks flips = Masks{} + static_cast<Mask>(flip);
    const auto load = [&](std::int64_t at) {
      Masks x;
      std::memcpy(&x, row + at, sizeof(x));
      return Vector(x ^ flips);
    };
    const auto first_that = [&](std::int64_t at, const auto& holds) {
      return first_where(at, bytes, [&](std::int64_t place) { return holds(load(place)); });
    };
    T best{};
    std::int64_t best_block = 0;
    for (std::int64_t block = 0; block < bytes; block += block_bytes) {
      const std::int64_t end = block + block_bytes < bytes ? block + block_bytes : bytes;
      Vector a = load(end - Lanes::bytes), b = a, c = a, d = a;
      Masks nans = is_nan(a, a);
      std::int64_t at = block;
      for (; at + 4 * Lanes::bytes <= end; at += 4 * Lanes::bytes) {
        const Vector w = load(at), x = load(at + Lanes::bytes), y = load(at + 2 * Lanes::bytes),
                     z = load(at + 3 * Lanes::bytes);
        a = larger(w, a), b = larger(x, b), c = larger(y, c), d = larger(z, d);
        nans |= is_nan(w, x) | is_nan(y, z);
      }
      for (; at + Lanes::bytes < end; at += Lanes::bytes) {
        a = larger(load(at), a);
        nans |= is_nan(load(at), load(at));
      }
      if (is_float && Lanes::any(nans)) return first_that(block, [](Vector x) { return is_nan(x, x); });
      const T largest =
          across_lanes<lanes / 2>(larger(larger(a, b), larger(c, d)), std::make_integer_sequence<int, lanes>());
      if (block == 0 || largest > best) {
        best = largest;
        best_block = block;
      }
      if (!is_float && best == top) break;
    }
    return first_that(best_block, [&](Vector x) { return x == best; });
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
  static constexpr std::int64_t size = sizeof(T), block_bytes = 4096;
  static constexpr T top = std::numeric_limits<T>::max();
  static constexpr int lanes = Lanes::bytes / size;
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

  static Vector larger(Vector a, Vector b) { return a > b ? a : b; }

  /// In either.
  static Masks is_nan(Vector a, Vector b) {
    if constexpr (is_float) {
      return Masks(Lanes::unordered(a, b));
    } else {
      return Masks{};
    }
  }

  template <int Step, int... Lane>
  [[gnu::always_inline]] static T across_lanes(Vector x, std::integer_sequence<int, Lane...> all) {
    if constexpr (Step == 0) {
      return x[0];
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
