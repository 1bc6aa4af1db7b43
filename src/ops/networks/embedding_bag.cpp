#include "onefold/ops/embedding_bag.h"

#include <cmath>

#include "onefold/ops/creation.h"
#include "onefold/ops/cumulative.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/reduction.h"
#include "ops/arrays/scatter_extremes.h"
#include "ops/networks/row_sums.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/gathering.h"
#include "ops/support/hyperparameters.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"
#include "ops/support/windows.h"

namespace onefold {

using namespace ops;

namespace {

enum class Mode : std::uint8_t { sum, mean, max };

/// Where each bag starts, and the last one ends.
Tensor bounds_of(const Tensor& offsets, std::int64_t size, bool include_last_offset) {
  const Tensor given = as_positions(offsets, size + 1);
  const Tensor bounds = include_last_offset ? given : concat({given, full({1}, size)});
  const Tensor number = numbered(bounds.size());
  const Tensor is_in_order = where(number == 0, bounds == 0, bounds >= slices_at(bounds, maximum(number - 1, 0), 0));
  return primitive::require(bounds, is_in_order & (bounds <= size), Requirement::ascending_offsets, size);
}

/// The extreme of each bag's `terms`, [parts, length, width], or `none` where that is more extreme.
Tensor extremes(const Tensor& terms, const Tensor& group, std::int64_t count, Reduction reduction, const Tensor& none) {
  Tensor of_parts = squeeze(primitive::reduce(terms, reduction, {1}), 1);
  if (!group.defined()) return of_parts;
  const Tensor base = full({count, terms.shape(2)}, none, terms.dtype());
  return scatter_extremes(base, spread_over(base, group, 0), of_parts, 0, reduction == Reduction::max, true);
}

Tensor maxima(const Tensor& weight, const Tensor& ids, const Tensor& group, std::int64_t count) {
  const Tensor terms = where(expand_dims(ids >= 0, -1), working(slices_at(weight, ids, 0)), -HUGE_VAL);
  return extremes(terms, group, count, Reduction::max, -HUGE_VAL);
}

Tensors maxima_gradients(const Tensor& gradient, const Tensor& largest, const Tensor& weight, const Tensor& ids,
                         const Tensor& group, std::int64_t count) {
  const Tensor rows = stop_gradient(working(slices_at(weight, ids, 0)));
  const Tensor best = stop_gradient(group.defined() ? slices_at(largest, group, 0) : largest);
  const Tensor is_best = expand_dims(ids >= 0, -1) & ((rows == expand_dims(best, 1)) | isnan(rows));
  const std::int64_t none = ids.size();
  const Tensor places = reshape(primitive::iota(none, counting_dtype(none)), {ids.shape(0), ids.shape(1), 1});
  const Tensor first = extremes(where(is_best, places, none), group, count, Reduction::min, none);
  const Tensor winners = slices_at(in_line(ids), convert(minimum(first, none - 1), DType::int64), 0);
  const Tensor base = zeros(weight.shape(), gradient.dtype());
  return {primitive::scatter(base, winners, where(first < none, gradient, 0), 0, ScatterMode::add), {}, {}};
}

/// The number of bags.
std::int64_t checked_count(const Tensor& input, const Tensor& offsets, bool include_last_offset) {
  check(is_integer(input.dtype()), ErrorKind::dtype, "input must be integers, got ", input.dtype());
  check(input.ndim() == (offsets.defined() ? 1 : 2), ErrorKind::shape,
        "input must be a vector with offsets, or a matrix without, got shape ", input.shape());
  if (!offsets.defined()) return input.shape(0);
  check(is_integer(offsets.dtype()), ErrorKind::dtype, "offsets must be integers, got ", offsets.dtype());
  check(offsets.ndim() == 1 && (offsets.size() > 0 || !include_last_offset), ErrorKind::shape,
        "offsets must be a vector", include_last_offset ? " that is not empty" : "", ", got shape ", offsets.shape());
  return offsets.size() - (include_last_offset ? 1 : 0);
}

Tensor bagged(const Tensor& input, const Tensor& weight, const Tensor& offsets, Mode mode, const Tensor& factors,
              bool include_last_offset, std::optional<std::int64_t> padding_idx) {
  const DType dtype = floating_dtype("weight", weight);
  check(weight.ndim() == 2, ErrorKind::shape, "weight must have 2 axes, got shape ", weight.shape());
  const std::int64_t rows = weight.shape(0);
  const std::int64_t count = checked_count(input, offsets, include_last_offset);
  check(!padding_idx || (*padding_idx >= -rows && *padding_idx < rows), ErrorKind::index, "padding_idx must be in [",
        -rows, ", ", rows, "), got ", padding_idx.value_or(0));
  if (factors.defined()) {
    check(mode == Mode::sum, ErrorKind::value, R"(per_sample_weights needs the mode "sum")");
    check(factors.shape() == input.shape(), ErrorKind::shape, "per_sample_weights must have the shape of input, ",
          input.shape(), ", got ", factors.shape());
  }
  if (count == 0 || input.size() == 0) return zeros({count, weight.shape(1)}, dtype);
  check(rows > 0, ErrorKind::index, "weight must have a row for the ids to name, got shape ", weight.shape());

  const Groups bags = offsets.defined() ? Groups{bounds_of(offsets, input.size(), include_last_offset)}
                                        : Groups::even(count, input.shape(1));
  Tensor ids = row_numbers(in_line(input), rows);
  if (padding_idx) ids = where(ids == (*padding_idx + rows) % rows, -1, ids);
  const GroupsInParts parts(bags, ids.size());
  const Tensor sizes = padding_idx ? by_group(sum(parts.of(ids, -1) >= 0, 1, true), parts.group, count)
                                   : expand_dims(diff(bags.bounds), 1);
  if (mode == Mode::max) {
    static const Composite largest("bag_maxima", maxima, maxima_gradients);
    return convert(where(sizes > 0, largest(weight, parts.of(ids, -1), parts.group, count), 0), dtype);
  }
  const Tensor sums =
      row_sums(weight, ids, bags, factors.defined() ? real_as(in_line(factors), working(weight).dtype()) : 1);
  return convert(mode == Mode::mean ? sums / maximum(sizes, 1) : sums, dtype);
}

}  // namespace

Tensor embedding_bag(const Tensor& input, const Tensor& weight, const Tensor& offsets, std::string_view mode,
                     const Tensor& per_sample_weights, bool include_last_offset,
                     std::optional<std::int64_t> padding_idx, Out out) {
  static const Composite op("embedding_bag", bagged);
  const Mode chosen = blaming("embedding_bag", [&] {
    if (mode == "sum") return Mode::sum;
    check(mode == "mean" || mode == "max", ErrorKind::value, R"(mode must be "sum", "mean" or "max", got ")", mode,
          '"');
    return mode == "mean" ? Mode::mean : Mode::max;
  });
  return op(input, weight, offsets, chosen, per_sample_weights, include_last_offset, padding_idx, out);
}

}  // namespace onefold

namespace onefold::sampling {

static Operands in_rows(const Dims& s) { return {positions({rows(s), last(s) % 100}, 11, false), {{11, 6}}}; }

static const StatedSamples stated([](Sampler& sample) {
  sample("embedding_bag:mean", in_rows, cancelling, {{"padding_idx", 3}});
  sample("embedding_bag:max", in_rows, extremum, {{"mode", "max"}});
});

}  // namespace onefold::sampling
