// One operand of a product is read a word at a time, where it lies, and only the other is packed into vectors. The
// result may be computed transposed, so that the packed one is the smaller. A layer's weights are then never copied:
// there is no packed form of them to make, to store or to go stale.

#include "backends/cpu/x86/product/product.h"

#include <xbyak/xbyak_util.h>

#include <cstring>
#include <utility>

#include "backends/cpu/library/matmul.h"
#include "backends/cpu/x86/product/tiles.h"
#include "backends/cpu/x86/transpose.h"
#include "runtime/parallel.h"

namespace onefold::x86 {
namespace {

constexpr std::int64_t most_depth = 768;               // words to sum in one go, which also bounds the drift of the sum
constexpr std::int64_t most_packed_bytes = 384 << 10;  // they stay in the second-level cache

const Tiles& tiles_for(DType dtype, Isa isa) {
  static const bool has_pairs = Xbyak::util::Cpu().has(Xbyak::util::Cpu::tAVX512_BF16);
  const bool wide = isa == Isa::avx512;
  if (dtype == DType::bfloat16 && wide && has_pairs) return avx512_bfloat16_tiles;
  if (dtype == DType::float64) return wide ? avx512_float64_tiles : avx2_float64_tiles;
  return wide ? avx512_float32_tiles : avx2_float32_tiles;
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
        batch_(std::span(matmul.result.layout.shape.begin(), matmul.result.layout.shape.end() - 2)),
        word_(std::max(size_of(matmul.dtype), 4)),
        per_word_(&tiles == &avx512_bfloat16_tiles ? 2 : 1),
        widen_(per_word_ * size_of(matmul.dtype) < word_ ? converter(matmul.dtype, DType::float32) : nullptr),
        lanes_(tiles.vector_bytes / word_),
        depth_(matmul.a.layout.shape.back() / per_word_),
        block_depth_(ceil_div(depth_, ceil_div(depth_, most_depth))),
        rows_(lines_of(matmul.a, 2, matmul.dtype)),
        columns_(lines_of(matmul.b, 1, matmul.dtype)),
        result_stride_(columns_.count * word_),
        is_transposed_(cycles(columns_, rows_, true) < cycles(rows_, columns_, false)) {
    if (is_transposed_) std::swap(rows_, columns_);
    panel_width_ =
        lanes_ * ceil_div(ceil_div(columns_.count, lanes_), ceil_div(columns_.count, lanes_ * tiles.most_vectors));
    const std::int64_t panels = ceil_div(columns_.count, panel_width_);
    const std::int64_t most_panels =
        std::max<std::int64_t>(most_packed_bytes / (panel_width_ * block_depth_ * word_), 1);
    block_width_ = panel_width_ * ceil_div(panels, ceil_div(panels, most_panels));
  }

  void run(std::byte* const* buffers, std::byte* /*workspace*/) const override {
    const std::int64_t count = batch_.product();
    const int threads = threads_for(count * rows_.count * columns_.count * depth_ / 2);
    // Threads that share an item's rows must each pack the other operand, so they share its columns if those are more.
    const bool by_columns = columns_.count > rows_.count;
    const std::int64_t length = by_columns ? columns_.count : rows_.count;
    const std::int64_t unit = shares_whole_items(count, threads) ? length
                              : by_columns                       ? panel_width_
                                                                 : rows_per_group / 2;
    const std::int64_t units = ceil_div(length, unit);
    const auto work = [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t item = begin / units; item * units < end; ++item) {
        const Range part{std::max<std::int64_t>(begin - item * units, 0) * unit,
                         std::min((end - item * units) * unit, length)};
        multiply(buffers, unravel(item, batch_), by_columns ? Range{0, rows_.count} : part,
                 by_columns ? part : Range{0, columns_.count});
      }
    };
    parallel_for(count * units, threads, std::cref(work));
  }

  KernelReport report(const BufferNamer& name) const override { return report_of(matmul_, path_, name); }

 private:
  struct Range {
    std::int64_t begin, end;
  };

  /// Roughly, with `columns` in vectors.
  double cycles(const Lines& rows, const Lines& columns, bool transposes) const {
    const auto m = static_cast<double>(rows.count);
    const auto n = static_cast<double>(columns.count);
    const auto k = static_cast<double>(depth_);
    const auto vectors = static_cast<double>(ceil_div(columns.count, lanes_));
    const double packing = n * k * (columns.is_dense ? 1 : 0.5) + (rows.is_dense ? 0 : m * k * 0.5);
    return m * k * vectors / 2 + packing +
           (transposes ? m * n * static_cast<double>(ceil_div(depth_, block_depth_)) : 0);
  }

  void transpose(const Transposition& block) const { transpose_words(block, static_cast<int>(word_)); }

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
    for (std::int64_t k = 0; k < depth; ++k, from += per_word_ * lines.element_stride, to += width * word_) {
      if (per_word_ == 1) {
        widen_ != nullptr ? widen_(to, from, nullptr, nullptr, count)
                          : static_cast<void>(std::memcpy(to, from, count * word_));
        continue;
      }
      const auto* first = reinterpret_cast<const std::uint16_t*>(from);
      const auto* second = reinterpret_cast<const std::uint16_t*>(from + lines.element_stride);
      auto* pairs = reinterpret_cast<std::uint32_t*>(to);
#pragma omp simd
      for (std::int64_t j = 0; j < count; ++j) pairs[j] = first[j] | std::uint32_t{second[j]} << 16;
    }
  }

