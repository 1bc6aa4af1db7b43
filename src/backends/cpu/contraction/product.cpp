// A library packs both operands on each call, or needs a packed copy of the weights.
//
// Here one operand is read a word at a time, where it lies, and only the other is packed into panels of vectors, one
// block at a time. No packed form of a layer's weights outlives the call, so there is none to store or to go stale.

#include "backends/cpu/contraction/product.h"

#include <numeric>
#include <utility>

#include "backends/cpu/contraction/arrangement.h"
#include "backends/cpu/contraction/factor.h"
#include "backends/cpu/library/matmul.h"
#include "compiler/ir/cost.h"
#include "compiler/tuning.h"
#include "core/per_thread.h"
#include "runtime/parallel.h"

namespace onefold::contraction {
namespace {

constexpr std::int64_t rows_per_group = 48;  // a multiple of the rows of any whole tile
constexpr std::int64_t most_group_rows = 4 * most_lines;
constexpr std::int64_t most_rows_per_chunk = 1536;
constexpr std::int64_t least_work_to_look_ahead = 1 << 16;
constexpr int line_bytes = 64;
constexpr int most_lines_per_turn = 16;
constexpr std::int64_t most_rows_for_panels_in_place = 16;
constexpr std::int64_t most_bytes_for_panels_in_place = 8 << 10;

/// The size of the fewest equal parts that are no larger than `most`.
std::int64_t evenly(std::int64_t count, std::int64_t most) { return ceil_div(count, ceil_div(count, most)); }

/// Where the rows of a tile come from.
enum class RowSource : std::uint8_t { memory, loader, packed };

/// How a contraction is cut into blocks. It depends on shapes alone.
struct Blocking {
  Blocking(const Contraction& contraction, const Arrangement& axes, const InstructionSet& set,
           const ProgramCompiler& compile)
      : set(set),
        is_lanewise(axes.is_lanewise),
        transposes(axes.transposes),
        has_pairs(is_half(contraction.dtype)),
        word(size_of(contraction.sum_dtype())),
        lanes(set.vector_bytes / word),
        batch(picked(contraction.extents(), axes.batch)),
        row_count(picked(contraction.extents(), axes.rows).product()),
        column_count(picked(contraction.extents(), axes.columns).product()),
        depth(picked(contraction.extents(), axes.depth).product() / (has_pairs ? 2 : 1)),
        taps(axes.row_step > 0 ? contraction.extents()[axes.depth.back()] : 1),
        block_depth(taps * evenly(depth / taps, most_depth / taps)),
        panel_width(lanes * evenly(ceil_div(column_count, lanes), set.most_vectors)),
        rows(contraction.loaders[axes.row_side], contraction.dtype, axes.batch, axes.rows, axes.depth, set, compile),
        columns(contraction.loaders[1 - axes.row_side], contraction.dtype, axes.batch, axes.columns, axes.depth, set,
                compile) {
    choose_sources();
    choose_result(contraction, axes, compile);
    choose_blocks();
    if (taps > 1) sliding_rows = contraction.extents()[axes.rows.back()];
    choose_prefetching();
    choose_loops(contraction.dtype, axes.row_step);
  }

  void choose_sources() {
    const bool suits = has_pairs ? rows.runs_along_lines() : suits_reading_in_place(rows.lines(), rows.words(), word);
    row_source = rows.is_in_memory() && (is_lanewise || rows.has_windows() || suits) ? RowSource::memory
                 : !rows.is_in_memory() && rows.runs_along_lines()                   ? RowSource::loader
                                                                                     : RowSource::packed;
    if (has_pairs && row_source == RowSource::memory && !suits) row_source = RowSource::packed;
    const bool is_matrix = columns.is_in_memory() && !has_pairs && columns.lines().strides == Dims{word} &&
                           columns.words().shape.size() == 1;
    const std::int64_t stride = std::abs(columns.words().strides[0]);
    packs_panels =
        !is_matrix || (depth * stride > most_bytes_for_panels_in_place &&
                       (row_count > most_rows_for_panels_in_place || stride > 4 * tuning().most_stride_in_place));
  }

