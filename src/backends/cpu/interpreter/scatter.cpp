#include "backends/cpu/interpreter/scatter.h"

#include <map>

#include "runtime/parallel.h"

namespace onefold {
namespace {

constexpr std::int64_t cost_of_an_update = 4;
constexpr std::int64_t least_block_width = 16;

/// An operand's elements, by their position along the scattered axis and by column.
template <class T>
struct Sheet {
  T* first;
  std::int64_t step, column_step;

  T& at(std::int64_t position, std::int64_t column) const { return first[position * step + column * column_step]; }
};

/// Some neighbouring columns of one scatter. No other block touches its targets.
template <class T>
struct Block {
  Sheet<const std::int64_t> index;
  Sheet<const T> updates;
  Sheet<T> target;
  std::int64_t count, places, width;

  bool shares_indices() const { return width > 1 && index.column_step == 0; }
};

constexpr auto add = [](auto& place, auto update) { place += update; };
constexpr auto replace = [](auto& place, auto update) { place = update; };

template <class To, class From, class Update>
void update_row(const Sheet<To>& to, std::int64_t place, const Sheet<From>& from, std::int64_t position,
                std::int64_t width, const Update& update) {
  To* const places = &to.at(place, 0);
  const From* const updates = &from.at(position, 0);
  if (to.column_step != 1 || from.column_step != 1) {
    for (std::int64_t i = 0; i < width; ++i) update(places[i * to.column_step], updates[i * from.column_step]);
    return;
  }
#pragma omp simd
  for (std::int64_t i = 0; i < width; ++i) update(places[i], updates[i]);
}

/// Applies the updates in order, to `target` in place of the block's own.
template <class T, class To, class Update>
void scatter_into(const Sheet<To> target, const Block<T> block, const Update& update) {
  if (block.width == 1) {
    for (std::int64_t i = 0; i < block.count; ++i) update(target.at(block.index.at(i, 0), 0), block.updates.at(i, 0));
    return;
  }
  for (std::int64_t i = 0; i < block.count; ++i) {
    if (block.shares_indices()) {
      update_row(target, block.index.at(i, 0), block.updates, i, block.width, update);
      continue;
    }
    for (std::int64_t column = 0; column < block.width; ++column)
      update(target.at(block.index.at(i, column), column), block.updates.at(i, column));
  }
}

/// Adds in a float64 copy of the block's targets.
void add_widened(const Block<float>& block) {
  const Allocation memory(block.places * block.width * std::int64_t{sizeof(double)});
  const Sheet<double> sums{reinterpret_cast<double*>(memory.data()), block.width, 1};
  const auto copy = [&]<class To, class From>(const Sheet<To>& to, const Sheet<From>& from) {
    if (block.width == 1) {
      return update_row(Sheet<To>{to.first, 0, to.step}, 0, Sheet<From>{from.first, 0, from.step}, 0, block.places,
                        replace);
    }
    for (std::int64_t place = 0; place < block.places; ++place)
      update_row(to, place, from, place, block.width, replace);
  };
  copy(sums, block.target);
  scatter_into(sums, block, add);
  copy(block.target, sums);
}

/// Adds whole rows. Only those that take many updates are widened.
void add_rows(const Block<float>& block) {
  std::vector<std::uint8_t> counts(block.places);
  std::map<std::int64_t, std::vector<double>> crowded;
  for (std::int64_t i = 0; i < block.count; ++i) {
    const std::int64_t place = block.index.at(i, 0);
    if (counts[place] > longest_serial_sum) continue;
    if (++counts[place] <= longest_serial_sum) continue;
    crowded[place].resize(block.width);
    update_row(Sheet<double>{crowded[place].data(), 0, 1}, 0, block.target, place, block.width, replace);
  }
  for (std::int64_t i = 0; i < block.count; ++i) {
    const std::int64_t place = block.index.at(i, 0);
    if (counts[place] > longest_serial_sum) {
      update_row(Sheet<double>{crowded[place].data(), 0, 1}, 0, block.updates, i, block.width, add);
    } else {
      update_row(block.target, place, block.updates, i, block.width, add);
    }
  }
  for (auto& [place, sums] : crowded)
    update_row(block.target, place, Sheet<double>{sums.data(), 0, 1}, 0, block.width, replace);
}

class ScatterStep final : public Executable {
 public:
  explicit ScatterStep(const Scatter& scatter)
      : scatter_(scatter),
        has_columns_(scatter.axis != scatter.index.layout.shape.size() - 1),
        columns_(has_columns_ ? scatter.index.layout.shape.back() : 1),
        takes_rows_(columns_ > 1 && scatter.index.layout.strides.back() == 0),
        may_drift_(scatter.dtype == DType::float32 && scatter.index.layout.shape[scatter.axis] > longest_serial_sum) {}

