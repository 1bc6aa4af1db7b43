// A library packs both operands on each call, or needs a packed copy of the weights.
//
// Here one operand of a product is read a word at a time, where it lies, and only the other is packed into vectors. The
// result may be computed transposed, so that the packed one is the smaller. A layer's weights are then never copied:
// there is no packed form of them to make, to store or to go stale.

#include "backends/cpu/contraction/product.h"

#include <cstring>
#include <utility>

#include "backends/cpu/contraction/prefetch_queue.h"
#include "backends/cpu/contraction/tiles.h"
#include "backends/cpu/library/matmul.h"
#include "compiler/ir/cost.h"
#include "compiler/tuning.h"
#include "runtime/parallel.h"

namespace onefold::contraction {
namespace {

constexpr std::int64_t most_depth = 768;  // words to sum in one go, which also bounds the drift of the sum
constexpr std::int64_t least_work_to_look_ahead = 1 << 16;

/// Whether the fast tiles will do: no factor is subnormal, and no sum could be.
bool stays_normal(const Tiles& fast, const TileArguments& args, int columns_exponent) {
  constexpr int least_exponents = 2 * (127 + 7) - 126;  // a product's last bit is then normal
  const int rows_exponent = args.word_stride == 4
                                ? fast.pairs->lowest_exponent(args.rows, args.row_stride, args.row_count, args.depth)
                                : fast.pairs->lowest_exponent(args.rows, 0, 1, args.row_count * args.depth);
  return std::min(rows_exponent, columns_exponent) > 0 && rows_exponent + columns_exponent >= least_exponents;
}

/// An operand, as lines that run along the summed axis. Strides are in bytes, and one of the two is an element's size.
struct Lines {
  Operand operand;
  std::int64_t count;
  std::int64_t line_stride;
  std::int64_t element_stride;
  bool is_dense;  ///< Along a line.
};

Lines lines_of(const Operand& x, int axis_from_end, DType dtype) {
  const int rank = x.layout.shape.size();
  const int across = rank - axis_from_end;
  const std::int64_t along = x.layout.strides[rank - 3 + axis_from_end];
  return {x, x.layout.shape[across], x.layout.strides[across] * size_of(dtype), along * size_of(dtype), along == 1};
}

class ProductStep final : public Executable {
 public:
  ProductStep(const Matmul& matmul, const Tiles& tiles, std::string_view path)
      : matmul_(matmul),
        tiles_(tiles),
        path_(path),
        batch_(without_last(matmul.result.layout.shape, 2)),
        word_(size_of(matmul.result_dtype())),
        per_word_(tiles.pairs != nullptr ? 2 : 1),
        widen_(per_word_ * size_of(matmul.dtype) < word_ ? converter(matmul.dtype, DType::float32) : nullptr),
        lanes_(tiles.vector_bytes / word_),
        depth_(matmul.a.layout.shape.back() / per_word_),
        block_depth_(ceil_div(depth_, ceil_div(depth_, most_depth))),
        rows_(lines_of(matmul.a, 2, matmul.dtype)),
        columns_(lines_of(matmul.b, 1, matmul.dtype)),
        result_stride_(columns_.count * word_),
        is_transposed_(cycles(columns_, rows_, true) < cycles(rows_, columns_, false)),
        looks_ahead_(rows_.count * columns_.count * depth_ >= least_work_to_look_ahead) {
    if (is_transposed_) std::swap(rows_, columns_);
    panel_width_ =
        lanes_ * ceil_div(ceil_div(columns_.count, lanes_), ceil_div(columns_.count, lanes_ * tiles.most_vectors));
    const std::int64_t panels = ceil_div(columns_.count, panel_width_);
    // Smaller blocks leave more of the cache to the rows and results, but each is another pass over the rows.
    const bool passes_are_cheap =
        reads_in_place(rows_) && rows_.count * depth_ * word_ <= tuning_.most_last_level_bytes;
    const std::int64_t packed_bytes = passes_are_cheap ? tuning_.most_packed_bytes / 2 : tuning_.most_packed_bytes;
    const std::int64_t most_panels = std::max<std::int64_t>(packed_bytes / (panel_width_ * block_depth_ * word_), 1);
    block_width_ = panel_width_ * ceil_div(panels, ceil_div(panels, most_panels));
  }

