#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>

#include "onefold/primitives.h"

namespace onefold::ops {

/// The dtypes that an operator computes in.
enum class Domain : std::uint8_t {
  any,
  numeric,           ///< Refuses bool and complex.
  floating,          ///< Turns integers and bool into float32, and refuses complex.
  complex_numeric,   ///< `numeric`, or complex.
  complex_floating,  ///< `floating`, or complex.
  bits,              ///< Integers and bool.
  integer,
  truth,  ///< Turns everything into bool.
};

/// The dtype that the operands and `dtypes` promote to. Undefined operands are an error.
DType promoted(std::span<const Tensor> operands, std::span<const DType> dtypes = {});
/// `dtype` as `domain` takes it, or an error.
DType admitted(DType dtype, Domain domain);
inline DType promoted(std::initializer_list<Tensor> operands, Domain domain) {
  return domain == Domain::truth ? DType::bool_ : admitted(promoted(operands), domain);
}

/// An implicit cast. The result is never a host number.
Tensor convert(const Tensor& x, DType dtype);
/// The only operand of an operator, in the dtype that it computes in.
inline Tensor convert(const Tensor& x, Domain domain) { return convert(x, promoted({x}, domain)); }

inline bool is_integer_number(const Tensor& x) { return x.defined() && x.is_number() && is_integer(x.dtype()); }

/// Whether each of the integers `x` is under the smallest value of the integer dtype `range`.
Tensor is_below(const Tensor& x, DType range);
/// Whether each of the integers `x` is over the largest value of the integer dtype `range`.
Tensor is_above(const Tensor& x, DType range);

/// `value`, or an error if it is a host integer outside the integer `dtype`. Call it before a composite, whose body
/// could leave the check only to the kernel.
Tensor fitting(const Tensor& value, DType dtype);

}  // namespace onefold::ops