  void run(std::byte* const* buffers, std::byte* /*workspace*/) const override {
    const auto in_order = [](auto update) {
      return [update](const auto& block) { scatter_into(block.target, block, update); };
    };
    if (scatter_.mode == ScatterMode::add) {
      if (may_drift_) return for_each_block<float>(buffers, takes_rows_ ? add_rows : add_widened);
      if (scatter_.dtype == DType::float32) return for_each_block<float>(buffers, in_order(add));
      if (scatter_.dtype == DType::float64) return for_each_block<double>(buffers, in_order(add));
    }
    visit_width(scatter_.dtype, [&]<class T>(std::type_identity<T>) {
      if (scatter_.mode == ScatterMode::add) return for_each_block<T>(buffers, in_order(add));
      for_each_block<T>(buffers, in_order(replace));
    });
  }

  KernelReport report(const BufferNamer& name) const override { return report_of(scatter_, "portable", name); }

 private:
  /// Each target takes its updates in the same order however the columns are cut, so the cut may follow the threads.
  template <class T, class Work>
  void for_each_block(std::byte* const* buffers, const Work& work) const {
    const Dims& shape = scatter_.index.layout.shape;
    const int threads = threads_for(shape.product() * cost_of_an_update);
    Dims blocks = shape;
    blocks[scatter_.axis] = blocks.back() = 1;
    const std::int64_t parts = ceil_div(threads, blocks.product());
    const std::int64_t width = takes_rows_ ? round_up(ceil_div(columns_, parts), least_block_width) : least_block_width;
    blocks.back() = ceil_div(columns_, width);
    const auto run_blocks = [&](std::int64_t begin, std::int64_t end) {
      Dims position = unravel(begin, blocks);
      for (std::int64_t i = begin; i < end; ++i, advance(position, blocks)) {
        Dims corner = position;
        corner.back() *= width;
        const auto sheet = [&]<class Element>(const Operand& x, std::type_identity<Element>) {
          const Dims& strides = x.layout.strides;
          return Sheet<Element>{reinterpret_cast<Element*>(buffers[x.buffer]) + x.layout.offset + dot(corner, strides),
                                strides[scatter_.axis], strides.back()};
        };
        work(Block<T>{sheet(scatter_.index, std::type_identity<const std::int64_t>()),
                      sheet(scatter_.updates, std::type_identity<const T>()),
                      sheet(scatter_.target, std::type_identity<T>()), shape[scatter_.axis],
                      scatter_.target.layout.shape[scatter_.axis], std::min(width, columns_ - corner.back())});
      }
    };
    parallel_for(blocks.product(), threads, std::cref(run_blocks));
  }

  Scatter scatter_;
  bool has_columns_;
  std::int64_t columns_;
  bool takes_rows_;  ///< All columns have the same indices.
  bool may_drift_;
};

}  // namespace

std::unique_ptr<Executable> compile_scatter(const Scatter& scatter) { return std::make_unique<ScatterStep>(scatter); }

}  // namespace onefold
