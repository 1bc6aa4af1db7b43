#include "backends/cpu/interpreter/scatter.h"

#include <array>
#include <cstring>
#include <utility>

#include "compiler/ir/cost.h"
#include "core/widest_loop.h"
#include "runtime/parallel.h"

namespace onefold {
namespace {

constexpr std::int64_t least_block_width = 16;
constexpr std::int64_t widest_short_row = 4;  // which is not worth the call of a vector loop
/// A block's targets stay in the second-level cache. A narrower one would read its other operands in shorter runs.
constexpr std::int64_t block_bytes = 1 << 19;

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
  Sheet<const T> base;  ///< It may be the target.
  Sheet<T> target;
  std::int64_t count, places, width;
  const Check* check;

  bool shares_indices() const { return width > 1 && index.column_step == 0; }
  bool is_in_place() const { return base.first == target.first; }

  std::int64_t place_of(std::int64_t position, std::int64_t column) const {
    const std::int64_t given = index.at(position, column);
    if (static_cast<std::uint64_t>(given) < static_cast<std::uint64_t>(places)) [[likely]]
      return given;
    if (given >= 0 || given < -places) check->report(given);
    return given + places;
  }
};

/// The position may lie past the end.
template <class T>
void prefetch(const Sheet<T>& sheet, std::int64_t position) {
  const auto address = reinterpret_cast<std::uintptr_t>(sheet.first) + position * sheet.step * sizeof(T);
  __builtin_prefetch(reinterpret_cast<const void*>(address));
}

constexpr auto add = [](auto& place, auto update) { place += update; };
constexpr auto keep_larger = [](auto& place, auto update) { place = std::max(place, update); };
constexpr auto replace = [](auto& place, auto update) { place = update; };

template <class To, class From, class Update>
void update_dense(void* places, const void* updates, const void* /*b*/, const void* /*c*/, std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) Update()(static_cast<To*>(places)[i], static_cast<const From*>(updates)[i]);
}

/// A line at a time, which suits elements of any size.
template <class T>
void fill_row(T* row, T element, std::int64_t width) {
  std::array<T, 64 / sizeof(T)> line;
  line.fill(element);
  for (; width >= std::ssize(line); width -= line.size(), row += line.size())
    std::memcpy(row, line.data(), sizeof line);
  std::memcpy(row, line.data(), width * sizeof(T));
}

template <class To, class From, class Update>
void update_row(const Sheet<To>& to, std::int64_t place, const Sheet<From>& from, std::int64_t position,
                std::int64_t width, const Update& update) {
  To* const places = &to.at(place, 0);
  const From* const updates = &from.at(position, 0);
  constexpr bool moves = std::is_same_v<const To, const From> && std::is_same_v<const Update, decltype(replace)>;
  if (to.column_step == 1 && from.column_step == 1) {
    if constexpr (moves) {
      std::memmove(places, updates, width * sizeof(To));
    } else {
      widest<update_dense<To, From, Update>, To>()(places, updates, nullptr, nullptr, width);
    }
    return;
  }
  if constexpr (moves) {
    if (to.column_step == 1 && from.column_step == 0) return fill_row(places, *updates, width);
  }
  for (std::int64_t i = 0; i < width; ++i) update(places[i * to.column_step], updates[i * from.column_step]);
}

template <class T, class To, class From>
void copy_places(const Sheet<To>& to, const Sheet<From>& from, const Block<T>& block) {
  const auto as_one_row = [&](std::int64_t to_step, std::int64_t from_step) {
    update_row(Sheet<To>{to.first, 0, to_step}, 0, Sheet<From>{from.first, 0, from_step}, 0, block.places * block.width,
               replace);
  };
  if (block.width == 1) return as_one_row(to.step, from.step);
  if (to.step == block.width * to.column_step && from.step == block.width * from.column_step)
    return as_one_row(to.column_step, from.column_step);
  for (std::int64_t place = 0; place < block.places; ++place) update_row(to, place, from, place, block.width, replace);
}

