// A stable radix sort of unsigned keys, from the lowest digit up. A team of threads sorts a tile in its registers, four
// bits at a time. A row of several tiles takes a round for each byte: count the tiles' digits, scan the counts, and
// then sort each tile by that digit and write it where the counts say.

#include <optional>

#include "backends/gpu/codegen/step_writer.h"

namespace onefold::gpu {
namespace {

constexpr std::int64_t longest_row_to_compare = 64;
constexpr int tile_digit_bits = 4;
constexpr int tile_digits = 1 << tile_digit_bits;
constexpr int row_digit_bits = 8;
constexpr int row_digits = 1 << row_digit_bits;

struct Problem {
  AlongAxis step;
  int bits;  ///< How many low bits of the keys differ.
  std::optional<Operand> sorted_indices;
};

/// Keys, and the positions that they had at first, in the shape [rows, length].
struct Pairs {
  Operand keys, positions;
};

/// An unsigned number in the order of `x`, with 0 equal to -0 and NaN last.
std::string ordered_bits(const std::string& x, DType dtype) {
  if (dtype == DType::bool_ || is_unsigned(dtype)) return x;
  const int bits = 8 * size_of(dtype);
  const std::string sign = text("((u", bits, ")1 << ", bits - 1, ')');
  if (is_integer(dtype)) return text("((u", bits, ')', x, " ^ ", sign, ')');
  const std::string raw = is_half(dtype) ? x : text("bits_of_", type_of(dtype), '(', x, ')');
  const std::string value = is_half(dtype) ? cast(x, dtype, DType::float32) : x;
  return text("(u", bits, ")(", value, " != ", value, " ? ~(u", bits, ")0 : ", value, " < 0 ? ~", raw, " : ", raw,
              " | ", sign, ')');
}

class Sorter {
 public:
  Sorter(const Problem& problem, Passes& passes)
      : problem_(problem),
        step_(problem_.step),
        passes_(passes),
        rows_(without_last(step_.source.layout.shape, 1)),
        length_(step_.source.layout.shape.back()),
        word_(problem_.bits > 32 || length_ > INT32_MAX / 2 ? DType::uint64 : DType::uint32),
        each_(word_ == DType::uint64 ? 8 : 16),  // so that 32 KiB of shared memory do
        group_size_(usual_group_size(passes.target)),
        team_(team_for(length_, each_, group_size_)),
        tiles_(ceil_div(length_, team_ * each_)) {}

  void write() {
    if (length_ <= longest_row_to_compare) return write_comparisons();
    if (tiles_ == 1) return write_moves(nullptr, nullptr, nullptr, 0);
    const Operand counts = passes_.temporary({rows_.product(), row_digits * tiles_}, word_);
    const Operand ends = passes_.temporary(counts.layout.shape, word_);
    std::vector<Pairs> stores;
    for (int round = 1; round <= 2 && round * row_digit_bits < problem_.bits; ++round) {
      const Dims shape{rows_.product(), length_};
      stores.push_back({passes_.temporary(shape, word_), passes_.temporary(shape, word_)});
    }
    const Pairs* from = nullptr;
    for (int shift = 0; shift < problem_.bits; shift += row_digit_bits) {
      const Pairs* to = shift + row_digit_bits < problem_.bits ? &stores[shift / row_digit_bits % 2] : nullptr;
      write_counts(from, counts, shift);
      write_scan({Primitive::scan, word_, false, counts, ends}, passes_);
      write_moves(from, to, &ends, shift);
      from = to;
    }
  }

 private:
  std::int64_t groups() const { return ceil_div(rows_.product() * tiles_, group_size_ / team_); }

  void make_key(StepWriter& w, const std::string& key, const Position& at) const {
    w.line("{ const ", type_of(step_.dtype), " x = ", w.read(step_.source, step_.dtype, at), "; ", key, " = (",
           type_of(word_), ')', ordered_bits("x", step_.dtype), " ^ ",
           w.element(step_.descending ? ~Bits{0} : 0, word_), "; }");
  }

  void store_result(StepWriter& w, const Position& at, const std::string& position, const std::string& key) const {
    w.line(w.lvalue(step_.result, DType::int64, at), " = ", position, ';');
    if (problem_.sorted_indices) w.line(w.lvalue(*problem_.sorted_indices, DType::int64, at), " = ", key, ';');
  }