  void choose_result(const Contraction& contraction, const Arrangement& axes, const ProgramCompiler& compile) {
    if (const Access* plain = plain_access(contraction.epilogue)) {
      const Layout down = layout_along(axes.rows, contraction.extents(), plain->strides, word);
      const Layout across = layout_along(axes.columns, contraction.extents(), plain->strides, word);
      if (down.shape.size() == 1 && across.strides == Dims{word}) {
        result = {plain->buffer, plain->offset * word, picked(plain->strides, axes.batch, word)};
        result_rows = down;
        return;
      }
    }
    epilogue.emplace(contraction.epilogue, axes.batch, transposes ? axes.columns : axes.rows,
                     transposes ? axes.rows : axes.columns, compile,
                     std::initializer_list{transposes ? rows_per_group : panel_width,
                                           transposes ? 1 : (column_count - 1) % panel_width + 1});
  }

  void choose_blocks() {
    const Tuning& tuned = tuning();
    // Smaller blocks leave more of the cache to the rows and results, but each is another pass over the rows.
    const bool passes_are_cheap = row_source == RowSource::memory &&
                                  (rows.has_windows() || row_count * depth * word <= tuned.most_last_level_bytes);
    const std::int64_t packed_bytes = passes_are_cheap ? tuned.most_packed_bytes / 2 : tuned.most_packed_bytes;
    const std::int64_t most_panels = std::max<std::int64_t>(packed_bytes / (panel_width * block_depth * word), 1);
    block_width = panel_width * evenly(ceil_div(column_count, panel_width), most_panels);
    // Narrow panels take more rows at a time, or the work between the tiles would count.
    if (row_source == RowSource::memory && !transposes && !has_pairs)
      group_rows *= std::clamp<std::int64_t>(most_lines * 4 / (panel_width * word), 1, most_group_rows / most_lines);
    keeps_sums = epilogue && block_depth < depth;
    chunk_rows = keeps_sums ? round_up(evenly(row_count, most_rows_per_chunk), group_rows) : row_count;
  }

  /// The turns that the tiles take for this much.
  std::int64_t turns_for(std::int64_t height, std::int64_t width, std::int64_t words) const {
    const std::int64_t tile_rows = std::min<std::int64_t>(set.most_sums * lanes / panel_width, most_tile_rows);
    return ceil_div(width, panel_width) * ceil_div(height, tile_rows) * (words / (taps > 1 ? taps : words_per_turn));
  }

  /// A turn asks for enough lines to keep up with a block's operands and results.
  void choose_prefetching() {
    looks_ahead = batch.product() * row_count * column_count * depth >= least_work_to_look_ahead &&
                  row_count * column_count * depth >= least_work_to_look_ahead / 16;
    const std::int64_t height = std::min(chunk_rows, row_count);
    const std::int64_t row_words = is_lanewise ? block_width * std::min<std::int64_t>(taps, 4) : rows.has_windows() ? 0 : block_depth;
    const std::int64_t bytes = (height * (row_words + block_width) + block_width * block_depth) * word;
    const std::int64_t turns = turns_for(height, block_width, block_depth);
    while (looks_ahead && lines_per_turn < most_lines_per_turn && lines_per_turn * line_bytes * turns < bytes * 5 / 4)
      lines_per_turn *= 2;
  }

  void choose_loops(DType dtype, int row_step) {
    const Words words = has_pairs ? Words::pairs : dtype == DType::float64 ? Words::float64 : Words::float32;
    for (const bool is_last : {false, true}) {
      const std::int64_t width = is_last ? (column_count - 1) % panel_width + 1 : panel_width;
      if (!is_last && column_count <= panel_width) continue;
      const bool masks = width % lanes != 0 && (is_lanewise || !packs_panels || !epilogue);
      TileShape shape{words, static_cast<int>(ceil_div(width, lanes)), is_lanewise, masks, lines_per_turn,
 taps > 1 ? static_cast<int>(taps) : 0, row_step};
      loops[is_last ? 1 : 0][0] = &set.loops_for(shape);
      shape.words = Words::tiny_pairs;
      if (has_pairs) loops[is_last ? 1 : 0][1] = &set.loops_for(shape);
    }
  }

  /// A few rows that would be left over join the last group.
  std::int64_t most_rows_in_a_group() const { return group_rows / rows_per_group * most_lines; }
  Range group_at(Range chunk, std::int64_t first) const {
    return chunk.part(first, chunk.end - first <= most_rows_in_a_group() ? most_rows_in_a_group() : group_rows);
  }

  const TileLoops& loops_for(Range panel, bool may_be_subnormal) const {
    return *loops[panel.end == column_count ? 1 : 0][may_be_subnormal ? 1 : 0];
  }