template <class T, class To, class Update>
[[gnu::always_inline]] inline void scatter_column(const Sheet<To> target, const Block<T> block, const Update& update) {
  constexpr std::int64_t ahead = 256;
  constexpr int run = 8;
  const auto apply = [&](std::int64_t i) { update(target.at(block.place_of(i, 0), 0), block.updates.at(i, 0)); };
  std::int64_t done = 0;
  for (; done + run <= block.count; done += run) {
    prefetch(block.index, done + ahead);
    prefetch(block.updates, done + ahead);
    // The next block's places usually follow these.
    prefetch(block.base, block.places + std::min(done, block.places));
    prefetch(block.target, block.places + std::min(done, block.places));
#pragma GCC unroll 8
    for (int i = 0; i < run; ++i) apply(done + i);
  }
  for (; done < block.count; ++done) apply(done);
}

/// Applies the updates in order, to `target` in place of the block's own.
template <class T, class To, class Update>
void scatter_into(Sheet<To> target, Block<T> block, const Update& update) {
  if (block.width == 1) {
    // In the first copy of the loop these steps are constants, which leaves registers for the rest.
    if (target.step == 1 && block.index.step == 1 && block.updates.step == 1) {
      target.step = block.index.step = block.updates.step = 1;
      return scatter_column(target, block, update);
    }
    return scatter_column(target, block, update);
  }
  if (block.shares_indices() && block.width <= widest_short_row) {
    for (std::int64_t i = 0; i < block.count; ++i) {
      const std::int64_t place = block.place_of(i, 0);
#pragma GCC unroll 4
      for (std::int64_t column = 0; column < widest_short_row; ++column) {
        if (column < block.width) update(target.at(place, column), block.updates.at(i, column));
      }
    }
    return;
  }
  for (std::int64_t i = 0; i < block.count; ++i) {
    if (block.shares_indices()) {
      update_row(target, block.place_of(i, 0), block.updates, i, block.width, update);
      continue;
    }
    for (std::int64_t column = 0; column < block.width; ++column)
      update(target.at(block.place_of(i, column), column), block.updates.at(i, column));
  }
}

/// Adds in a float64 copy of the block's targets.
void add_widened(const Block<float>& block) {
  const Allocation memory(block.places * block.width * std::int64_t{sizeof(double)});
  const Sheet<double> sums{reinterpret_cast<double*>(memory.data()), block.width, 1};
  copy_places(sums, block.base, block);
  scatter_into(sums, block, add);
  copy_places(block.target, sums, block);
}

/// Adds whole rows, a place at a time, so that each is read and written once. Only those that take many updates are
/// widened.
void add_rows(const Block<float>& block) {
  // A list for each place runs through its updates, in order.
  constexpr std::int64_t none = -1;
  std::vector<std::int64_t> places(block.count);
  for (std::int64_t i = 0; i < block.count; ++i) places[i] = block.place_of(i, 0);
  std::vector<std::int64_t> first(block.places, none);
  std::vector<std::int64_t> next(block.count);
  for (std::int64_t i = block.count - 1; i >= 0; --i) next[i] = std::exchange(first[places[i]], i);

  std::vector<double> wide(block.width);
  const Sheet<double> sums{wide.data(), 0, 1};
  const auto add_list = [&](std::int64_t place) {
    std::int64_t length = 0;
    for (std::int64_t i = first[place]; i != none; i = next[i]) ++length;
    const auto add_to = [&](const auto& target, bool starts_from_base) {
      if (starts_from_base) update_row(target, place, block.base, place, block.width, replace);
      for (std::int64_t i = first[place]; i != none; i = next[i])
        update_row(target, place, block.updates, i, block.width, add);
    };
    if (length <= longest_serial_sum) return add_to(block.target, !block.is_in_place());
    add_to(sums, true);
    update_row(block.target, place, sums, 0, block.width, replace);
  };
  if (block.is_in_place()) {
    for (std::int64_t i = 0; i < block.count; ++i) {
      if (first[places[i]] == i) add_list(places[i]);
    }
    return;
  }
  constexpr std::int64_t ahead = 2;
  constexpr std::int64_t line = 16;
  const std::int64_t head = std::min<std::int64_t>(block.width, 16 * line);  // the processor follows on from there
  for (std::int64_t place = 0; place < block.places; ++place) {
    const std::int64_t soon = std::min(place + ahead, block.places - 1);
    for (std::int64_t column = 0; column < head; column += line) {
      __builtin_prefetch(&block.base.at(soon, column));
      __builtin_prefetch(&block.target.at(soon, column));
      if (first[soon] != none) __builtin_prefetch(&block.updates.at(first[soon], column));
    }
    add_list(place);
  }
}

