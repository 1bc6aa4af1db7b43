#include "onefold/ops/attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/linalg.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/random.h"
#include "ops/networks/attention_blocks.h"
#include "ops/reductions/softmax.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/hyperparameters.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

void check_shapes(const Tensor& query, const Tensor& key, const Tensor& value, bool grouped) {
  const auto require = [&](bool holds, const char* rule) {
    check(holds, ErrorKind::shape, rule, ", got query ", query.shape(), ", key ", key.shape(), " and value ",
          value.shape());
  };
  const int rank = std::min({query.ndim(), key.ndim(), value.ndim()});
  require(rank >= 2, "each operand must have at least 2 axes");
  require(query.shape(-1) == key.shape(-1), "query and key must be equally wide");
  require(key.shape(-2) == value.shape(-2), "key and value must be equally long");
  if (!grouped) return;
  require(rank >= 3, "grouped heads need at least 3 axes");
  const auto divides = [&](std::int64_t heads) {
    return heads == query.shape(-3) || (heads > 0 && query.shape(-3) % heads == 0);
  };
  require(divides(key.shape(-3)) && divides(value.shape(-3)), "the heads of key and value must divide those of query");
}

/// `matmul`, where each head of `shared` serves a run of heads of `rows`. A run becomes more rows, so nothing repeats.
Tensor grouped_matmul(const Tensor& rows, const Tensor& shared) {
  const std::int64_t heads = rows.shape(-3);
  const std::int64_t groups = shared.shape(-3);
  if (heads == groups) return matmul(rows, shared);
  const auto regrouped = [](const Tensor& x, const Dims& sizes) {
    return reshape(x, spliced(x.shape(), x.ndim() - 3, x.ndim() - 1, sizes));
  };
  const std::int64_t length = rows.shape(-2);
  return regrouped(matmul(regrouped(rows, {groups, heads / groups * length}), shared), {heads, length});
}

void check_mask(const Tensor& mask, const Dims& scores) {
  check(mask.dtype() == DType::bool_ || is_floating(mask.dtype()), ErrorKind::dtype,
        "attn_mask must be bool or floating-point, got ", mask.dtype());
  check(broadcasts_to(mask.shape(), scores), ErrorKind::shape, "attn_mask must broadcast to the scores, ", scores,
        ", got ", mask.shape());
}

/// `attention_in_blocks`, with an axis for the query heads that one head of key and value serves.
Tensor grouped_in_blocks(const Tensor& query, const Tensor& key, const Tensor& value, const Scoring& scoring) {
  const std::int64_t heads = query.shape(-3);
  const std::int64_t groups = std::lcm(key.shape(-3), value.shape(-3));
  const auto with_heads = [](const Tensor& x, int axes, const Dims& sizes) {
    return reshape(x, spliced(x.shape(), x.ndim() - 2 - axes, x.ndim() - 2, sizes));
  };
  const auto shared = [&](const Tensor& x) {
    const Tensor runs = with_heads(x, 1, {x.shape(-3), 1});
    const Dims repeated = spliced(x.shape(), x.ndim() - 2, x.ndim() - 2, {groups / x.shape(-3)});
    return with_heads(stretched(runs, repeated), 2, {groups, 1});
  };
  Tensor mask = scoring.mask;
  if (mask.defined() && mask.ndim() >= 3)
    mask = with_heads(mask, 1, mask.shape(-3) == 1 ? Dims{1, 1} : Dims{groups, heads / groups});
  return with_heads(attention_in_blocks(with_heads(query, 1, {groups, heads / groups}), shared(key), shared(value),
                                        {scoring.factor, mask, scoring.is_causal}),
                    2, {heads});
}

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                 const Tensor& dropout_p, bool is_causal, const Tensor& scale, bool grouped,
                 const Tensor& dropout_key) {
  check_shapes(query, key, value, grouped);
  const DType dtype = promoted({query, key, value}, Domain::floating);
  const auto product = [&](const Tensor& a, const Tensor& b) { return grouped ? grouped_matmul(a, b) : matmul(a, b); };

  const auto width = static_cast<double>(std::max<std::int64_t>(query.shape(-1), 1));
  const Tensor rows = working(convert(query, dtype));
  const Tensor factor = scale.defined() ? scalar("scale", scale, rows.dtype()) : 1 / std::sqrt(width);

  // A factor that shrinks goes before the product and one that grows after it, so only the scores need to fit.
  const Tensor whole_factor = convert(factor, rows.dtype());
  const Tensor shrinks = abs(whole_factor) < 1;
  const Tensor queries = rows * where(shrinks, whole_factor, 1);
  const Tensor keys = working(convert(key, dtype));
  const Scoring scoring{where(shrinks, 1, whole_factor), mask, is_causal};
  const Tensor products = product(queries, matrix_transpose(keys));
  if (mask.defined()) check_mask(mask, products.shape());
  if (needs_blocks(query.shape(-2), key.shape(-2)) && products.size() > 0 && !dropout_p.defined()) {
    return convert(
        (grouped ? grouped_in_blocks : attention_in_blocks)(queries, keys, working(convert(value, dtype)), scoring),
        dtype);
  }
  const Tensor weights = masked_softmax(scoring(products));
  return convert(product(dropout_p.defined() ? dropout(weights, dropout_p, true, dropout_key) : weights, value), dtype);
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const Tensor& attn_mask, const Tensor& dropout_p, bool is_causal,
                                    const Tensor& scale, bool enable_gqa, const Tensor& dropout_key, Out out) {
  static const Composite op("scaled_dot_product_attention", attention);
  const bool drops = dropout_p.defined() && known_value(dropout_p) != 0;
  blaming("scaled_dot_product_attention", [&] {
    check_known("dropout_p", dropout_p, zero_to_one);
    check(!drops || dropout_key.defined(), ErrorKind::value,
          "dropout_key must be given unless dropout_p is the number 0");
  });
  return op(query, key, value, attn_mask, drops ? dropout_p : Tensor(), is_causal, scale, enable_gqa, dropout_key, out);
}

}  // namespace onefold

namespace onefold::sampling {

static Operands plain(const Dims& s) { return {{s, unit}, {ending(s, {7, last(s)}), unit}, {ending(s, {7, 6})}}; }

static Operands plain_and(const Dims& s, const Operand& extra) {
  Operands operands = plain(s);
  operands.push_back(extra);
  return operands;
}

static Operands masked(const Dims& s) { return plain_and(s, {{rows(s), 7}, unit, DType::bool_}); }
static Operands keyed(const Dims& s) { return plain_and(s, a_key()); }

static Operands grouped(const Dims& s) {
  return {{{4, rows(s), last(s)}, unit}, {{2, 7, last(s)}, unit}, {{2, 7, 6}}, {{rows(s), 7}, unit}};
}

static const StatedSamples stated([](Sampler& sample) {
  sample("scaled_dot_product_attention:masked", masked, cancelling);
  sample("scaled_dot_product_attention:causal", plain, cancelling, {{"is_causal", true}});
  sample("scaled_dot_product_attention:grouped", grouped, cancelling, {{"enable_gqa", true}});
  sample("scaled_dot_product_attention:dropout", keyed, cancelling,
         {{"dropout_p", 0.25}, {"dropout_key", OperandAt{3}}});
});

}  // namespace onefold::sampling
