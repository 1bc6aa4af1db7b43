#pragma once

#include <cstring>

#include "backends/cpu/fourier/kernels.h"
#include "backends/cpu/fourier/terms.h"

namespace onefold::fourier {

/// Copies between memory and blocks.
template <class Term, class AllLanes = std::make_integer_sequence<int, Term::lanes>>
class Moves;

template <class Term, int... Lane>
class Moves<Term, std::integer_sequence<int, Lane...>> {
 public:
  using Vector = typename Term::Vector;

  static void load(const Lines& from, std::byte* block, Slots slots) {
    auto* const vectors = reinterpret_cast<Vector*>(block);
    if (is_interleaved(from, size) && from.real.line_stride == 2 * size) return load_pairs(from, vectors, slots);
    if (is_interleaved(from, size) && from.real.stride == 2 * size)
      return load_part({from.real.data, from.real.line_stride, size}, from.count, 2 * from.length, vectors, slots, 1);
    load_part(from.real, from.count, from.length, vectors, slots, 2);
    load_part(from.imag, from.imag.data != nullptr ? from.count : 0, from.length, vectors, slots + 1, 2);
  }

  static void store(const std::byte* block, double scale, const Lines& to) {
    const auto* const vectors = reinterpret_cast<const Vector*>(block);
    const Vector factor = Term::broadcast(static_cast<Real>(scale));
    if (is_interleaved(to, size) && to.real.line_stride == 2 * size) return store_pairs(vectors, factor, to);
    if (is_interleaved(to, size) && to.real.stride == 2 * size)
      return store_part(vectors, 1, factor, {to.real.data, to.real.line_stride, size}, to.count, 2 * to.length);
    store_part(vectors, 2, factor, to.real, to.count, to.length);
    if (to.imag.data != nullptr) store_part(vectors + 1, 2, factor, to.imag, to.count, to.length);
  }

  static Term reversed(const Term& x) {
    return {__builtin_shufflevector(x.re, x.re, (lanes - 1 - Lane)...),
            __builtin_shufflevector(x.im, x.im, (lanes - 1 - Lane)...)};
  }

 private:
  using Real = typename Term::Real;
  static constexpr int lanes = Term::lanes;
  static constexpr std::int64_t size = sizeof(Real);

  static bool suits_transposing(const Part& x, std::int64_t count, std::int64_t length) {
    return x.stride == size && length >= lanes && 8 * count > lanes;
  }

  static Vector read(const std::byte* from, std::int64_t count = lanes) {
    if (count < lanes) return Term::Instructions::load(reinterpret_cast<const Real*>(from), count);
    Vector x;
    std::memcpy(&x, from, sizeof x);
    return x;
  }

  static void write(std::byte* to, Vector x, std::int64_t count = lanes) {
    if (count < lanes) return Term::Instructions::store(reinterpret_cast<Real*>(to), x, count);
    std::memcpy(to, &x, sizeof x);
  }

  /// For one round of a transposition. Rounds between groups of 16 bytes swap runs of lanes, and rounds within
  /// them interleave, since those are the shuffles that take one instruction.
  static constexpr int source_of(int step, int lane, int upper) {
    constexpr int group = 16 / size;
    if (step >= group) return ((lane & step) != 0 ? lanes + lane - step : lane) + upper * step;
    return lane % 2 * lanes + lane / group * group + (lane % group + upper * group) / 2;
  }

  template <int Step = lanes / 2>
  static void transpose(Vector* v) {
    repeat<lanes>([&](int i) {
      if ((i & Step) != 0) return;
      const Vector a = v[i], b = v[i | Step];
      v[i] = __builtin_shufflevector(a, b, source_of(Step, Lane, 0)...);
      v[i | Step] = __builtin_shufflevector(a, b, source_of(Step, Lane, 1)...);
    });
    if constexpr (Step > 1) transpose<Step / 2>(v);
  }

