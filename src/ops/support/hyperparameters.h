#pragma once

#include <cmath>
#include <functional>
#include <optional>
#include <string_view>

#include "onefold/primitives.h"

// Rates, probabilities and the like are inputs of a composite, so that a new value needs no new trace.
namespace onefold::ops {

struct Interval {
  double low;
  double high;
  std::string_view text;
  bool has_low = true;
  bool has_high = true;
};

inline constexpr Interval zero_or_more{0, HUGE_VAL, "at least 0"};
inline constexpr Interval more_than_zero{0, HUGE_VAL, "greater than 0", false};
inline constexpr Interval zero_to_one{0, 1, "in [0, 1]"};
inline constexpr Interval zero_to_below_one{0, 1, "in [0, 1)", true, false};

/// The value of a real host number, unless it is traced.
std::optional<double> known_value(const Tensor& value);
/// Throws if `value` is a number outside `interval`: now, or if it is traced, before each call of the graph. Call it
/// before the composite, since a check in its body slows every call. `name` must be a literal.
void check_known(std::string_view name, const Tensor& value, const Interval& interval);
/// Likewise calls `rule`, which throws, if both are real numbers.
void check_known(const Tensor& first, const Tensor& second, const std::function<void(double, double)>& rule);

/// `value`, which is a number, or a float32 or float64 tensor that the kernel checks. `interval` is one of those above.
Tensor inside(const Tensor& value, const Interval& interval);

/// A real 0-D argument. A number keeps its 64 bits, so arithmetic on it loses nothing; a tensor takes `dtype`.
Tensor scalar(std::string_view name, const Tensor& value, DType dtype);

/// The dtype of `x`, which must be real floating-point.
DType floating_dtype(std::string_view name, const Tensor& x);
/// `x`, which must be real, in `dtype`.
Tensor real_as(const Tensor& x, DType dtype);

}  // namespace onefold::ops
