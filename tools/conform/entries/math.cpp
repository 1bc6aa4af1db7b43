#include "onefold/ops/math.h"

#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_math_entries(std::vector<Entry>& table) {
  table.insert(table.end(), {
    unary("exp", exp, small, each_rounded),
    unary("expm1", expm1, small, each_rounded),
    unary("log", log, above_zero, each_rounded),
    unary("log1p", log1p, {-0.875, 4}, each_rounded),
    unary("sqrt", sqrt, above_zero, each),
    unary("rsqrt", rsqrt, above_zero, each_rounded),
    unary("sin", sin, wide, each_rounded),
    unary("cos", cos, wide, each_rounded),
    unary("tan", tan, small, each_rounded),
    unary("tanh", tanh, small, each_rounded),
    unary("erf", erf, small, {.ulps = 16, .elementwise = true}),
    unary("erfc", erfc, small, {.ulps = 16, .elementwise = true}),
    binary("atan2", atan2, wide, each_rounded),
    binary("copysign", copysign, small, each),
    unary("floor", floor, wide, each),
    unary("ceil", ceil, wide, each),
    unary("trunc", trunc, wide, each),
    unary("round", round, wide, each),
  });
}
// clang-format on

}  // namespace onefold::conform
