#pragma once

#include "ops/support/broadcasting.h"

// The elementary functions of a complex tensor, as formulas over its parts. On a branch cut, the sign of the zero part
// picks the side.
namespace onefold::ops {

struct ComplexParts {
  Tensor real;
  Tensor imag;
};

inline ComplexParts parts_of(const Tensor& z) { return {of_one<Primitive::real>(z), of_one<Primitive::imag>(z)}; }
inline Tensor joined(const ComplexParts& z) { return of_two<Primitive::complex>(z.real, z.imag); }

/// A function of the parts, as a formula.
template <ComplexParts (*Function)(const ComplexParts&)>
Tensor on_parts(const Tensor& z) {
  return joined(Function(parts_of(z)));
}

Tensor complex_abs(const Tensor& z);
Tensor complex_sign(const Tensor& z);
Tensor complex_sqrt(const Tensor& z);
Tensor complex_pow(const Tensor& base, const Tensor& exponent);

Tensor complex_exp(const Tensor& z);
Tensor complex_expm1(const Tensor& z);
Tensor complex_sinh(const Tensor& z);
Tensor complex_cosh(const Tensor& z);
Tensor complex_tanh(const Tensor& z);

Tensor complex_log(const Tensor& z);
Tensor complex_log1p(const Tensor& z);
Tensor complex_asin(const Tensor& z);
Tensor complex_acos(const Tensor& z);
Tensor complex_acosh(const Tensor& z);
Tensor complex_atanh(const Tensor& z);

}  // namespace onefold::ops