  void run(std::byte* const* buffers, std::byte* /*workspace*/) const override {
    const std::int64_t count = batch_.product();
    const int threads = threads_for(cost_);
    // Threads that share an item's rows must each pack the other operand, so they share its columns if those are more.
    const bool by_columns = columns_.count > rows_.count;
    const std::int64_t length = by_columns ? columns_.count : rows_.count;
    const std::int64_t unit = shares_whole_items(count, threads) ? length
                              : by_columns                       ? panel_width_
                                                                 : rows_per_group / 2;
    const std::int64_t units = ceil_div(length, unit);
    const auto work = [&](std::int64_t begin, std::int64_t end) {
      Dims position = unravel(begin / units, batch_);
      Item next = item_at(buffers, position);
      for (std::int64_t item = begin / units; item * units < end; ++item) {
        const Range part{std::max<std::int64_t>(begin - item * units, 0) * unit,
                         std::min((end - item * units) * unit, length)};
        advance(position, batch_);
        const Item current = std::exchange(next, (item + 1) * units < end ? item_at(buffers, position) : Item{});
        multiply(current, next, by_columns ? Range{0, rows_.count} : part,
                 by_columns ? part : Range{0, columns_.count});
      }
    };
    parallel_for(count * units, threads, std::cref(work));
  }

  KernelReport report(const BufferNamer& name) const override { return report_of(matmul_, path_, name); }

 private:
  struct Range {
    std::int64_t begin, end;

    std::int64_t size() const { return end - begin; }
    /// Up to `count`, from `first` on.
    Range part(std::int64_t first, std::int64_t count) const { return {first, std::min(first + count, end)}; }
  };

  /// Where the matrices of one product of the batch start.
  struct Item {
    const std::byte* rows = nullptr;
    const std::byte* columns = nullptr;
    std::byte* result = nullptr;
  };

  /// The columns that are packed at once, and the words of them.
  struct Block {
    Item item;
    Range columns;
    Range words;
  };

  Item item_at(std::byte* const* buffers, const Dims& position) const {
    const int size = size_of(matmul_.dtype);
    return {rows_.operand.address(buffers, position, size), columns_.operand.address(buffers, position, size),
            matmul_.result.address(buffers, position, word_)};
  }

  Region region_of(const Lines& x, const std::byte* start, Range lines, Range words) const {
    start += lines.begin * x.line_stride + words.begin * per_word_ * x.element_stride;
    const std::int64_t elements = words.size() * per_word_;
    return x.is_dense ? Region{start, lines.size(), x.line_stride, elements * x.element_stride}
                      : Region{start, elements, x.element_stride, lines.size() * x.line_stride};
  }

  std::byte* result_at(const Item& item, std::int64_t row, std::int64_t column) const {
    if (is_transposed_) std::swap(row, column);
    return item.result + row * result_stride_ + column * word_;
  }

  Region result_region(const Item& item, Range rows, Range columns) const {
    const std::byte* start = result_at(item, rows.begin, columns.begin);
    if (is_transposed_) std::swap(rows, columns);
    return {start, rows.size(), result_stride_, columns.size() * word_};
  }

  /// Whether the tiles can take their rows from where they lie.
  bool reads_in_place(const Lines& rows) const {
    return widen_ == nullptr &&
           (rows.is_dense || (per_word_ == 1 && rows.element_stride <= tuning_.most_stride_in_place));
  }

  /// Roughly, with `columns` in vectors.
  double cycles(const Lines& rows, const Lines& columns, bool transposes) const {
    const auto m = static_cast<double>(rows.count);
    const auto n = static_cast<double>(columns.count);
    const auto k = static_cast<double>(depth_);
    const auto vectors = static_cast<double>(ceil_div(columns.count, lanes_));
    const double copying = 3 / static_cast<double>(lanes_);
    const double packing = n * k * (columns.is_dense ? 1 : copying) + (rows.is_dense ? 0 : m * k * copying);
    return std::max<double>(m, tiles_.of_width[1].rows) * k * vectors / 2 + packing +
           (transposes ? m * n * static_cast<double>(ceil_div(depth_, block_depth_)) : 0);
  }

  void transpose(const Transposition& block) const { tiles_.transpose(block, static_cast<int>(word_)); }

  /// Writes `depth` elements of `count` dense lines as [count, depth].
  void widen_lines(const Lines& lines, const std::byte* from, std::int64_t count, std::int64_t depth,
                   std::byte* to) const {
    for (std::int64_t i = 0; i < count; ++i)
      widen_(to + i * depth * word_, from + i * lines.line_stride, nullptr, nullptr, depth);
  }

