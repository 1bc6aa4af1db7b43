#include "onefold/ops/searching.h"

#include <algorithm>
#include <array>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/indexing.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/reduction.h"
#include "onefold/ops/sorting.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/comparing.h"
#include "ops/support/gathering.h"
#include "ops/support/masks.h"
#include "ops/support/ordering.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

/// The position on each axis of `shape` for these row-major numbers, and `fill_value` for -1.
Tensors unravelled(const Tensor& numbers, const Dims& shape, std::int64_t fill_value) {
  Tensors positions(shape.size());
  Tensor rest = numbers;
  for (int axis = shape.size() - 1; axis > 0; --axis) {
    const Tensor size = full_like(rest, std::max<std::int64_t>(shape[axis], 1));
    const Tensor quotient = of_two<Primitive::div>(rest, size);
    positions[axis] = rest - quotient * size;
    rest = quotient;
  }
  positions[0] = rest;
  for (Tensor& position : positions) position = where(numbers < 0, fill_value, position);
  return positions;
}

/// A binary search in which every query takes the same steps.
Tensor insertion_points(const Tensor& x1, const Tensor& x2, bool right, const Tensor& sorter) {
  check(x1.ndim() == 1, ErrorKind::shape, "x1 must have 1 axis, got shape ", x1.shape());
  for (const Tensor& x : {x1, x2}) check_ordered(x);
  if (sorter.defined()) {
    check(sorter.shape() == x1.shape(), ErrorKind::shape, "sorter must have the shape of x1, got ", sorter.shape(),
          " and ", x1.shape());
  }
  const Tensor sorted = sorter.defined() ? take(x1, sorter) : x1;
  const Tensor query = comparable(x2, x1);
  const auto precedes_query = [&](const Tensor& position) {
    const Tensor element = slices_at(sorted, position, 0);
    return right ? (element <= query) | isnan(query) : ~((element >= query) | isnan(element));
  };
  // The answer lies in [start, start + length].
  Tensor start = zeros(x2.shape(), DType::int64);
  for (std::int64_t length = x1.size(); length > 0;) {
    const std::int64_t step = std::max<std::int64_t>(length / 2, 1);
    start = where(precedes_query(start + (step - 1)), start + step, start);
    length -= step;
  }
  return start;
}

}  // namespace

Tensors nonzero(const Tensor& x, std::optional<std::int64_t> size, std::int64_t fill_value) {
  static const Operator op("nonzero", [](std::span<const Tensor> inputs, Attributes attributes) {
    return unravelled(true_positions(inputs[0], attributes[0]), inputs[0].shape(), attributes[1]);
  });
  return blaming("nonzero", [&] {
    check(x.ndim() > 0, ErrorKind::shape, "x must have at least 1 axis, got shape ", x.shape());
    const std::int64_t length = size ? *size : count_on_host(x, "give a size");
    check_length("size", length);
    Tensors positions(x.ndim());
    op.call({&x, 1}, std::array{length, fill_value}, positions);
    return positions;
  });
}

Tensor count_nonzero(const Tensor& x, const Axes& axis, bool keepdims, Out out) {
  static const Composite op("count_nonzero", [](const Tensor& x, const Axes& axis, bool keepdims) {
    const Dims axes = axis.normalized(x.ndim());
    const Tensor ones = convert(convert(x, DType::bool_), counting_dtype(count_over(x, axes)));
    return reduced(convert(primitive::reduce(ones, Reduction::sum, axes), DType::int64), axes, keepdims);
  });
  return op(x, axis, keepdims, out);
}

Tensor searchsorted(const Tensor& x1, const Tensor& x2, std::string_view side, const Tensor& sorter, Out out) {
  static const Composite op("searchsorted", insertion_points);
  blaming("searchsorted", [&] {
    check(side == "left" || side == "right", ErrorKind::value, "side must be 'left' or 'right', got '", side, "'");
  });
  return op(x1, x2, side == "right", sorter, out);
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  constexpr ValueRange sparse{.zeros = 0.5};
  sample("nonzero", {sparse}, exact).result(0);
  sample("count_nonzero", {sparse}, exact, {{"axis", -1}});
  sample("searchsorted", with_vector, exact,
         [](const SampleCall& x) { return searchsorted(sort(x[1]), x[0], "right", {}, x.out); });
});

}  // namespace onefold::sampling
