// Every dtype sorts as *keys*: signed words of 32 or 64 bits that ascend in the order that is wanted. To sort
// positions, each key is *packed* into one word with its position. No two such words are equal, so any sort of them is
// stable.
#pragma once

#include <cstdint>

#include "backends/cpu/transposition.h"
#include "onefold/dtype.h"

namespace onefold::sorting {

/// How the bits of an element become a key. The masks are for an element in the high bytes of 64 bits. The keys of an
/// element that is narrower than its word count from 0.
struct KeyFormat {
  int size;                 ///< Of an element, in bytes.
  std::uint64_t magnitude;  ///< Of a float: all but the sign. Else 0.
  std::uint64_t infinity;   ///< Of a float. Else 0.
  std::uint64_t flip;       ///< The bits to invert, for an unsigned dtype or a descending order.
  /// Both zeros get one key, and so do all NaNs. If not, each gets its own, next to its like, and can be decoded.
  bool merges_equals;
  bool is_bool;  ///< Any byte but 0 counts as 1.
};

/// Dense lines of elements or words. Strides are in bytes.
struct Lines {
  const std::byte* from;
  std::int64_t from_stride;
  std::byte* to;
  std::int64_t to_stride;
  std::int64_t count;
  std::int64_t length;
};

/// Turns whole vectors of elements into keys, or back, and may do so in place. Encoding returns whether it met a NaN or
/// -0, unless the format merges those.
using Conversion = bool (*)(const KeyFormat& format, const Lines& lines);

struct KeyRange {
  std::int64_t least, most;
  std::uint64_t varying;  ///< The bits that differ between keys.
};

/// A packed word has `(key - least) >> shift` above its position.
struct Packing {
  std::int64_t least;
  int shift;
  int position_bits;
  bool is_exact;  ///< The shift drops no bit that tells keys apart.
};

/// The network pads its vectors to a multiple of this many, and needs room for that.
inline constexpr std::int64_t network_unit = 16;

template <class Word>
struct WordKernels {
  int lanes;
  Conversion encode, decode;
  /// Permutes each lane of `count` aligned vectors, so that its first `wanted` words are its least, in order.
  void (*sort_lanes)(Word* vectors, std::int64_t count, std::int64_t wanted);
  /// Sorts all the words of `count` aligned vectors, a power of 2. They then ascend through each lane in turn.
  void (*sort_across)(Word* vectors, std::int64_t count);
  /// Lowers `minima[i & mask]` to `keys[i]`. The mask covers whole vectors.
  void (*fold_minima)(const Word* keys, std::int64_t count, Word* minima, std::int64_t mask);
  std::int64_t (*count_below)(const Word* keys, std::int64_t count, Word bound);
  /// Lists the positions of the keys in [low, high], and returns their number. `places` needs room for `count`.
  int (*find_within)(const Word* keys, int count, Word low, Word high, std::uint16_t* places);
};

/// The position of the first NaN in a dense row of at least 64 bytes, or else of the first largest element. It inverts
/// the bits `flip` of each, and compares them as floats or signed integers.
using ExtremeFinder = std::int64_t (*)(const std::byte* row, std::int64_t length, std::uint64_t flip);

/// The loops for one instruction set.
struct Kernels {
  WordKernels<std::int32_t> narrow;
  WordKernels<std::int64_t> wide;
  /// Widens `range`, which has at least one key, to these.
  void (*survey)(const std::int64_t* keys, std::int64_t count, KeyRange& range);
  /// Key i gets the position `first + (i >> lane_bits)`.
  void (*pack)(std::int64_t* keys, std::int64_t count, const Packing& packing, std::int64_t first, int lane_bits);
  /// Leaves the positions alone.
  void (*unpack)(std::int64_t* words, std::int64_t count, int position_bits);
  /// A bit for each lane in which two neighbours among `count` vectors differ in their positions alone.
  unsigned (*tied_lanes)(const std::int64_t* vectors, std::int64_t count, int position_bits);
  /// For bool, integers, float32 or float64.
  ExtremeFinder (*extreme_finder)(int size, DTypeKind kind);
  Transposer transpose;
};

extern const Kernels portable_kernels;

}  // namespace onefold::sorting
