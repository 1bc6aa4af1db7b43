// The operators of the manipulation family that repeat elements.

#include <algorithm>
#include <array>

#include "onefold/ops/creation.h"
#include "onefold/ops/manipulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/gathering.h"
#include "ops/support/masks.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

/// `x`, with `axis` made `times` as long, by a new axis at `place`: just before it or just after.
Tensor multiplied(const Tensor& x, int axis, int place, std::int64_t times) {
  check_length("a number of repetitions", times);
  if (times == 1) return x;
  const Tensor one = expand_dims(x, place);
  // Joined, two adjacent copies are written in one pass, by whole vectors.
  const Tensor copies = times == 2 && place == x.ndim() ? primitive::concat(Tensors{one, one}, place)
                                                        : stretched(one, spliced(x.shape(), place, place, {times}));
  return reshape(copies, spliced(x.shape(), axis, axis + 1, {x.shape(axis) * times}));
}

Tensor tile_formula(const Tensor& x, const Dims& repetitions) {
  Dims shape = x.shape();
  while (shape.size() < repetitions.size()) shape.insert(0, 1);
  Tensor result = reshape(x, shape);
  for (int i = 0, axis = shape.size() - repetitions.size(); axis < shape.size(); ++i, ++axis) {
    result = multiplied(result, axis, axis, repetitions[i]);
  }
  return result;
}

/// Repeats by the vector `counts`, whose sum is `number`, or without it repeats every element `number` times.
Tensor repeat_formula(const Tensor& input, const Tensor& counts, std::int64_t number,
                      std::optional<std::int64_t> axis) {
  const Tensor x = axis ? input : flatten(input);
  const int along = normalize_axis(axis.value_or(0), x.ndim());
  if (!counts.defined()) return multiplied(x, along, along + 1, number);
  check(counts.size() == x.shape(along), ErrorKind::shape, "repeats must have one count, or one for each of the ",
        x.shape(along), " elements, got shape ", counts.shape());
  // A place takes the element whose position is the number of runs that have ended by then.
  const Tensor ends = primitive::scan(convert(counts, DType::int64), 0);
  const Tensor ending =
      primitive::scatter(zeros({number + 1}, DType::int64), ends, ones_like(ends), 0, ScatterMode::add);
  return slices_at(x, primitive::scan(narrowed(ending, 0, 0, number), 0), along);
}

std::int64_t total_of(const Tensor& repeats) {
  check(is_integer(repeats.dtype()), ErrorKind::dtype, "repeats must be integers, got ", repeats.dtype());
  check(repeats.ndim() <= 1, ErrorKind::shape, "repeats must have at most 1 axis, got shape ", repeats.shape());
  check_readable(repeats, "give repeats as a plain integer");
  std::int64_t total = 0;
  for (const std::int64_t count : repeats.to_vector<std::int64_t>()) {
    check_length("a number of repetitions", count);
    total += count;
    check_length("the sum of repeats", total);
  }
  return total;
}

/// The attribute says whether the first two axes are swapped.
Tensors grids(std::span<const Tensor> arrays, Attributes swaps) {
  Dims axes = axis_range(0, static_cast<int>(arrays.size()));
  if (swaps[0] != 0 && axes.size() > 1) std::swap(axes[0], axes[1]);
  Dims shape;
  for (const std::int64_t i : axes) {
    check(arrays[i].ndim() <= 1, ErrorKind::shape, "each tensor must have at most 1 axis, got shape ",
          arrays[i].shape());
    shape.push_back(arrays[i].size());
  }
  Tensors results;
  for (int i = 0; i < axes.size(); ++i) {
    results.push_back(
        stretched(reshape(arrays[i], kept_shape(shape, dropped_shape(axis_range(0, axes.size()), {axes[i]}))), shape));
  }
  return results;
}

}  // namespace

Tensor repeat(const Tensor& x, const Tensor& repeats, std::optional<std::int64_t> axis, Out out) {
  static const Composite op("repeat", repeat_formula);
  const std::int64_t total = blaming("repeat", [&] { return total_of(repeats); });
  return op(x, repeats.size() == 1 ? Tensor() : repeats, total, axis, out);
}

Tensor tile(const Tensor& x, const Dims& repetitions, Out out) {
  static const Composite op("tile", tile_formula);
  return op(x, repetitions, out);
}

Tensors meshgrid(const Tensors& arrays, std::string_view indexing) {
  static const Operator op("meshgrid", grids);
  blaming("meshgrid", [&] {
    check(indexing == "xy" || indexing == "ij", ErrorKind::value, "indexing must be 'xy' or 'ij', got '", indexing,
          "'");
  });
  Tensors results(arrays.size());
  if (!arrays.empty()) op.call(arrays, std::array<std::int64_t, 1>{indexing == "xy" ? 1 : 0}, results);
  return results;
}

}  // namespace onefold

namespace onefold::sampling {

static Operands with_counts(const Dims& s) { return {{s, wide}, {{first(s)}, {0, 3}, DType::int64}}; }
static Operands two_vectors(const Dims& s) { return {{{rows(s)}, wide}, {{last(s)}, wide}}; }

static const StatedSamples stated([](Sampler& sample) {
  sample("repeat:number", {wide}, exact, {{"repeats", 3}, {"axis", -1}});
  sample("repeat:counts", with_counts, exact, {{"axis", 0}});
  sample("tile", {wide}, exact, {{"repetitions", {2, 3}}});
  sample("meshgrid", two_vectors, exact).result(-1);
});

}  // namespace onefold::sampling
