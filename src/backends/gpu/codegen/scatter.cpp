// A lane is the updates along the axis at one position of the other axes. Each place is written by one thread.

#include <cmath>

#include "backends/gpu/codegen/step_writer.h"

namespace onefold::gpu {
namespace {

constexpr std::int64_t enough_lanes = 65536;
constexpr std::int64_t longest_lane_for_a_thread = 64;

template <class Axes, class Value>
Axes replaced(Axes axes, int axis, const Value& value) {
  axes[axis] = value;
  return axes;
}

void write_thread_to_a_lane(const Scatter& step, Passes& passes) {
  StepWriter w(passes, {step.index, step.updates, step.target});
  const Dims lanes = replaced(step.index.layout.shape, step.axis, 1);
  const Position at = replaced(w.one_thread_each(lanes), step.axis, "turn");
  w.line("for (Index turn = 0; turn < ", w.index(step.index.layout.shape[step.axis]), "; ++turn) {");
  w.line("const Index to = (Index)", w.read(step.index, DType::int64, at), ';');
  w.line("const ", type_of(step.dtype), " update = ", w.read(step.updates, step.dtype, at), ';');
  const std::string place = w.lvalue(step.target, step.dtype, replaced(at, step.axis, "to"));
  w.line(place, " = ", step.mode == ScatterMode::add ? sum_of(step.dtype, place, "update") : "update", ';');
  w.line('}');
  w.launch(ceil_div(lanes.product(), w.group_size()));
}

/// Sorts each lane by place, which makes a run of the updates of one place, in their first order.
class SortedScatter {
 public:
  SortedScatter(const Scatter& step, Passes& passes)
      : step_(step), passes_(passes), shape_(step.index.layout.shape), length_(shape_[step.axis]) {
    // Lanes that share their indices, as those of `index_add` do, share the sort.
    Operand indices = step.index;
    for (int axis = 0; axis < shape_.size(); ++axis) {
      if (axis != step.axis && indices.layout.strides[axis] == 0) indices.layout.shape[axis] = 1;
    }
    indices = with_axis_swapped(indices);
    order_ = passes.temporary(indices.layout.shape, DType::int64);
    places_ = passes.temporary(indices.layout.shape, DType::int64);
    write_index_sort(indices, step.target.layout.shape[step.axis], order_, places_, passes);
    order_ = for_every_lane(order_);
    places_ = for_every_lane(places_);
  }

  /// The last of each run wins.
  void write_set() {
    StepWriter w(passes_, {order_, places_, step_.updates, step_.target});
    start(w, shape_, 1);
    w.line("if (i + 1 < length && ", place_of(w, "(i + 1)"), " == to) return;");
    w.line(w.lvalue(step_.target, step_.dtype, in_lane("to")), " = ", update(w), ';');
    w.launch(ceil_div(shape_.product(), w.group_size()));
  }

  /// The first thread of each run adds its updates in order, as the CPU does. A run might be the whole lane, so once it
  /// has filled a chunk, it takes the next chunks as sums that other threads have made.
  void write_add() {
    const auto chunk = std::max(longest_serial_sum, static_cast<std::int64_t>(std::sqrt(static_cast<double>(length_))));
    const Operand sums = passes_.temporary(replaced(shape_, step_.axis, ceil_div(length_, chunk)), step_.dtype);
    write_sums_of_chunks(sums, chunk);

    StepWriter w(passes_, {order_, places_, step_.updates, step_.target, sums});
    start(w, shape_, 1);
    w.line("if (i > 0 && ", place_of(w, "(i - 1)"), " == to) return;");
    const std::string target = w.lvalue(step_.target, step_.dtype, in_lane("to"));
    w.line("const Index chunk = ", w.index(chunk), ", end = ((i + chunk - 1) / chunk + 1) * chunk;");
    w.line(type_of(step_.dtype), " sum = ", target, ';');
    add_run(w, "i < end", "1", update(w));
    add_run(w, "i >= end", "chunk", w.read(sums, step_.dtype, in_lane("(i / chunk)")));
    w.line(target, " = sum;");
    w.launch(ceil_div(shape_.product(), w.group_size()));
  }

 private:
  Operand with_axis_swapped(Operand x) const {
    std::swap(x.layout.shape[step_.axis], x.layout.shape.back());
    std::swap(x.layout.strides[step_.axis], x.layout.strides.back());
    return x;
  }

  Operand for_every_lane(const Operand& sorted) const {
    Operand x = with_axis_swapped(sorted);
    for (int axis = 0; axis < shape_.size(); ++axis) {
      if (x.layout.shape[axis] == 1) x.layout.strides[axis] = 0;
    }
    x.layout.shape = shape_;
    return x;
  }

  /// Gives each element of `shape` a thread, at `i` of its sorted lane, whose place is `to`.
  void start(StepWriter& w, const Dims& shape, std::int64_t spacing) {
    at_ = w.one_thread_each(shape);
    w.line("Index i = ", at_[step_.axis], " * ", w.index(spacing), ';');
    w.line("const Index length = ", w.index(length_), ", to = ", place_of(w, "i"), ';');
  }

  Position in_lane(const std::string& along) const { return replaced(at_, step_.axis, along); }

  std::string place_of(StepWriter& w, const std::string& i) const {
    return "(Index)" + w.read(places_, DType::int64, in_lane(i));
  }

  std::string update(StepWriter& w) const {
    return w.read(step_.updates, step_.dtype, in_lane("(Index)" + w.read(order_, DType::int64, in_lane("i"))));
  }

  void add_run(StepWriter& w, const std::string& condition, const std::string& stride, const std::string& term) const {
    w.line("for (; ", condition, " && i < length && ", place_of(w, "i"), " == to; i += ", stride, ") {");
    w.line("const ", type_of(step_.dtype), " term = ", term, ';');
    w.line("sum = ", sum_of(step_.dtype, "sum", "term"), ';');
    w.line('}');
  }

  /// Of the start of each chunk, where that goes on with a run which filled the chunk before.
  void write_sums_of_chunks(const Operand& sums, std::int64_t chunk) {
    StepWriter w(passes_, {order_, places_, step_.updates, sums});
    start(w, sums.layout.shape, chunk);
    w.line("const Index chunk = ", w.index(chunk), ", end = i + chunk;");
    w.line("if (i == 0 || ", place_of(w, "(i - chunk)"), " != to) return;");
    w.line(type_of(step_.dtype), " sum = ", update(w), "; ++i;");
    add_run(w, "i < end", "1", update(w));
    w.line(w.lvalue(sums, step_.dtype, at_), " = sum;");
    w.launch(ceil_div(sums.layout.shape.product(), w.group_size()));
  }

  const Scatter& step_;
  Passes& passes_;
  Dims shape_;
  std::int64_t length_;
  Operand order_{}, places_{};
  Position at_;
};

}  // namespace

void write_scatter(const Scatter& step, Passes& passes) {
  const std::int64_t length = step.index.layout.shape[step.axis];
  if (length <= longest_lane_for_a_thread || step.index.layout.shape.product() / length >= enough_lanes)
    return write_thread_to_a_lane(step, passes);
  SortedScatter sorted(step, passes);
  step.mode == ScatterMode::add ? sorted.write_add() : sorted.write_set();
}

}  // namespace onefold::gpu
