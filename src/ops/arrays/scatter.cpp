// The operators of the indexing family that return a tensor with some elements updated.

#include <algorithm>
#include <array>
#include <functional>

#include "onefold/ops/creation.h"
#include "onefold/ops/cumulative.h"
#include "onefold/ops/indexing.h"
#include "onefold/ops/manipulation.h"
#include "ops/arrays/picking.h"
#include "ops/arrays/scatter_extremes.h"
#include "ops/reductions/running.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/gathering.h"
#include "ops/support/ordering.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

enum class Reduce : std::uint8_t { sum, prod, mean, amax, amin };

Tensor with_an_axis(const Tensor& x) { return x.ndim() == 0 ? reshape(convert(x, Domain::any), {1}) : x; }

/// The first `shape` elements of `x`.
Tensor corner(const Tensor& x, const Dims& shape) {
  return primitive::slice(x, Dims::filled(x.ndim(), 0), Dims::filled(x.ndim(), 1), shape);
}

bool fits_within(const Dims& inner, const Dims& outer) { return std::ranges::equal(inner, outer, std::less_equal()); }

/// Brings the arguments of a scatter to the equal shapes of the primitive, for `update(base, index, values, axis)`.
template <class Update>
Tensor scattered(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& src, const Update& update) {
  const Tensor whole = with_an_axis(x);
  const int along = normalize_axis(axis, whole.ndim());
  const Tensor positions = with_an_axis(as_positions(index, whole.shape(along)));
  check(positions.ndim() == whole.ndim() &&
            fits_within(dropped_shape(positions.shape(), {along}), dropped_shape(whole.shape(), {along})),
        ErrorKind::shape, "index must have the rank of x, and be no larger except on axis ", along, ", got shape ",
        index.shape(), " for shape ", x.shape());
  check(src.ndim() == 0 || fits_within(positions.shape(), src.shape()), ErrorKind::shape,
        "src must be 0-D or at least as large as index, got shapes ", src.shape(), " and ", index.shape());
  const Tensor base = corner(whole, spliced(positions.shape(), along, along + 1, {whole.shape(along)}));
  const Tensor updated = update(base, positions, src.ndim() == 0 ? src : corner(src, positions.shape()), along);
  const Dims origin = Dims::filled(whole.ndim(), 0), steps = Dims::filled(whole.ndim(), 1);
  return reshape(base.shape() == whole.shape() ? updated : primitive::overwrite(whole, updated, origin, steps),
                 x.shape());
}

template <ScatterMode Mode>
Tensor scatter_formula(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& src) {
  return scattered(x, axis, index, src, [](const Tensor& base, const Tensor& at, const Tensor& values, int along) {
    return primitive::scatter(base, at, updates(values, at.shape(), base.dtype(), Mode), along, Mode);
  });
}

/// `base`, with the product of the terms that reach a place.
Tensor products(const Tensor& base, const Tensor& at, const Tensor& terms, int axis) {
  const Tensor places = from_start(at, base.shape(axis));
  const Tensor order = primitive::argsort(places, axis, false);
  const Tensor groups = primitive::gather(places, order, axis);
  const Tensor factors = primitive::gather(terms, order, axis);
  const Tensor wide = is_integer(terms.dtype()) ? convert(factors, widest_integer(terms.dtype())) : factors;
  return primitive::scatter(base, groups, convert(running_products(wide, axis, groups), base.dtype()), axis,
                            ScatterMode::set);
}

/// `base`, with the sum or the mean of the terms that reach a place.
Tensor sums(const Tensor& base, const Tensor& at, const Tensor& terms, int axis, bool averages) {
  const Tensor count = arrivals(base.shape(), at, 1, axis);
  const auto reduced = [&](const Tensor& wide) {
    Tensor total = primitive::scatter(zeros(base.shape(), wide.dtype()), at, wide, axis, ScatterMode::add);
    if (!averages) return total;
    const Tensor divisor = maximum(count, 1);
    return is_integer(wide.dtype()) ? floor_divide(total, convert(divisor, wide.dtype())) : total / divisor;
  };
  const Tensor result = is_integer(terms.dtype())
                            ? reduced(convert(terms, widest_integer(terms.dtype())))
                            : without_overflow(terms, [&](const Tensor& x) { return reduced(widened(x)); });
  return where(count == 0, base, convert(result, base.dtype()));
}