  static void load_pairs(const Lines lines, Vector* block, Slots slots) {
    const std::byte* from = lines.real.data;
    for (std::int64_t j = 0; j < lines.length; ++j, from += lines.real.stride) {
      const Vector a = read(from, 2 * lines.count);
      const Vector b = 2 * lines.count > lanes ? read(from + sizeof a, 2 * lines.count - lanes) : Vector{};
      Vector* const to = block + slots[2 * j];
      to[0] = __builtin_shufflevector(a, b, (2 * Lane)...);
      to[1] = __builtin_shufflevector(a, b, (2 * Lane + 1)...);
    }
  }

  static void store_pairs(const Vector* block, Vector factor, const Lines lines) {
    std::byte* to = lines.real.data;
    for (std::int64_t j = 0; j < lines.length; ++j, to += lines.real.stride) {
      const Vector re = block[2 * j] * factor, im = block[2 * j + 1] * factor;
      write(to, __builtin_shufflevector(re, im, (Lane % 2 * lanes + Lane / 2)...), 2 * lines.count);
      if (2 * lines.count <= lanes) continue;
      write(to + sizeof re, __builtin_shufflevector(re, im, (Lane % 2 * lanes + (lanes + Lane) / 2)...),
            2 * lines.count - lanes);
    }
  }

  /// The last square of a transposition steps back over the one before it.
  [[gnu::flatten, gnu::noinline]] static void load_part(const Part from, std::int64_t count, std::int64_t length,
                                                        Vector* block, Slots slots, std::int64_t step) {
    if (suits_transposing(from, count, length)) {
      const std::byte* lines[lanes];
      for (int i = 0; i < lanes; ++i) lines[i] = from.data + (i < count ? i : 0) * from.line_stride;
      for (std::int64_t next = 0; next < length; next += lanes) {
        const std::int64_t j = next < length - lanes ? next : length - lanes;
        Vector v[lanes];
        repeat<lanes>([&](int i) { v[i] = read(lines[i] + j * size); });
        transpose(v);
        Slots slot = slots + j * step;
        repeat<lanes>([&](int i) { block[*std::exchange(slot, slot + step)] = v[i]; });
      }
    } else if (from.line_stride == size && count > 0) {
      for (std::int64_t j = 0; j < length; ++j) block[slots[j * step]] = read(from.data + j * from.stride, count);
    } else {
      for (std::int64_t j = 0; j < length; ++j) {
        Vector* const to = block + slots[j * step];
        *to = Vector{};
        for (std::int64_t i = 0; i < count; ++i)
          std::memcpy(reinterpret_cast<Real*>(to) + i, from.data + j * from.stride + i * from.line_stride, size);
      }
    }
  }

  [[gnu::flatten, gnu::noinline]] static void store_part(const Vector* block, std::int64_t step, Vector factor,
                                                         const Part to, std::int64_t count, std::int64_t length) {
    if (suits_transposing(to, count, length)) {
      for (std::int64_t next = 0; next < length; next += lanes) {
        const std::int64_t j = next < length - lanes ? next : length - lanes;
        Vector v[lanes];
        const Vector* from = block + j * step;
        repeat<lanes>([&](int i) { v[i] = *std::exchange(from, from + step) * factor; });
        transpose(v);
        std::byte* line = to.data + j * size;
        repeat<lanes>([&](int i) {
          if (i < count) write(std::exchange(line, line + to.line_stride), v[i]);
        });
      }
    } else if (to.line_stride == size) {
      for (std::int64_t j = 0; j < length; ++j) write(to.data + j * to.stride, block[j * step] * factor, count);
    } else {
      for (std::int64_t j = 0; j < length; ++j) {
        const auto* const from = reinterpret_cast<const Real*>(block + j * step);
        for (std::int64_t i = 0; i < count; ++i)
          *reinterpret_cast<Real*>(to.data + j * to.stride + i * to.line_stride) = from[i] * factor[0];
      }
    }
  }
};

}  // namespace onefold::fourier
