#include "onefold/ops/attention.h"

#include <algorithm>

#include "onefold/ops/linalg.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/random.h"
#include "ops/networks/attention_scores.h"
#include "ops/networks/attention_tiles.h"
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

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                 const Tensor& dropout_p, bool is_causal, const Tensor& scale, bool grouped,
                 const Tensor& dropout_key) {
  check_shapes(query, key, value, grouped);
  const DType dtype = promoted({query, key, value}, Domain::floating);
  const auto product = [&](const Tensor& a, const Tensor& b) { return grouped ? grouped_matmul(a, b) : matmul(a, b); };

  const Attention operands{working(convert(query, dtype)),
                           working(convert(key, dtype)),
                           working(convert(value, dtype)),
                           mask,
                           scale,
                           dropout_p,
                           dropout_p.defined() ? dropout_key : Tensor(),
                           is_causal};
  const ScaleFactors factors = ScaleFactors::of(scale, operands.query.dtype());
  const Tensor products = product(factors.scaled_queries(operands.query), matrix_transpose(operands.key));
  if (mask.defined()) check_mask(mask, products.shape());
  if (suits_tiles(operands, products.shape())) return convert(attend_in_tiles(operands, grouped).result, dtype);
  const Tensor weights =
      masked_softmax(masked_scores(factors.scaled_products(products), mask, causal_diagonal(is_causal)));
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
