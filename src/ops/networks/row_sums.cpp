#include "ops/networks/row_sums.h"

#include <algorithm>
#include <cmath>

#include "onefold/ops/creation.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/reduction.h"
#include "onefold/ops/searching.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/gathering.h"
#include "ops/support/shapes.h"
#include "ops/support/windows.h"

namespace onefold::ops {
namespace {

/// A part adds its rows in float32.
constexpr std::int64_t longest_part = 64;

/// `rows` has one more axis than the others.
Tensor scaled(const Tensor& rows, const Tensor& positions, const Tensor& weights) {
  return where(expand_dims(positions >= 0, -1), rows * expand_dims(weights, -1), 0);
}

Tensor summed(const Tensor& table, const Tensor& positions, const Tensor& bounds, const Tensor& weights,
              std::int64_t length) {
  const Groups groups{bounds, length};
  const GroupsInParts parts(groups, positions.size());
  const Tensor at = parts.of(positions, -1);
  const Tensor terms = scaled(working(slices_at(table, at, 0)), at, parts.of(weights, 0));
  return by_group(squeeze(primitive::reduce(terms, Reduction::sum, {1}), 1), parts.group, groups.count());
}

Tensors gradients(const Tensor& gradient, const Tensor& /*sums*/, const Tensor& table, const Tensor& positions,
                  const Tensor& bounds, const Tensor& weights, std::int64_t length) {
  const std::int64_t size = positions.size();
  const Tensor number = numbered(size);
  const Tensor group = length == 0 ? searchsorted(narrowed(bounds, 0, 1, bounds.size() - 2), number, "right")
                                   : floor_divide(number, length);
  const Tensor at = length == 0 ? where(number < narrowed(bounds, 0, bounds.size() - 1, 1), positions, -1) : positions;
  // A scatter needs its updates written out, so they go in pieces that are no larger than the operands.
  constexpr std::int64_t least_piece = 1 << 22;
  const std::int64_t step =
      std::max({least_piece, table.size(), gradient.size()}) / std::max<std::int64_t>(table.shape(1), 1);
  Tensor of_table = zeros(table.shape(), gradient.dtype());
  for (std::int64_t first = 0; first < size; first += step) {
    const auto piece = [&](const Tensor& x) { return narrowed(x, 0, first, std::min(step, size - first)); };
    const Tensor updates = scaled(slices_at(gradient, piece(group), 0), piece(at), piece(weights));
    of_table = with_slices_at(of_table, piece(at), 0, updates, ScatterMode::add);
  }
  return {of_table, {}, {}, sum(scaled(working(slices_at(table, at, 0)), at, 1) * slices_at(gradient, group, 0), -1)};
}

}  // namespace

Parts dealt(const Tensor& counts, std::int64_t total) {
  const Tensor ends = primitive::scan(counts, 0);
  const Tensor group = searchsorted(narrowed(ends, 0, 0, ends.size() - 1), numbered(total), "right");
  return {group, numbered(total) - slices_at(ends - counts, group, 0)};
}

Groups Groups::even(std::int64_t count, std::int64_t length) { return {numbered(count + 1) * length, length}; }

GroupsInParts::GroupsInParts(const Groups& groups, std::int64_t size) : length_(groups.length) {
  if (length_ != 0 && length_ <= longest_part) return;
  const std::int64_t count = groups.count();
  // Longer parts leave less to scatter, but have more spare places.
  const auto fitting = static_cast<std::int64_t>(2 * std::sqrt(static_cast<double>(size) / static_cast<double>(count)));
  length_ = std::clamp<std::int64_t>(fitting, 1, longest_part);
  const Tensor starts = narrowed(groups.bounds, 0, 0, count);
  const Tensor ends = narrowed(groups.bounds, 0, 1, count);
  const Parts parts =
      dealt(floor_divide(ends - starts + (length_ - 1), length_), (size + (length_ - 1) * count) / length_);
  group = parts.group;
  const Tensor places = expand_dims(slices_at(starts, group, 0) + parts.number * length_, 1) + numbered(length_);
  places_ = where(places < expand_dims(slices_at(ends, group, 0), 1), places, -1);
}

Tensor GroupsInParts::of(const Tensor& x, const Tensor& fill) const {
  return places_.defined() ? where(places_ < 0, fill, slices_at(x, places_, 0)) : reshape(x, {-1, length_});
}

Tensor row_sums(const Tensor& table, const Tensor& positions, const Groups& groups, const Tensor& weights) {
  static const Composite op("row_sums", summed, gradients);
  const Tensor factors = stretched(convert(weights, promote_types(table.dtype(), DType::float32)), positions.shape());
  return op(table, positions, groups.bounds, factors, groups.length);
}

Tensor by_group(const Tensor& sums, const Tensor& group, std::int64_t count) {
  if (!group.defined()) return sums;
  return with_slices_at(zeros(spliced(sums.shape(), 0, 1, {count}), sums.dtype()), group, 0, sums, ScatterMode::add);
}

}  // namespace onefold::ops