  /// Writes `depth` words of `count` lines as [depth, width], with zeros in the lanes that are left. Dense lines
  /// are widened in `spare`.
  void pack(const Lines& lines, const std::byte* from, std::int64_t count, std::int64_t depth, std::int64_t width,
            std::byte* to, std::byte* spare) const {
    if (count < width) std::memset(to, 0, depth * width * word_);
    if (lines.is_dense && widen_ != nullptr) {
      widen_lines(lines, from, count, depth, spare);
      return transpose({spare, depth * word_, to, width * word_, count, depth, false});
    }
    if (lines.is_dense) return transpose({from, lines.line_stride, to, width * word_, count, depth, false});
    if (widen_ == nullptr && per_word_ == 1)
      return tiles_.copy(from, lines.element_stride, to, width * word_, depth, count * word_);
    for (std::int64_t k = 0; k < depth; ++k, from += per_word_ * lines.element_stride, to += width * word_) {
      if (widen_ != nullptr) {
        widen_(to, from, nullptr, nullptr, count);
        continue;
      }
      const auto* first = reinterpret_cast<const std::uint16_t*>(from);
      const auto* second = reinterpret_cast<const std::uint16_t*>(from + lines.element_stride);
      auto* pairs = reinterpret_cast<std::uint32_t*>(to);
#pragma omp simd
      for (std::int64_t j = 0; j < count; ++j) pairs[j] = first[j] | std::uint32_t{second[j]} << 16;
    }
  }

  /// `next_item` is what this thread takes after it, if anything.
  void multiply(const Item& item, const Item& next_item, Range rows, Range columns) const {
    const Range words{0, depth_};
    const auto block_at = [&](std::int64_t column, std::int64_t word) {
      if (word == depth_) std::tie(column, word) = std::pair(column + block_width_, 0);
      const bool is_past = column >= columns.end;
      return Block{is_past ? next_item : item, columns.part(is_past ? columns.begin : column, block_width_),
                   words.part(word, block_depth_)};
    };
    for (std::int64_t column = columns.begin; column < columns.end; column += block_width_) {
      for (std::int64_t word = 0; word < depth_; word += block_depth_) {
        const Block block = block_at(column, word);
        multiply_block(block, block_at(column, block.words.end), rows);
      }
    }
  }

  void multiply_block(const Block& block, const Block& next, Range rows) const {
    const std::int64_t spill_bytes = rows_per_group * panel_width_ * word_;
    const std::int64_t group_bytes =
        round_up(std::max<std::int64_t>(rows_per_group, panel_width_) * block_depth_ * word_, Allocation::alignment);
    const std::int64_t bytes = spill_bytes + group_bytes + block_width_ * block_depth_ * word_;
    thread_local Allocation scratch;
    if (std::cmp_less(scratch.capacity(), bytes)) scratch = Allocation(bytes);
    std::byte* const spill = scratch.data();
    std::byte* const copied_rows = spill + spill_bytes;
    std::byte* const panels = copied_rows + group_bytes;

    const std::int64_t depth = block.words.size();
    const auto for_each_panel = [&](const auto& visit) {
      for (std::int64_t j = block.columns.begin; j < block.columns.end; j += panel_width_)
        visit(block.columns.part(j, panel_width_), panels + (j - block.columns.begin) * depth * word_);
    };
    int columns_exponent = 255;
    for_each_panel([&](Range columns, std::byte* panel) {
      const std::int64_t width = round_up(columns.size(), lanes_);
      pack(columns_, region_of(columns_, block.item.columns, columns, block.words).start, columns.size(), depth, width,
           panel, copied_rows);
      if (per_word_ == 2)
        columns_exponent = std::min(columns_exponent, tiles_.pairs->lowest_exponent(panel, 0, 1, depth * width));
    });
    for (std::int64_t i = rows.begin; i < rows.end; i += rows_per_group) {
      const Range group = rows.part(i, rows_per_group);
      PrefetchQueue queue;
      Lookahead ahead = looks_ahead_ ? look_ahead(block, next, rows, group, queue) : queue.standing_still();
      TileArguments args{.rows = region_of(rows_, block.item.rows, group, block.words).start,
                         .row_stride = rows_.line_stride,
                         .word_stride = per_word_ * rows_.element_stride,
                         .row_count = static_cast<int>(group.size()),
                         .depth = depth,
                         .adds = block.words.begin > 0,
                         .ahead = &ahead};
      if (!reads_in_place(rows_)) copy_rows(args, copied_rows);
      const bool may_be_subnormal = per_word_ == 2 && !stays_normal(tiles_, args, columns_exponent);
      const Tiles& tiles = may_be_subnormal ? tiles_.pairs->with_subnormals : tiles_;
      for_each_panel([&](Range columns, const std::byte* panel) {
        args.panel = panel;
        args.result = result_at(block.item, i, columns.begin);
        multiply_group(tiles, args, columns.size(), spill);
      });
    }
  }

