#include "ops/support/hyperparameters.h"

#include <array>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/logic.h"
#include "ops/support/loss_terms.h"
#include "ops/support/promotion.h"
#include "transforms/number_checks.h"

namespace onefold::ops {
namespace {

bool is_real_number(const Tensor& value) { return value.defined() && value.is_number() && !is_complex(value.dtype()); }

void check_inside(std::string_view name, double value, const Interval& interval) {
  const bool is_inside = (interval.has_low ? value >= interval.low : value > interval.low) &&
                         (interval.has_high ? value <= interval.high : value < interval.high);
  check(is_inside, ErrorKind::value, name, " must be ", interval.text, ", got ", value);
}

}  // namespace

std::optional<double> known_value(const Tensor& value) {
  if (!is_real_number(value) || value.is_traced()) return std::nullopt;
  return value.item<double>();
}

void check_known(std::string_view name, const Tensor& value, const Interval& interval) {
  if (!is_real_number(value)) return;
  if (!value.is_traced()) return check_inside(name, value.item<double>(), interval);
  check_numbers({&value, 1},
                [=](std::span<const Tensor> numbers) { check_inside(name, numbers[0].item<double>(), interval); });
}

void check_known(const Tensor& first, const Tensor& second, const std::function<void(double, double)>& rule) {
  if (!is_real_number(first) || !is_real_number(second)) return;
  if (!first.is_traced() && !second.is_traced()) return rule(first.item<double>(), second.item<double>());
  check_numbers(std::array{first, second}, [rule](std::span<const Tensor> numbers) {
    rule(numbers[0].item<double>(), numbers[1].item<double>());
  });
}

Tensor inside(const Tensor& value, const Interval& interval) {
  if (value.is_number()) return value;
  const Tensor is_inside = (interval.has_low ? value >= interval.low : value > interval.low) &
                           (interval.has_high ? value <= interval.high : value < interval.high);
  const Requirement unbounded = interval.has_low ? Requirement::nonnegative_setting : Requirement::positive_setting;
  const Requirement bounded = interval.has_high ? Requirement::setting_up_to_one : Requirement::setting_below_one;
  return checked(value, ~is_inside, std::isinf(interval.high) ? unbounded : bounded);
}

Tensor scalar(std::string_view name, const Tensor& value, DType dtype) {
  check(value.defined(), ErrorKind::value, name, " must be given");
  check(value.ndim() == 0, ErrorKind::shape, name, " must be a number or 0-D, got shape ", value.shape());
  check(!is_complex(value.dtype()), ErrorKind::dtype, name, " must be real, got ", value.dtype());
  if (!value.is_number()) return convert(value, dtype);
  return is_floating(value.dtype()) ? value : value * 1.0;
}

DType floating_dtype(std::string_view name, const Tensor& x) {
  check(is_floating(x.dtype()), ErrorKind::dtype, name, " must be real floating-point, got ", x.dtype());
  return promoted({x}, Domain::floating);
}

Tensor real_as(const Tensor& x, DType dtype) {
  check(!is_complex(x.dtype()), ErrorKind::dtype, "the dtype must be real, got ", x.dtype());
  return convert(x, dtype);
}

}  // namespace onefold::ops
