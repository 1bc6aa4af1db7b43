// The loops of `Packers`, for any width of vector. Their files are compiled for one instruction set each, so they use
// no inline function of another header: the linker might keep their copy of it.
//
// `Lanes` gives the types `Vector`, `Mask` and `Indices`, which go by 32 bits, and the functions used below.
#pragma once

#include "backends/cpu/contraction/tiles.h"

namespace onefold::contraction {

template <class Lanes>
void copy_words(const Packing& packing) {
  constexpr std::int64_t vector_bytes = sizeof(typename Lanes::Vector);
  const auto [start, line_offsets, lines, word_offsets, depth, first, to_stride, word_bytes] = packing;
  const std::int64_t last = (lines * word_bytes - 1) / vector_bytes * vector_bytes;
  const auto tail = Lanes::mask_of((1U << (lines * word_bytes - last) / 4) - 1);
  std::byte* to = first;
  for (std::int64_t k = 0; k < depth; ++k, to += to_stride) {
    const std::byte* from = start + line_offsets[0] + word_offsets[k];
    for (std::int64_t at = 0; at < last; at += vector_bytes) {
      Lanes::store(to + at, Lanes::load(from + at));
      asm("" : "+r"(at));  // or the compiler calls `memcpy`, which costs more than these few vectors
    }
    Lanes::store(to + last, Lanes::load(from + last, tail));
  }
}

template <class Lanes, int WordBytes>
void transpose_squares(const Packing& packing) {
  using Vector = typename Lanes::Vector;
  constexpr int side = sizeof(Vector) / WordBytes;
  constexpr int prefetch_distance = 192;
  const std::int64_t to_stride = packing.to_stride;
  const std::int64_t depth = packing.depth;
  const auto tail = Lanes::mask_of((1U << depth % side * WordBytes / 4) - 1);
  for (std::int64_t first = 0; first < packing.lines; first += side) {
    // Lanes past the last line get that line again.
    const std::byte* lines[side];
    for (int j = 0; j < side; ++j)
      lines[j] = packing.start + packing.line_offsets[first + j < packing.lines ? first + j : packing.lines - 1];
    std::byte* to = packing.to + first * WordBytes;
    Vector square[side];
    std::int64_t k = 0;
    for (; k + side <= depth; k += side) {
#pragma GCC unroll 16
      for (int j = 0; j < side; ++j) {
        square[j] = Lanes::load(lines[j] + k * WordBytes);
        __builtin_prefetch(lines[j] + k * WordBytes + prefetch_distance);
      }
      Lanes::transpose(square);
#pragma GCC unroll 16
      for (int j = 0; j < side; ++j, to += to_stride) Lanes::store(to, square[j]);
    }
    if (k == depth) continue;
#pragma GCC unroll 16
    for (int j = 0; j < side; ++j) square[j] = Lanes::load(lines[j] + k * WordBytes, tail);
    Lanes::transpose(square);
#pragma GCC unroll 16
    for (int j = 0; j < side; ++j, to += to_stride) {
      if (k + j == depth) break;
      Lanes::store(to, square[j]);
    }
  }
}

template <class Lanes>
void transpose_words(const Packing& packing) {
  packing.word_bytes == 4 ? transpose_squares<Lanes, 4>(packing) : transpose_squares<Lanes, 8>(packing);
}

/// A vector's worth of memory, from which some lanes take their words.
template <class Lanes>
struct Source {
  const std::byte* start;
  typename Lanes::Mask read, taken;
};

/// `Count` is that of the sources, or 0 for any `count`.
template <class Lanes, int Count>
void gather_vectors(const Packing& packing, const Source<Lanes>* sources, int count, typename Lanes::Indices indices,
                    std::byte* to) {
  const std::int64_t* const word_offsets = packing.word_offsets;
  const std::int64_t depth = packing.depth;
  const std::int64_t to_stride = packing.to_stride;
  Source<Lanes> held[Count + 1];  // in registers
  for (int i = 0; i < Count; ++i) held[i] = sources[i];
  for (std::int64_t k = 0; k < depth; ++k, to += to_stride) {
    typename Lanes::Vector lanes{};
#pragma GCC unroll 4
    for (int i = 0; i < (Count > 0 ? Count : count); ++i) {
      const Source<Lanes>& source = Count > 0 ? held[i] : sources[i];
      lanes = Lanes::permute(lanes, source.taken, indices, Lanes::load(source.start + word_offsets[k], source.read));
    }
    Lanes::store(to, lanes);
  }
}

template <class Lanes>
void gather_words(const Packing& packing) {
  constexpr int vector_bytes = sizeof(typename Lanes::Vector);
  const int parts = packing.word_bytes / 4;
  const unsigned word_bits = (1U << parts) - 1;
  const int side = vector_bytes / packing.word_bytes;
  for (std::int64_t first = 0; first < packing.lines; first += side) {
    const std::int64_t* const offsets = packing.line_offsets + first;
    const int lines = packing.lines - first < side ? static_cast<int>(packing.lines - first) : side;
    Source<Lanes> sources[vector_bytes / 4];
    std::int32_t places[vector_bytes / 4] = {};
    int count = 0;
    for (int j = 0; j < lines;) {
      const std::int64_t start = offsets[j];
      unsigned read = 0;
      unsigned taken = 0;
      for (; j < lines && offsets[j] >= start && offsets[j] - start + packing.word_bytes <= vector_bytes; ++j) {
        const auto place = static_cast<int>((offsets[j] - start) / 4);
        places[j * parts] = place;
        places[j * parts + parts - 1] = place + parts - 1;
        read |= word_bits << place;
        taken |= word_bits << j * parts;
      }
      sources[count++] = {packing.start + start, Lanes::mask_of(read), Lanes::mask_of(taken)};
    }
    const auto loop = count == 1   ? gather_vectors<Lanes, 1>
                      : count == 2 ? gather_vectors<Lanes, 2>
                      : count == 3 ? gather_vectors<Lanes, 3>
                                   : gather_vectors<Lanes, 0>;
    loop(packing, sources, count, Lanes::indices_at(places), packing.to + first * packing.word_bytes);
  }
}

template <class Lanes>
constexpr Packers packers_of{copy_words<Lanes>, transpose_words<Lanes>, gather_words<Lanes>};

}  // namespace onefold::contraction
