#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "onefold/composite.h"
#include "ops/support/promotion.h"

namespace onefold::ops {

/// The shape that both broadcast to, aligned at the right, if there is one.
std::optional<Dims> common_shape(const Dims& a, const Dims& b);
/// `common_shape`, or an error.
Dims broadcast_shape(const Dims& a, const Dims& b);
/// Whether broadcasting can give `from` the shape `to`.
bool broadcasts_to(const Dims& from, const Dims& to);
/// `x`, broadcast to `shape`, or an error.
Tensor stretched(const Tensor& x, const Dims& shape);
/// Both operands in one shape. The one of lower rank starts at `axis` of the other, or ends with it for -1.
std::array<Tensor, 2> broadcast_pair(const Tensor& x1, const Tensor& x2, std::int64_t axis = -1);

/// The dtype that an elementwise operator converts its operands to. Host numbers alone compute in 64 bits.
DType operand_dtype(std::initializer_list<Tensor> operands, Domain domain);
/// `result`, as a host number if every operand is one.
Tensor number_if_all_are(std::initializer_list<Tensor> operands, const Tensor& result);

inline bool is_tensor_argument(const Tensor& x) { return x.defined() && !x.is_number(); }
template <class Attribute>
bool is_tensor_argument(const Attribute& /*attribute*/) {
  return false;
}

/// `body`, but what it would round to float32 or complex64 from host numbers alone is a host number of 64 bits.
template <class... Args>
auto keeping_numbers(std::function<Tensor(const Tensor&, Args...)> body) {
  return [body = std::move(body)](const Tensor& x, Args... args) {
    Tensor plain = body(x, args...);
    if (!x.is_number() || (is_tensor_argument(args) || ...) || !is_inexact(plain.dtype())) return plain;
    const Tensor wide = body(convert(x, promote_types(x.dtype(), DType::float64)), args...);
    return real_dtype(wide.dtype()) == DType::float64 && wide.dtype() != plain.dtype() ? number_if_all_are({x}, wide)
                                                                                       : plain;
  };
}
template <class Body>
auto keeping_numbers(Body body) {
  return keeping_numbers(std::function(std::move(body)));
}

/// A primitive, as a formula.
template <Primitive Which>
Tensor of_one(const Tensor& x) {
  return primitive::elementwise(Which, {x});
}
template <Primitive Which>
Tensor of_two(const Tensor& x1, const Tensor& x2) {
  return primitive::elementwise(Which, {x1, x2});
}

using UnaryFormula = Tensor (*)(const Tensor&);
/// Its operands have one dtype and one shape.
using BinaryFormula = Tensor (*)(const Tensor&, const Tensor&);

/// The composite that converts its operand for `domain`, and applies `formula`.
Composite<Tensor(Tensor)> unary(std::string_view name, Domain domain, UnaryFormula formula);

/// The composite that promotes and broadcasts its operands, and applies `formula`.
class Binary {
 public:
  Binary(std::string_view name, Domain domain, BinaryFormula formula);

  Tensor operator()(const Tensor& x1, const Tensor& x2, std::int64_t axis, Out out) const;

 private:
  std::string_view name_;
  Domain domain_;
  Composite<Tensor(Tensor, Tensor, std::int64_t)> composite_;
};

}  // namespace onefold::ops
