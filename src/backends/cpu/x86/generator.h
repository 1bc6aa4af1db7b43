#pragma once

#include <span>

#include "backends/cpu/x86/compile.h"

namespace onefold::x86 {

/// Writes a position-independent `void(const Tile*)` into `buffer`, and returns its size, or 0 if it does not fit.
std::size_t generate(const Program& program, Isa isa, std::span<std::byte> buffer);

}  // namespace onefold::x86
