#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "core/element.h"
#include "core/tensor_state.h"
#include "onefold/operator.h"
#include "onefold/primitives.h"

// The set of primitives is not shrunk by identities, which lose digits: tanh(1e-8) through a sigmoid is 0.
//
// The attributes of each primitive:
//   constant {bits}            iota {length, dtype}       reshape, broadcast {shape...}    permute {order...}
//   slice {start..., step..., shape...}                   overwrite {start..., step...}    concat, gather {axis}
//   scatter {axis, mode}       reduce {reduction, axes...}    scan {axis}    argsort {axis, descending}
//   cast {dtype, mode}         bitcast {dtype}            require {requirement, bound}
//   window {axis, size, step, dilation}                   lapack {routine, result_length, flags...}
//   matmul {}, or {result dtype} inside the compiler

namespace onefold {

namespace primitive_table {

/// The kinds of dtype that a primitive takes, one bit for each `DTypeKind`.
enum Takes : std::uint8_t {
  integers = 2,
  bitwise = 3,
  floats = 4,
  reals = 6,
  ordered = 7,
  complexes = 8,
  numbers = 14,
  any = 15
};

/// One bit for each. Some imply others.
enum Trait : std::uint8_t {
  inlinable = 1,                             ///< A kernel can compute any one element of it where that is used.
  computes = 2,                              ///< It does more than move bits, so it takes half types as float32.
  view = 4 | inlinable,                      ///< It only gives its operand's elements new positions.
  elementwise = 8 | inlinable,               ///< Each element depends on the operands' at the same position.
  arithmetic = 16 | elementwise | computes,  ///< Elementwise, and not a conversion, a selection or a check.
  commutative = 32,                          ///< Swapping its operands changes no result.
  comparison = 64,                           ///< Its result is bool.
  transcendental = 128,                      ///< It takes a polynomial, a loop or a library, not one instruction.
};

struct Row {
  Primitive primitive;
  std::string_view name;
  int operands;  ///< -1 for one or more.
  int least_attributes;
  Takes takes;
  int cost;  ///< Roughly how many additions one element of an elementwise primitive costs.
  int traits;
  unsigned operands_in_memory = 0;  ///< A bit for each operand that cannot be computed on the way in.
};

inline constexpr auto rows = std::to_array<Row>({
    {Primitive::constant, "constant", 0, 1, any, 0, inlinable},
    {Primitive::iota, "iota", 0, 2, any, 1, inlinable},
    {Primitive::reshape, "reshape", 1, 0, any, 0, view},
    {Primitive::permute, "permute", 1, 0, any, 0, view},
    {Primitive::broadcast, "broadcast", 1, 0, any, 0, view},
    {Primitive::slice, "slice", 1, 0, any, 0, view},
    {Primitive::window, "window", 1, 4, any, 0, view},
    {Primitive::stop_gradient, "stop_gradient", 1, 0, any, 0, view},
    {Primitive::overwrite, "overwrite", 2, 0, any, 0, 0},
    {Primitive::concat, "concat", -1, 1, any, 0, 0},
    {Primitive::gather, "gather", 2, 1, any, 2, inlinable, 0b001},
    {Primitive::scatter, "scatter", 3, 2, any, 0, 0, 0b110},
    {Primitive::reduce, "reduce", 1, 1, any, 1, computes},
    {Primitive::scan, "scan", 1, 1, numbers, 0, computes, 0b001},
    {Primitive::argsort, "argsort", 1, 2, ordered, 0, computes, 0b001},
    {Primitive::matmul, "matmul", 2, 0, numbers, 0, computes, 0b011},
    {Primitive::lapack, "lapack", -1, 6, floats, 0, computes, 0b111},
    {Primitive::cast, "cast", 1, 2, any, 1, elementwise | computes},
    {Primitive::bitcast, "bitcast", 1, 1, reals, 0, elementwise},
    {Primitive::require, "require", 2, 2, integers, 1, elementwise | computes},
    {Primitive::select, "select", 3, 0, any, 1, elementwise | computes},
    {Primitive::add, "add", 2, 0, numbers, 1, arithmetic | commutative},
    {Primitive::sub, "sub", 2, 0, numbers, 1, arithmetic},
    {Primitive::mul, "mul", 2, 0, numbers, 1, arithmetic | commutative},
    {Primitive::div, "div", 2, 0, numbers, 8, arithmetic},
    {Primitive::rem, "rem", 2, 0, reals, 40, arithmetic},
    {Primitive::fma, "fma", 3, 0, floats, 1, arithmetic},
    {Primitive::neg, "neg", 1, 0, numbers, 1, arithmetic},
    {Primitive::abs, "abs", 1, 0, reals, 1, arithmetic},
    {Primitive::min, "min", 2, 0, ordered, 2, arithmetic},
    {Primitive::max, "max", 2, 0, ordered, 2, arithmetic},
    {Primitive::copysign, "copysign", 2, 0, floats, 2, arithmetic},
    {Primitive::sqrt, "sqrt", 1, 0, floats, 8, arithmetic},
    {Primitive::floor, "floor", 1, 0, floats, 1, arithmetic},
    {Primitive::round, "round", 1, 0, floats, 1, arithmetic},
    {Primitive::eq, "eq", 2, 0, any, 1, arithmetic | comparison},
    {Primitive::lt, "lt", 2, 0, ordered, 1, arithmetic | comparison},
    {Primitive::le, "le", 2, 0, ordered, 1, arithmetic | comparison},
    {Primitive::bit_and, "and", 2, 0, bitwise, 1, arithmetic},
    {Primitive::bit_or, "or", 2, 0, bitwise, 1, arithmetic},
    {Primitive::bit_xor, "xor", 2, 0, bitwise, 1, arithmetic},
    {Primitive::shl, "shl", 2, 0, integers, 1, arithmetic},
    {Primitive::shr, "shr", 2, 0, integers, 1, arithmetic},
    {Primitive::exp, "exp", 1, 0, floats, 16, arithmetic | transcendental},
    {Primitive::expm1, "expm1", 1, 0, floats, 24, arithmetic | transcendental},
    {Primitive::log, "log", 1, 0, floats, 24, arithmetic | transcendental},
    {Primitive::log1p, "log1p", 1, 0, floats, 24, arithmetic | transcendental},
    {Primitive::sin, "sin", 1, 0, floats, 40, arithmetic | transcendental},
    {Primitive::cos, "cos", 1, 0, floats, 40, arithmetic | transcendental},
    {Primitive::tanh, "tanh", 1, 0, floats, 32, arithmetic | transcendental},
    {Primitive::erf, "erf", 1, 0, floats, 32, arithmetic | transcendental},
    {Primitive::erfc, "erfc", 1, 0, floats, 40, arithmetic | transcendental},
    {Primitive::pow, "pow", 2, 0, reals, 64, arithmetic | transcendental},
    {Primitive::atan2, "atan2", 2, 0, floats, 64, arithmetic | transcendental},
    {Primitive::real, "real", 1, 0, complexes, 0, arithmetic},
    {Primitive::imag, "imag", 1, 0, complexes, 0, arithmetic},
    {Primitive::complex, "complex", 2, 0, floats, 0, arithmetic},
});

}  // namespace primitive_table

inline constexpr int primitive_count = primitive_table::rows.size();

constexpr const primitive_table::Row& row_of(Primitive primitive) {
  return primitive_table::rows[static_cast<int>(primitive)];
}

constexpr bool has_trait(Primitive primitive, primitive_table::Trait trait) {
  return (row_of(primitive).traits & trait) == trait;
}

constexpr bool is_inlinable(Primitive primitive) { return has_trait(primitive, primitive_table::inlinable); }
constexpr bool is_view(Primitive primitive) { return has_trait(primitive, primitive_table::view); }
constexpr bool is_elementwise(Primitive primitive) { return has_trait(primitive, primitive_table::elementwise); }
constexpr bool is_arithmetic(Primitive primitive) { return has_trait(primitive, primitive_table::arithmetic); }
constexpr bool is_commutative(Primitive primitive) { return has_trait(primitive, primitive_table::commutative); }
constexpr bool is_comparison(Primitive primitive) { return has_trait(primitive, primitive_table::comparison); }
constexpr bool is_transcendental(Primitive primitive) { return has_trait(primitive, primitive_table::transcendental); }
constexpr int cost_of(Primitive primitive) { return row_of(primitive).cost; }

std::string_view name_of(Primitive primitive);
std::string_view name_of(Reduction reduction);

/// The primitive that joins two partial results, and the result over no elements.
Primitive combiner_of(Reduction reduction);
Bits identity_of(Reduction reduction, DType dtype);

/// The `index`th list of `rank` values in `attributes`.
inline Dims dims_in(Attributes attributes, int index, int rank) {
  return Dims(attributes.subspan(std::size_t{1} * index * rank, rank));
}

/// The type of a primitive's result. Throws if the operands or attributes break its rules.
ValueType infer_type(Primitive primitive, std::span<const ValueType> operands, Attributes attributes);

/// Where a view's elements lie, given where its operand's do. Only a reshape can have no such layout.
std::optional<Layout> view_layout(Primitive view, Attributes attributes, const Layout& operand);

}  // namespace onefold
