#pragma once

#include "compiler/ir/program.h"

namespace onefold::jit {

/// Replaces the quotients and remainders of integers by products with a floating-point reciprocal, which vectors have
/// instructions for. The results are exact. A divisor that is the same along a row is inverted outside its loop.
Program inline_integer_division(const Program& program);

}  // namespace onefold::jit
