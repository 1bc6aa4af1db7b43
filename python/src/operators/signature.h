// What `help`, `inspect` and the type stubs show of an operator.
#pragma once

#include <string>

#include "callee.h"

namespace onefold::python {

/// "def relu(x: TensorLike, *, out: Tensor | None = None) -> Tensor".
std::string signature_of(const Callee& callee);
/// The contract, with names as Python spells them.
std::string docstring_of(const registry::OperatorInfo& info);
/// The function's whole entry in a type stub.
std::string stub_of(const Callee& callee);

}  // namespace onefold::python
