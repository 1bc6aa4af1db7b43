#include "ops/arrays/picking.h"

#include <algorithm>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/gathering.h"
#include "ops/support/masks.h"
#include "ops/support/shapes.h"

namespace onefold::ops {
namespace {

/// Picking from several axes of a view, recast as picking from the one axis that they merge into.
class Picking {
 public:
  /// `attributes` are the place, the number of axes that each picker covers, and then those axes.
  Picking(const Tensor& view, std::span<const Tensor> pickers, Attributes attributes)
      : pickers_(pickers),
        place_(static_cast<int>(attributes[0])),
        spans_(attributes.subspan(1, pickers.size())),
        axes_(attributes.subspan(1 + pickers.size())),
        moved_axes_(axis_range(place_, place_ + axes_.size())),
        moved_(moveaxis(view, axes_, moved_axes_)) {}

  Tensor read() const { return slices_at(merged(), positions(), place_); }

  /// The view, after setting or adding `value` where `read` reads.
  Tensor written(const Tensor& value, ScatterMode mode) const {
    const Tensor updated = is_mask(pickers_[0]) ? written_by_mask(value, mode) : written_by_positions(value, mode);
    return moveaxis(reshape(updated, moved_.shape()), moved_axes_, axes_);
  }

 private:
  /// The shape of the moved view, with `sizes` in place of the picked axes.
  Dims around(const Dims& sizes) const { return spliced(moved_.shape(), place_, place_ + axes_.size(), sizes); }

  Tensor merged() const { return reshape(moved_, around({count_over(moved_, moved_axes_)})); }

  Tensor positions() const {
    Tensor all;
    int axis = place_;
    for (int i = 0; i < spans_.size(); ++i) {
      const int end = axis + static_cast<int>(spans_[i]);
      const std::int64_t size = sizes_of(moved_.shape(), std::exchange(axis, end), end).product();
      // A single picker is checked where it is used. Of several, one too large could pass for a step of another.
      const Tensor own = (spans_.size() == 1 ? as_positions : from_start)(pickers_[i], size);
      if (i > 0) {
        check(common_shape(all.shape(), own.shape()).has_value(), ErrorKind::index,
              "the indices must broadcast to one shape, got ", all.shape(), " and ", own.shape());
      }
      all = i == 0 ? own : all * size + own;
    }
    return all;
  }

  Tensor written_by_positions(const Tensor& value, ScatterMode mode) const {
    const Tensor at = positions();
    return with_slices_at(merged(), at, place_, updates(value, around(at.shape()), moved_.dtype(), mode), mode);
  }

  Tensor written_by_mask(const Tensor& value, ScatterMode mode) const {
    const Tensor same_for_all =
        reshape(updates(value, around({1}), moved_.dtype(), mode), kept_shape(moved_.shape(), moved_axes_));
    const Dims others = dropped_shape(axis_range(0, moved_.ndim()), moved_axes_);
    const Tensor mask = reshape(pickers_[0], kept_shape(moved_.shape(), others));
    return where(mask, mode == ScatterMode::add ? moved_ + same_for_all : same_for_all, moved_);
  }

  std::span<const Tensor> pickers_;
  int place_;
  Dims spans_;
  Dims axes_;
  Dims moved_axes_;
  Tensor moved_;
};

Tensor positions_in(const Tensor& view, const Tensor& mask) {
  if (mask.size() == 0 || (mask.is_number() && !mask.is_traced())) {
    const DeviceScope scope(view.device());
    return zeros({mask.size() > 0 && mask.item<bool>() ? 1 : 0}, DType::int64);
  }
  return true_positions(mask, count_on_host(mask, "in place of a mask, use where, or nonzero with a size"));
}

/// Whether one mask picks, and `value` is the same for all that it picks, so that their number does not matter.
bool needs_no_count(const Selection& selection, const Tensor& value) {
  const Tensor& picker = selection.pickers[0];
  if (selection.pickers.size() > 1 || !is_mask(picker) || picker.size() == 0) return false;
  const int axes_after = selection.view_shape.size() - selection.picked_axes.size() - selection.place;
  return value.ndim() <= axes_after || value.shape(-1 - axes_after) == 1;
}

/// Calls an operator whose inputs are `inputs`, the view first, and then the pickers of a `Picking`.
Tensor call_picking(const Operator& op, Tensors inputs, const Selection& selection, bool keeps_mask, Out out = {}) {
  std::vector<std::int64_t> attributes{selection.place};
  for (const Tensor& picker : selection.pickers) {
    inputs.push_back(is_mask(picker) && !keeps_mask ? positions_in(inputs[0], picker) : picker);
    attributes.push_back(is_mask(picker) ? std::max(picker.ndim(), 1) : 1);
  }
  attributes.insert(attributes.end(), selection.picked_axes.begin(), selection.picked_axes.end());
  return op(inputs, attributes, out);
}

}  // namespace

Tensor view_of(const Tensor& x, const Selection& selection) {
  const Tensor region = primitive::slice(x, selection.start, selection.step, selection.region_shape);
  return selection.view_shape == selection.region_shape ? region : primitive::reshape(region, selection.view_shape);
}

Tensor picked(const Tensor& view, const Selection& selection) {
  static const Operator op("index", [](std::span<const Tensor> inputs, Attributes attributes) {
    return Tensors{Picking(inputs[0], inputs.subspan(1), attributes).read()};
  });
  return call_picking(op, {view}, selection, false);
}

PickedUpdate::PickedUpdate(std::string name, ScatterMode mode)
    : operator_(std::move(name), [mode](std::span<const Tensor> inputs, Attributes attributes) {
        return Tensors{Picking(inputs[0], inputs.subspan(2), attributes).written(inputs[1], mode)};
      }) {}

Tensor PickedUpdate::operator()(const Tensor& view, const Selection& selection, const Tensor& value, Out out) const {
  return call_picking(operator_, {view, fitting(value, view.dtype())}, selection, needs_no_count(selection, value),
                      out);
}

}  // namespace onefold::ops