  std::byte* result_of(const Item& item) const {
    return item.buffers[result.buffer] + result.offset + dot(item.position, result.strides);
  }

  const InstructionSet& set;
  bool is_lanewise, transposes, has_pairs;
  int word;  ///< Its bytes, which are also those of a sum.
  std::int64_t lanes;
  Dims batch;
  std::int64_t row_count, column_count;
  std::int64_t depth;  ///< In words.
  std::int64_t taps;  ///< In a run of words, if the tiles slide. Otherwise 1.
  std::int64_t block_depth;
  std::int64_t sliding_rows = 0;  ///< If they slide: how many rows in a row follow one another evenly.
  std::int64_t panel_width, block_width = 0;
  std::int64_t chunk_rows = 0;  ///< The panels are packed again for each chunk.
  std::int64_t group_rows = rows_per_group;
  Factor rows, columns;
  RowSource row_source = RowSource::memory;
  bool packs_panels = true;
  bool keeps_sums = false;  ///< They wait in scratch memory, from one block of words to the next.
  bool looks_ahead = false;
  int lines_per_turn = 2;
  std::optional<BlockKernel> epilogue;  ///< Without one, the tiles store straight to the result.
  Access result;                        ///< In bytes, along the batch.
  Layout result_rows;
  std::array<std::array<const TileLoops*, 2>, 2> loops{};
};

/// Has the tiles go down `count` rows, as evenly as they can.
void run_tiles(const TileLoops& loops, TileArguments& args, std::int64_t count) {
  const auto tiles = static_cast<unsigned>(count + loops.most_rows - 1) / loops.most_rows;
  const auto height = static_cast<unsigned>(count) / tiles;
  const auto taller = static_cast<unsigned>(count) % tiles;
  if (taller > 0) {
    args.tiles = taller;
    loops.of_rows[height](&args);
  }
  args.tiles = tiles - taller;
  loops.of_rows[height - 1](&args);
}

/// One thread's share of a contraction.
class Worker {
 public:
  explicit Worker(const Blocking& blocking) : b_(blocking) {
    const auto room = [&](bool is_needed, std::int64_t words) {
      return is_needed ? round_up(words * b_.word, Allocation::alignment) : 0;
    };
    const std::array bytes{room(b_.packs_panels, b_.block_width * b_.block_depth),
                           room(b_.row_source != RowSource::memory, most_lines * b_.block_depth),
                           room(!b_.rows.is_in_memory() || !b_.columns.is_in_memory(), most_lines * b_.block_depth),
                           room(b_.transposes, most_lines * b_.panel_width),
                           room(true, b_.keeps_sums ? b_.chunk_rows * b_.block_width : b_.most_rows_in_a_group() * b_.panel_width)};
    struct Scratch {
      Allocation memory;
    };
    Allocation& scratch = per_thread<Scratch>().memory;
    const std::int64_t total = std::accumulate(bytes.begin(), bytes.end(), std::int64_t{0});
    if (std::cmp_less(scratch.capacity(), total)) scratch = Allocation(total);
    panels_ = scratch.data();
    copied_rows_ = panels_ + bytes[0];
    spare_ = copied_rows_ + bytes[1];
    transposed_ = spare_ + bytes[2];
    sums_ = transposed_ + bytes[3];
  }

  /// `next_item` is what this thread takes after it.
  void multiply(const Item& item, const Item& next_item, Range rows, Range columns) {
    const Range words{0, b_.depth};
    const auto block_at = [&](std::int64_t row, std::int64_t column, std::int64_t word) {
      if (word == words.end) std::tie(column, word) = std::pair(column + b_.block_width, 0);
      if (column >= columns.end) std::tie(row, column) = std::pair(row + b_.chunk_rows, columns.begin);
      const bool is_past = row >= rows.end;
      return Block{is_past ? &next_item : &item, rows.part(is_past ? rows.begin : row, b_.chunk_rows),
                   columns.part(column, b_.block_width), words.part(word, b_.block_depth)};
    };
    for (Block block = block_at(rows.begin, columns.begin, 0); block.item == &item;) {
      const Block next = block_at(block.rows.begin, block.columns.begin, block.words.end);
      multiply_block(block, next);
      block = next;
    }
  }

  /// Whether each item is one call of the tiles, with nothing to pack or to finish.
  static bool is_tiny(const Blocking& b) {
    return !b.epilogue && !b.packs_panels && b.row_source == RowSource::memory && b.taps == 1 && !b.looks_ahead &&
           b.row_count <= most_lines && b.column_count <= b.panel_width && b.depth == b.block_depth;
  }

