#pragma once

#include "compiler/program.h"

namespace onefold::x86 {

/// Replaces float32 exp, log, log1p, tanh, erf, erfc and pow by arithmetic. It relies on a true fused multiply-add.
Program inline_polynomials(const Program& program);

}  // namespace onefold::x86
