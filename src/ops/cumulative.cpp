#include "onefold/ops/cumulative.h"

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/manipulation.h"
#include "ops/accumulation.h"
#include "ops/broadcasting.h"
#include "ops/shapes.h"

namespace onefold {

using namespace ops;

namespace {

Tensor running_float_sums(const Tensor& x, int axis) {
  static const Composite op(
      "running_sums",
      [](const Tensor& x, int axis) {
        const auto sums = [&](const Tensor& terms) { return primitive::scan(widened(terms), axis); };
        return convert(without_overflow(x, sums), x.dtype());
      },
      [](const Tensor& gradient, const Tensor&, const Tensor&, int axis) {
        return Tensors{flip(running_float_sums(flip(gradient, axis), axis), axis)};
      });
  return op(x, axis);
}

Tensor running_sums(const Tensor& input, int axis, std::optional<DType> dtype) {
  const Tensor x = dtype ? astype(input, *dtype, false) : input;
  if (is_floating(x.dtype())) return running_float_sums(x, axis);
  const DType wide = widest_integer(x.dtype());
  return convert(primitive::scan(convert(x, wide), axis), dtype.value_or(wide));
}

Tensor cumulate(const Tensor& x, std::optional<std::int64_t> axis, std::optional<DType> dtype, bool include_initial) {
  check(axis || x.ndim() <= 1, ErrorKind::axis, "the axis must be given if there are several, got shape ", x.shape());
  const Dims axes = single_axis(x, axis.value_or(0));
  const int along = axes.empty() ? 0 : static_cast<int>(axes[0]);
  const Tensor sums = running_sums(axes.empty() ? reshape(x, {1}) : x, along, dtype);
  if (!include_initial) return reshape(sums, x.shape());
  return concat({zeros(kept_shape(sums.shape(), {along}), sums.dtype()), sums}, along);
}

}  // namespace

Tensor cumulative_sum(const Tensor& x, std::optional<std::int64_t> axis, std::optional<DType> dtype,
                      bool include_initial, Out out) {
  static const Composite op("cumulative_sum", cumulate);
  return op(x, axis, dtype, include_initial, out);
}

}  // namespace onefold