  void multiply_tiny(Item item, std::int64_t count) {
    write_word_offsets({0, b_.depth});
    write_offsets(b_.rows.lines(), {0, b_.row_count}, row_offsets_.data());
    const TileLoops& loops = b_.loops_for({0, b_.column_count}, false);
    TileArguments args{.word_offsets = word_offsets_.data(),
                       .depth = b_.depth,
                       .panel_stride = b_.columns.words().strides[0],
                       .result_stride = b_.result_rows.strides[0],
                       .last_bytes = last_bytes_of(b_.column_count),
                       .ahead = PrefetchQueue::standing_still()};
    for (; count > 0; --count, advance(item.position, b_.batch)) {
      args.rows = b_.rows.start(item);
      args.row_offsets = row_offsets_.data();
      args.panel = b_.columns.start(item);
      args.result = b_.result_of(item);
      run_tiles(loops, args, b_.row_count);
    }
  }

 private:
  /// The columns and words that are packed at once, and the rows that they then meet.
  struct Block {
    const Item* item;
    Range rows, columns, words;
  };

  std::int64_t last_bytes_of(std::int64_t width) const { return ((width - 1) & (b_.lanes - 1)) * b_.word + b_.word; }
  std::int64_t stride_of(Range panel) const { return ((panel.size() + b_.lanes - 1) & -b_.lanes) * b_.word; }
  std::int64_t copied_stride() const {
    return b_.word * (b_.row_source == RowSource::loader ? b_.block_depth : most_lines);
  }

  std::byte* packed_at(const Block& block, Range panel) const {
    return panels_ + (panel.begin - block.columns.begin) * block.words.size() * b_.word;
  }

  template <class Visit>
  void for_each_panel(const Block& block, const Visit& visit) const {
    for (std::int64_t j = block.columns.begin; j < block.columns.end; j += b_.panel_width)
      visit(block.columns.part(j, b_.panel_width));
  }

  void write_word_offsets(Range words) {
    if (std::exchange(offsets_are_for_, words) == words) return;
    if (b_.row_source == RowSource::memory) return write_offsets(b_.rows.words(), words, word_offsets_.data());
    const std::int64_t stride = b_.row_source == RowSource::loader ? b_.word : copied_stride();
    for (std::int64_t k = 0; k < words.size(); ++k) word_offsets_[k] = k * stride;
  }

  /// Returns where they start, and writes their offsets.
  const std::byte* prepare_rows(const Block& block, Range group) {
    if (b_.row_source == RowSource::memory) {
      write_offsets(b_.rows.lines(), group, row_offsets_.data());
      return b_.rows.start(*block.item);
    }
    const bool loads = b_.row_source == RowSource::loader;
    loads ? b_.rows.load(*block.item, group, block.words, copied_rows_, copied_stride())
          : b_.rows.pack(*block.item, group, block.words, copied_rows_, copied_stride(), spare_);
    for (std::int64_t i = 0; i < group.size(); ++i) row_offsets_[i] = i * (loads ? copied_stride() : b_.word);
    return copied_rows_;
  }

  /// Whether the fast tiles for pairs will do: no factor is subnormal, and no sum could be.
  bool stays_normal(const std::byte* rows, std::int64_t count, std::int64_t depth, int columns_exponent) const {
    constexpr int least_exponents = 2 * (127 + 7) - 126;  // a product's last bit is then normal
    const std::byte* first = rows + row_offsets_[0] + word_offsets_[0];
    const int rows_exponent =
        b_.row_source == RowSource::packed
            ? b_.set.pairs->lowest_exponent(first, copied_stride(), depth, count)
            : b_.set.pairs->lowest_exponent(first, count > 1 ? row_offsets_[1] - row_offsets_[0] : 0, count, depth);
    return std::min(rows_exponent, columns_exponent) > 0 && rows_exponent + columns_exponent >= least_exponents;
  }

