#include "backends/cpu/sorting/sort_step.h"

#include "backends/cpu/sorting/counting.h"
#include "backends/cpu/sorting/long_rows.h"
#include "backends/cpu/sorting/selection.h"
#include "backends/cpu/sorting/short_rows.h"
#include "core/allocator.h"
#include "runtime/parallel.h"

namespace onefold::sorting {
namespace {

constexpr int most_lanes = 16;
constexpr std::int64_t cost_per_element = 16;

/// Leaves the fewest leading axes, and at least one.
void merge_rows(Layout& source, Layout& result) {
  const auto erase = [&](int axis) {
    for (Dims* dims : {&source.shape, &source.strides, &result.shape, &result.strides}) dims->erase(axis);
  };
  for (int axis = source.shape.size() - 2; axis >= 0; --axis) {
    const auto continues = [&](const Layout& x) { return x.strides[axis] == x.strides[axis + 1] * x.shape[axis + 1]; };
    if (source.shape[axis] == 1) {
      erase(axis);
    } else if (axis + 2 < source.shape.size() && continues(source) && continues(result)) {
      result.shape[axis + 1] = source.shape[axis + 1] *= source.shape[axis];
      erase(axis);
    }
  }
  if (source.shape.size() > 1) return;
  for (Dims* dims : {&source.shape, &source.strides, &result.shape, &result.strides}) dims->insert(0, 1);
}

class SortStep final : public Executable {
 public:
  SortStep(const Sort& sort, const Kernels& kernels, Step step, std::string_view path)
      : sort_(sort),
        order_(kernels, sort_.dtype, sort_.descending, sort_.gives_positions),
        step_(std::move(step)),
        path_(path),
        lanes_(sort_.gives_positions || order_.size() == 8 ? kernels.wide.lanes : kernels.narrow.lanes),
        result_size_(sort_.gives_positions ? 8 : order_.size()),
        length_(sort_.source.layout.shape.back()),
        wanted_(sort_.result.layout.shape.back()) {
    merge_rows(sort_.source.layout, sort_.result.layout);
    rows_ = without_last(sort_.source.layout.shape, 1);
  }

  void run(std::byte* const* buffers, std::byte* /*workspace*/) const override {
    const std::int64_t rows = rows_.product();
    const int threads = threads_for(cost_per_element * rows * length_);
    const std::int64_t blocked = rows_for_network();
    if (blocked > 0) {
      parallel_for(ceil_div(blocked, lanes_), threads, [&](std::int64_t begin, std::int64_t end) {
        sort_blocks(buffers, begin * lanes_, std::min(end * lanes_, blocked));
      });
    }
    // Threads share the other rows as far as those go round. The rest get all the threads, one after another.
    const std::int64_t shared = length_ < 32768 ? rows - blocked : (rows - blocked) / threads * threads;
    parallel_for(shared, threads,
                 [&](std::int64_t begin, std::int64_t end) { sort_rows(buffers, blocked + begin, blocked + end, 1); });
    sort_rows(buffers, blocked + shared, rows, threads);
  }

  KernelReport report(const BufferNamer& name) const override { return report_of(step_, path_, name); }

 private:
  /// How many of the first rows are sorted side by side.
  std::int64_t rows_for_network() const {
    const std::int64_t rows = rows_.product(), rest = rows % lanes_;
    if (length_ > longest_for_network()) return 0;
    // Idle lanes cost as much as the others. A row by itself costs more to start.
    constexpr std::int64_t start_in_elements = 150;
    return 4 * rest * (length_ + start_in_elements) >= 3 * length_ * lanes_ ? rows : rows - rest;
  }

  /// The network does more work than the other ways, and the more so the longer the rows.
  std::int64_t longest_for_network() const {
    constexpr std::int64_t longest = 16384;  // a block then takes a megabyte
    if (sort_.source.layout.strides.back() != 1) return longest;
    if (8 * wanted_ < length_) return 256L * lanes_;
    if (order_.size() > 1) return longest;
    return sort_.dtype == DType::bool_ ? shortest_to_count
                                       : std::max<std::int64_t>(5L * lanes_ * lanes_, shortest_to_count);
  }

  /// `count` rows from `position` on, along the last of the leading axes.
  RowGroup group(const Operand& operand, int size, std::byte* const* buffers, const Dims& position, int count) const {
    const auto& [shape, strides, offset] = operand.layout;
    return {{operand.address(buffers, position, size), strides.back() * size, shape.back()},
            strides[rows_.size() - 1] * size,
            count};
  }

  void sort_blocks(std::byte* const* buffers, std::int64_t begin, std::int64_t end) const {
    const Allocation scratch(scratch_bytes(order_.kernels(), length_));
    std::array<RowGroup, most_lanes> sources, results;
    Dims position = unravel(begin, rows_);
    while (begin < end) {
      std::size_t groups = 0;
      for (const std::int64_t last = std::min(begin + lanes_, end); begin < last; ++groups) {
        const auto count = static_cast<int>(std::min(last - begin, rows_.back() - position.back()));
        sources[groups] = group(sort_.source, order_.size(), buffers, position, count);
        results[groups] = group(sort_.result, result_size_, buffers, position, count);
        begin += count;
        position.back() += count - 1;
        advance(position, rows_);
      }
      const Block block{{sources.data(), groups}, {results.data(), groups}, scratch.data()};
      sort_.gives_positions ? sort_positions(order_, block) : sort_values(order_, block);
    }
  }

  void sort_rows(std::byte* const* buffers, std::int64_t begin, std::int64_t end, int threads) const {
    if (begin == end) return;
    const bool is_dense = sort_.result.layout.strides.back() == 1;
    const Allocation scratch = is_dense ? Allocation() : Allocation(wanted_ * result_size_);
    for (Dims position = unravel(begin, rows_); begin < end; ++begin, advance(position, rows_)) {
      const Row source = group(sort_.source, order_.size(), buffers, position, 1).first;
      const Row result = group(sort_.result, result_size_, buffers, position, 1).first;
      std::byte* const dense = is_dense ? result.data : scratch.data();
      if (!sort_.gives_positions) {
        sort_values(order_, source, dense, threads);
      } else if (wanted_ == length_) {
        sort_positions(order_, source, reinterpret_cast<std::int64_t*>(dense), threads);
      } else {
        select_positions(order_, source, wanted_, reinterpret_cast<std::int64_t*>(dense), threads);
      }
      if (!is_dense)
        copy_elements(result.data, result.stride, dense, result_size_, wanted_,
                      sort_.gives_positions ? DType::int64 : sort_.dtype);
    }
  }

  Sort sort_;
  Order order_;
  Step step_;
  std::string_view path_;
  int lanes_;
  int result_size_;
  std::int64_t length_;
  std::int64_t wanted_;
  Dims rows_;
};

}  // namespace

std::unique_ptr<Executable> compile_sort(const Sort& sort, const Kernels& kernels, const Step& step,
                                         std::string_view path) {
  return std::make_unique<SortStep>(sort, kernels, step, path);
}

}  // namespace onefold::sorting
