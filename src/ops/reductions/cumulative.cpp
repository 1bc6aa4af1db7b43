#include "onefold/ops/cumulative.h"

#include <utility>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/manipulation.h"
#include "ops/reductions/running.h"
#include "ops/reductions/running_extremes.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/ordering.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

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

/// The running sums or products.
template <Reduction Which>
Tensor running(const Tensor& input, int axis, std::optional<DType> dtype) {
  constexpr bool adds = Which == Reduction::sum;
  const Tensor x = dtype ? astype(input, *dtype, false) : input;
  if (is_inexact(x.dtype())) {
    return adds ? running_float_sums(x, axis) : convert(running_products(x, axis), x.dtype());
  }
  const Tensor wide = convert(x, widest_integer(x.dtype()));
  return convert(adds ? primitive::scan(wide, axis) : running_products(wide, axis), dtype.value_or(wide.dtype()));
}

/// A 0-D tensor counts as a line of one element.
std::pair<Tensor, int> lines_of(const Tensor& x, std::optional<std::int64_t> axis) {
  check(axis || x.ndim() <= 1, ErrorKind::axis, "the axis must be given if there are several, got shape ", x.shape());
  const Dims axes = single_axis(x, axis.value_or(0));
  if (axes.empty()) return {reshape(x, {1}), 0};
  return {x, static_cast<int>(axes[0])};
}

template <Reduction Which>
Tensor cumulate(const Tensor& x, std::optional<std::int64_t> axis, std::optional<DType> dtype, bool include_initial) {
  const auto [lines, along] = lines_of(x, axis);
  const Tensor results = running<Which>(lines, along, dtype);
  if (!include_initial) return reshape(results, x.shape());
  const Tensor initial = full(kept_shape(results.shape(), {along}), Which == Reduction::prod, results.dtype());
  return concat({initial, results}, along);
}

template <Reduction Which>
Tensor extremes_so_far(const Tensor& x, std::optional<std::int64_t> axis) {
  check_ordered(x);
  const auto [lines, along] = lines_of(x, axis);
  return reshape(running_extremes(lines, along, Which), x.shape());
}

Tensor log_totals_so_far(const Tensor& x, std::optional<std::int64_t> axis) {
  const auto [lines, along] = lines_of(convert(x, Domain::floating), axis);
  return reshape(convert(running_logsumexp(working(lines), along), lines.dtype()), x.shape());
}

Tensor differences(const Tensor& x, std::int64_t n, std::int64_t axis, const Tensor& prepend, const Tensor& append) {
  check(n >= 0, ErrorKind::value, "n must not be negative, got ", n);
  const int along = normalize_axis(axis, x.ndim());
  Tensors parts{prepend, x, append};
  std::erase_if(parts, [](const Tensor& part) { return !part.defined(); });
  const DType dtype = promoted(parts);
  for (Tensor& part : parts) {
    if (part.ndim() == 0) part = stretched(convert(fitting(part, dtype), dtype), kept_shape(x.shape(), {along}));
  }
  Tensor result = concat(parts, along);
  if (n >= result.shape(along)) return narrowed(result, along, 0, 0);
  for (; n > 0; --n) {
    const std::int64_t length = result.shape(along) - 1;
    const Tensor earlier = narrowed(result, along, 0, length), later = narrowed(result, along, 1, length);
    result = dtype == DType::bool_ ? later != earlier : later - earlier;
  }
  return result;
}

}  // namespace

Tensor cumulative_sum(const Tensor& x, std::optional<std::int64_t> axis, std::optional<DType> dtype,
                      bool include_initial, Out out) {
  static const Composite op("cumulative_sum", cumulate<Reduction::sum>);
  return op(x, axis, dtype, include_initial, out);
}

Tensor cumulative_prod(const Tensor& x, std::optional<std::int64_t> axis, std::optional<DType> dtype,
                       bool include_initial, Out out) {
  static const Composite op("cumulative_prod", cumulate<Reduction::prod>);
  return op(x, axis, dtype, include_initial, out);
}

Tensor cumulative_max(const Tensor& x, std::optional<std::int64_t> axis, Out out) {
  static const Composite op("cumulative_max", extremes_so_far<Reduction::max>);
  return op(x, axis, out);
}

Tensor cumulative_min(const Tensor& x, std::optional<std::int64_t> axis, Out out) {
  static const Composite op("cumulative_min", extremes_so_far<Reduction::min>);
  return op(x, axis, out);
}

Tensor logcumsumexp(const Tensor& x, std::optional<std::int64_t> axis, Out out) {
  static const Composite op("logcumsumexp", log_totals_so_far);
  return op(x, axis, out);
}

Tensor diff(const Tensor& x, std::int64_t n, std::int64_t axis, const Tensor& prepend, const Tensor& append, Out out) {
  static const Composite op("diff", differences);
  return op(x, n, axis, prepend, append, out);
}

}  // namespace onefold

namespace onefold::sampling {

/// In a longer row, products of complex numbers near 1 + i would overflow.
static Operands short_rows(const Dims& s) { return {{s.empty() ? s : ending(s, {last(s) % 200}), near_one}}; }

static const StatedSamples stated([](Sampler& sample) {
  sample("cumulative_sum:last", {small}, summed, {{"axis", -1}});
  sample("cumulative_sum:first", {small}, summed, {{"axis", 0}, {"include_initial", true}});
  sample("cumulative_prod:last", short_rows, {.ulps = 256}, {{"axis", -1}});
  sample("cumulative_prod:first", {small}, rounded, {{"axis", 0}, {"include_initial", true}});
  sample("cumulative_max:last", {wide}, extremum, {{"axis", -1}});
  sample("cumulative_max:first", {wide}, extremum, {{"axis", 0}});
  sample("cumulative_min", {wide}, extremum, {{"axis", -1}});
  sample("logcumsumexp", {small}, cancelling, {{"axis", -1}});
  sample("diff", {small}, exact, {{"prepend", 1}});
});

}  // namespace onefold::sampling
