// What `help`, `inspect` and the type stubs show of an operator.
#pragma once

#include <string>

#include "methods.h"

namespace onefold::python {

// `method` is null for the function.

/// "def relu(x: TensorLike, *, out: Tensor | None = None) -> Tensor".
std::string signature_of(const Callee& callee, const Method* method);
/// The contract, with names as Python spells them.
std::string docstring_of(const Callee& callee, const Method* method);
/// The function's whole entry in a type stub.
std::string stub_of(const Callee& callee, const Method* method);

}  // namespace onefold::python
