#include "onefold/ops/complex.h"

#include <cmath>
#include <numbers>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/math.h"
#include "ops/support/broadcasting.h"
#include "ops/support/sampling.h"

namespace onefold {

using namespace ops;

namespace {

Tensor real_part(const Tensor& x) { return is_complex(x.dtype()) ? of_one<Primitive::real>(x) : x; }

Tensor imaginary_part(const Tensor& x) {
  return is_complex(x.dtype()) ? of_one<Primitive::imag>(x) : stretched(convert(0, x.dtype()), x.shape());
}

Tensor conjugate(const Tensor& x) {
  if (!is_complex(x.dtype())) return x;
  return of_two<Primitive::complex>(real_part(x), of_one<Primitive::neg>(imaginary_part(x)));
}

Tensor argument(const Tensor& x) {
  if (is_complex(x.dtype())) return of_two<Primitive::atan2>(imaginary_part(x), real_part(x));
  const Tensor fixed = stop_gradient(x);
  return where(fixed <= HUGE_VAL, (1 - copysign(1, fixed)) * (std::numbers::pi / 2), fixed);  // NaN stays
}

Tensor from_parts(const Tensor& real, const Tensor& imag) {
  const DType dtype = real_dtype(complex_dtype(real.dtype()));
  return of_two<Primitive::complex>(convert(real, dtype), convert(imag, dtype));
}

}  // namespace

Tensor real(const Tensor& x, Out out) {
  static const auto op = unary("real", Domain::any, real_part);
  return op(x, out);
}

Tensor imag(const Tensor& x, Out out) {
  static const auto op = unary("imag", Domain::any, imaginary_part);
  return op(x, out);
}

Tensor conj(const Tensor& x, Out out) {
  static const auto op = unary("conj", Domain::any, conjugate);
  return op(x, out);
}

Tensor angle(const Tensor& x, Out out) {
  static const auto op = unary("angle", Domain::complex_floating, argument);
  return op(x, out);
}

Tensor complex(const Tensor& real, const Tensor& imag, Out out) {
  static const Binary op("complex", Domain::floating, from_parts);
  return op(real, imag, -1, out);
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  for (const char* name : {"real", "imag", "conj"}) sample(name, {wide}, each);
  sample("angle", {not_zero}, each_rounded);
  sample("complex", {wide, wide}, each);
});

}  // namespace onefold::sampling