  /// In a short row, each element counts those that come before it.
  void write_comparisons() {
    StepWriter w(passes_, {step_.source, step_.result, problem_.sorted_indices.value_or(step_.result)});
    const Position at = w.one_thread_each(step_.source.layout.shape), row(at.begin(), at.end() - 1);
    w.line(type_of(word_), " own, other; Index rank = 0;");
    make_key(w, "own", at);
    w.line("for (Index i = 0; i < ", w.index(length_), "; ++i) {");
    make_key(w, "other", with(row, {"i"}));
    w.line("rank += other < own || (other == own && i < ", at.back(), ");");
    w.line('}');
    store_result(w, with(row, {"rank"}), at.back(), "own");
    w.launch(ceil_div(step_.source.layout.shape.product(), group_size_));
  }

  /// Gives each team a tile, and fills `key`. Neighbouring members take neighbouring elements. A tile is filled up with
  /// the largest key, which stays behind the others. Returns the row's position.
  Position load_keys(StepWriter& w, const Pairs* from) const {
    w.line("const i32 members = (i32)", w.index(team_), ", team = THREAD / members, member = THREAD % members;");
    w.line("const Index number = (Index)GROUP * ", w.index(group_size_ / team_), " + team, tiles = ", w.index(tiles_),
           ';');
    w.line("const Index row = number / tiles, tile = number - row * tiles, first = tile * members * ", each_,
           " + member;");
    w.line("const Index length = row < ", w.index(rows_.product()), " ? ", w.index(length_), " : 0;");
    Position row = w.unravel("row", rows_);
    w.line(type_of(word_), " key[", each_, "];");
    w.for_each_k(each_, [&] {
      w.line("const Index i = first + k * members;");
      w.line("key[k] = ~(", type_of(word_), ")0;");
      w.line("if (i < length) {");
      if (from != nullptr) {
        w.line("key[k] = ", w.read(from->keys, word_, {"row", "i"}), ';');
      } else {
        make_key(w, "key[k]", with(row, {"i"}));
      }
      w.line('}');
    });
    return row;
  }

  /// Of each digit in each tile, in the order of the sorted row: by digit, and then by tile.
  void write_counts(const Pairs* from, const Operand& counts, int shift) {
    StepWriter w(passes_, {step_.source, counts, from != nullptr ? from->keys : counts});
    const auto for_each_digit = [&](const std::string& statement) {
      w.line("for (i32 digit = THREAD; digit < ", row_digits, "; digit += ", group_size_, ") ", statement);
    };
    w.declare_shared("counts", DType::uint32, row_digits);
    for_each_digit("counts[digit] = 0;");
    load_keys(w, from);
    w.line("BARRIER();");
    w.for_each_k(each_, [&] { w.line("INCREMENT(&counts[key[k] >> ", w.index(shift), " & ", row_digits - 1, "]);"); });
    w.line("BARRIER();");
    for_each_digit(w.lvalue(counts, word_, {"row", "(digit * tiles + tile)"}) + " = counts[digit];");
    w.launch(groups());
  }

  /// Moves the element in each register to `rank[k]` of the group, and takes the one at `source`.
  void exchange(StepWriter& w, const std::string& source) const {
    w.declare_shared("passing", word_, group_size_ * (each_ + 1));
    for (const char* name : {"key", "position"}) {
      w.for_each_k(each_, [&] { w.line("passing[", padded("rank[k]", each_), "] = ", name, "[k];"); });
      w.line("BARRIER();");
      w.for_each_k(each_, [&] { w.line(name, "[k] = passing[", padded(source, each_), "];"); });
      w.line("BARRIER();");
    }
  }

  /// Sets `rank` by the digit at `shift`, where each thread holds a run of neighbours. Each thread has a counter for
  /// each digit. They lie by team, digit and member, so their running sum is where a thread's first key of a digit
  /// belongs.
  void rank_by_digit(StepWriter& w) const {
    constexpr int run = tile_digits + 2;  // the gap spreads the threads' runs over the banks
    const int block = std::min(16, group_size_);
    w.declare_shared("counters", DType::uint16, group_size_ * run);
    w.declare_shared("thread_sums", DType::uint16, group_size_);
    w.declare_shared("block_sums", DType::uint16, group_size_ / block);
    const auto with_counter = [&](int count, const std::string& digit, const std::string& statement) {
      w.for_each_k(count, [&] {
        w.line("const u32 place = (team * ", tile_digits, " + ", digit,
               ") * members + member, counter = place + place / ", tile_digits, " * 2;");
        w.line(statement);
      });
    };
    const std::string digit = text("(u32)(key[k] >> shift & ", tile_digits - 1, ')');
    const std::string in_run = text("counters[THREAD * ", run, " + k]");
    with_counter(tile_digits, "k", "counters[counter] = 0;");
    with_counter(each_, digit, "rank[k] = counters[counter]++;");
    w.line("BARRIER();");
    w.line("u32 sum = 0;");
    w.for_each_k(tile_digits, [&] { w.line("sum += ", in_run, ';'); });
    w.line("thread_sums[THREAD] = sum;");
    w.line("BARRIER();");
    w.line("u32 before = 0;");
    w.line("for (i32 other = THREAD & ", -block, "; other < THREAD; ++other) before += thread_sums[other];");
    w.line("if (THREAD % ", block, " == ", block - 1, ") block_sums[THREAD / ", block, "] = before + sum;");
    w.line("BARRIER();");
    w.line("for (i32 other = 0; other < THREAD / ", block, "; ++other) before += block_sums[other];");
    w.for_each_k(tile_digits,
                 [&] { w.line("const u32 count = ", in_run, "; ", in_run, " = before; before += count;"); });
    w.line("BARRIER();");
    with_counter(each_, digit, "rank[k] += counters[counter];");
  }