  void multiply_block(const Block& block, const Block& next) {
    const Item& item = *block.item;
    const std::int64_t depth = block.words.size();
    int columns_exponent = 255;
    for_each_panel(block, [&](Range panel) {
      if (!b_.packs_panels) return;
      std::byte* const packed = packed_at(block, panel);
      b_.columns.pack(item, panel, block.words, packed, stride_of(panel), spare_);
      if (b_.has_pairs) {
        columns_exponent =
            std::min(columns_exponent, b_.set.pairs->lowest_exponent(packed, 0, 1, depth * stride_of(panel) / b_.word));
      }
    });
    write_word_offsets(block.words);
    for (Range group = b_.group_at(block.rows, block.rows.begin); group.size() > 0;
         group = b_.group_at(block.rows, group.end)) {
      PrefetchQueue queue;
      TileArguments args{
          .word_offsets = word_offsets_.data(),
          .depth = depth,
.tap_stride = b_.rows.words().strides.back(),
          .adds = block.words.begin,
          .ahead = b_.looks_ahead ? look_ahead(block, next, group, queue) : PrefetchQueue::standing_still()};
      const std::byte* const rows = prepare_rows(block, group);
      const bool may_be_subnormal = b_.has_pairs && !stays_normal(rows, group.size(), depth, columns_exponent);
      const std::int64_t first_run = b_.taps > 1 ? std::min(group.size(), b_.sliding_rows - group.begin % b_.sliding_rows) : group.size();
      for_each_panel(block, [&](Range panel) {
        args.rows = rows + (b_.is_lanewise ? panel.begin * b_.word : 0);
        args.row_offsets = row_offsets_.data();
        args.last_bytes = last_bytes_of(panel.size());
        args.panel_stride = b_.packs_panels ? stride_of(panel) : b_.columns.words().strides[0];
        args.panel = b_.packs_panels
                         ? packed_at(block, panel)
                         : b_.columns.start(item) + block.words.begin * args.panel_stride + panel.begin * b_.word;
        std::byte* const sums = aim(args, block, group, panel);
        const TileLoops& loops = b_.loops_for(panel, may_be_subnormal);
        for (std::int64_t left = group.size(), run = first_run; left > 0; left -= run, run = std::min(left, b_.sliding_rows))
          run_tiles(loops, args, run);
        if (b_.epilogue && block.words.end == b_.depth) finish(item, group, panel, sums, args.result_stride);
      });
    }
  }

  /// Tells the tiles where their sums go, and returns that place.
  std::byte* aim(TileArguments& args, const Block& block, Range group, Range panel) const {
    if (!b_.epilogue) {
      args.result_stride = b_.result_rows.strides[0];
      return args.result = b_.result_of(*block.item) + group.begin * args.result_stride + panel.begin * b_.word;
    }
    args.result_stride = b_.panel_width * b_.word;
    if (!b_.keeps_sums) return args.result = sums_;
    return args.result = sums_ + (panel.begin - block.columns.begin) * b_.chunk_rows * b_.word +
                         (group.begin - block.rows.begin) * args.result_stride;
  }

  void finish(const Item& item, Range group, Range panel, std::byte* sums, std::int64_t stride) const {
    if (!b_.transposes) return b_.epilogue->run(item, group, panel, sums, stride);
    std::array<std::int64_t, most_lines> offsets;
    for (std::int64_t i = 0; i < group.size(); ++i) offsets[i] = i * stride;
    b_.set.packers.transpose(
        {sums, offsets.data(), group.size(), nullptr, panel.size(), transposed_, stride_of(group), b_.word});
    b_.epilogue->run(item, panel, group, transposed_, stride_of(group));
  }

  /// The windows of a group mostly overlap those before it, so only the last word of each row may be new. The gradient
  /// of a kernel has many words and few rows, and there it is the last row.
  void prefetch_lanes(const Block& block, Range group, PrefetchQueue& queue) const {
    const bool by_rows = b_.row_count > b_.depth;
    const Layout& others = by_rows ? b_.rows.words() : b_.rows.lines();
    queue.add(b_.rows.start(*block.item) + others.span().last, by_rows ? b_.rows.lines() : b_.rows.words(),
              by_rows ? group : block.words, {{b_.column_count}, {b_.word}}, block.columns);
  }

