#pragma once

#include "runtime/backend.h"

namespace onefold {

/// Whether this build has a library for matrix products of `dtype`.
bool has_matmul_library(DType dtype);

std::unique_ptr<Executable> compile_matmul(const Matmul& matmul);

}  // namespace onefold
