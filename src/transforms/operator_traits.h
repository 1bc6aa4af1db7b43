// What the transforms know of particular built-in operators.
#pragma once

#include <string_view>

#include "transforms/operator_state.h"

namespace onefold {

struct OperatorTraits {
  bool is_python_operator = false;   ///< Python's own numbers have it, as `+` or `abs()`.
  bool python_needs_finite = false;  ///< Python raises where IEEE 754 gives an infinity or NaN.
  bool passes_on_unused = false;     ///< An operand's element counts as used only if that of the result is.
};

/// All false for most built-in operators, and for every other one.
OperatorTraits traits_of(const OperatorState& op);

/// The name of a built-in operator, whether or not it is under `vmap`. "?" for a user's operator that borrows one.
std::string_view built_in_name(const OperatorState& op);

}  // namespace onefold
