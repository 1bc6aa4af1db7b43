// The float32 functions of one operand against the C library's float64 ones, across the bit patterns.

#include <bit>
#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <numbers>

#include "support.h"
#include "ulps.h"

namespace onefold::testing {
namespace {

/// Newton's method, from Pólya's lower bound.
double inverse_of_erf(double x) {
  double y = std::sqrt(-std::numbers::pi / 4 * std::log1p(-x * x));
  double step = y;
  while (step > 1e-10 * y && std::isfinite(y)) {
    step = (x - std::erf(y)) * std::exp(y * y) / (2 * std::numbers::inv_sqrtpi);
    y += step;
  }
  return y;
}

enum class Symmetry : std::uint8_t { none, odd, even };

struct Swept {
  const char* name;
  Tensor (*function)(const Tensor&, Out);
  double (*reference)(double);
  Symmetry symmetry;  ///< It saves half of the calls of the reference.
  double most_ulps;
};

const std::vector<Swept> swept{
    {"sqrt", sqrt, std::sqrt, Symmetry::none, 0.5},
    {"rsqrt", rsqrt, [](double x) { return 1 / std::sqrt(x); }, Symmetry::none, 1.5},
    {"exp", exp, std::exp, Symmetry::none, 1.5},
    {"expm1", expm1, std::expm1, Symmetry::none, 1.5},
    {"log", log, std::log, Symmetry::none, 1.5},
    {"log1p", log1p, std::log1p, Symmetry::none, 2},
    {"log2", log2, std::log2, Symmetry::none, 2.5},
    {"log10", log10, std::log10, Symmetry::none, 2.5},
    {"sin", sin, std::sin, Symmetry::odd, 1.5},
    {"cos", cos, std::cos, Symmetry::even, 1.5},
    {"tan", tan, std::tan, Symmetry::odd, 2.5},
    {"asin", asin, std::asin, Symmetry::odd, 2.5},
    {"acos", acos, std::acos, Symmetry::none, 2.5},
    {"atan", atan, std::atan, Symmetry::odd, 1.5},
    {"sinh", sinh, std::sinh, Symmetry::odd, 2.5},
    {"cosh", cosh, std::cosh, Symmetry::even, 2.5},
    {"tanh", tanh, std::tanh, Symmetry::odd, 2.5},
    {"asinh", asinh, std::asinh, Symmetry::odd, 2.5},
    {"acosh", acosh, std::acosh, Symmetry::none, 2.5},
    {"atanh", atanh, std::atanh, Symmetry::odd, 2.5},
    {"erf", erf, std::erf, Symmetry::odd, 2},
    {"erfc", erfc, std::erfc, Symmetry::none, 6.1},
    {"erfinv", erfinv, inverse_of_erf, Symmetry::odd, 3},
    {"sigmoid", sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, Symmetry::none, 3},
};

struct Worst {
  double error = 0.5;  ///< That of rounding.
  float x = 0;
};

constexpr int block = 4096;

/// A quick test that most results pass. It has no branch, so that its loop is vectorised.
bool is_within(float got, double want, float error) {
  const auto rounded = static_cast<float>(want);
  const auto bits = std::bit_cast<std::int32_t>(rounded);
  // One less, in case `want` was rounded up to a power of two.
  const auto binade = std::bit_cast<float>(std::max((bits & 0x7FFFFFFF) - 1, 0x00800000) & 0x7F800000);
  const bool is_near = (got == rounded) | (std::abs(got - want) * 0x1p23 <= static_cast<double>(error) * binade);
  const bool same_sign = (std::bit_cast<std::int32_t>(got) ^ bits) >= 0;
  return (same_sign & is_near) | (std::isnan(got) & std::isnan(rounded));
}

void note_worst(Worst& worst, const float* xs, const float* got, const double* want) {
  const auto known = static_cast<float>(worst.error);
  int beyond = 0;
  for (int i = 0; i < block; ++i) beyond += is_within(got[i], want[i], known) ? 0 : 1;
  for (int i = 0; beyond > 0 && i < block; ++i) {
    if (is_within(got[i], want[i], known)) continue;
    if (const double error = ulps(got[i], want[i]); error > worst.error) worst = {error, xs[i]};
  }
}

using Sweep = ::testing::TestWithParam<Swept>;
INSTANTIATE_TEST_SUITE_P(, Sweep, ::testing::ValuesIn(swept), [](const auto& one) { return one.param.name; });

TEST_P(Sweep, IsWithinItsBound) {
  const Swept& one = GetParam();
  const char* asked = std::getenv("ONEFOLD_SWEEP_STEP");
  const std::uint32_t step = asked != nullptr ? std::stoul(asked) : 16411;
  const std::vector<std::string> paths = cpu_paths();
  std::vector<Worst> worst(paths.size());
  std::vector<float> xs(block);
  std::vector<double> want(block);
  const Tensor x = Tensor::borrow(xs.data(), {block}, DType::float32);
  for (std::uint64_t first = 0; first < 1U << 31; first += std::uint64_t{block} * step) {
    for (const std::uint32_t sign : {0U, 1U << 31}) {
      for (std::uint32_t i = 0; i < block; ++i) {
        xs[i] = std::bit_cast<float>((static_cast<std::uint32_t>(first) + i * step) % (1U << 31) | sign);
        if (sign == 0 || one.symmetry == Symmetry::none) {
          want[i] = one.reference(xs[i]);
        } else if (one.symmetry == Symmetry::odd) {
          want[i] = -want[i];
        }
      }
      for (std::size_t path = 0; path < paths.size(); ++path) {
        const Tensor got = on_path(paths[path], [&] { return one.function(x, {}); });
        note_worst(worst[path], xs.data(), static_cast<const float*>(got.data()), want.data());
      }
    }
  }
  for (std::size_t path = 0; path < paths.size(); ++path) {
    std::cout << one.name << " on " << paths[path] << ": " << std::setprecision(9) << worst[path].error << " ULP at "
              << worst[path].x << '\n';
    EXPECT_LE(worst[path].error, one.most_ulps) << paths[path];
  }
}

}  // namespace
}  // namespace onefold::testing
