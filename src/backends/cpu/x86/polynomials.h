#pragma once

#include "compiler/program.h"

namespace onefold::x86 {

/// Replaces exp, log, log1p, tanh, erf, erfc and float32 pow by arithmetic. It relies on a true fused multiply-add.
Program inline_polynomials(const Program& program);

}  // namespace onefold::x86
