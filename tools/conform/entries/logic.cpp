#include "onefold/ops/logic.h"

#include "vocabulary.h"

namespace onefold::conform {
namespace {

Operands selected(const Dims& s) { return {{s, unit, DType::bool_}, {s, wide}, {s, wide}}; }

}  // namespace

// clang-format off
void add_logic_entries(std::vector<Entry>& table) {
  table.insert(table.end(), {
    {"where", [](X x) { return where(x[0], x[1], x[2], x.out); }, selected, each},
    binary("logical_and", logical_and, unit, each),
    binary("logical_or", logical_or, unit, each),
    binary("logical_xor", logical_xor, unit, each),
    unary("logical_not", logical_not, unit, each),
    binary("bitwise_and", bitwise_and, wide, each),
    binary("bitwise_or", bitwise_or, wide, each),
    binary("bitwise_xor", bitwise_xor, wide, each),
    unary("bitwise_invert", bitwise_invert, wide, each),
    binary("bitwise_left_shift", bitwise_left_shift, shift, each),
    binary("bitwise_right_shift", bitwise_right_shift, shift, each),
    unary("isnan", isnan, small, each),
    unary("isinf", isinf, small, each),
    unary("isfinite", isfinite, small, each),
    unary("signbit", signbit, small, each),
  });
}
// clang-format on

}  // namespace onefold::conform
