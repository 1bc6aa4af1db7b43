#pragma once

#include "backends/cpu/x86/jit.h"
#include "runtime/backend.h"

namespace onefold::x86 {

/// Whether `compile_product` takes operands of this dtype. bfloat16 also needs an even length to sum over.
bool multiplies(DType dtype, Isa isa);

/// The product without a library. `path` is the name to report.
std::unique_ptr<Executable> compile_product(const Matmul& matmul, Isa isa, std::string_view path);

}  // namespace onefold::x86
