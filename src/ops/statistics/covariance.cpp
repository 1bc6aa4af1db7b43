// The covariance matrix.

#include <cmath>

#include "onefold/ops/linalg.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/statistics.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/loss_terms.h"
#include "ops/support/ordering.h"
#include "ops/support/sampling.h"

namespace onefold {

using namespace ops;

namespace {

/// A row for each variable.
Tensor variables_in(std::string_view name, const Tensor& x, bool rowvar) {
  check(x.ndim() <= 2, ErrorKind::shape, name, " must have at most 2 axes, got shape ", x.shape());
  if (x.ndim() < 2) return reshape(x, {1, x.size()});
  return rowvar ? x : matrix_transpose(x);
}

/// As a wide row, or 1 if there are none.
Tensor weights_in(std::string_view name, const Tensor& weights, const Tensor& x) {
  if (!weights.defined()) return 1;
  const std::int64_t count = x.shape(1);
  check_ordered(weights);
  check(weights.shape() == Dims{count}, ErrorKind::shape, name, " must have one element for each of the ", count,
        " observations, got shape ", weights.shape());
  const Tensor row = reshape(convert(weights, real_dtype(widened(x).dtype())), {1, count});
  return checked(row, ~((row >= 0) & (row < HUGE_VAL)), Requirement::valid_weight);
}

Tensor covariance(const Tensor& m, const Tensor& y, bool rowvar, std::int64_t ddof, const Tensor& fweights,
                  const Tensor& aweights) {
  Tensor x = variables_in("m", m, rowvar);
  const std::int64_t count = x.shape(1);
  if (y.defined()) {
    const Tensor more = variables_in("y", y, rowvar);
    check(more.shape(1) == count, ErrorKind::shape, "m and y must have as many observations, got shapes ", m.shape(),
          " and ", y.shape());
    x = concat({x, more});
  }
  const DType dtype = admitted(x.dtype(), Domain::complex_floating);
  const auto narrow = [&](const Tensor& wide) { return convert(wide, working(x).dtype()); };
  const auto scatter_matrix = [&](const Tensor& left, const Tensor& right) {
    return matmul(narrow(left), matrix_transpose(is_complex(dtype) ? conj(narrow(right)) : narrow(right)));
  };
  Tensor result;
  if (fweights.defined() || aweights.defined()) {
    if (fweights.defined())
      check(is_integer(fweights.dtype()), ErrorKind::dtype, "fweights must be integers, got ", fweights.dtype());
    const Tensor importance = weights_in("aweights", aweights, x);
    const Tensor weights = weights_in("fweights", fweights, x) * importance;
    const Tensor total = wide_sum(weights, {1});
    const Tensor deviation = widened(x) - wide_sum(widened(x) * weights, {1}) / total;
    const Tensor degrees = total - ddof * wide_sum(weights * importance, {1}) / total;
    result = scatter_matrix(deviation * (weights / where(degrees > 0, degrees, NAN)), deviation);
  } else {
    const Tensor deviation = centered(x, {1});
    const double degrees = static_cast<double>(count) - static_cast<double>(ddof);
    result = scatter_matrix(deviation, deviation) / (degrees > 0 ? degrees : NAN);
  }
  return convert(x.shape(0) == 1 ? reshape(result, {}) : result, dtype);
}

}  // namespace

Tensor cov(const Tensor& m, const Tensor& y, bool rowvar, bool bias, std::optional<std::int64_t> ddof,
           const Tensor& fweights, const Tensor& aweights, Out out) {
  static const Composite op("cov", covariance);
  return op(m, y, rowvar, ddof.value_or(bias ? 0 : 1), fweights, aweights, out);
}

}  // namespace onefold

namespace onefold::sampling {

static Operands three_variables(const Dims& s) { return {{{3, last(s)}}}; }

static const StatedSamples stated([](Sampler& sample) {
  sample("cov", three_variables, {.ulps = 64, .scale = ErrorScale::largest});
});

}  // namespace onefold::sampling
