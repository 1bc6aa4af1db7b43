#include "onefold/ops/math.h"

#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_math_entries(std::vector<Entry>& table) {
  constexpr Values angles{-60, 60};  // beyond 88, an imaginary part overflows float32
  table.insert(table.end(), {
    unary("exp", exp, small, each_rounded),
    unary("expm1", expm1, small, each_rounded),
    unary("log", log, above_zero, each_rounded),
    unary("log1p", log1p, {-0.875, 4}, each_rounded),
    unary("log2", log2, above_zero, each_rounded),
    unary("log10", log10, above_zero, each_rounded),
    binary("logaddexp", logaddexp, wide, {.ulps = 8, .scale = Scale::largest, .elementwise = true}),
    binary("hypot", hypot, wide, each_rounded),
    unary("sqrt", sqrt, above_zero, each),
    unary("rsqrt", rsqrt, above_zero, each_rounded),
    unary("sin", sin, angles, each_rounded),
    unary("cos", cos, angles, each_rounded),
    unary("tan", tan, small, each_rounded),
    unary("asin", asin, unit, each_rounded),
    unary("acos", acos, unit, each_rounded),
    unary("atan", atan, small, each_rounded),
    unary("sinh", sinh, small, each_rounded),
    unary("cosh", cosh, small, each_rounded),
    unary("tanh", tanh, small, each_rounded),
    unary("asinh", asinh, wide, each_rounded),
    unary("acosh", acosh, {1.125, 20}, each_rounded),
    unary("atanh", atanh, {-0.875, 0.875}, each_rounded),
    unary("erf", erf, small, {.ulps = 16, .elementwise = true}),
    unary("erfc", erfc, small, {.ulps = 16, .elementwise = true}),
    unary("erfinv", erfinv, {-0.99, 0.99}, each_rounded),
    binary("atan2", atan2, wide, each_rounded),
    binary("copysign", copysign, small, each),
    binary("nextafter", nextafter, wide, each),
    unary("floor", floor, wide, each),
    unary("ceil", ceil, wide, each),
    unary("trunc", trunc, wide, each),
    unary("round", round, wide, each),
  });
}
// clang-format on

}  // namespace onefold::conform
