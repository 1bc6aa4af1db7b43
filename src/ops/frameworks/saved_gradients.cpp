// Gradients from what a framework has saved.

#include "onefold/ops/frameworks.h"
#include "onefold/ops/reduction.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/hyperparameters.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

void check_fits(const Tensor& gradient, const Tensor& result) {
  check(gradient.shape() == result.shape(), ErrorKind::shape, "gradient must have the shape of the forward result, ",
        result.shape(), ", got ", gradient.shape());
}

/// `gradient` and `y` in one dtype.
std::array<Tensor, 2> operands_of(const Tensor& gradient, const Tensor& y, Domain domain) {
  const DType dtype = promoted({gradient, y}, domain);
  check_fits(gradient, y);
  return {convert(gradient, dtype), convert(y, dtype)};
}

/// `slope` gives the derivative of a function from its result.
Composite<Tensor(Tensor, Tensor)> from_result(const char* name, UnaryFormula slope) {
  return {name, [slope](const Tensor& gradient, const Tensor& result) {
            const auto [g, y] = operands_of(gradient, result, Domain::complex_floating);
            return g * slope(is_complex(y.dtype()) ? conj(y) : y);
          }};
}

/// The axes along which `part` is repeated when it broadcasts to `x`.
Dims repeated_axes(const Tensor& part, const Tensor& x) {
  Dims axes;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (axis < x.ndim() - part.ndim() || part.shape(axis - x.ndim()) == 1) axes.push_back(axis);
  }
  return axes;
}

void check_saved(const Tensor& x, const Tensor& mean, const Tensor& rstd, const Tensor& weight) {
  check(rstd.ndim() == x.ndim() && broadcasts_to(rstd.shape(), x.shape()), ErrorKind::shape,
        "rstd must have the shape of x, with 1 on the normalised axes, got ", rstd.shape(), " for ", x.shape());
  check(broadcasts_to(weight.shape(), x.shape()), ErrorKind::shape, "weight must broadcast to x, got shape ",
        weight.shape(), " for ", x.shape());
  if (!mean.defined()) return;
  check(mean.shape() == rstd.shape(), ErrorKind::shape, "mean and rstd must have one shape, got ", mean.shape(),
        " and ", rstd.shape());
}

std::array<Tensor, 3> norm_gradients_of(const Tensor& gradient, const Tensor& input, const Tensor& mean,
                                        const Tensor& rstd, const Tensor& weight) {
  const DType dtype = floating_dtype("x", input);
  const DType parameter_dtype = promoted({input, weight}, Domain::floating);
  check_fits(gradient, input);
  check_saved(input, mean, rstd, weight);
  const Tensor x = working(input);
  const auto like_x = [&](const Tensor& y) { return real_as(y, x.dtype()); };
  const Tensor g = like_x(gradient);
  const Tensor rows = (mean.defined() ? x - like_x(mean) : x) * like_x(rstd);

  // The gradient of x comes first, so that its kernel can take over the sums for the parameters.
  const Tensor by_rows = g * like_x(weight);
  const auto row_mean = [&](const Tensor& terms) { return onefold::mean(terms, repeated_axes(rstd, x), true); };
  const Tensor direct = mean.defined() ? by_rows - row_mean(by_rows) : by_rows;
  const Tensor by_x = convert((direct - rows * row_mean(by_rows * rows)) * like_x(rstd), dtype);

  const auto by_parameter = [&](const Tensor& terms) {
    return convert(primitive::reshape(sum(terms, repeated_axes(weight, x), true), weight.shape()), parameter_dtype);
  };
  return {by_x, by_parameter(g * rows), by_parameter(g)};
}

}  // namespace

Tensor tanh_gradient(const Tensor& gradient, const Tensor& y, Out out) {
  static const auto op = from_result("tanh_gradient", [](const Tensor& y) { return (1 - y) * (1 + y); });
  return op(gradient, y, out);
}

Tensor sigmoid_gradient(const Tensor& gradient, const Tensor& y, Out out) {
  static const auto op = from_result("sigmoid_gradient", [](const Tensor& y) { return y * (1 - y); });
  return op(gradient, y, out);
}

Tensor softmax_gradient(const Tensor& gradient, const Tensor& y, std::int64_t axis, Out out) {
  static const Composite op("softmax_gradient", [](const Tensor& gradient, const Tensor& result, std::int64_t axis) {
    const auto [g, y] = operands_of(gradient, result, Domain::floating);
    return y * (g - sum(g * y, single_axis(y, axis), true));
  });
  return op(gradient, y, axis, out);
}

std::array<Tensor, 3> norm_gradients(const Tensor& gradient, const Tensor& x, const Tensor& mean, const Tensor& rstd,
                                     const Tensor& weight) {
  static const Composite op("norm_gradients", norm_gradients_of);
  return op(gradient, x, mean, rstd, weight);
}

}  // namespace onefold

namespace onefold::sampling {

static Operands with_statistics(const Dims& s) {
  const Dims kept = s.empty() ? s : ending(s, {1});
  return {{s, unit}, {s, unit}, {kept, unit}, {kept, {0.5, 2}}, {s.empty() ? s : Dims{last(s)}, unit}};
}

static const StatedSamples stated([](Sampler& sample) {
  sample("tanh_gradient", {small, unit}, each_rounded);
  sample("sigmoid_gradient", {small, probability}, each_rounded);
  sample("softmax_gradient", {unit, probability}, cancelling);
  sample("norm_gradients", with_statistics, cancelling);
});

}  // namespace onefold::sampling
