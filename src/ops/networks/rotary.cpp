#include "onefold/ops/rotary.h"

#include <cmath>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/math.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/gathering.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

using Width = std::optional<std::int64_t>;

/// The first and the second member of each pair, in the dtype that they are computed in.
std::array<Tensor, 2> pairs_of(const Tensor& x, bool interleaved, Width rotary_dim) {
  check(x.ndim() > 0, ErrorKind::shape, "x must have an axis to rotate, got shape ", x.shape());
  const std::int64_t width = rotary_dim.value_or(x.shape(-1));
  check(width >= 0 && width <= x.shape(-1) && width % 2 == 0, ErrorKind::shape,
        "the rotated width must be even and within the last axis, got ", width, " for shape ", x.shape());
  const int last = x.ndim() - 1;
  const std::int64_t count = width / 2;
  const std::int64_t step = interleaved ? 2 : 1;
  return {working(narrowed(x, last, 0, count, step)), working(narrowed(x, last, interleaved ? 1 : count, count, step))};
}

/// The entries of a table for `members`, one of each pair.
Tensor entries_for(const Tensor& members, const Tensor& table, const Tensor& position_ids) {
  check(table.ndim() > 0 && table.shape(-1) == members.shape(-1), ErrorKind::shape,
        "cos and sin must be half as wide as the rotated width, ", 2 * members.shape(-1), ", got shape ",
        table.shape());
  Tensor entries = table;
  if (position_ids.defined()) {
    check(table.ndim() == 2, ErrorKind::shape, "with position_ids, cos and sin must have 2 axes, got shape ",
          table.shape());
    entries = slices_at(table, row_numbers(position_ids, table.shape(0)), 0);
  }
  check(broadcasts_to(entries.shape(), members.shape()), ErrorKind::shape,
        position_ids.defined() ? "the rows at position_ids" : "cos and sin", " must broadcast to the pairs of x, ",
        members.shape(), ", got ", entries.shape());
  return convert(entries, members.dtype());
}

Tensor rotate(const Tensor& x, const Tensor& cos_table, const Tensor& sin_table, bool conj, bool interleaved,
              const Tensor& position_ids, Width rotary_dim) {
  check(cos_table.shape() == sin_table.shape(), ErrorKind::shape, "cos and sin must have one shape, got ",
        cos_table.shape(), " and ", sin_table.shape());
  const auto [a, b] = pairs_of(x, interleaved, rotary_dim);
  const Tensor cos = entries_for(a, cos_table, position_ids);
  const Tensor sin = entries_for(a, sin_table, position_ids);

  const DType dtype = promoted({x}, Domain::floating);
  Tensors parts{convert(conj ? a * cos + b * sin : a * cos - b * sin, dtype),
                convert(conj ? b * cos - a * sin : b * cos + a * sin, dtype)};
  const int last = x.ndim() - 1;
  const std::int64_t width = 2 * a.shape(-1);
  if (interleaved) parts = {reshape(stack(parts, -1), spliced(x.shape(), last, last + 1, {width}))};
  if (width < x.shape(-1)) parts.push_back(narrowed(x, last, width, x.shape(-1) - width));
  return concat(parts, -1);
}

Tensors rotate_rule(const Tensor& gradient, const Tensor&, const Tensor& x, const Tensor& cos, const Tensor& sin,
                    bool conj, bool interleaved, const Tensor& position_ids, Width rotary_dim) {
  const auto [a, b] = pairs_of(x, interleaved, rotary_dim);
  const auto [by_a, by_b] = pairs_of(gradient, interleaved, rotary_dim);
  const auto to_table = [&](const Tensor& by_entry) {
    if (!position_ids.defined()) return by_entry;
    const Tensor rows = stretched(as_positions(position_ids, cos.shape(0)), sizes_of(x.shape(), 0, x.ndim() - 1));
    return with_slices_at(zeros_like(cos, by_entry.dtype()), rows, 0, by_entry, ScatterMode::add);
  };
  return {rotary_embedding(gradient, cos, sin, !conj, interleaved, position_ids, rotary_dim),
          to_table(by_a * a + by_b * b), to_table(conj ? by_a * b - by_b * a : by_b * a - by_a * b), Tensor()};
}

}  // namespace

Tensor rotary_embedding(const Tensor& x, const Tensor& cos, const Tensor& sin, bool conj, bool interleaved,
                        const Tensor& position_ids, std::optional<std::int64_t> rotary_dim, Out out) {
  static const Composite op("rotary_embedding", rotate, rotate_rule);
  return op(x, cos, sin, conj, interleaved, position_ids, rotary_dim, out);
}

std::array<Tensor, 2> rotary_tables(std::int64_t length, std::int64_t dim, double base, DType dtype) {
  static const Composite op("rotary_tables", [](std::int64_t length, std::int64_t dim, double base, DType dtype) {
    check(length >= 0, ErrorKind::shape, "length must not be negative, got ", length);
    check(dim >= 0 && dim % 2 == 0, ErrorKind::shape, "dim must be even and not negative, got ", dim);
    check(base > 0 && std::isfinite(base), ErrorKind::value, "base must be positive and finite, got ", base);
    check(is_floating(dtype), ErrorKind::dtype, "the dtype must be floating-point, got ", dtype);
    const auto count = [](std::int64_t n) { return convert(primitive::iota(n, DType::int64), DType::float64); };
    const Tensor angles = expand_dims(count(length), -1) * pow(base, count(dim / 2) * -2 / dim);
    return std::array{astype(cos(angles), dtype), astype(sin(angles), dtype)};
  });
  return op(length, dim, base, dtype);
}

}  // namespace onefold

namespace onefold::sampling {

static Operands with_tables(const Dims& s) {
  const Operand table{{rows(s), last(s) / 2}, unit};
  return {{s}, table, table};
}

static Operands with_tables_and_ids(const Dims& s) {
  const Operand table{{11, last(s) / 4}, unit};
  return {{s}, table, table, positions({rows(s)}, 11, false)};
}

template <int Which>
static Tensor table(const SampleCall& x) {
  return rotary_tables(rows(x.shape), last(x.shape), 1e4, x.dtype)[Which];
}

static const StatedSamples stated([](Sampler& sample) {
  sample("rotary_embedding:halves", with_tables, cancelling);
  sample("rotary_embedding:interleaved", with_tables, cancelling, {{"interleaved", true}});
  sample("rotary_embedding:conj", with_tables, cancelling, {{"conj", true}});
  sample("rotary_embedding:positions", with_tables_and_ids, cancelling, [](const SampleCall& x) {
    return rotary_embedding(x[0], x[1], x[2], false, false, x[3], 2 * x[1].shape(1), x.out);
  });
  sample("rotary_tables:cos", {}, {.ulps = 4, .scale = ErrorScale::largest}, table<0>);
  sample("rotary_tables:sin", {}, {.ulps = 4, .scale = ErrorScale::largest}, table<1>);
});

}  // namespace onefold::sampling