  /// Defines `moves`: for each digit, how far its keys go from their places in the sorted tile.
  void find_moves(StepWriter& w, const Operand& ends, const std::string& slot) const {
    w.declare_shared("moves", word_, row_digits);
    w.for_each_k(each_, [&] { w.line("passing[", slot, "] = key[k] >> low & ", row_digits - 1, ';'); });
    w.line("BARRIER();");
    w.for_each_k(each_, [&] {
      w.line("const i32 next = ", slot, " + 1, digit = (i32)passing[next - 1];");
      w.line("if (next == ", group_size_ * each_,
             " || passing[next] != digit) moves[digit] = ", w.read(ends, word_, {"row", "(digit * tiles + tile)"}),
             " - next;");
    });
    w.line("BARRIER();");
  }

  /// Null pairs stand for the step's own source and result. With no `ends`, a tile is a row, and is sorted by all bits.
  void write_moves(const Pairs* from, const Pairs* to, const Operand* ends, int low) {
    const Operand& result = step_.result;
    StepWriter w(passes_,
                 {step_.source, result, problem_.sorted_indices.value_or(result), ends != nullptr ? *ends : result,
                  from != nullptr ? from->positions : result, to != nullptr ? to->positions : result});
    const Position row = load_keys(w, from);
    const std::string slot = text("(team * ", each_, " + k) * members + member");
    const std::string own_run = text("THREAD * ", each_, " + k");
    w.line(type_of(word_), " position[", each_, "]; i32 rank[", each_, "];");
    w.for_each_k(each_, [&] {
      w.line("const Index i = first + k * members;");
      w.line("position[k] = ",
             from != nullptr ? "i < length ? " + w.read(from->positions, word_, {"row", "i"}) + " : 0" : "i",
             "; rank[k] = ", slot, ';');
    });
    exchange(w, own_run);
    w.line("const i32 low = (i32)", w.index(low), ", high = (i32)",
           w.index(ends != nullptr ? low + row_digit_bits : problem_.bits), ';');
    w.line("for (i32 shift = low; shift < high; shift += ", tile_digit_bits, ") {");
    rank_by_digit(w);
    exchange(w, text("shift + ", tile_digit_bits, " < high ? ", own_run, " : ", slot));
    w.line('}');
    if (ends != nullptr) find_moves(w, *ends, slot);
    w.for_each_k(each_, [&] {
      const std::string move = ends != nullptr ? text("moves[key[k] >> low & ", row_digits - 1, "] + ") : "";
      w.line("const Index i = (Index)(", move, "k * members + member);");
      w.line("if (i >= length) continue;");
      if (to != nullptr) {
        w.line(w.lvalue(to->keys, word_, {"row", "i"}), " = key[k];");
        w.line(w.lvalue(to->positions, word_, {"row", "i"}), " = position[k];");
        return;
      }
      store_result(w, with(row, {"i"}), "position[k]", "key[k]");
    });
    w.launch(groups());
  }

  Problem problem_;
  const AlongAxis& step_;
  Passes& passes_;
  Dims rows_;
  std::int64_t length_;
  DType word_;  ///< Holds a key or a position.
  int each_;    ///< Elements in a thread's registers.
  int group_size_;
  std::int64_t team_;
  std::int64_t tiles_;  ///< Of a row.
};

}  // namespace

void write_argsort(const AlongAxis& step, Passes& passes) { Sorter({step, 8 * size_of(step.dtype)}, passes).write(); }

void write_index_sort(const Operand& indices, std::int64_t bound, const Operand& order, const Operand& sorted,
                      Passes& passes) {
  const int bits = std::max(static_cast<int>(std::bit_width(static_cast<std::uint64_t>(bound - 1))), 1);
  Sorter({{Primitive::argsort, DType::uint64, false, indices, order}, bits, sorted}, passes).write();
}

}  // namespace onefold::gpu
