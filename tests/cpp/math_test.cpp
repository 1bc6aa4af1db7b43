// The math primitives against the C library's long double functions.

#include <bit>
#include <cstdlib>
#include <limits>
#include <numbers>
#include <random>

#include "support.h"
#include "ulps.h"

namespace onefold::testing {
namespace {

ONEFOLD_ON_EACH_PATH(Math);

struct MathFunction {
  const char* name;
  Primitive primitive;
  long double (*reference)(long double, long double);
  double most_ulps;
};

const std::vector<MathFunction> functions{
    {"exp", Primitive::exp, [](long double x, long double) { return std::exp(x); }, 1.5},
    {"expm1", Primitive::expm1, [](long double x, long double) { return std::expm1(x); }, 1.5},
    {"log", Primitive::log, [](long double x, long double) { return std::log(x); }, 1.5},
    {"log1p", Primitive::log1p, [](long double x, long double) { return std::log1p(x); }, 2},
    {"sin", Primitive::sin, [](long double x, long double) { return std::sin(x); }, 1.5},
    {"cos", Primitive::cos, [](long double x, long double) { return std::cos(x); }, 1.5},
    {"tanh", Primitive::tanh, [](long double x, long double) { return std::tanh(x); }, 2.5},
    {"erf", Primitive::erf, [](long double x, long double) { return std::erf(x); }, 2},
    {"erfc", Primitive::erfc, [](long double x, long double) { return std::erfc(x); }, 6},
    {"pow", Primitive::pow, [](long double x, long double y) { return std::pow(x, y); }, 4},
    {"atan2", Primitive::atan2, [](long double x, long double y) { return std::atan2(x, y); }, 2},
};

/// Every pair of special values, then random ones: any bits, everyday sizes, large angles, whole quarter turns, and
/// results near the ends of the range.
template <class T>
std::pair<std::vector<T>, std::vector<T>> samples() {
  using Limits = std::numeric_limits<T>;
  using Word = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  const T log_of_max = std::log(Limits::max());
  std::vector<T> specials{0,
                          0.5,
                          1,
                          2,
                          3,
                          2.5,
                          std::nextafter(T(1), T(2)),
                          std::nextafter(T(1), T(0)),
                          16777215,
                          1e20F,
                          std::nextafter(log_of_max, T(0)),
                          Limits::min(),
                          Limits::denorm_min(),
                          Limits::max(),
                          Limits::infinity(),
                          Limits::quiet_NaN()};
  for (const T value : std::vector<T>(specials)) specials.push_back(-value);
  std::vector<T> xs;
  std::vector<T> ys;
  const auto add = [&](T x, T y) {
    xs.push_back(x);
    ys.push_back(y);
  };
  for (const T x : specials) {
    for (const T y : specials) add(x, y);
  }
  const char* asked = std::getenv("ONEFOLD_MATH_SAMPLES");
  std::mt19937_64 random(1);
  const auto any = [&] { return std::bit_cast<T>(static_cast<Word>(random())); };
  const auto within = [&](T bound) { return std::uniform_real_distribution<T>(-bound, bound)(random); };
  for (int i = asked != nullptr ? std::stoi(asked) : 10000; i > 0; --i) {
    add(any(), any());
    add(within(2), within(4));
    add(within(30), std::round(within(30)));
    add(std::ldexp(within(1), i % 40), std::ldexp(within(1), i % 37));
    add(static_cast<T>(i * std::numbers::pi / 2), within(1));
    add(within(log_of_max * T(1.2)), within(10));
    const T base = i % 2 == 0 ? std::abs(any()) : 1 + within(T(0.5));
    add(base, within(log_of_max * T(1.2)) / std::log(base));
  }
  return {xs, ys};
}

template <class T>
void expect_accurate() {
  const auto [xs, ys] = samples<T>();
  for (const MathFunction& function : functions) {
    const Tensor result = function.primitive >= Primitive::pow
                              ? primitive::elementwise(function.primitive, {asarray(xs), asarray(ys)})
                              : primitive::elementwise(function.primitive, {asarray(xs)});
    const std::vector<T> got = result.to_vector<T>();
    double worst = 0;
    std::size_t at = 0;
    for (std::size_t i = 0; i < xs.size(); ++i) {
      const double error = ulps(got[i], function.reference(xs[i], ys[i]));
      if (error > worst) std::tie(worst, at) = std::pair(error, i);
    }
    ::testing::Test::RecordProperty(function.name, text(worst));
    EXPECT_LE(worst, function.most_ulps) << std::setprecision(17) << function.name << " of " << xs[at] << ", " << ys[at]
                                         << " gave " << got[at];
  }
}

/// Otherwise the bits would depend on how the work was cut up.
template <class T>
void expect_lanes_apart() {
  const auto [xs, ys] = samples<T>();
  const Tensor x = asarray(xs);
  const Tensor y = asarray(ys);
  const Tensor kept = arange(0, std::ssize(xs), 1) % 2 == 0;
  for (const MathFunction& function : functions) {
    const auto beside = [&](double neighbour) {
      const Tensor a = where(kept, x, neighbour);
      const Tensor all = function.primitive >= Primitive::pow ? primitive::elementwise(function.primitive, {a, y})
                                                              : primitive::elementwise(function.primitive, {a});
      return where(logical_and(kept, logical_not(isnan(all))), all, 0);
    };
    const Tensor calm = beside(0.5);
    for (const double neighbour : {1e3, 1e20}) {
      EXPECT_EQ(sum(beside(neighbour) != calm).template item<std::int64_t>(), 0)
          << function.name << " beside " << neighbour;
    }
  }
}

TEST_P(Math, NoResultDependsOnItsNeighbours) {
  expect_lanes_apart<float>();
  expect_lanes_apart<double>();
}

TEST_P(Math, Float32IsWithinItsBounds) { expect_accurate<float>(); }

TEST_P(Math, Float64IsWithinItsBounds) { expect_accurate<double>(); }

}  // namespace
}  // namespace onefold::testing