  void multiply(std::byte* const* buffers, const Dims& position, Range rows, Range columns) const {
    const auto start_of = [&](const Operand& x, int size) {
      return buffers[x.buffer] + (x.layout.offset + dot(position, x.layout.strides)) * size;
    };
    const auto at = [&](const Lines& x, std::int64_t line, std::int64_t word) {
      return start_of(x.operand, size_of(matmul_.dtype)) + line * x.line_stride + word * per_word_ * x.element_stride;
    };
    const std::int64_t spill_bytes = rows_per_group * panel_width_ * word_;
    const std::int64_t group_bytes =
        round_up(std::max<std::int64_t>(rows_per_group, panel_width_) * block_depth_ * word_, Allocation::alignment);
    const std::int64_t bytes = spill_bytes + group_bytes + block_width_ * block_depth_ * word_;
    thread_local Allocation scratch;
    if (std::cmp_less(scratch.capacity(), bytes)) scratch = Allocation(bytes);
    std::byte* const spill = scratch.data();
    std::byte* const group = spill + spill_bytes;
    std::byte* const panels = group + group_bytes;
    std::byte* const result = start_of(matmul_.result, word_);

    for (std::int64_t first = columns.begin; first < columns.end; first += block_width_) {
      const std::int64_t last = std::min(first + block_width_, columns.end);
      for (std::int64_t k = 0; k < depth_; k += block_depth_) {
        const std::int64_t depth = std::min(block_depth_, depth_ - k);
        const auto for_each_panel = [&](const auto& visit) {
          for (std::int64_t j = first; j < last; j += panel_width_)
            visit(j, std::min(panel_width_, last - j), panels + (j - first) * depth * word_);
        };
        for_each_panel([&](std::int64_t j, std::int64_t count, std::byte* panel) {
          pack(columns_, at(columns_, j, k), count, depth, round_up(count, lanes_), panel, group);
        });
        for (std::int64_t i = rows.begin; i < rows.end; i += rows_per_group) {
          const auto row_count = static_cast<int>(std::min<std::int64_t>(rows_per_group, rows.end - i));
          TileJob job{.rows = at(rows_, i, k),
                      .row_stride = rows_.line_stride,
                      .word_stride = word_,
                      .row_count = row_count,
                      .depth = depth,
                      .adds = k > 0};
          if (!rows_.is_dense) {
            pack(rows_, job.rows, row_count, depth, row_count, group, nullptr);
            std::tie(job.rows, job.row_stride, job.word_stride) = std::tuple(group, word_, row_count * word_);
          } else if (widen_ != nullptr) {
            widen_lines(rows_, job.rows, row_count, depth, group);
            std::tie(job.rows, job.row_stride) = std::pair(group, depth * word_);
          }
          for_each_panel([&](std::int64_t j, std::int64_t count, const std::byte* panel) {
            job.panel = panel;
            job.result = result + (is_transposed_ ? j * result_stride_ + i * word_ : i * result_stride_ + j * word_);
            multiply_group(job, count, spill);
          });
        }
      }
    }
  }

  /// What cannot be stored as whole vectors goes by way of `spill`.
  void multiply_group(TileJob job, std::int64_t columns, std::byte* spill) const {
    const auto tile = tiles_.multiply[ceil_div(columns, lanes_) - 1];
    job.result_stride = result_stride_;
    if (!is_transposed_ && columns % lanes_ == 0) return tile(job);
    std::byte* const result = std::exchange(job.result, spill);
    job.result_stride = round_up(columns, lanes_) * word_;
    if (is_transposed_) {
      const bool adds = std::exchange(job.adds, false);
      tile(job);
      return transpose({spill, job.result_stride, result, result_stride_, job.row_count, columns, adds});
    }
    if (job.adds) std::memset(spill, 0, job.row_count * job.result_stride);
    for (int i = 0; job.adds && i < job.row_count; ++i)
      std::memcpy(spill + i * job.result_stride, result + i * result_stride_, columns * word_);
    tile(job);
    for (int i = 0; i < job.row_count; ++i)
      std::memcpy(result + i * result_stride_, spill + i * job.result_stride, columns * word_);
  }

  Matmul matmul_;
  const Tiles& tiles_;
  std::string_view path_;
  Dims batch_;
  int word_;  ///< Its bytes, which are also those of an element of the result.
  int per_word_;
  TileFunction widen_;  ///< Null unless bfloat16 goes through the float32 tiles.
  std::int64_t lanes_;
  std::int64_t depth_;  ///< In words.
  std::int64_t block_depth_;
  Lines rows_;
  Lines columns_;
  std::int64_t result_stride_;
  bool is_transposed_;  ///< The rows are those of the result's transpose.
  std::int64_t panel_width_ = 0;
  std::int64_t block_width_ = 0;
};

}  // namespace

std::unique_ptr<Executable> compile_product(const Matmul& matmul, Isa isa, std::string_view path) {
  return std::make_unique<ProductStep>(matmul, tiles_for(matmul.dtype, isa), path);
}

}  // namespace onefold::x86
