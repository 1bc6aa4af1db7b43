#include "onefold/ops/indexing.h"

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/manipulation.h"
#include "ops/broadcasting.h"
#include "ops/gathering.h"
#include "ops/selection.h"
#include "ops/shapes.h"

namespace onefold {

using namespace ops;

namespace {

Tensor view_of(const Tensor& x, const Selection& selection) {
  const Tensor region = primitive::slice(x, selection.start, selection.step, selection.region_shape);
  return selection.view_shape == selection.region_shape ? region : primitive::reshape(region, selection.view_shape);
}

/// Picking from several axes of a view, recast as picking from the one axis that they merge into.
struct Picking {
  /// `attributes` are the place, and then the picked axes.
  Picking(const Tensor& view, std::span<const Tensor> pickers, Attributes attributes)
      : place(static_cast<int>(attributes[0])),
        axes(attributes.subspan(1)),
        moved_axes(axis_range(place, place + axes.size())),
        moved(moveaxis(view, axes, moved_axes)),
        merged(reshape(moved, spliced(moved.shape(), place, place + axes.size(), {count_over(view, axes)}))) {
    // A single picker is checked where it is used. Of several, one too large could pass for a step of another.
    positions = (axes.size() == 1 ? as_positions : from_start)(pickers[0], view.shape(axes[0]));
    for (int i = 1; i < axes.size(); ++i) {
      positions = positions * view.shape(axes[i]) + from_start(pickers[i], view.shape(axes[i]));
    }
  }

  Tensor read() const { return slices_at(merged, positions, place); }

  /// The view, after writing `value` to what `read` reads.
  Tensor written(const Tensor& value) const {
    const Dims shape = spliced(merged.shape(), place, place + 1, positions.shape());
    const Tensor updated =
        with_slices_at(merged, positions, place, assigned(value, shape, merged.dtype()), ScatterMode::set);
    return moveaxis(reshape(updated, moved.shape()), moved_axes, axes);
  }

  int place;
  Dims axes;
  Dims moved_axes;
  Tensor moved;
  Tensor merged;
  Tensor positions;
};

/// Calls an operator whose inputs are `inputs` and then the pickers, with the attributes of a `Picking`.
Tensor call_picking(const Operator& op, Tensors inputs, const Selection& selection, Out out = {}) {
  inputs.insert(inputs.end(), selection.pickers.begin(), selection.pickers.end());
  std::vector<std::int64_t> attributes{selection.place};
  attributes.insert(attributes.end(), selection.picked_axes.begin(), selection.picked_axes.end());
  return op(inputs, attributes, out);
}

/// What `view` holds after the assignment.
Tensor assigned_view(const Tensor& view, const Selection& selection, const Tensor& value, Out out = {}) {
  static const Operator op("assign", [](std::span<const Tensor> inputs, Attributes attributes) {
    return Tensors{Picking(inputs[0], inputs.subspan(2), attributes).written(inputs[1])};
  });
  if (selection.pickers.empty()) return full_like(view, value, std::nullopt, out);
  return call_picking(op, {view, fitting(value, view.dtype())}, selection, out);
}

/// A record follows whole tensors, and would miss a write through a view. So this gives all of `x` a new value.
void replace_region(const Tensor& x, const Selection& selection, const Tensor& value) {
  static const Composite read("region", primitive::slice);
  static const Composite overwrite("assign", primitive::overwrite);
  const Tensor region = read(x, selection.start, selection.step, selection.region_shape);
  const Tensor values = assigned_view(reshape(region, selection.view_shape), selection, value);
  overwrite(x, reshape(values, selection.region_shape), selection.start, selection.step, into(x));
}

Tensor take_along(const Tensor& x, const Tensor& indices, std::int64_t axis) {
  check(x.ndim() == indices.ndim(), ErrorKind::shape, "x and indices must have one rank, got shapes ", x.shape(),
        " and ", indices.shape());
  const int along = normalize_axis(axis, x.ndim());
  const Dims others = broadcast_shape(kept_shape(x.shape(), {along}), kept_shape(indices.shape(), {along}));
  const auto over_others = [&](const Tensor& t) {
    return stretched(t, spliced(others, along, along + 1, {t.shape(along)}));
  };
  return primitive::gather(over_others(x), over_others(as_positions(indices, x.shape(along))), along);
}

}  // namespace

Tensor index(const Tensor& x, const std::vector<Index>& indices) {
  static const Operator op("index", [](std::span<const Tensor> inputs, Attributes attributes) {
    return Tensors{Picking(inputs[0], inputs.subspan(1), attributes).read()};
  });
  return blaming("index", [&] {
    const Selection selection = select(x.shape(), indices);
    Tensor view = view_of(x.is_number() ? asarray(x) : x, selection);
    return selection.pickers.empty() ? view : call_picking(op, {view}, selection);
  });
}

void assign(const Tensor& x, const std::vector<Index>& indices, const Tensor& value) {
  blaming("assign", [&] {
    const Selection selection = select(x.shape(), indices);
    if (is_recording()) return replace_region(x, selection, value);
    const Tensor view = view_of(x, selection);
    assigned_view(view, selection, value, into(view));
  });
}

Tensor take(const Tensor& x, const Tensor& indices, std::optional<std::int64_t> axis, Out out) {
  static const Composite op("take", [](const Tensor& x, const Tensor& indices, std::optional<std::int64_t> axis) {
    if (!axis) return slices_at(reshape(x, {x.size()}), as_positions(indices, x.size()), 0);
    return slices_at(x, as_positions(indices, x.shape(*axis)), normalize_axis(*axis, x.ndim()));
  });
  return op(x, indices, axis, out);
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, std::int64_t axis, Out out) {
  static const Composite op("take_along_axis", take_along);
  return op(x, indices, axis, out);
}

Tensor embedding(const Tensor& input, const Tensor& weight, Out out) {
  static const Composite op("embedding", [](const Tensor& input, const Tensor& weight) {
    check(weight.ndim() == 2, ErrorKind::shape, "weight must have 2 axes, got shape ", weight.shape());
    return slices_at(weight, row_numbers(input, weight.shape(0)), 0);
  });
  return op(input, weight, out);
}

}  // namespace onefold
