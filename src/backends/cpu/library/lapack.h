#pragma once

#include "runtime/backend.h"

namespace onefold {

/// Throws in a build without LAPACK.
std::unique_ptr<Executable> compile_lapack(const Lapack& step);

}  // namespace onefold