class ScatterStep final : public Executable {
 public:
  /// `maxima` is the call that `scatter` stands for, if it keeps the largest update in place of the last.
  explicit ScatterStep(const Scatter& scatter, std::optional<Call> maxima = std::nullopt)
      : scatter_(scatter),
        maxima_(std::move(maxima)),
        check_{Requirement::index_in_range, scatter.target.layout.shape[scatter.axis], DType::int64, scatter.blamed},
        has_columns_(scatter.axis != scatter.index.layout.shape.size() - 1),
        columns_(has_columns_ ? scatter.index.layout.shape.back() : 1),
        takes_rows_(columns_ > 1 && scatter.index.layout.strides.back() == 0),
        may_drift_(scatter.dtype == DType::float32 && scatter.index.layout.shape[scatter.axis] > longest_serial_sum) {}

  void run(std::byte* const* buffers, std::byte* /*workspace*/) const override {
    const auto in_order = [](auto update) {
      return [update](const auto& block) {
        if (!block.is_in_place()) copy_places(block.target, block.base, block);
        scatter_into(block.target, block, update);
      };
    };
    if (maxima_ && scatter_.dtype == DType::int32) return for_each_block<std::int32_t>(buffers, in_order(keep_larger));
    if (maxima_) return for_each_block<std::int64_t>(buffers, in_order(keep_larger));
    if (scatter_.mode == ScatterMode::add) {
      if (may_drift_)
        return for_each_block<float>(buffers, takes_rows_ && columns_ > widest_short_row ? add_rows : add_widened);
      if (scatter_.dtype == DType::float32) return for_each_block<float>(buffers, in_order(add));
      if (scatter_.dtype == DType::float64) return for_each_block<double>(buffers, in_order(add));
    }
    visit_width(scatter_.dtype, [&]<class T>(std::type_identity<T>) {
      if (scatter_.mode == ScatterMode::add) return for_each_block<T>(buffers, in_order(add));
      // As bytes, since a complex64 that moves as an int64 is not aligned as one.
      for_each_block<std::array<std::byte, sizeof(T)>>(buffers, in_order(replace));
    });
  }

  KernelReport report(const BufferNamer& name) const override {
    return report_of(maxima_ ? Step(*maxima_) : Step(scatter_), "portable", name);
  }

 private:
  /// Each target takes its updates in the same order however the columns are cut, so the cut may follow the threads.
  template <class T, class Work>
  void for_each_block(std::byte* const* buffers, const Work& work) const {
    const Dims& shape = scatter_.index.layout.shape;
    const int threads = threads_for(cost_);
    Dims blocks = shape;
    blocks[scatter_.axis] = blocks.back() = 1;
    const std::int64_t parts = ceil_div(threads, blocks.product());
    const std::int64_t column_bytes =
        std::max<std::int64_t>(check_.bound, 1) * (may_drift_ ? sizeof(double) : sizeof(T));
    const std::int64_t most_columns = takes_rows_ ? columns_ : ceil_div(block_bytes, column_bytes);
    const std::int64_t width = round_up(std::min(ceil_div(columns_, parts), most_columns), least_block_width);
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
                      sheet(scatter_.base ? *scatter_.base : scatter_.target, std::type_identity<const T>()),
                      sheet(scatter_.target, std::type_identity<T>()), shape[scatter_.axis],
                      scatter_.target.layout.shape[scatter_.axis], std::min(width, columns_ - corner.back()), &check_});
      }
    };
    parallel_for(blocks.product(), threads, std::cref(run_blocks));
  }

  Scatter scatter_;
  std::optional<Call> maxima_;
  std::int64_t cost_ = cost_of(scatter_);
  Check check_;
  bool has_columns_;
  std::int64_t columns_;
  bool takes_rows_;  ///< All columns have the same indices.
  bool may_drift_;
};

}  // namespace

std::unique_ptr<Executable> compile_scatter(const Scatter& scatter) { return std::make_unique<ScatterStep>(scatter); }

std::unique_ptr<Executable> compile_scatter_maxima(const Call& call) {
  const auto operand = [](const Argument& x) { return Operand{x.buffer, x.layout}; };
  const Scatter scatter{call.inputs[0].dtype,    ScatterMode::set,        static_cast<int>(call.attributes[0]),
                        operand(call.inputs[1]), operand(call.inputs[2]), operand(call.outputs[0]),
                        operand(call.inputs[0])};
  return std::make_unique<ScatterStep>(scatter, call);
}

}  // namespace onefold
