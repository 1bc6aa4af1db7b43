#include "ops/hyperparameters.h"

#include "onefold/ops/arithmetic.h"
#include "ops/promotion.h"

namespace onefold::ops {

std::optional<double> known_value(const Tensor& value) {
  if (!value.defined() || !value.is_number() || value.is_traced() || is_complex(value.dtype())) return std::nullopt;
  return value.item<double>();
}

void check_known(std::string_view name, const Tensor& value, const Interval& interval) {
  const std::optional<double> known = known_value(value);
  if (!known) return;
  const bool is_inside = (interval.has_low ? *known >= interval.low : *known > interval.low) &&
                         (interval.has_high ? *known <= interval.high : *known < interval.high);
  check(is_inside, ErrorKind::value, name, " must be ", interval.text, ", got ", *known);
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
