#include "onefold/ops/indexing.h"

#include "onefold/ops/compare.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/reduction.h"
#include "ops/arrays/picking.h"
#include "ops/support/broadcasting.h"
#include "ops/support/gathering.h"
#include "ops/support/masks.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"
#include "transforms/dispatch.h"
#include "transforms/origin.h"

namespace onefold {

using namespace ops;

namespace {

/// What `view` holds after the assignment.
Tensor assigned_view(const Tensor& view, const Selection& selection, const Tensor& value, Out out = {}) {
  static const PickedUpdate update("assign", ScatterMode::set);
  return selection.pickers.empty() ? full_like(view, value, std::nullopt, out) : update(view, selection, value, out);
}

Region region_of(const Selection& selection) { return {selection.start, selection.step, selection.region_shape}; }

/// Under `grad`, a tensor among the indices costs as much as all of `x` on the way back. This gives the indices with
/// integers in the place of their tensors, if those are single positions that can be read without a wait.
std::optional<std::vector<Index>> with_integers(const Tensor& x, const std::vector<Index>& indices) {
  if (!is_recording() || open_traces() > 0 || !x.device().is_cpu()) return std::nullopt;
  std::optional<std::vector<Index>> plain;
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const Tensor* position = std::get_if<Tensor>(&indices[i]);
    if (position == nullptr) continue;
    const bool is_position = position->defined() && position->ndim() == 0 && is_integer(position->dtype());
    if (!is_position || position->dtype() == DType::uint64 || !position->device().is_cpu()) return std::nullopt;
    if (!plain) plain = indices;
    (*plain)[i] = position->item<std::int64_t>();
  }
  return plain;
}

/// A record follows whole tensors, so this gives all of `x` a new value, unless it has no part in the record.
void assign_while_recording(const Tensor& x, const Selection& selection, const Tensor& value) {
  // Python ends `x[key] += y` by assigning the view to itself.
  const bool fills_region = selection.pickers.empty() && value.shape() == selection.view_shape;
  if (fills_region && is_view_of(value, x, region_of(selection))) return;
  const Tensor values = assigned_view(view_of(x, selection), selection, value);
  if (is_recorded(x) || is_recorded(values)) {
    write_region(x, region_of(selection), reshape(values, selection.region_shape));
  } else {
    copy(values, into(view_of(x, selection)));
  }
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

Tensor embedded(const Tensor& input, const Tensor& weight, std::optional<std::int64_t> padding_idx) {
  check(weight.ndim() == 2, ErrorKind::shape, "weight must have 2 axes, got shape ", weight.shape());
  const std::int64_t count = weight.shape(0);
  const Tensor ids = row_numbers(input, count);
  Tensor rows = slices_at(weight, ids, 0);
  if (!padding_idx) return rows;
  check(*padding_idx >= -count && *padding_idx < count, ErrorKind::index, "padding_idx must be in [", -count, ", ",
        count, "), got ", *padding_idx);
  return where(expand_dims(ids == (*padding_idx + count) % count, -1), stop_gradient(rows), rows);
}

std::int64_t classes_among(const Tensor& x) {
  check(x.size() > 0, ErrorKind::value, "num_classes must be given if there are no elements, got shape ", x.shape());
  const Tensor largest = max(convert(x, Domain::integer));
  check_readable(largest, "give num_classes");
  check_length("the largest class", largest.item<std::int64_t>());
  return largest.item<std::int64_t>() + 1;
}

}  // namespace

Tensor index(const Tensor& x, const std::vector<Index>& indices) {
  if (const auto plain = with_integers(x, indices)) return copy(index(x, *plain));
  return blaming("index", [&] {
    const Selection selection = select(x.shape(), indices);
    const Tensor base = x.is_number() ? asarray(x) : x;
    Tensor view = view_of(base, selection);
    if (!selection.pickers.empty()) return picked(view, selection);
    if (is_recording()) note_origin(view, base, region_of(selection));
    return view;
  });
}

void assign(const Tensor& x, const std::vector<Index>& indices, const Tensor& value) {
  if (const auto plain = with_integers(x, indices)) return assign(x, *plain, value);
  blaming("assign", [&] {
    const Selection selection = select(x.shape(), indices);
    if (is_recording()) return assign_while_recording(x, selection, value);
    const Tensor view = view_of(x, selection);
    assigned_view(view, selection, value, into(view));
  });
}

Tensor take(const Tensor& x, const Tensor& indices, std::optional<std::int64_t> axis, Out out) {
  static const Composite op("take", [](const Tensor& x, const Tensor& indices, std::optional<std::int64_t> axis) {
    if (!axis) return slices_at(in_line(x), as_positions(indices, x.size()), 0);
    return slices_at(x, as_positions(indices, x.shape(*axis)), normalize_axis(*axis, x.ndim()));
  });
  return op(x, indices, axis, out);
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, std::int64_t axis, Out out) {
  static const Composite op("take_along_axis", take_along);
  return op(x, indices, axis, out);
}

Tensor embedding(const Tensor& input, const Tensor& weight, std::optional<std::int64_t> padding_idx, Out out) {
  static const Composite op("embedding", embedded);
  return op(input, weight, padding_idx, out);
}

Tensor one_hot(const Tensor& x, std::int64_t num_classes, Out out) {
  static const Composite op("one_hot", [](const Tensor& x, std::int64_t classes) {
    check(classes > 0 || (classes == 0 && x.size() == 0), ErrorKind::value, "num_classes must be positive or -1, got ",
          classes);
    return convert(expand_dims(row_numbers(x, classes), -1) == primitive::iota(classes, DType::int64), DType::int64);
  });
  return op(x, num_classes == -1 ? blaming("one_hot", [&] { return classes_among(x); }) : num_classes, out);
}

}  // namespace onefold

namespace onefold::sampling {

static Operands with_ids(const Dims& s) { return {{s, wide}, positions({2, 7}, first(s))}; }
static Operands with_mask(const Dims& s) { return {{s, wide}, {s, unit, DType::bool_}}; }
static Operands along_last(const Dims& s) { return {{s, wide}, positions(s.empty() ? s : ending(s, {9}), last(s))}; }
static Operands table_and_ids(const Dims& s) { return {{{11, 6}, wide}, positions(s, 11, false)}; }

static Tensor indexed(const SampleCall& x) { return index(x[0], {x[1]}); }
static Tensor sliced(const SampleCall& x) { return index(x[0], {NewAxis{}, Ellipsis{}, Slice{.step = -2}}); }

static Tensor assigned(const SampleCall& x) {
  Tensor destination = copy(x[0], x.out);
  assign(destination, {x[1]}, x[2]);
  return destination;
}

static const StatedSamples stated([](Sampler& sample) {
  sample.unlisted("index:mask", with_mask, exact, indexed, /*has_out=*/false);
  sample.unlisted("index:slice", {wide}, exact, sliced, /*has_out=*/false);
  sample.unlisted("index:positions", with_ids, exact, indexed, /*has_out=*/false);
  sample.unlisted("assign:positions", with_positions_and_row, exact, assigned, /*has_out=*/true);
  sample.unlisted("assign:mask", with_mask_and_value, exact, assigned, /*has_out=*/true);
  sample("take", with_ids, exact, {{"axis", 0}});
  sample("take_along_axis", along_last, exact);
  sample("embedding", table_and_ids, exact, {{"weight", OperandAt{0}}});
  sample("one_hot", {{.low = 0, .high = 4, .refused = 5}}, exact, {{"num_classes", 5}});
});

}  // namespace onefold::sampling
