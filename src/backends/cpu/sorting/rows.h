#pragma once

#include <algorithm>
#include <array>

#include "backends/cpu/sorting/kernels.h"
#include "core/element.h"

namespace onefold::sorting {

/// Elements that are `stride` bytes apart.
struct Row {
  std::byte* data;
  std::int64_t stride;
  std::int64_t length;

  std::byte* at(std::int64_t position) const { return data + position * stride; }
  Row part(std::int64_t begin, std::int64_t end) const { return {at(begin), stride, end - begin}; }
};

template <class Word>
std::byte* bytes_of(Word* words) {
  return reinterpret_cast<std::byte*>(words);
}

inline std::uint64_t width_of(const KeyRange& range) { return static_cast<std::uint64_t>(range.most) - range.least; }

/// If not, an element that is as wide as its key is that key.
inline bool changes_bits(const KeyFormat& format) { return (format.magnitude | format.flip) != 0; }

/// Runs a loop of whole vectors on lines of any length. The sizes are those of what it reads and writes.
bool convert(Conversion loop, const KeyFormat& format, Lines lines, int lanes, int from_size, int to_size);

/// So many keys at a time stay in the first cache.
inline constexpr std::int64_t chunk_length = 1024;

/// One order of one dtype, on one CPU path.
class Order {
 public:
  Order(const Kernels& kernels, DType dtype, bool descending, bool merges_equals);

  const Kernels& kernels() const { return *kernels_; }
  template <class Word>
  const WordKernels<Word>& loops() const {
    if constexpr (sizeof(Word) == 4) {
      return kernels_->narrow;
    } else {
      return kernels_->wide;
    }
  }
  const KeyFormat& format() const { return format_; }
  DType dtype() const { return dtype_; }
  bool descends() const { return descending_; }
  int size() const { return format_.size; }

  /// Each returns what `WordKernels::encode` does.
  template <class Word>
  bool encode(const Lines& lines) const {
    return convert(loops<Word>().encode, format_, lines, loops<Word>().lanes, size(), sizeof(Word));
  }
  template <class Word>
  bool encode(const Row& row, Word* keys) const;
  /// Into a dense row.
  template <class Word>
  void decode(const Word* keys, std::int64_t count, std::byte* elements) const {
    convert(loops<Word>().decode, format_, {reinterpret_cast<const std::byte*>(keys), 0, elements, 0, 1, count},
            loops<Word>().lanes, sizeof(Word), size());
  }

  /// Calls `visit(keys, first, count)` for each chunk of the row, in order. Returns what `encode` does.
  template <class Word, class Visitor>
  bool for_each_chunk(const Row& row, const Visitor& visit) const {
    alignas(64) std::array<Word, chunk_length> keys;
    bool met = false;
    for (std::int64_t first = 0; first < row.length; first += chunk_length) {
      const Row chunk = row.part(first, std::min(first + chunk_length, row.length));
      met |= encode(chunk, keys.data());
      visit(keys.data(), first, static_cast<int>(chunk.length));
    }
    return met;
  }

  /// Gives the zeros of a sorted row the order that they have in `source`, and the NaNs too.
  void restore_equals(const Row& source, const Row& sorted) const;

  /// Of the 64-bit keys. It may stop once they span more than `widest`.
  KeyRange range_of(const Row& row, std::uint64_t widest = UINT64_MAX) const;

  /// For positions in a row of this length. Keys of less than 64 bits may leave out their `range`.
  Packing packing(std::int64_t length, const KeyRange& range) const;
  Packing packing(std::int64_t length) const;
  /// Sorts the runs of packed words that only the dropped bits of their keys tell apart. Their positions stay valid.
  void resolve_ties(const Row& source, std::int64_t* words, std::int64_t count, const Packing& packing) const;

 private:
  const Kernels* kernels_;
  DType dtype_;
  bool descending_;
  KeyFormat format_;
};

/// Copies the elements at `positions[i] & mask` into a dense row.
void gather(const Row& row, DType dtype, const std::int64_t* positions, std::int64_t mask, std::int64_t count,
            std::byte* elements);

}  // namespace onefold::sorting
