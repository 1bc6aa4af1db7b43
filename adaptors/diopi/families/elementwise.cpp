// Arithmetic, elementary functions, compares and logic.

#include "../call.h"
#include "../conventions.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/complex.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/frameworks.h"
#include "onefold/ops/interpolation.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/math.h"
#include "onefold/ops/reduction.h"

namespace onefold::diopi {
namespace {

using Aligned = Tensor (*)(X, X, Int, Out);

/// Onefold has no arithmetic on bool.
Tensor arithmetic(Aligned op, X x, X y) {
  if (result_type({x, y}) != DType::bool_) return op(wrapped(x, y), wrapped(y, x), -1, {});
  return astype(op(astype(x, DType::int8), astype(y, DType::int8), -1, {}), DType::bool_);
}

template <Aligned Op>
Tensor binary(X x, X y) {
  return arithmetic(Op, x, y);
}

/// factor * x, in the dtype that `x` meets `other` in.
Tensor scaled(X x, X factor, X other) {
  if (!factor.defined()) return x;
  const DType dtype = result_type({x, other});
  if (is_inexact(dtype)) return (x.is_number() ? x : astype(x, dtype, false)) * factor;
  check(!is_floating(factor.dtype()), ErrorKind::dtype, "the factor of ", dtype, " operands must be an integer");
  return arithmetic(multiply, astype(x, dtype, false), astype(factor, dtype));
}

Tensor sum_of(X x, X y, const Factor& alpha) { return arithmetic(add, x, scaled(y, alpha, x)); }
Tensor difference(X x, X y, const Factor& alpha) { return subtract(x, wrapped(scaled(y, alpha, x), x)); }
Tensor add_product(X x, X a, X b, const Factor& value) {
  const bool truncates = value.defined() && !is_inexact(result_type({x, a, b}));
  return x + scaled(a, truncates ? astype(value, DType::int64) : Tensor(value), x) * b;
}
Tensor add_quotient(X x, X a, X b, const Factor& value) { return x + scaled(a, value, x) / b; }
Tensor power(X x, X y) { return pow(wrapped(x, y), y); }

Tensor quotient(const Form& out, X x, X y, Rounding rounding) {
  check(rounding != Rounding::none || is_inexact(out.dtype), ErrorKind::dtype,
        "a quotient needs a floating output or a rounding mode, got none and ", out.dtype);
  if (rounding == Rounding::none) return x / y;
  check(rounding == Rounding::floor || rounding == Rounding::trunc, ErrorKind::value,
        "the rounding mode must be 0, 1 or 2, got ", static_cast<int>(rounding));
  return rounding == Rounding::floor ? floor_divide(x, y) : trunc_divide(x, y);
}

Tensor signum(X x) {
  if (x.dtype() == DType::bool_) return x;
  return is_floating(x.dtype()) ? where(isnan(x), 0, sign(x)) : sign(x);
}

Tensor magnitude(X x) { return x.dtype() == DType::bool_ ? x : abs(x); }

Tensor clamped(X x, X low, X high) {
  check(low.defined() || high.defined(), ErrorKind::value, "a bound is needed, got none");
  const auto holding = [](X value, X bound) {
    if (!bound.defined()) return value;
    if (!bound.is_number()) return raised(value, result_type({value, bound}));
    return is_inexact(value.dtype()) || value.dtype() == DType::uint64 ? value : raised(value, DType::int64);
  };
  const Tensor wide = holding(holding(x, low), high);
  const Tensor above = low.defined() ? maximum(wide, low) : wide;
  return high.defined() ? minimum(above, high) : above;
}
Tensor at_least(X x, X low) { return clamped(x, low, {}); }
Tensor at_most(X x, X high) { return clamped(x, {}, high); }

/// A 0-D float is how frameworks pass a number, so it takes the other operand's precision.
Tensor comparable(X x, X other) {
  const bool yields = x.ndim() == 0 && other.ndim() > 0 && is_floating(x.dtype()) && is_floating(other.dtype());
  return yields ? astype(x, other.dtype(), false) : x;
}

template <Aligned Op>
Tensor compared(X x, X y) {
  return Op(comparable(x, y), wrapped(comparable(y, x), x), -1, {});
}

void all_equal(void* result, X x, X y) {
  *static_cast<bool*>(result) = x.shape() == y.shape() && all(x == y).item<bool>();
}

template <Tensor (*Op)(X, X, Out)>
Tensor bitwise(X x, X y) {
  return Op(x, wrapped(y, x), {});
}

template <Aligned Op>
Tensors each(Tensors list, X other) {
  for (Tensor& x : list) x = arithmetic(Op, x, other);
  return list;
}

}  // namespace

#define UNARY(Name, formula) DIOPI_AND_IN_PLACE(Name, Name##Inp, 2, formula)
/// With a tensor or a scalar as the second operand, and each in place too.
#define BINARY(Name, count, formula)                   \
  DIOPI_AND_IN_PLACE(Name, Name##Inp, count, formula); \
  DIOPI_AND_IN_PLACE(Name##Scalar, Name##InpScalar, count, formula)

UNARY(Abs, magnitude);
UNARY(Neg, negative);
UNARY(Sgn, signum);
UNARY(Reciprocal, reciprocal);
UNARY(Floor, floor);
UNARY(Ceil, ceil);
UNARY(Sqrt, sqrt);
UNARY(Rsqrt, rsqrt);
UNARY(Exp, exp);
UNARY(Expm1, expm1);
UNARY(Log, log);
UNARY(Log2, log2);
UNARY(Log10, log10);
UNARY(Log1p, log1p);
UNARY(Sin, sin);
UNARY(Cos, cos);
UNARY(Tan, tan);
UNARY(Asin, asin);
UNARY(Acos, acos);
UNARY(Atan, atan);
UNARY(Sinh, sinh);
UNARY(Cosh, cosh);
UNARY(Tanh, tanh);
UNARY(Asinh, asinh);
UNARY(Acosh, acosh);
UNARY(Atanh, atanh);
UNARY(Erf, erf);
UNARY(Erfinv, erfinv);
UNARY(LogicalNot, logical_not);
UNARY(BitwiseNot, bitwise_invert);
DIOPI(Sign, 2, signum);
DIOPI(IsNan, 2, isnan);

BINARY(Add, 4, sum_of);
BINARY(Sub, 4, difference);
BINARY(Mul, 3, binary<multiply>);
BINARY(Div, 4, quotient);
BINARY(Clamp, 4, clamped);
BINARY(ClampMin, 3, at_least);
BINARY(ClampMax, 3, at_most);
DIOPI(Maximum, 3, binary<maximum>);
DIOPI(Minimum, 3, binary<minimum>);
DIOPI(Remainder, 3, binary<remainder>);
DIOPI(RemainderScalar, 3, binary<remainder>);
DIOPI(RemainderTensor, 3, binary<remainder>);
DIOPI(PowScalar, 3, power);
DIOPI_AND_IN_PLACE(Pow, PowInp, 3, power);
DIOPI_AND_IN_PLACE(PowTensor, PowInpTensor, 3, power);
DIOPI_AND_IN_PLACE(Addcmul, AddcmulInp, 5, add_product);
DIOPI_AND_IN_PLACE(Addcdiv, AddcdivInp, 5, add_quotient);
DIOPI(LerpScalar, 4, lerp);
DIOPI(LerpTensor, 4, lerp);
DIOPI_AND_IN_PLACE(ForeachaddScalar, ForeachaddInpScalar, 4, each<add>);
DIOPI_AND_IN_PLACE(ForeachmulScalar, ForeachmulInpScalar, 4, each<multiply>);
DIOPI_AND_IN_PLACE(ForeachmulTensor, ForeachmulInpTensor, 4, each<multiply>);

BINARY(Eq, 3, compared<equal>);
BINARY(Ne, 3, compared<not_equal>);
BINARY(Lt, 3, compared<less>);
BINARY(Le, 3, compared<less_equal>);
BINARY(Gt, 3, compared<greater>);
BINARY(Ge, 3, compared<greater_equal>);
DIOPI_EAGER(Equal, 3, all_equal);

BINARY(BitwiseAnd, 3, bitwise<bitwise_and>);
BINARY(BitwiseOr, 3, bitwise<bitwise_or>);
DIOPI_AND_IN_PLACE(LogicalAnd, LogicalAndInp, 3, logical_and);
DIOPI_AND_IN_PLACE(LogicalOr, LogicalOrInp, 3, logical_or);
DIOPI(Where, 4, where);

DIOPI(Complex, 3, complex);
DIOPI(Polar, 3, polar);
DIOPI(Conj, 2, conj);
DIOPI(Real, 2, real);
DIOPI(Imag, 2, imag);

}  // namespace onefold::diopi
