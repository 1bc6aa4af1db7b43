// What a framework saves for its backward pass.

#include <algorithm>

#include "onefold/ops/activation.h"
#include "onefold/ops/frameworks.h"
#include "onefold/ops/indexing.h"
#include "onefold/ops/linalg.h"
#include "onefold/ops/manipulation.h"
#include "ops/networks/attention_scores.h"
#include "ops/networks/attention_tiles.h"
#include "ops/networks/standardizing.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/gathering.h"
#include "ops/support/hyperparameters.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

Tensor floating_operand(std::string_view name, const Tensor& x) {
  floating_dtype(name, x);
  return working(x);
}

/// The keys, with a head for each head of the queries.
Tensor keys_for(const Tensor& query, const Tensor& key, bool grouped) {
  const auto require = [&](bool holds, const char* rule) {
    check(holds, ErrorKind::shape, rule, ", got query ", query.shape(), " and key ", key.shape());
  };
  const int rank = std::min(query.ndim(), key.ndim());
  require(rank >= 2, "each operand must have at least 2 axes");
  require(query.shape(-1) == key.shape(-1), "query and key must be equally wide");
  require(!grouped || rank >= 3, "grouped heads need at least 3 axes");
  if (!grouped || query.shape(-3) == key.shape(-3)) return key;
  require(key.shape(-3) > 0 && query.shape(-3) % key.shape(-3) == 0, "the heads of key must divide those of query");
  return repeat(key, query.shape(-3) / key.shape(-3), -3);
}

Tensor log_sums(const Tensor& query, const Tensor& key, const Tensor& mask, bool is_causal, const Tensor& scale,
                bool grouped, const Tensor& value) {
  const DType dtype = promote_types(floating_operand("query", query).dtype(), floating_operand("key", key).dtype());
  Attention operands{convert(query, dtype), convert(key, dtype), {}, mask, scale, {}, {}, is_causal};
  const Tensor keys = keys_for(query, operands.key, grouped);
  if (value.defined()) {
    const auto rows_of = [](const Tensor& x) { return sizes_of(x.shape(), 0, std::max(x.ndim() - 1, 0)); };
    check(rows_of(value) == rows_of(key), ErrorKind::shape, "value must have the shape of key but for its width, got ",
          value.shape(), " and ", key.shape());
    operands.value = convert(floating_operand("value", value), dtype);
  }
  const ScaleFactors factors = ScaleFactors::of(scale, dtype);
  const Tensor products = matmul(factors.scaled_queries(operands.query), matrix_transpose(keys));
  if (mask.defined()) check_mask(mask, products.shape());
  if (suits_tiles(operands, products.shape())) return attend_in_tiles(operands, grouped).log_sums;
  return logsumexp(masked_scores(factors.scaled_products(products), mask, causal_diagonal(is_causal)), -1);
}

/// It takes the very steps that `nll_loss` does, so beside that it costs no kernel.
Tensor total_weight(const Tensor& target, const Tensor& weight, std::int64_t ignore_index, std::optional<DType> given) {
  check(is_integer(target.dtype()), ErrorKind::dtype, "class indices must be integers, got ", target.dtype());
  const DType dtype = given.value_or(weight.defined() ? weight.dtype() : DType::float32);
  check(is_floating(dtype), ErrorKind::dtype, "the dtype must be floating-point, got ", dtype);
  if (weight.defined()) {
    check(weight.ndim() == 1, ErrorKind::shape, "weight must have one element for each class, got shape ",
          weight.shape());
  }
  const DType working_dtype = promote_types(dtype, DType::float32);
  const int class_axis = std::min(target.ndim(), 1);
  const Tensor labels =
      primitive::reshape(convert(target, target.dtype()), spliced(target.shape(), class_axis, class_axis, {1}));
  const Tensor ignored = labels == ignore_index;
  const Tensor each =
      weight.defined() ? take(real_as(weight, working_dtype), row_numbers(where(ignored, 0, labels), weight.size()), 0)
                       : convert(1, working_dtype);
  const Dims all = axis_range(0, labels.ndim());
  return reduced(convert(wide_sum(where(ignored, 0, each), all), dtype), all, false);
}

}  // namespace

std::array<Tensor, 2> norm_statistics(const Tensor& x, const Axes& axis, bool keepdims, const Tensor& eps) {
  static const Composite op(
      "norm_statistics", [](const Tensor& input, const Axes& axis, bool keepdims, const Tensor& eps) {
        const Tensor x = floating_operand("x", input);
        const Dims axes = axis.normalized(x.ndim());
        const auto result = [&](const Tensor& wide) { return reduced(convert(wide, x.dtype()), axes, keepdims); };
        return std::array{result(moments_of(x, axes).mean), result(standardizing_factor(x, eps, axes, true))};
      });
  blaming("norm_statistics", [&] { check_known("eps", eps, zero_or_more); });
  return op(x, axis, keepdims, eps);
}

Tensor inverse_rms(const Tensor& x, const Axes& axis, bool keepdims, const Tensor& eps, Out out) {
  static const Composite op("inverse_rms", [](const Tensor& input, const Axes& axis, bool keepdims, const Tensor& eps) {
    const Tensor x = floating_operand("x", input);
    const Dims axes = axis.normalized(x.ndim());
    return reduced(convert(standardizing_factor(x, eps, axes, false), x.dtype()), axes, keepdims);
  });
  blaming("inverse_rms", [&] { check_known("eps", eps, zero_or_more); });
  return op(x, axis, keepdims, eps, out);
}

Tensor attention_logsumexp(const Tensor& query, const Tensor& key, const Tensor& attn_mask, bool is_causal,
                           const Tensor& scale, bool enable_gqa, const Tensor& value, Out out) {
  static const Composite op("attention_logsumexp", log_sums);
  return op(query, key, attn_mask, is_causal, scale, enable_gqa, value, out);
}

Tensor nll_total_weight(const Tensor& target, const Tensor& weight, std::int64_t ignore_index,
                        std::optional<DType> dtype) {
  static const Composite op("nll_total_weight", total_weight);
  return op(target, weight, ignore_index, dtype);
}

}  // namespace onefold

namespace onefold::sampling {

static Operands with_keys(const Dims& s) { return {{s, unit}, {ending(s, {7, last(s)}), unit}}; }
static Operands labels_and_weights(const Dims& s) { return {positions(s, 5, false), {{5}, {0.5, 2}}}; }

static const StatedSamples stated([](Sampler& sample) {
  sample("norm_statistics:mean", {small}, cancelling).result(0);
  sample("norm_statistics:rstd", {small}, rounded, {{"eps", 0.1}}).result(1);
  sample("inverse_rms", {small}, rounded);
  sample("attention_logsumexp", with_keys, cancelling, {{"is_causal", true}});
  sample("nll_total_weight", labels_and_weights, cancelling, {{"ignore_index", 1}});
});

}  // namespace onefold::sampling
