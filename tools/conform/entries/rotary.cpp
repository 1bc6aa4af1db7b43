#include "onefold/ops/rotary.h"

#include "vocabulary.h"

namespace onefold::conform {
namespace {

Operands turned(const Dims& s) {
  const Operand table{{rows(s), last(s) / 2}, unit};
  return {{s}, table, table};
}

Operands turned_at(const Dims& s) {
  const Operand table{{11, last(s) / 4}, unit};
  return {{s}, table, table, positions({rows(s)}, 11, false)};
}

}  // namespace

// clang-format off
void add_rotary_entries(std::vector<Entry>& table) {
  const Shapes none = alike({});
  constexpr Traits angles{.ulps = 4, .scale = Scale::largest, .has_out = false};
  table.insert(table.end(), {
    {"rotary_embedding:halves", [](X x) { return rotary_embedding(x[0], x[1], x[2], false, false, {}, {}, x.out); }, turned, cancelling},
    {"rotary_embedding:interleaved", [](X x) { return rotary_embedding(x[0], x[1], x[2], false, true, {}, {}, x.out); }, turned, cancelling},
    {"rotary_embedding:conj", [](X x) { return rotary_embedding(x[0], x[1], x[2], true, false, {}, {}, x.out); }, turned, cancelling},
    {"rotary_embedding:positions", [](X x) { return rotary_embedding(x[0], x[1], x[2], false, false, x[3], 2 * x[1].shape(1), x.out); }, turned_at, cancelling},
    {"rotary_tables:cos", [](X x) { return rotary_tables(rows(x.shape), last(x.shape), 1e4, x.dtype)[0]; }, none, angles},
    {"rotary_tables:sin", [](X x) { return rotary_tables(rows(x.shape), last(x.shape), 1e4, x.dtype)[1]; }, none, angles},
  });
}
// clang-format on

}  // namespace onefold::conform