  /// What to prefetch during a group of rows: the next group's rows and results, and a share of the next block.
  Lookahead look_ahead(const Block& block, const Block& next, Range group, PrefetchQueue& queue) const {
    const bool is_last = group.end == block.rows.end;
    const Block& owner = is_last ? next : block;
    if (owner.item->buffers == nullptr) return PrefetchQueue::standing_still();
    const Item& item = *owner.item;
    const Range next_group = b_.group_at(owner.rows, is_last ? owner.rows.begin : group.end);
    if (!b_.is_lanewise) b_.rows.prefetch(item, next_group, owner.words, queue);
    if (b_.is_lanewise) prefetch_lanes(owner, next_group, queue);
    if (!b_.epilogue) {
      queue.add(b_.result_of(item), b_.result_rows, next_group, {{b_.column_count}, {b_.word}}, owner.columns);
    } else if (owner.words.end == b_.depth) {
      b_.transposes ? b_.epilogue->prefetch(item, owner.columns, next_group, queue)
                    : b_.epilogue->prefetch(item, next_group, owner.columns, queue);
    }
    if (next.item->buffers != nullptr) {
      const auto share = [&](Range whole) {
        const auto at = [&](std::int64_t row) {
          return whole.begin + whole.size() * (row - block.rows.begin) / block.rows.size();
        };
        return Range{at(group.begin), at(group.end)};
      };
      b_.columns.runs_along_lines() ? b_.columns.prefetch(*next.item, share(next.columns), next.words, queue)
                                    : b_.columns.prefetch(*next.item, next.columns, share(next.words), queue);
    }
    return queue.spread_over(b_.turns_for(group.size(), block.columns.size(), block.words.size()), 1L * b_.lines_per_turn * line_bytes);
  }

  const Blocking& b_;
  std::byte* panels_;
  std::byte* copied_rows_;
  std::byte* spare_;
  std::byte* transposed_;
  std::byte* sums_;
  Range offsets_are_for_;
  std::array<std::int64_t, most_group_rows> row_offsets_;
  std::array<std::int64_t, most_depth> word_offsets_;
};

class ProductStep final : public Executable {
 public:
  ProductStep(const Contraction& original, const Contraction& contraction, const InstructionSet& set,
              const ProgramCompiler& compile, std::string_view path)
      : step_(original), path_(path), blocking_(contraction, arrange(contraction, set), set, compile) {
    cost_ = cost_of(step_) / (blocking_.has_pairs ? 2 : 1);
  }

  void run(std::byte* const* buffers, std::byte* /*workspace*/) const override {
    const Blocking& b = blocking_;
    const std::int64_t count = b.batch.product();
    const int threads = threads_for(cost_);
    if (Worker::is_tiny(b)) {
      const auto work = [&](std::int64_t begin, std::int64_t end) {
        Worker(b).multiply_tiny({buffers, unravel(begin, b.batch)}, end - begin);
      };
      return parallel_for(count, threads, std::cref(work));
    }
    // Threads that share an item's rows must each pack the other operand, so they share its columns if those are more.
    const std::int64_t panels = ceil_div(b.column_count, b.panel_width);
    const bool by_columns = b.column_count > b.row_count &&
                            (panels % threads == 0 || panels >= 4L * threads || b.row_count < rows_per_group * threads);
    const std::int64_t length = by_columns ? b.column_count : b.row_count;
    const std::int64_t unit = shares_whole_items(count, threads) ? length : by_columns ? b.panel_width : most_tile_rows;
    const std::int64_t units = ceil_div(length, unit);
    const auto work = [&](std::int64_t begin, std::int64_t end) {
      Worker worker(b);
      Item next{buffers, unravel(begin / units, b.batch)};
      for (std::int64_t i = begin / units; i * units < end; ++i) {
        const Range part{std::max<std::int64_t>(begin - i * units, 0) * unit,
                         std::min((end - i * units) * unit, length)};
        const Item item = next;
        advance(next.position, b.batch);
        if ((i + 1) * units >= end) next.buffers = nullptr;
        worker.multiply(item, next, by_columns ? Range{0, b.row_count} : part,
                        by_columns ? part : Range{0, b.column_count});
      }
    };
    parallel_for(count * units, threads, std::cref(work));
  }

  KernelReport report(const BufferNamer& name) const override {
    KernelReport report = report_of(step_, path_, name);
    const Blocking& b = blocking_;
    report.code += text("  in ", b.is_lanewise ? "lanewise " : "", "tiles of ", b.row_count, " rows by ",
                        b.column_count, " columns", b.transposes ? ", transposed for the epilogue" : "", '\n');
    return report;
  }

 private:
  Step step_;
  std::string_view path_;
  Blocking blocking_;
  std::int64_t cost_;
};

}  // namespace

std::unique_ptr<Executable> compile_product(const Contraction& contraction, const InstructionSet& set,
                                            const ProgramCompiler& compile, std::string_view path) {
  return std::make_unique<ProductStep>(contraction, simplified(contraction, set), set, compile, path);
}

}  // namespace onefold::contraction
