#include "onefold/ops/arithmetic.h"

#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_arithmetic_entries(std::vector<Entry>& table) {
  table.insert(table.end(), {
    aligned("add", add, wide, wide, each),
    aligned("subtract", subtract, wide, wide, each),
    aligned("multiply", multiply, wide, wide, each),
    aligned("divide", divide, wide, not_zero, each),
    aligned("floor_divide", floor_divide, wide, divisor, each),
    aligned("remainder", remainder, wide, divisor, each),
    aligned("maximum", maximum, small, small, each_extreme),
    aligned("minimum", minimum, small, small, each_extreme),
    aligned("pow", pow, above_zero, exponent, {.ulps = 16, .elementwise = true}),
    unary("negative", negative, wide, each),
    unary("positive", positive, wide, each),
    unary("abs", abs, wide, each),
    unary("sign", sign, small, each),
    unary("square", square, wide, each),
    unary("reciprocal", reciprocal, not_zero, each),
    {"clip", [](X x) { return clip(x[0], x[1], x[2], x.out); }, alike({small, {-4, 1}, {1, 4}}), each_extreme},
  });
}
// clang-format on

}  // namespace onefold::conform
