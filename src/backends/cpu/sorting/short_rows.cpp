#include "backends/cpu/sorting/short_rows.h"

#include <bit>
#include <utility>

#include "core/layout.h"

namespace onefold::sorting {
namespace {

/// A block's words: element i of each row is in vector i.
template <class Word>
class Lanewise {
 public:
  Lanewise(const Order& order, const Block& block)
      : order_(order),
        loops_(order.loops<Word>()),
        block_(block),
        words_(reinterpret_cast<Word*>(block.scratch)),
        length_(block.sources[0].first.length) {}

  Word* words() const { return words_; }
  Word* end() const { return words_ + round_up(length_, network_unit) * lanes(); }
  int lanes() const { return loops_.lanes; }
  std::int64_t length() const { return length_; }

  /// Returns what `WordKernels::encode` does.
  bool load() const {
    int rows = 0;
    for (const RowGroup& group : block_.sources) rows += group.count;
    if (rows < lanes()) std::fill_n(words_, length_ * lanes(), 0);
    bool met = false;
    Word* lane = words_;
    for (const RowGroup& group : block_.sources) {
      met |= load(group, lane);
      lane += group.count;
    }
    return met;
  }

  void sort(std::int64_t wanted) const { loops_.sort_lanes(words_, length_, wanted); }

  /// The results are dense along their rows or across them.
  void store(const KeyFormat& format) const {
    Word* lane = words_;
    for (const RowGroup& group : block_.results) {
      store(format, group, lane);
      lane += group.count;
    }
  }

 private:
  static constexpr std::int64_t word_size = sizeof(Word);
  static constexpr std::int64_t stage_length = 2 * chunk_length;

  std::int64_t vector_bytes() const { return word_size * lanes(); }

  bool load(const RowGroup& group, Word* lane) const {
    const auto [first, spacing, rows] = group;
    const int size = order_.size();
    const KeyFormat& format = order_.format();
    if (spacing == size && rows > 1)
      return order_.encode<Word>(Lines{first.data, first.stride, bytes_of(lane), vector_bytes(), length_, rows});
    if (first.stride == word_size && size == word_size && rows == lanes()) {
      order_.kernels().transpose({first.data, spacing, bytes_of(lane), vector_bytes(), rows, length_}, word_size);
      return changes_bits(format) && order_.encode(Row{bytes_of(lane), size, length_ * rows}, lane);
    }
    alignas(64) std::array<Word, stage_length> stage;
    bool met = false;
    for (std::int64_t begin = 0, width = 0; begin < length_; begin += width) {
      width = std::min(stage_length / lanes(), length_ - begin);
      if (first.stride == size) {
        met |= order_.encode<Word>(
            joined({first.at(begin), spacing, bytes_of(stage.data()), width * word_size, rows, width},
                   spacing == width * size));
      } else {
        for (int i = 0; i < rows; ++i) met |= order_.encode(group.row(i).part(begin, begin + width), &stage[i * width]);
      }
      order_.kernels().transpose(
          {bytes_of(stage.data()), width * word_size, bytes_of(lane + begin * lanes()), vector_bytes(), rows, width},
          word_size);
    }
    return met;
  }

  void store(const KeyFormat& format, const RowGroup& group, Word* lane) const {
    const auto [first, spacing, rows] = group;
    if (first.stride != format.size)
      return decode(format, {bytes_of(lane), vector_bytes(), first.data, first.stride, first.length, rows});
    if (format.size == word_size && rows == lanes()) {
      if (changes_bits(format)) decode(format, {bytes_of(lane), 0, bytes_of(lane), 0, 1, first.length * rows});
      return order_.kernels().transpose({bytes_of(lane), vector_bytes(), first.data, spacing, first.length, rows},
                                        word_size);
    }
    alignas(64) std::array<Word, stage_length> stage;
    for (std::int64_t begin = 0, width = 0; begin < first.length; begin += width) {
      width = std::min(stage_length / lanes(), first.length - begin);
      order_.kernels().transpose(
          {bytes_of(lane + begin * lanes()), vector_bytes(), bytes_of(stage.data()), width * word_size, width, rows},
          word_size);
      decode(format, joined({bytes_of(stage.data()), width * word_size, first.at(begin), spacing, rows, width},
                            spacing == width * format.size));
    }
  }

  void decode(const KeyFormat& format, const Lines& lines) const {
    convert(loops_.decode, format, lines, lanes(), word_size, format.size);
  }

  /// Lines that lie end to end fill their vectors better as one.
  static Lines joined(Lines lines, bool adjoin) {
    if (adjoin) lines.length *= std::exchange(lines.count, 1);
    return lines;
  }

  const Order& order_;
  const WordKernels<Word>& loops_;
  const Block& block_;
  Word* words_;
  std::int64_t length_;
};

template <class Word>
void sort_values_as(const Order& order, const Block& block) {
  const Lanewise<Word> rows(order, block);
  const bool has_equals_to_restore = rows.load();
  rows.sort(rows.length());
  rows.store(order.format());
  for (std::size_t i = 0; has_equals_to_restore && i < block.sources.size(); ++i) {
    for (int row = 0; row < block.sources[i].count; ++row)
      order.restore_equals(block.sources[i].row(row), block.results[i].row(row));
  }
}

/// Finishes a sort of inexact words, of which the first `sorted` are in order.
void resolve_ties(const Order& order, const Block& block, const Lanewise<std::int64_t>& rows, const Packing& packing,
                  std::int64_t sorted) {
  const unsigned tied = order.kernels().tied_lanes(rows.words(), sorted, packing.position_bits);
  const std::int64_t length = rows.length(), vector_bytes = 8L * rows.lanes();
  std::int64_t* const line = rows.end();
  int lane = 0;
  for (const RowGroup& group : block.sources) {
    for (int row = 0; row < group.count; ++row, ++lane) {
      if ((tied >> lane & 1) == 0) continue;
      // A tie may reach past the words that are in order.
      if (std::exchange(sorted, length) < length) rows.sort(length);
      copy_elements(line, 8, rows.words() + lane, vector_bytes, length, DType::int64);
      order.resolve_ties(group.row(row), line, length, packing);
      copy_elements(rows.words() + lane, vector_bytes, line, 8, length, DType::int64);
    }
  }
}

}  // namespace

std::int64_t scratch_bytes(const Kernels& kernels, std::int64_t length) {
  return round_up(length, network_unit) * 8 * (kernels.wide.lanes + 1);
}

void sort_values(const Order& order, const Block& block) {
  order.size() == 8 ? sort_values_as<std::int64_t>(order, block) : sort_values_as<std::int32_t>(order, block);
}

void sort_positions(const Order& order, const Block& block) {
  const Kernels& kernels = order.kernels();
  const Lanewise<std::int64_t> rows(order, block);
  const std::int64_t length = rows.length(), wanted = block.results[0].first.length, count = length * rows.lanes();
  rows.load();
  KeyRange range{rows.words()[0], rows.words()[0], 0};
  if (order.size() == 8) kernels.survey(rows.words(), count, range);
  const Packing packing = order.size() == 8 ? order.packing(length, range) : order.packing(length);
  kernels.pack(rows.words(), count, packing, 0, std::countr_zero<unsigned>(rows.lanes()));
  const std::int64_t sorted = packing.is_exact ? wanted : std::min(wanted + 1, length);
  rows.sort(sorted);
  if (!packing.is_exact) resolve_ties(order, block, rows, packing, sorted);
  kernels.unpack(rows.words(), wanted * rows.lanes(), packing.position_bits);
  rows.store({.size = 8});
}

}  // namespace onefold::sorting
