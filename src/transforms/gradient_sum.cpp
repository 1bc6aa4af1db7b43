#include "transforms/gradient_sum.h"

#include "onefold/composite.h"
#include "onefold/ops/arithmetic.h"
#include "transforms/dispatch.h"
#include "transforms/in_place.h"

namespace onefold {
namespace {

constexpr int most_regions_without_cells = 8;

Tensor zeros_as(const Tensor& x, const Dims& shape) {
  const DeviceScope scope(device_of_call({&x, 1}));
  return primitive::broadcast(primitive::cast(0, x.dtype(), CastMode::promotion), shape);
}

Tensor slice_of(const Tensor& x, const Region& region) {
  return primitive::slice(x, region.start, region.step, region.shape);
}

/// A composite, so that within another one the sum stays in float32, as every half value there does.
Tensor narrowed(const Tensor& total, DType dtype) {
  static const Composite op(
      "gradient_sum", [](const Tensor& x, DType dtype) { return primitive::cast(x, dtype, CastMode::promotion); });
  return total.dtype() == dtype ? total : op(total, dtype);
}

bool has_no_other_user(const Tensor& x) {
  const Value& value = value_of(x);
  return x.state().references == 1 && value.storage.use_count() == 1 && !value.storage->borrowed &&
         !value.type.number && value.layout().is_contiguous();
}

}  // namespace

void GradientSum::add(const Tensor& gradient) {
  join_cells();
  if (empty()) {
    total_ = gradient;
    dtype_ = gradient.dtype();
  } else if (is_half(total_.dtype()) && !second_.defined()) {
    second_ = gradient;
  } else {
    widen();
    total_ = onefold::add(total_, gradient);
  }
}

void GradientSum::add(GradientSum other) {
  if (empty()) {
    *this = std::move(other);
  } else {
    add(std::move(other).take());
  }
}

bool GradientSum::try_add(const Region& region, const Tensor& gradient) {
  if (empty()) return false;
  ++regions_;
  if (open_traces() > 0 && !is_cell(region)) return false;
  widen();
  // A primitive, since a tape would keep the operands of a composite.
  const Tensor sum = primitive::elementwise(Primitive::add, {read(region), primitive::cast(gradient, total_.dtype())});
  write(region, sum);
  return true;
}

Tensor GradientSum::copy_of(const Region& region) {
  const Tensor part = read(region);
  if (open_traces() > 0) return narrowed(part, dtype_);
  Tensor copy;
  dispatch(primitive_operator(Primitive::cast), {&part, 1},
           Key{static_cast<int>(dtype_), static_cast<int>(CastMode::exact)}, {&copy, 1});
  return copy;
}

void GradientSum::clear(const Region& region) {
  ++regions_;
  if (second_.defined()) widen();
  write(region, zeros_as(total_, region.shape));
}

Tensor GradientSum::take() && {
  join_cells();
  if (second_.defined()) return onefold::add(total_, second_);
  return empty() ? Tensor() : narrowed(total_, dtype_);
}

void GradientSum::widen() {
  if (!is_half(total_.dtype())) return;
  total_ = primitive::cast(total_, DType::float32);
  for (auto& [start, cell] : cells_) cell = primitive::cast(cell, DType::float32);
  if (second_.defined()) total_ = onefold::add(total_, std::exchange(second_, {}));
}

bool GradientSum::is_cell(const Region& region) const {
  if (open_traces() == 0 || regions_ < most_regions_without_cells) return false;
  for (int axis = 0; axis < region.shape.size(); ++axis) {
    if (region.step[axis] != 1 || region.shape[axis] == 0 || region.start[axis] % region.shape[axis] != 0) return false;
  }
  return cells_.empty() || cells_.begin()->second.shape() == region.shape;
}

Tensor GradientSum::read(const Region& region) {
  if (second_.defined()) widen();
  if (!is_cell(region)) join_cells();
  if (cells_.empty()) return slice_of(total_, region);
  const auto cell = cells_.find({region.start.begin(), region.start.end()});
  return cell != cells_.end() ? cell->second : slice_of(total_, region);
}

void GradientSum::write(const Region& region, const Tensor& values) {
  if (is_cell(region)) {
    cells_[{region.start.begin(), region.start.end()}] = values;
    return;
  }
  join_cells();
  total_ = open_traces() == 0 && has_no_other_user(total_)
               ? overwrite_in_place(total_, region, values)
               : primitive::overwrite(total_, values, region.start, region.step);
}

/// The part of the sum in `box`, which holds these cells, is as thick as they are before `axis`, and whole from there.
Tensor GradientSum::joined(Cells::const_iterator first, Cells::const_iterator last, Region box, int axis) const {
  if (axis == box.shape.size()) return first->second;
  Tensors parts;
  std::int64_t end = 0;
  const auto next_part = [&](std::int64_t part_end) {
    box.start[axis] = std::exchange(end, part_end);
    box.shape[axis] = end - box.start[axis];
    return box;
  };
  while (first != last) {
    const std::int64_t start = first->first[axis];
    const auto after = std::find_if(first, last, [&](const auto& cell) { return cell.first[axis] != start; });
    if (start > end) parts.push_back(slice_of(total_, next_part(start)));
    parts.push_back(joined(first, after, next_part(start + first->second.shape(axis)), axis + 1));
    first = after;
  }
  if (end < total_.shape(axis)) parts.push_back(slice_of(total_, next_part(total_.shape(axis))));
  return parts.size() == 1 ? parts[0] : primitive::concat(parts, axis);
}

void GradientSum::join_cells() {
  if (cells_.empty()) return;
  const int rank = total_.ndim();
  total_ = joined(cells_.begin(), cells_.end(), {Dims::filled(rank, 0), Dims::filled(rank, 1), total_.shape()}, 0);
  cells_.clear();
}

}  // namespace onefold