Tensor scatter_reduce_formula(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& src, Reduce reduce,
                              bool include_self) {
  if (reduce == Reduce::sum && include_self) return scatter_formula<ScatterMode::add>(x, axis, index, src);
  return scattered(x, axis, index, src, [&](const Tensor& base, Tensor at, const Tensor& values, int along) {
    const bool compares = reduce == Reduce::amax || reduce == Reduce::amin;
    if (compares) check_ordered(base);
    Tensor terms = stretched(
        to_combine(values, admitted(base.dtype(), compares ? Domain::any : Domain::complex_numeric)), at.shape());
    if (compares) return scatter_extremes(base, at, terms, along, reduce == Reduce::amax, include_self);
    if (include_self) {
      at = concat({spread_over(base, primitive::iota(base.shape(along), DType::int64), along), at}, along);
      terms = concat({base, terms}, along);
    }
    return reduce == Reduce::prod ? products(base, at, terms, along)
                                  : sums(base, at, terms, along, reduce == Reduce::mean);
  });
}

Reduce reduce_named(std::string_view name) {
  constexpr std::array<std::string_view, 5> names{"sum", "prod", "mean", "amax", "amin"};
  const auto position = std::ranges::find(names, name) - names.begin();
  check(position < std::ssize(names), ErrorKind::value, "reduce must be 'sum', 'prod', 'mean', 'amax' or 'amin', got '",
        name, "'");
  return static_cast<Reduce>(position);
}

void check_scalar(std::string_view name, const Tensor& value) {
  check(value.ndim() == 0, ErrorKind::shape, name, " must be a number or 0-D, got shape ", value.shape());
}

/// `x`, with `values` set or added in the slices that the vector `index` names. They broadcast only if `fills`.
Tensor with_slices(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& values, ScatterMode mode,
                   bool fills = false) {
  check(index.ndim() <= 1, ErrorKind::shape, "index must have at most 1 axis, got shape ", index.shape());
  const Tensor base = with_an_axis(x);
  const int along = normalize_axis(axis, base.ndim());
  const Dims shape = spliced(base.shape(), along, along + 1, {index.size()});
  check(fills || with_an_axis(values).shape() == shape, ErrorKind::shape,
        "source must have one slice of x for each index, in shape ", shape, ", got ", values.shape());
  const Tensor positions = as_positions(index, base.shape(along));
  return reshape(with_slices_at(base, positions, along, updates(values, shape, base.dtype(), mode), mode), x.shape());
}

/// `value`, or an error that names the operator if it is an integer that the dtype of `x` cannot hold.
Tensor fitting_in(std::string_view name, const Tensor& x, const Tensor& value) {
  return blaming(name, [&] { return fitting(value, promoted({&x, 1})); });
}

}  // namespace

Tensor scatter(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& src, Out out) {
  static const Composite op("scatter", scatter_formula<ScatterMode::set>);
  return op(x, axis, index, fitting_in("scatter", x, src), out);
}

Tensor scatter_add(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& src, Out out) {
  static const Composite op("scatter_add", scatter_formula<ScatterMode::add>);
  return op(x, axis, index, fitting_in("scatter_add", x, src), out);
}

Tensor scatter_reduce(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& src,
                      std::string_view reduce, bool include_self, Out out) {
  static const Composite op("scatter_reduce", scatter_reduce_formula);
  const Reduce chosen = blaming("scatter_reduce", [&] { return reduce_named(reduce); });
  return op(x, axis, index, fitting_in("scatter_reduce", x, src), chosen, include_self, out);
}

Tensor index_add(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& source, const Tensor& alpha,
                 Out out) {
  static const Composite op("index_add", [](const Tensor& x, std::int64_t axis, const Tensor& index,
                                            const Tensor& source, const Tensor& alpha) {
    if (!alpha.defined()) return with_slices(x, axis, index, source, ScatterMode::add);
    check_scalar("alpha", alpha);
    return with_slices(x, axis, index, to_combine(source, promoted({x}, Domain::complex_numeric)) * alpha,
                       ScatterMode::add);
  });
  // Without a factor, the source is added from where it lies.
  const bool is_one = is_integer_number(alpha) && !alpha.is_traced() && alpha.item<std::int64_t>() == 1;
  return op(x, axis, index, fitting_in("index_add", x, source), is_one ? Tensor() : alpha, out);
}

