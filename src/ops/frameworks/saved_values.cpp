// What a framework saves for its backward pass.

#include <algorithm>
#include <cmath>

#include "onefold/ops/activation.h"
#include "onefold/ops/frameworks.h"
#include "onefold/ops/indexing.h"
#include "onefold/ops/linalg.h"
#include "onefold/ops/manipulation.h"
#include "ops/networks/attention_blocks.h"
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

/// It differs from attention's own, or the compiler would keep every block of scores to use it twice.
constexpr std::int64_t query_block = 256;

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
                bool grouped) {
  const Tensor queries = floating_operand("query", query);
  const Tensor keys = matrix_transpose(keys_for(query, floating_operand("key", key), grouped));
  const Tensor products = matmul(queries, keys);  // only its type is used
  if (mask.defined()) {
    check(mask.dtype() == DType::bool_ || is_floating(mask.dtype()), ErrorKind::dtype,
          "attn_mask must be bool or floating-point, got ", mask.dtype());
    stretched(mask, products.shape());
  }
  const auto width = static_cast<double>(std::max<std::int64_t>(query.shape(-1), 1));
  const Scoring scoring{scale.defined() ? scalar("scale", scale, products.dtype()) : 1 / std::sqrt(width), mask,
                        is_causal};
  Tensors parts;
  for (std::int64_t first = 0; first == 0 || first < query.shape(-2); first += query_block) {
    const Tensor rows = narrowed(queries, queries.ndim() - 2, first, std::min(query_block, query.shape(-2) - first));
    parts.push_back(logsumexp(scoring(matmul(rows, keys), first), -1));
  }
  return concat(parts, -1);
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
                           const Tensor& scale, bool enable_gqa, Out out) {
  static const Composite op("attention_logsumexp", log_sums);
  return op(query, key, attn_mask, is_causal, scale, enable_gqa, out);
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
