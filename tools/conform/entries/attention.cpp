#include "onefold/ops/attention.h"

#include "vocabulary.h"

namespace onefold::conform {
namespace {

Operands attended(const Dims& s) {
  const Operand mask{{rows(s), 7}, unit, DType::bool_};
  return {{s, unit}, {ending(s, {7, last(s)}), unit}, {ending(s, {7, 6})}, mask};
}

Operands grouped(const Dims& s) {
  return {{{4, rows(s), last(s)}, unit}, {{2, 7, last(s)}, unit}, {{2, 7, 6}}, {{rows(s), 7}, unit}};
}

Operands keyed(const Dims& s) {
  Operands operands = attended(s);
  operands.back() = {{}, wide, DType::int64};
  return operands;
}

}  // namespace

// clang-format off
void add_attention_entries(std::vector<Entry>& table) {
  constexpr auto attention = scaled_dot_product_attention;
  table.insert(table.end(), {
    {"scaled_dot_product_attention:masked", [](X x) { return attention(x[0], x[1], x[2], x[3], 0, false, {}, false, {}, x.out); }, attended, cancelling},
    {"scaled_dot_product_attention:causal", [](X x) { return attention(x[0], x[1], x[2], {}, 0, true, {}, false, {}, x.out); }, attended, cancelling},
    {"scaled_dot_product_attention:grouped", [](X x) { return attention(x[0], x[1], x[2], x[3], 0, false, {}, true, {}, x.out); }, grouped, cancelling},
    {"scaled_dot_product_attention:dropout", [](X x) { return attention(x[0], x[1], x[2], {}, 0.25, false, {}, false, x[3], x.out); }, keyed, cancelling},
  });
}
// clang-format on

}  // namespace onefold::conform
