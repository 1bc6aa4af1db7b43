// Comparison within a tolerance, and the replacement of what is not finite.

#include <cfloat>
#include <cmath>

#include "onefold/ops/reduction.h"
#include "onefold/ops/utilities.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/hyperparameters.h"
#include "ops/support/sampling.h"

namespace onefold {

using namespace ops;

namespace {

double largest_finite(DType dtype) {
  if (is_half(dtype)) return dtype == DType::float16 ? 0x1.ffcp15 : 0x1.fep127;
  return dtype == DType::float32 ? FLT_MAX : DBL_MAX;
}

Tensor made_finite(const Tensor& input, const Tensor& nan, const Tensor& posinf, const Tensor& neginf) {
  Tensor x = convert(input, operand_dtype({input}, Domain::any));
  const DType dtype = real_dtype(x.dtype());
  const auto replaced = [&](const Tensor& part) {
    const auto value = [&](std::string_view name, const Tensor& given, double otherwise) {
      return convert(given.defined() ? scalar(name, given, dtype) : otherwise, dtype);
    };
    const Tensor high = value("posinf", posinf, largest_finite(dtype));
    const Tensor low = value("neginf", neginf, -largest_finite(dtype));
    return where(isnan(part), value("nan", nan, 0), where(part == HUGE_VAL, high, where(part == -HUGE_VAL, low, part)));
  };
  if (is_inexact(dtype)) x = is_complex(x.dtype()) ? complex(replaced(real(x)), replaced(imag(x))) : replaced(x);
  return number_if_all_are({input}, x);
}

Tensor are_close(const Tensor& a, const Tensor& b, const Tensor& rtol, const Tensor& atol, bool equal_nan) {
  // Integers may need more digits than float32 has.
  const bool are_floats = (is_inexact(a.dtype()) || a.is_number()) && (is_inexact(b.dtype()) || b.is_number());
  const bool is_plain = are_floats && is_inexact(promoted({a, b}, Domain::any));
  const auto measured = [&](const Tensor& x) {
    if (!is_plain) return x.is_number() && !wider_dtype(DType::float32) ? working(x) : widened(x);
    // A number is rounded as the elements of a half type were.
    const DType common = operand_dtype({a, b}, Domain::any);
    return working(x.is_number() ? primitive::cast(x, common) : convert(x, common));
  };
  const Tensor x = measured(a), y = measured(b);
  const DType dtype = real_dtype(y.dtype());
  const Tensor is_within = abs(x - y) <= real_as(atol, dtype) + real_as(rtol, dtype) * abs(y);
  const Tensor is_close = (is_within & isfinite(x) & isfinite(y)) | (x == y);
  return equal_nan ? is_close | (isnan(x) & isnan(y)) : is_close;
}

Tensor all_are_close(const Tensor& a, const Tensor& b, const Tensor& rtol, const Tensor& atol, bool equal_nan) {
  return all(are_close(a, b, rtol, atol, equal_nan));
}

}  // namespace

Tensor nan_to_num(const Tensor& x, const Tensor& nan, const Tensor& posinf, const Tensor& neginf, Out out) {
  static const Composite op("nan_to_num", made_finite);
  return op(x, nan, posinf, neginf, out);
}

Tensor isclose(const Tensor& a, const Tensor& b, const Tensor& rtol, const Tensor& atol, bool equal_nan, Out out) {
  static const Composite op("isclose", are_close);
  return op(a, b, rtol, atol, equal_nan, out);
}

Tensor allclose(const Tensor& a, const Tensor& b, const Tensor& rtol, const Tensor& atol, bool equal_nan) {
  static const Composite op("allclose", all_are_close);
  return op(a, b, rtol, atol, equal_nan);
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  sample("nan_to_num", {small}, each);
  sample("isclose", {small, small}, exact, {{"rtol", 0.5}, {"atol", 1}});
  sample("allclose", {small, small}, exact, {{"atol", 7}});
});

}  // namespace onefold::sampling
