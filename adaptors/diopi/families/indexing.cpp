#include "onefold/ops/indexing.h"

#include <algorithm>

#include "../call.h"
#include "../conventions.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/frameworks.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/norm.h"
#include "onefold/ops/searching.h"

namespace onefold::diopi {
namespace {

/// An absent tensor stands for a whole axis.
std::vector<Index> subscripts_of(const Tensors& list) {
  std::vector<Index> subscripts;
  for (X item : list) subscripts.push_back(item.defined() ? Index(as_mask(item)) : Index(Slice{}));
  return subscripts;
}

Tensor indexed(X x, const Tensors& list) { return index(x, subscripts_of(list)); }

Tensor indexed_gradient(X base, const Tensors& list, X gradient) {
  return base + pulled_back(gradient, {base}, [&](const Tensors& in) { return indexed(in[0], list); })[0];
}

void put(X out, X x, X values, Tensors list, bool accumulate) {
  if (accumulate && x.dtype() == DType::bool_) {
    const Tensor counts = astype(x, DType::int64);
    put(counts, counts, astype(values, DType::bool_), list, true);
    not_equal(counts, 0, -1, into(out));
    return;
  }
  // Onefold's operator takes indices for the first axes only. Whole axes among them move behind, in views.
  Dims order;
  Dims whole;
  Int axis = 0;
  Int gaps = 0;
  for (std::size_t i = 0; i < list.size(); ++i) {
    if (list[i].defined()) list[i] = as_mask(list[i]);
    const Int span = list[i].defined() && list[i].dtype() == DType::bool_ ? list[i].ndim() : 1;
    if (i > 0 && list[i].defined() && !list[i - 1].defined() && !order.empty()) ++gaps;
    for (const Int end = axis + span; axis < end; ++axis) (list[i].defined() ? order : whole).push_back(axis);
  }
  if (order.empty()) {  // nothing is indexed, so all is written
    const Tensor everywhere = expand_dims(out, 0);
    index_put(expand_dims(x, 0), {zeros({}, DType::int64)}, values, accumulate, into(everywhere));
    return;
  }
  if (whole.empty()) {
    index_put(x, list, values, accumulate, into(out));
    return;
  }
  // The axes of adjacent indices stay where they were among those of `values`.
  const Dims picked = indexed(x, list).shape();
  const Int count = picked.size() - (x.ndim() - order.size());
  const Int first = gaps == 0 ? order[0] : 0;
  const Tensor moved = moveaxis(broadcast_to(values, picked), axis_range(first, first + count), axis_range(0, count));
  for (const Int rest : whole) order.push_back(rest);
  for (; axis < x.ndim(); ++axis) order.push_back(axis);
  std::erase_if(list, [](X item) { return !item.defined(); });
  index_put(permute_dims(x, order), list, moved, accumulate, into(permute_dims(out, order)));
}

void put_in_place(X x, X values, const Tensors& list, bool accumulate) { put(x, x, values, list, accumulate); }

Tensor slices(X x, Int axis, X positions) {
  check(positions.ndim() <= 1, ErrorKind::shape, "the index must have at most 1 axis, got shape ", positions.shape());
  return take(with_an_axis(x), with_an_axis(positions), axis);
}

/// An empty index may have any shape.
Tensor gathered(X x, Int axis, X positions) {
  return positions.size() == 0 ? zeros(positions.shape(), x.dtype()) : gather(x, axis, positions);
}

Tensor scattered(X x, Int axis, const Stored& values, X positions, Name reduce) {
  check(reduce.empty() || reduce == "add" || reduce == "multiply", ErrorKind::value,
        R"(reduce must be "", "add" or "multiply", got ")", reduce, '"');
  if (positions.size() == 0) return x;
  if (reduce.empty()) return scatter(x, axis, positions, values);
  return scatter_reduce(x, axis, positions, values, reduce == "add" ? "sum" : "prod");
}

Tensor filled_at(X x, Int axis, X positions, const Stored& value) { return index_fill(x, axis, positions, value); }
Tensor filled_where(X x, X mask, const Stored& value) { return masked_fill(x, as_mask(mask), value); }

Tensor masked(X x, X mask) {
  const Tensors both = broadcast_arrays({x, as_mask(mask)});
  check(both[1].dtype() == DType::bool_, ErrorKind::dtype, "the mask must be bool, got ", mask.dtype());
  return index(both[0], {both[1]});
}

Tensor masked_gradient(X gradient, X x, X mask) {
  return pulled_back(gradient, {x}, [&](const Tensors& in) { return masked(in[0], mask); })[0];
}

Tensor nonzero_positions(X x) {
  const Tensor positions = stack(nonzero(with_an_axis(x)), 1);
  return x.ndim() == 0 ? reshape(zeros({0}, DType::int64), {positions.shape(0), 0}) : positions;
}

Tensor one_hot_rows(const Form& out, X x, Int classes) {
  return one_hot(x, classes == -1 && !out.shape.empty() ? out.shape.back() : classes);
}

Tensor embedding_gradient(X gradient, X ids, Int rows, Int padding, bool scales_by_frequency) {
  const std::optional<Int> skipped = padding < 0 ? std::nullopt : std::optional(padding);
  const auto summed = [&](X terms) {
    const auto looked_up = [&](const Tensors& in) { return embedding(ids, in[0], skipped); };
    return pulled_back(terms, {zeros({rows, terms.shape(-1)}, terms.dtype())}, looked_up)[0];
  };
  if (!scales_by_frequency) return summed(gradient);
  return summed(gradient) / maximum(summed(expand_dims(ones(ids.shape()), -1)), 1);
}

Tensor renormalized(X weight, X ids, X limit, double p) {
  const Tensor rows = embedding(flatten(ids), weight);
  const Tensor norms = linalg::vector_norm(rows, -1, true, p);
  return index_copy(weight, 0, flatten(ids), where(norms > limit, rows * (limit / (norms + 1e-7)), rows));
}

}  // namespace

DIOPI_EAGER(Index, 4, indexed);
DIOPI_EAGER(IndexBackward, 5, indexed_gradient);
DIOPI_EAGER(IndexPut, 6, put);
DIOPI_EAGER(IndexPutInp, 5, put_in_place);
DIOPI(IndexSelect, 4, slices);
DIOPI_BACKWARD(IndexSelectBackward, 5, slices);
DIOPI(Gather, 4, gathered);
DIOPI_BACKWARD(GatherBackward, 5, gathered);
DIOPI_AND_IN_PLACE(Scatter, ScatterInp, 6, scattered);
DIOPI_AND_IN_PLACE(ScatterScalar, ScatterInpScalar, 6, scattered);
DIOPI_AND_IN_PLACE(IndexFill, IndexFillInp, 5, filled_at);
DIOPI_AND_IN_PLACE(IndexFillScalar, IndexFillInpScalar, 5, filled_at);
DIOPI(DestIndexCopyKV, 3, [](X cache, X rows, X positions) { return index_copy(cache, 0, positions, rows); });

DIOPI_AND_IN_PLACE(MaskedFill, MaskedFillInp, 4, filled_where);
DIOPI_AND_IN_PLACE(MaskedFillScalar, MaskedFillInpScalar, 4, filled_where);
DIOPI(MaskedScatter, 4, [](X x, X mask, X source) { return masked_scatter(x, as_mask(mask), source); });
DIOPI_EAGER(MaskedSelect, 3, masked);
DIOPI_EAGER(MaskedSelectBackward, 4, masked_gradient);
DIOPI_EAGER(Nonzero, 2, nonzero_positions);

DIOPI(OneHot, 3, one_hot_rows);
DIOPI(Embedding, 6, [](X weight, X ids) { return embedding(ids, weight); });
DIOPI(EmbeddingBackward, 7, embedding_gradient);
DIOPI(EmbeddingRenorm_, 4, renormalized);

}  // namespace onefold::diopi
