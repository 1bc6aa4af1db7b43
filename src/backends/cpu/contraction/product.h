#pragma once

#include "backends/cpu/contraction/tiles.h"
#include "runtime/backend.h"

namespace onefold::contraction {

/// The product without a library, of float32, float64 or bfloat16. The last needs an even length to sum over. `path` is
/// the name to report.
std::unique_ptr<Executable> compile_product(const Matmul& matmul, const Tiles& tiles, std::string_view path);

}  // namespace onefold::contraction
