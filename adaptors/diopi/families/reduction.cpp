// Reductions, norms, sorting and sets. An output's shape says whether the reduced axes are kept.

#include "onefold/ops/reduction.h"

#include "../call.h"
#include "../conventions.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/cumulative.h"
#include "onefold/ops/indexing.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/norm.h"
#include "onefold/ops/sets.h"
#include "onefold/ops/sorting.h"

namespace onefold::diopi {
namespace {

using Axis = std::optional<Int>;
using Reducer = Tensor (*)(X, const Axes&, bool, Out);

template <Reducer Op>
Tensor along(X x, Axis axis) {
  return Op(x, axes_of(x, axis), false, {});
}

template <Reducer Extreme, Reducer Position>
Tensors located(X x, Axis axis) {
  return {along<Extreme>(x, axis), along<Position>(x, axis)};
}

Tensor total(const Form& out, X x, const Dims& axes) { return sum(x, axes_of(x, axes), false, out.dtype); }
Tensor product(const Form& out, X x, Axis axis) { return prod(x, axes_of(x, axis), false, out.dtype); }
Tensor average(const Form& out, X x, const Dims& axes) { return mean(raised(x, out.dtype), axes_of(x, axes)); }
Tensor running_total(const Form& out, X x, Int axis) { return cumulative_sum(x, axis, out.dtype); }

Tensor running_total_gradient(X gradient, Int axis) {
  const Tensor x = zeros_like(gradient);
  return pulled_back(gradient, {x}, [&](const Tensors& in) { return cumulative_sum(in[0], axis); })[0];
}

Tensor deviation(X x, const Dims& axes, std::optional<double> correction) {
  return std(x, axes_of(x, axes), false, correction.value_or(1));
}

Tensor norm(const Form& out, X x, std::optional<double> p, const Dims& axes) {
  return linalg::vector_norm(raised(x, out.dtype), axes_of(x, axes), false, p.value_or(2));
}

Tensors each_norm(Tensors list, double p) {
  for (Tensor& x : list) x = linalg::vector_norm(x, all_axes, false, p);
  return list;
}

/// The gradient has the batch axes of both operands.
Tensor distance_gradient(const Form& out, X gradient, X x1, X x2, double p) {
  const auto distances = [&](const Tensors& in) { return cdist(in[0], x2, p); };
  return pulled_back(gradient, {broadcast_to(x1, out.shape)}, distances)[0];
}

Tensors sorted(X x, Int axis, bool descending) { return {sort(x, axis, descending), argsort(x, axis, descending)}; }

Tensors largest(X x, Int k, Int axis, bool is_largest) {
  const TopK top = topk(x, k, axis, is_largest);
  return {top.values, top.indices};
}

Tensor unsorted(X gradient, Int axis, X positions, const Dims& shape, bool keeps_axis) {
  const auto with_axis = [&](X y) { return keeps_axis || shape.empty() ? with_an_axis(y) : expand_dims(y, axis); };
  const auto taken = [&](const Tensors& in) {
    return take_along_axis(with_an_axis(in[0]), with_axis(positions), axis);
  };
  return pulled_back(with_axis(gradient), {zeros(shape, gradient.dtype())}, taken)[0];
}

/// A number for each row of a matrix, in their lexicographic order. Each round halves the columns.
Tensor row_ranks(X rows) {
  Tensor ranks = unique_inverse(rows).inverse_indices;
  while (ranks.shape(1) > 1) {
    if (ranks.shape(1) % 2 == 1) ranks = concat({ranks, zeros({ranks.shape(0), 1}, DType::int64)}, 1);
    const Tensor left = index(ranks, {Slice{}, Slice{0, {}, 2}});
    ranks = unique_inverse(left * ranks.size() + index(ranks, {Slice{}, Slice{1, {}, 2}})).inverse_indices;
  }
  return flatten(ranks);
}

/// The values are always in order.
Tensors distinct(X x, Axis axis) {
  if (!axis) {
    const UniqueAll found = unique_all(x);
    return {found.values, found.inverse_indices, found.counts};
  }
  const Int count = x.shape(*axis);
  const UniqueAll found =
      unique_all(x.size() == 0 ? zeros({count}, DType::int64) : row_ranks(reshape(moveaxis(x, *axis, 0), {count, -1})));
  return {take(x, found.indices, axis), found.inverse_indices, found.counts};
}

}  // namespace

DIOPI(Sum, 3, total);
DIOPI(Prod, 3, product);
DIOPI(Mean, 3, average);
DIOPI(Std, 4, deviation);
DIOPI(Any, 3, along<any>);
DIOPI(All, 3, along<all>);
DIOPI(MinAll, 2, along<min>);
DIOPI(MaxAll, 2, along<max>);
DIOPI(Argmin, 4, along<argmin>);
DIOPI(Argmax, 4, along<argmax>);
DIOPI(Min, 4, located<min, argmin>);
DIOPI(Max, 4, located<max, argmax>);
DIOPI(Amax, 4, [](X x, const Dims& axes) { return max(x, axes_of(x, axes)); });
DIOPI(Cumsum, 3, running_total);
DIOPI(CumsumBackward, 3, running_total_gradient);

DIOPI(Norm, 4, norm);
DIOPI(LinalgVecNorm, 5, norm);
DIOPI(ForeachnormScalar, 4, each_norm);
DIOPI_BACKWARD(NormBackward, 6, [](X x, Unused, const Dims& axes, double p) {
  return linalg::vector_norm(x, axes_of(x, axes), false, p);
});
DIOPI(Cdist, 5, cdist);
DIOPI(CdistBackward, 6, distance_gradient);

DIOPI(Sort, 6, sorted);
DIOPI(SortBackward, 6, unsorted);
DIOPI(Argsort, 5, [](X x, Unused, Axis axis, bool descending) { return argsort(x, axis.value_or(-1), descending); });
DIOPI(Topk, 7, largest);
DIOPI_EAGER(Unique, 7, distinct);

}  // namespace onefold::diopi
