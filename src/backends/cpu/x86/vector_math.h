#pragma once

#include "core/element.h"
#include "onefold/primitives.h"

namespace onefold::x86 {

/// SLEEF's version of a math primitive, or null. It needs AVX2, and reads and writes whole 32-byte vectors.
/// Its `out` is not one of its operands.
TileFunction vector_math(Primitive primitive, DType dtype);

}  // namespace onefold::x86
