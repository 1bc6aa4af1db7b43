// The loops of `Kernels`, for any width of vector. Their files are compiled for one instruction set each, so they use
// no inline function of another header: the linker might keep their copy of it.
//
// `Lanes` gives the `bytes` of a vector, and these functions of the results of compares: `any` lane is true,
// and the `first_byte` of a true lane, or else `bytes`. Its compare `unordered` finds the lanes in which either float
// is NaN.
// `in_register` keeps the compiler from loading a vector again for each use.
#pragma once

#include <cstring>
#include <type_traits>

#include "backends/cpu/sorting/extreme_loops.h"
#include "backends/cpu/sorting/network.h"

namespace onefold::sorting {

template <int Size>
using Unsigned = std::conditional_t<
    Size == 1, std::uint8_t,
    std::conditional_t<Size == 2, std::uint16_t, std::conditional_t<Size == 4, std::uint32_t, std::uint64_t>>>;

template <class Lanes, class Word>
class WordLoops {
 public:
  static constexpr int word_size = sizeof(Word), lanes = Lanes::bytes / word_size;

  template <int Size>
  struct Elements {
    using Vector [[gnu::vector_size(lanes * Size)]] = Unsigned<Size>;
  };
  using Bits = typename Elements<word_size>::Vector;

  static constexpr WordKernels<Word> kernels() {
    return {lanes,       encode,      decode,     Network<Lanes, Word>::sort_lanes, Network<Lanes, Word>::sort_across,
            fold_minima, count_below, find_within};
  }

 private:
  using Signed [[gnu::vector_size(Lanes::bytes)]] = Word;

  /// GCC has good code only for a doubling or a halving.
  template <int From, int To>
  [[gnu::always_inline]] static auto resized(typename Elements<From>::Vector x) {
    if constexpr (From == To) {
      return x;
    } else {
      constexpr int next = From < To ? 2 * From : From / 2;
      return resized<next, To>(__builtin_convertvector(x, typename Elements<next>::Vector));
    }
  }

  /// Applies `change` to vectors of words, on their way from elements of one size to those of another.
  template <int From, int To, class Change>
  [[gnu::always_inline]] static void convert(const Lines& lines, const Change& change) {
    auto [from, from_stride, to, to_stride, count, length] = lines;
    for (; count > 0; --count, from += from_stride, to += to_stride) {
      for (std::int64_t i = 0; i < length; i += lanes) {
        typename Elements<From>::Vector x;
        std::memcpy(&x, from + i * From, sizeof(x));
        __builtin_prefetch(from + i * From + 4096, 0, 2);  // the work between two chunks leaves the memory idle
        const auto y = resized<word_size, To>(change(resized<From, word_size>(x)));
        std::memcpy(to + i * To, &y, sizeof(y));
      }
    }
  }

  /// A `KeyFormat` for elements in the high bytes of a word, where sums wrap as the elements' would.
  template <int Size>
  struct Codec {
    using Mask = Unsigned<word_size>;
    static constexpr int spare = 8 * (word_size - Size), cut = 64 - 8 * word_size;
    static constexpr Mask sign = Mask{1} << (8 * word_size - 1);

    explicit Codec(const KeyFormat& format)
        : magnitude(format.magnitude >> cut),
          infinity(format.infinity >> cut),
          flip(format.flip >> cut ^ (spare > 0 ? sign : 0)) {}

    /// Between sign and magnitude, and two's complement less 1.
    Bits mirrored(Bits x) const { return x ^ (Bits(Signed(x) < 0) & magnitude); }
    Signed is_nan(Bits x) const { return Signed(x & magnitude) > static_cast<Word>(infinity); }
    /// Taking this away wraps the negative NaNs round to the top.
    Mask nan_count() const { return magnitude - infinity; }

    Mask magnitude, infinity, flip;
  };

  template <int Size>
  static bool encode_from(const KeyFormat& format, const Lines& lines) {
    const Codec<Size> codec(format);
    constexpr int spare = Codec<Size>::spare;
    if (Size == 1 && format.is_bool) {
      convert<Size, word_size>(lines, [&](Bits x) { return (Bits(x != 0) & 1) ^ codec.flip >> spare; });
      return false;
    }
    if (codec.magnitude == 0) {
      convert<Size, word_size>(lines, [&](Bits x) { return (x << spare ^ codec.flip) >> spare; });
      return false;
    }
    if constexpr (Size > 1) {
      if (format.merges_equals) {
        convert<Size, word_size>(lines, [&](Bits element) {
          const Bits x = element << spare, size = x & codec.magnitude;
          const Bits key = codec.is_nan(x) ? Bits{} + codec.magnitude : Signed(x) < 0 ? -size : size;
          return (key ^ codec.flip) >> spare;
        });
        return false;
      }
      Signed met{};
      convert<Size, word_size>(lines, [&](Bits element) {
        const Bits x = element << spare;
        met |= codec.is_nan(x) | (x == codec.sign);
        return ((codec.mirrored(x) - codec.nan_count()) ^ codec.flip) >> spare;
      });
      return Lanes::any(met);
    }
    return false;
  }