  /// What to prefetch during a group of rows: the next group's rows and results, and a share of the next block.
  Lookahead look_ahead(const Block& block, const Block& next, Range rows, Range group, PrefetchQueue& queue) const {
    const bool is_last = group.end == rows.end;
    const Block& owner = is_last ? next : block;
    if (owner.item.rows == nullptr) return queue.standing_still();
    const Range next_group = rows.part(is_last ? rows.begin : group.end, rows_per_group);
    queue.add(region_of(rows_, owner.item.rows, next_group, owner.words));
    queue.add(result_region(owner.item, next_group, owner.columns));
    if (next.item.columns != nullptr && columns_.count * depth_ * word_ > tuning_.most_second_level_bytes) {
      const auto share = [&](std::int64_t row) {
        return next.words.begin + next.words.size() * (row - rows.begin) / rows.size();
      };
      queue.add(region_of(columns_, next.item.columns, next.columns, {share(group.begin), share(group.end)}));
    }
    const TileLoop& tile = tile_for(tiles_, std::min(panel_width_, block.columns.size()));
    const std::int64_t tiles = ceil_div(block.columns.size(), panel_width_) * ceil_div(group.size(), tile.rows);
    return queue.spread_over(tiles * (block.words.size() / words_per_turn), tile);
  }

  void copy_rows(TileArguments& args, std::byte* to) const {
    if (rows_.is_dense) {
      widen_lines(rows_, args.rows, args.row_count, args.depth, to);
      std::tie(args.row_stride, args.word_stride) = std::pair(args.depth * word_, word_);
    } else {
      pack(rows_, args.rows, args.row_count, args.depth, args.row_count, to, nullptr);
      std::tie(args.row_stride, args.word_stride) = std::pair(word_, args.row_count * word_);
    }
    args.rows = to;
  }

  const TileLoop& tile_for(const Tiles& tiles, std::int64_t columns) const {
    return tiles.of_width[ceil_div(columns, lanes_) - 1];
  }

  /// What cannot be stored as whole vectors goes by way of `spill`.
  void multiply_group(const Tiles& tiles, TileArguments args, std::int64_t columns, std::byte* spill) const {
    const auto tile = tile_for(tiles, columns).multiply;
    args.result_stride = result_stride_;
    if (!is_transposed_ && columns % lanes_ == 0) return tile(args);
    std::byte* const result = std::exchange(args.result, spill);
    args.result_stride = round_up(columns, lanes_) * word_;
    if (is_transposed_) {
      const bool adds = std::exchange(args.adds, false);
      tile(args);
      return transpose({spill, args.result_stride, result, result_stride_, args.row_count, columns, adds});
    }
    if (args.adds) std::memset(spill, 0, args.row_count * args.result_stride);
    for (int i = 0; args.adds && i < args.row_count; ++i)
      std::memcpy(spill + i * args.result_stride, result + i * result_stride_, columns * word_);
    tile(args);
    for (int i = 0; i < args.row_count; ++i)
      std::memcpy(result + i * result_stride_, spill + i * args.result_stride, columns * word_);
  }

  Matmul matmul_;
  const Tiles& tiles_;
  const Tuning& tuning_ = tuning();
  std::string_view path_;
  Dims batch_;
  int word_;  ///< Its bytes, which are also those of an element of the result.
  int per_word_;
  std::int64_t cost_ = cost_of(matmul_) / per_word_;
  TileFunction widen_;  ///< Null unless bfloat16 goes through the float32 tiles.
  std::int64_t lanes_;
  std::int64_t depth_;  ///< In words.
  std::int64_t block_depth_;
  Lines rows_;
  Lines columns_;
  std::int64_t result_stride_;
  bool is_transposed_;  ///< The rows are those of the result's transpose.
  bool looks_ahead_;
  std::int64_t panel_width_ = 0;
  std::int64_t block_width_ = 0;
};

}  // namespace

std::unique_ptr<Executable> compile_product(const Matmul& matmul, const Tiles& tiles, std::string_view path) {
  return std::make_unique<ProductStep>(matmul, tiles, path);
}

}  // namespace onefold::contraction
