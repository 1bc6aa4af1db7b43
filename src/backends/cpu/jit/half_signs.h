#pragma once

#include "compiler/ir/program.h"

namespace onefold::jit {

/// Where a half type goes to float32 and back only for a change of sign, changes its sign bit instead.
Program change_half_signs_in_place(const Program& program);

}  // namespace onefold::jit