  template <int Size>
  static bool decode_to(const KeyFormat& format, const Lines& lines) {
    const Codec<Size> codec(format);
    constexpr int spare = Codec<Size>::spare;
    convert<word_size, Size>(
        lines, [&](Bits key) { return codec.mirrored((key << spare ^ codec.flip) + codec.nan_count()) >> spare; });
    return false;
  }

  static bool encode(const KeyFormat& format, const Lines& lines) {
    if (format.size == 1) return encode_from<1>(format, lines);
    if (format.size == 2) return encode_from<2>(format, lines);
    return format.size == 4 ? encode_from<4>(format, lines) : encode_from<word_size>(format, lines);
  }

  /// Only the widest elements are decoded from 64 bits.
  static bool decode(const KeyFormat& format, const Lines& lines) {
    if constexpr (word_size == 4) {
      if (format.size == 1) return decode_to<1>(format, lines);
      if (format.size == 2) return decode_to<2>(format, lines);
    }
    return decode_to<word_size>(format, lines);
  }

  static Signed load(const Word* words) {
    Signed x;
    std::memcpy(&x, words, sizeof(x));
    return x;
  }

  static void fold_minima(const Word* keys, std::int64_t count, Word* minima, std::int64_t mask) {
    std::int64_t i = 0;
    for (; i + lanes <= count; i += lanes) {
      const Signed key = load(keys + i), known = load(minima + (i & mask)), least = key < known ? key : known;
      std::memcpy(minima + (i & mask), &least, sizeof(least));
    }
    for (; i < count; ++i) minima[i & mask] = keys[i] < minima[i & mask] ? keys[i] : minima[i & mask];
  }

  static std::int64_t count_below(const Word* keys, std::int64_t count, Word bound) {
    Word below = 0;  // a chunk's count fits
#pragma omp simd reduction(+ : below)
    for (std::int64_t i = 0; i < count; ++i) below += keys[i] < bound ? 1 : 0;
    return below;
  }

  static int find_within(const Word* keys, int count, Word low, Word high, std::uint16_t* places) {
    using Offset = Unsigned<word_size>;
    const auto start = static_cast<Offset>(low);
    const Offset width = static_cast<Offset>(high) - start;
    int found = 0;
    for (int first = 0; first < count; first += lanes) {
      const int end = first + lanes < count ? first + lanes : count;
      if (end - first == lanes && !Lanes::any(Bits(load(keys + first)) - start <= width)) continue;
      for (int i = first; i < end; ++i) {
        places[found] = static_cast<std::uint16_t>(i);
        found += static_cast<Offset>(keys[i]) - start <= width ? 1 : 0;
      }
    }
    return found;
  }
};

template <class Lanes>
class PackingLoops {
 public:
  static void survey(const std::int64_t* keys, std::int64_t count, KeyRange& range) {
    const std::int64_t known = range.least;
    std::int64_t least = known, most = range.most;
    std::uint64_t varying = range.varying;
#pragma omp simd reduction(min : least) reduction(max : most) reduction(| : varying)
    for (std::int64_t i = 0; i < count; ++i) {
      least = keys[i] < least ? keys[i] : least;
      most = keys[i] > most ? keys[i] : most;
      varying |= keys[i] ^ known;
    }
    range = {least, most, varying};
  }

  static void pack(std::int64_t* keys, std::int64_t count, const Packing& packing, std::int64_t first, int lane_bits) {
    const std::uint64_t least = packing.least;
    const int shift = packing.shift, position_bits = packing.position_bits;
    constexpr std::uint64_t sign = std::uint64_t{1} << 63;
#pragma omp simd
    for (std::uint64_t i = 0; i < static_cast<std::uint64_t>(count); ++i) {
      const std::uint64_t key = (static_cast<std::uint64_t>(keys[i]) - least) >> shift;
      keys[i] = static_cast<std::int64_t>((key << position_bits | (first + (i >> lane_bits))) ^ sign);
    }
  }

  static void unpack(std::int64_t* words, std::int64_t count, int position_bits) {
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) words[i] &= (std::int64_t{1} << position_bits) - 1;
  }

  static unsigned tied_lanes(const std::int64_t* words, std::int64_t count, int position_bits) {
    using Vector = typename WordLoops<Lanes, std::int64_t>::Bits;
    const auto* vectors = reinterpret_cast<const Vector*>(words);
    Vector tied{};
    for (std::int64_t i = 1; i < count; ++i) tied |= Vector((vectors[i - 1] ^ vectors[i]) >> position_bits == 0);
    unsigned lanes = 0;
    for (int lane = 0; lane < Lanes::bytes / 8; ++lane) lanes |= tied[lane] & 1U << lane;
    return lanes;
  }
};

template <class Lanes>
constexpr Kernels kernels_for(Transposer transpose) {
  using Loops = PackingLoops<Lanes>;
  return {WordLoops<Lanes, std::int32_t>::kernels(),
          WordLoops<Lanes, std::int64_t>::kernels(),
          Loops::survey,
          Loops::pack,
          Loops::unpack,
          Loops::tied_lanes,
          extreme_finder<Lanes>,
          transpose};
}

}  // namespace onefold::sorting
