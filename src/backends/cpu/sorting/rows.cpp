#include "backends/cpu/sorting/rows.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "backends/cpu/sorting/words.h"

namespace onefold::sorting {
namespace {

KeyFormat format_of(DType dtype, bool descending, bool merges_equals) {
  const int size = size_of(dtype), spare = 64 - 8 * size;
  constexpr std::uint64_t sign = std::uint64_t{1} << 63;
  const std::uint64_t all = ~std::uint64_t{0} << spare;
  const bool is_float = is_floating(dtype);
  const bool has_sign = is_float || (convert_bits(all >> spare, dtype, DType::float64) & sign) != 0;
  return {size,
          is_float ? all ^ sign : 0,
          is_float ? bits_of(INFINITY, dtype) << spare : 0,
          (has_sign ? 0 : sign) ^ (descending ? all : 0),
          merges_equals,
          dtype == DType::bool_};
}

template <class T>
T element_at(const Row& row, std::int64_t position) {
  T x;
  std::memcpy(&x, row.at(position), sizeof(T));
  return x;
}

/// The first position whose element is not `before`, in a row where all that are come first.
template <class T, class Test>
std::int64_t boundary(const Row& row, const Test& before) {
  std::int64_t low = 0;
  for (std::int64_t high = row.length; low < high;) {
    const std::int64_t middle = low + (high - low) / 2;
    if (before(element_at<T>(row, middle))) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/// Gives a run of a sorted row the same elements in the order that they have in `source`.
template <class Word>
[[gnu::noinline]] void refill(const Order& order, const Row& source, const Row& run) {
  Word low = 0, high = 0;
  order.encode(run.part(0, 1), &low);
  order.encode(run.part(run.length - 1, run.length), &high);
  std::array<std::uint16_t, chunk_length> places;
  std::array<Word, chunk_length> elements;
  std::int64_t filled = 0;
  order.for_each_chunk<Word>(source, [&](Word* keys, std::int64_t /*first*/, int count) {
    const int found = order.loops<Word>().find_within(keys, count, low, high, places.data());
    if (found == 0) return;
    for (int i = 0; i < found; ++i) keys[i] = keys[places[i]];
    order.decode(keys, found, bytes_of(elements.data()));
    copy_elements(run.at(filled), run.stride, elements.data(), order.size(), found, order.dtype());
    filled += found;
  });
}

template <class T>
void restore_equals_of(const Order& order, bool descending, const Row& source, const Row& sorted) {
  constexpr int spare = 64 - 8 * sizeof(T);
  const KeyFormat& format = order.format();
  const auto magnitude = static_cast<T>(format.magnitude >> spare), infinity = static_cast<T>(format.infinity >> spare);
  const Row ascending = descending ? Row{sorted.at(sorted.length - 1), -sorted.stride, sorted.length} : sorted;
  const auto restore = [&](std::int64_t begin, std::int64_t end) {
    if (begin >= end || element_at<T>(ascending, begin) == element_at<T>(ascending, end - 1)) return;
    refill<std::conditional_t<sizeof(T) == 8, std::int64_t, std::int32_t>>(
        order, source, descending ? sorted.part(sorted.length - end, sorted.length - begin) : sorted.part(begin, end));
  };
  const std::int64_t first_nan = boundary<T>(ascending, [&](T x) { return (x & magnitude) <= infinity; });
  const Row numbers = ascending.part(0, first_nan);
  const std::int64_t first_zero = boundary<T>(numbers, [&](T x) { return x > magnitude && (x & magnitude) != 0; });
  const std::int64_t first_positive = boundary<T>(numbers, [&](T x) { return x > magnitude || x == 0; });
  restore(first_zero, first_positive);
  restore(first_nan, sorted.length);
}

}  // namespace

bool convert(Conversion loop, const KeyFormat& format, Lines lines, int lanes, int from_size, int to_size) {
  const std::int64_t rest = lines.length & (lanes - 1), whole = lines.length -= rest;
  bool met = whole > 0 && loop(format, lines);
  // The ends of the lines go through padded vectors.
  constexpr std::int64_t batch = 16, vector_bytes = 64;
  for (std::int64_t first = 0; rest > 0 && first < lines.count; first += batch) {
    alignas(vector_bytes) std::array<std::array<std::byte, vector_bytes>, batch> ends;
    const std::int64_t count = std::min(batch, lines.count - first);
    for (std::int64_t i = 0; i < count; ++i) {
      ends[i] = {};
      std::memcpy(&ends[i], lines.from + (first + i) * lines.from_stride + whole * from_size, rest * from_size);
    }
    met |= loop(format, {bytes_of(&ends), vector_bytes, bytes_of(&ends), vector_bytes, count, lanes});
    for (std::int64_t i = 0; i < count; ++i)
      std::memcpy(lines.to + (first + i) * lines.to_stride + whole * to_size, &ends[i], rest * to_size);
  }
  return met;
}

Order::Order(const Kernels& kernels, DType dtype, bool descending, bool merges_equals)
    : kernels_(&kernels),
      dtype_(dtype),
      descending_(descending),
      format_(format_of(dtype, descending, merges_equals)) {}

template <class Word>
bool Order::encode(const Row& row, Word* keys) const {
  if (row.stride == size()) return encode<Word>(Lines{row.data, 0, bytes_of(keys), 0, 1, row.length});
  alignas(64) std::array<Word, chunk_length> dense;
  bool met = false;
  for (std::int64_t first = 0; first < row.length; first += chunk_length) {
    const std::int64_t count = std::min(chunk_length, row.length - first);
    copy_elements(dense.data(), size(), row.at(first), row.stride, count, dtype_);
    met |= encode<Word>(Lines{bytes_of(dense.data()), 0, bytes_of(keys + first), 0, 1, count});
  }
  return met;
}

template bool Order::encode(const Row&, std::int32_t*) const;
template bool Order::encode(const Row&, std::int64_t*) const;

void Order::restore_equals(const Row& source, const Row& sorted) const {
  if (size() == 2) restore_equals_of<std::uint16_t>(*this, descending_, source, sorted);
  if (size() == 4) restore_equals_of<std::uint32_t>(*this, descending_, source, sorted);
  if (size() == 8) restore_equals_of<std::uint64_t>(*this, descending_, source, sorted);
}

KeyRange Order::range_of(const Row& row, std::uint64_t widest) const {
  alignas(64) std::array<std::int64_t, chunk_length> keys;
  KeyRange range{};
  // A short first chunk is enough to rule out most rows.
  for (std::int64_t first = 0, end = 0; first < row.length && width_of(range) <= widest; first = end) {
    end = std::min(first == 0 ? 32 : first + chunk_length, row.length);
    encode(row.part(first, end), keys.data());
    if (first == 0) range = {keys[0], keys[0], 0};
    kernels_->survey(keys.data(), end - first, range);
  }
  return range;
}

Packing Order::packing(std::int64_t length, const KeyRange& range) const {
  const auto width = [](std::uint64_t x) { return static_cast<int>(std::bit_width(x)); };
  const int position_bits = width(length - 1);
  const int shift = std::max(width(width_of(range)) + position_bits - 64, 0);
  return {range.least, shift, position_bits, std::countr_zero(range.varying) >= shift};
}

Packing Order::packing(std::int64_t length) const {
  return packing(length, {0, (std::int64_t{1} << 8 * size()) - 1, 1});
}

void Order::resolve_ties(const Row& source, std::int64_t* words, std::int64_t count, const Packing& packing) const {
  const int bits = packing.position_bits;
  const std::int64_t mask = (std::int64_t{1} << bits) - 1;
  // The bits that now overflow the word are the same throughout a run.
  const int shift = std::max(packing.shift - (64 - bits), 0);
  for (std::int64_t begin = 0, end = 1; end < count; begin = end++) {
    while (end < count && (words[begin] ^ words[end]) >> bits == 0) ++end;
    if (end - begin == 1) continue;
    alignas(64) std::array<std::int64_t, chunk_length> elements, keys;
    for (std::int64_t first = begin; first < end; first += chunk_length) {
      const std::int64_t length = std::min(chunk_length, end - first);
      gather(source, dtype_, words + first, mask, length, bytes_of(elements.data()));
      encode({bytes_of(elements.data()), size(), length}, keys.data());
      for (std::int64_t i = 0; i < length; ++i) {
        const std::uint64_t rest = (static_cast<std::uint64_t>(keys[i]) - packing.least) >> shift << bits;
        words[first + i] = static_cast<std::int64_t>(rest | (words[first + i] & mask)) ^ INT64_MIN;
      }
    }
    if (!std::is_sorted(words + begin, words + end)) sort_words(kernels(), words + begin, end - begin);
    if (shift > 0) resolve_ties(source, words + begin, end - begin, {packing.least, shift, bits, false});
  }
}

void gather(const Row& row, DType dtype, const std::int64_t* positions, std::int64_t mask, std::int64_t count,
            std::byte* elements) {
  visit_width(dtype, [&, row]<class T>(std::type_identity<T>) {
    for (std::int64_t i = 0; i < count; ++i)
      std::memcpy(elements + i * sizeof(T), row.at(positions[i] & mask), sizeof(T));
  });
}

}  // namespace onefold::sorting
