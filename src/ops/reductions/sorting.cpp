#include "onefold/ops/sorting.h"

#include <array>
#include <cmath>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/indexing.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/reduction.h"
#include "ops/support/broadcasting.h"
#include "ops/support/ordering.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

/// The first `k` of `argsort` along the last axis.
Tensor first_sorted(const Tensor& x, std::int64_t k, bool largest) {
  return narrowed(argsort(x, -1, largest), x.ndim() - 1, 0, k);
}

/// The first of `sort` along the last axis.
Tensor leader(const Tensor& x, bool largest) {
  if (largest) return max(x, -1);
  if (!is_floating(x.dtype())) return min(x, -1);
  return where(all(isnan(x), -1), NAN, min(where(isnan(x), INFINITY, x), -1));
}

/// Ascending positions in the rows of a matrix, among which the first `k` of each row are. Those lie in the `k` chunks
/// with the best leaders, or in what is left after the last chunk.
Tensor candidates(const Tensor& x, std::int64_t k, bool largest) {
  const std::int64_t rows = x.shape(0), length = x.shape(1);
  const auto width = static_cast<std::int64_t>(std::sqrt(static_cast<double>(length) / static_cast<double>(k)));
  const std::int64_t chunks = length / width, covered = chunks * width;
  const Tensor leaders = leader(reshape(narrowed(x, 1, 0, covered), {rows, chunks, width}), largest);
  const Tensor best = expand_dims(sort(first_sorted(leaders, k, largest)), -1);
  const Tensor inside = reshape(best * width + arange(width), {rows, k * width});
  return concat({inside, stretched(arange(covered, length), {rows, length - covered})}, 1);
}

/// `first_sorted` of a matrix. Where few of many are wanted, it sorts about 2 sqrt(k length) elements of a row.
Tensor selected_positions(const Tensor& x, std::int64_t k, bool largest) {
  constexpr std::int64_t least_ratio = 16;
  if (k == 0 || x.shape(1) / k < least_ratio) return first_sorted(x, k, largest);
  const Tensor positions = candidates(x, k, largest);
  return take_along_axis(positions, first_sorted(take_along_axis(x, positions), k, largest));
}

/// The first `k` of `argsort` along `axis`. The CPU has a routine for it.
Tensor leading_positions(const Tensor& x, std::int64_t axis, bool largest, std::int64_t k) {
  static const Composite op("leading_positions", [](const Tensor& x, std::int64_t axis, bool largest, std::int64_t k) {
    Dims shape = dropped_shape(x.shape(), {axis});
    const Tensor rows = reshape(moveaxis(x, axis, -1), {shape.product(), x.shape(static_cast<int>(axis))});
    shape.push_back(k);
    return moveaxis(reshape(selected_positions(rows, k, largest), shape), -1, axis);
  });
  return op(x, axis, largest, k);
}

std::array<Tensor, 2> topk_formula(const Tensor& input, std::int64_t k, std::int64_t axis, bool largest) {
  check_ordered(input);
  const Tensor x = convert(input, Domain::any);
  const Dims axes = single_axis(x, axis);
  const std::int64_t length = count_over(x, axes);
  check(k >= 0 && k <= length, ErrorKind::value, "k must be in [0, ", length, "], the size of the axis, got ", k);
  if (axes.empty()) return {x, zeros({}, DType::int64)};
  const Tensor indices = leading_positions(x, axes[0], largest, k);
  return {take_along_axis(x, indices, axis), indices};
}

}  // namespace

Tensor argsort(const Tensor& x, std::int64_t axis, bool descending, bool /*stable*/, Out out) {
  static const Composite op("argsort", [](const Tensor& x, std::int64_t axis, bool descending) {
    check_ordered(x);
    const Dims axes = single_axis(x, axis);
    return axes.empty() ? zeros({}, DType::int64) : primitive::argsort(x, static_cast<int>(axes[0]), descending);
  });
  return op(x, axis, descending, out);
}

Tensor sort(const Tensor& x, std::int64_t axis, bool descending, bool /*stable*/, Out out) {
  // The CPU has a routine for it, which finds no positions.
  static const Composite op("sort", [](const Tensor& x, std::int64_t axis, bool descending) {
    check_ordered(x);
    const Dims axes = single_axis(x, axis);
    if (axes.empty()) return convert(x, Domain::any);
    return primitive::gather(x, argsort(x, axis, descending), static_cast<int>(axes[0]));
  });
  return op(x, axis, descending, out);
}

TopK topk(const Tensor& x, std::int64_t k, std::int64_t axis, bool largest, bool /*sorted*/) {
  static const Composite op("topk", topk_formula);
  const auto [values, indices] = op(x, k, axis, largest);
  return {values, indices};
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  sample("argsort:last", {small}, exact, {{"descending", true}});
  sample("argsort:first", {small}, exact, {{"axis", 0}});
  sample("sort:last", {small}, exact);
  sample("sort:first", {small}, exact, {{"axis", 0}, {"descending", true}});
  sample("topk:values", {small}, exact,
         [](const SampleCall& x) { return topk(x[0], std::min<std::int64_t>(3, last(x.shape))).values; });
  sample("topk:indices", {small}, exact,
         [](const SampleCall& x) { return topk(x[0], std::min<std::int64_t>(2, first(x.shape)), 0, false).indices; });
});

}  // namespace onefold::sampling
