#include "onefold/ops/linalg.h"

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/reduction.h"
#include "ops/accumulation.h"
#include "ops/broadcasting.h"
#include "ops/shapes.h"

namespace onefold {

using namespace ops;

namespace {

/// [..., k] by [k, n], as one product. A batch would repeat the matrix, and its gradient too.
Tensor rows_by_matrix(const Tensor& a, const Tensor& b) {
  Dims shape = sizes_of(a.shape(), 0, a.ndim() - 1);
  const Tensor product = primitive::matmul(primitive::reshape(a, {shape.product(), a.shape(-1)}), b);
  shape.push_back(b.shape(1));
  return primitive::reshape(product, shape);
}

Tensor batched_product(const Tensor& a, const Tensor& b) {
  const auto batch_of = [](const Tensor& x) { return sizes_of(x.shape(), 0, x.ndim() - 2); };
  const std::optional<Dims> batch = common_shape(batch_of(a), batch_of(b));
  if (!batch) fail(ErrorKind::shape, "the batch axes must broadcast, got shapes ", a.shape(), " and ", b.shape());
  const auto over_batch = [&](const Tensor& x) { return stretched(x, spliced(x.shape(), 0, x.ndim() - 2, *batch)); };
  return primitive::matmul(over_batch(a), over_batch(b));
}

Tensor product(const Tensor& a, const Tensor& b) {
  if (b.ndim() == 1) return squeeze(rows_by_matrix(a, expand_dims(b, -1)), -1);
  if (b.ndim() == 2) return rows_by_matrix(a, b);
  if (a.ndim() == 1) return squeeze(batched_product(expand_dims(a, 0), b), -2);
  return batched_product(a, b);
}

}  // namespace

Tensor matmul(const Tensor& x1, const Tensor& x2, Out out) {
  static const Composite op("matmul", [](const Tensor& x1, const Tensor& x2) {
    check(x1.ndim() > 0 && x2.ndim() > 0, ErrorKind::shape, "each operand must have an axis, got shapes ", x1.shape(),
          " and ", x2.shape());
    check(x1.shape(-1) == x2.shape(x2.ndim() == 1 ? 0 : -2), ErrorKind::shape,
          "the inner sizes must be equal, got shapes ", x1.shape(), " and ", x2.shape());
    const DType dtype = promoted({x1, x2}, Domain::numeric);
    return product(convert(x1, dtype), convert(x2, dtype));
  });
  return op(x1, x2, out);
}

Tensor vecdot(const Tensor& x1, const Tensor& x2, std::int64_t axis, Out out) {
  static const Composite op("vecdot", [](const Tensor& x1, const Tensor& x2, std::int64_t axis) {
    check(x1.shape(axis) == x2.shape(axis), ErrorKind::shape, "the sizes on axis ", axis, " must be equal, got shapes ",
          x1.shape(), " and ", x2.shape());
    const DType dtype = promoted({x1, x2}, Domain::numeric);
    const Tensor a = moveaxis(convert(x1, dtype), axis, -1);
    const Tensor b = moveaxis(convert(x2, dtype), axis, -1);
    if (!is_floating(dtype)) return sum(a * b, -1, false, dtype);
    if (!wider_dtype(dtype)) return sum(a * b, -1);
    const Tensor products = widened(a) * widened(b);
    const Dims last{products.ndim() - 1};
    return reduced(convert(wide_sum(products, last), dtype), last, false);
  });
  return op(x1, x2, axis, out);
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias, Out out) {
  static const Composite op("linear", [](const Tensor& x, const Tensor& weight, const Tensor& bias) {
    check(x.ndim() > 0 && weight.ndim() == 2 && x.shape(-1) == weight.shape(1), ErrorKind::shape,
          "x must be [..., in] and weight [out, in], got shapes ", x.shape(), " and ", weight.shape());
    Tensor result = matmul(x, matrix_transpose(weight));
    if (!bias.defined()) return result;
    check(bias.shape() == Dims{weight.shape(0)}, ErrorKind::shape,
          "bias must be [out] for weight [out, in], got shapes ", bias.shape(), " and ", weight.shape());
    return result + bias;
  });
  return op(x, weight, bias, out);
}

}  // namespace onefold
