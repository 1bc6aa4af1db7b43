#include "ops/support/promotion.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "onefold/ops/logic.h"

namespace onefold::ops {
namespace {

std::uint64_t largest(DType dtype) {
  const int unused_bits = 64 - 8 * size_of(dtype) + (is_unsigned(dtype) ? 0 : 1);
  return std::numeric_limits<std::uint64_t>::max() >> unused_bits;
}

std::int64_t smallest(DType dtype) { return is_unsigned(dtype) ? 0 : -static_cast<std::int64_t>(largest(dtype)) - 1; }

Tensor limit_like(const Tensor& x, const Tensor& limit) {
  return primitive::broadcast(convert(limit, x.dtype()), x.shape());
}

}  // namespace

DType promoted(std::span<const Tensor> operands, std::span<const DType> dtypes) {
  DTypeKind kind = DTypeKind::boolean;
  for (const Tensor& operand : operands) kind = std::max(kind, kind_of(operand.dtype()));
  for (const DType dtype : dtypes) kind = std::max(kind, kind_of(dtype));

  std::optional<DType> of_tensors;
  DType of_numbers = default_dtype(kind);
  const auto include = [&](DType dtype) {
    if (kind == DTypeKind::complex && is_floating(dtype)) dtype = complex_dtype(dtype);  // its precision counts
    if (kind_of(dtype) == kind) of_tensors = of_tensors ? promote_types(*of_tensors, dtype) : dtype;
  };
  for (const DType dtype : dtypes) include(dtype);
  for (const Tensor& operand : operands) {
    if (!operand.is_number()) {
      include(operand.dtype());
    } else if (kind == DTypeKind::integer && operand.dtype() == DType::uint64) {
      of_numbers = DType::uint64;
    }
  }
  return of_tensors.value_or(of_numbers);
}

DType admitted(DType dtype, Domain domain) {
  check(!is_complex(dtype) || (domain != Domain::numeric && domain != Domain::floating), ErrorKind::dtype,
        "the dtype must be real, got ", dtype);
  switch (domain) {
    case Domain::any: break;
    case Domain::floating:
    case Domain::complex_floating: return is_inexact(dtype) ? dtype : DType::float32;
    case Domain::truth: return DType::bool_;
    case Domain::numeric:
    case Domain::complex_numeric:
      check(dtype != DType::bool_, ErrorKind::dtype, "the dtype must be integer or floating-point, got ", dtype);
      break;
    case Domain::bits:
      check(!is_inexact(dtype), ErrorKind::dtype, "the dtype must be integer or bool, got ", dtype);
      break;
    case Domain::integer: check(is_integer(dtype), ErrorKind::dtype, "the dtype must be integer, got ", dtype); break;
  }
  return dtype;
}

Tensor convert(const Tensor& x, DType dtype) {
  return x.dtype() == dtype && !x.is_number() ? x : primitive::cast(x, dtype, CastMode::promotion);
}

Tensor is_below(const Tensor& x, DType range) {
  const std::int64_t limit = std::max(smallest(range), smallest(x.dtype()));
  return primitive::elementwise(Primitive::lt, {x, limit_like(x, limit)});
}

Tensor is_above(const Tensor& x, DType range) {
  const std::uint64_t limit = std::min(largest(range), largest(x.dtype()));
  return primitive::elementwise(Primitive::lt, {limit_like(x, limit), x});
}

Tensor fitting(const Tensor& value, DType dtype) {
  if (!is_integer(dtype) || !is_integer_number(value) || value.dtype() == dtype) return value;
  if (value.is_traced()) {
    const Tensor fits = ~(is_below(value, dtype) | is_above(value, dtype));
    const Tensor checked = primitive::require(value, fits, Requirement::fits_dtype, static_cast<std::int64_t>(dtype));
    return primitive::cast(checked, value.dtype(), CastMode::number);
  }
  const auto check_fits = [&](bool fits, auto number) {
    check(fits, ErrorKind::overflow, "an integer must fit ", dtype, ", got ", number);
  };
  const auto number = value.item<std::int64_t>();
  if (number < 0 && value.dtype() == DType::int64) {
    check_fits(number >= smallest(dtype), number);
  } else {
    check_fits(static_cast<std::uint64_t>(number) <= largest(dtype), static_cast<std::uint64_t>(number));
  }
  return value;
}

}  // namespace onefold::ops
