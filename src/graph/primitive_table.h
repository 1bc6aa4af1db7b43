#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "core/element.h"
#include "core/tensor_state.h"
#include "onefold/operator.h"
#include "onefold/primitives.h"

// The attributes of each primitive:
//   constant {bits}            iota {length, dtype}       reshape, broadcast {shape...}    permute {order...}
//   slice {start..., step..., shape...}                   overwrite {start..., step...}    concat, gather {axis}
//   scatter {axis, mode}       reduce {reduction, axes...}    scan {axis}    argsort {axis, descending}
//   cast {dtype, mode}         bitcast {dtype}            require {requirement, bound}
//   window {axis, size, step, dilation}                   lapack {routine, result_length, flags...}
//   matmul {}, or {result dtype} inside the compiler

namespace onefold {

inline constexpr int primitive_count = static_cast<int>(Primitive::complex) + 1;

std::string_view name_of(Primitive primitive);
std::string_view name_of(Reduction reduction);

constexpr bool is_view(Primitive primitive) {
  return primitive >= Primitive::reshape && primitive <= Primitive::stop_gradient;
}
constexpr bool is_elementwise(Primitive primitive) { return primitive >= Primitive::cast; }
constexpr bool is_comparison(Primitive primitive) { return primitive >= Primitive::eq && primitive <= Primitive::le; }

/// Roughly how many additions one element of an elementwise primitive costs.
int cost_of(Primitive primitive);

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