Tensor index_copy(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& source, Out out) {
  static const Composite op("index_copy",
                            [](const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& source) {
                              return with_slices(x, axis, index, source, ScatterMode::set);
                            });
  return op(x, axis, index, fitting_in("index_copy", x, source), out);
}

Tensor index_fill(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& value, Out out) {
  static const Composite op("index_fill",
                            [](const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& value) {
                              check_scalar("value", value);
                              return with_slices(x, axis, index, value, ScatterMode::set, true);
                            });
  return op(x, axis, index, fitting_in("index_fill", x, value), out);
}

Tensor index_put(const Tensor& x, const Tensors& indices, const Tensor& values, bool accumulate, Out out) {
  static const PickedUpdate set("index_put", ScatterMode::set);
  static const PickedUpdate add("index_put", ScatterMode::add);
  return blaming("index_put", [&] {
    check(!indices.empty(), ErrorKind::value, "at least one index is needed, got none");
    const Selection selection = select(x.shape(), {indices.begin(), indices.end()});
    const PickedUpdate& update = accumulate ? add : set;
    if (selection.view_shape == x.shape()) return update(x, selection, values, out);
    return copy(reshape(update(reshape(x, selection.view_shape), selection, values), x.shape()), out);
  });
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, const Tensor& value, Out out) {
  static const Composite op("masked_fill", [](const Tensor& x, const Tensor& mask, const Tensor& value) {
    check(is_mask(mask), ErrorKind::dtype, "mask must be bool, got ", mask.dtype());
    const Tensor kept = convert(x, Domain::any);
    return where(mask, assigned(value, value.shape(), kept.dtype()), kept);
  });
  return op(x, mask, fitting_in("masked_fill", x, value), out);
}

Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source, Out out) {
  static const Composite op("masked_scatter", [](const Tensor& x, const Tensor& mask, const Tensor& source) {
    check(is_mask(mask), ErrorKind::dtype, "mask must be bool, got ", mask.dtype());
    const auto [kept, chosen] = broadcast_pair(convert(x, Domain::any), convert(mask, DType::bool_));
    const Tensor turns = cumulative_sum(in_line(chosen)) - 1;
    const Tensor checked = primitive::require(turns, turns < source.size(), Requirement::index_in_range, source.size());
    // The places before the first chosen one read at -1, which an empty source lacks.
    const Tensor values =
        source.size() == 0 ? zeros({1}, kept.dtype()) : assigned(source, source.shape(), kept.dtype());
    return where(chosen, reshape(take(values, checked), kept.shape()), kept);
  });
  return op(x, mask, fitting_in("masked_scatter", x, source), out);
}

}  // namespace onefold

namespace onefold::sampling {

static Operands with_elements(const Dims& s) {
  const Operand index = positions(s.empty() ? s : ending(s, {9}), last(s));
  return {{s}, index, {index.shape}};
}

static Operands with_slices(const Dims& s) {
  const Operand index = positions({9}, last(s));
  return {{s}, index, {ending(s, index.shape)}};
}

static Operands with_columns(const Dims& s) { return {{s, wide}, positions({9}, last(s))}; }
static Operands with_mask_and_source(const Dims& s) { return {{s, wide}, {s, small, DType::bool_}, {s, wide}}; }

static const StatedSamples stated([](Sampler& sample) {
  sample("scatter", with_elements, exact, {{"axis", -1}});
  sample("scatter_add", with_elements, cancelling, {{"axis", -1}});
  for (const char* reduce : {"prod", "mean", "amax", "amin"}) {
    sample(text("scatter_reduce:", reduce), with_elements, cancelling, {{"axis", -1}, {"reduce", reduce}});
  }
  sample("index_add", with_slices, cancelling, {{"axis", -1}, {"alpha", 2}});
  sample("index_copy", with_slices, exact, {{"axis", -1}});
  sample("index_fill", with_columns, exact, {{"axis", -1}, {"value", 1}});
  sample("index_put", with_positions_and_row, cancelling, {{"indices", OperandAt{1}}, {"accumulate", true}});
  sample("masked_fill", with_mask_and_value, exact);
  sample("masked_scatter", with_mask_and_source, exact);
});

}  // namespace onefold::sampling
