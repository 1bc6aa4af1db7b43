#pragma once

#include "backends/cpu/sorting/kernels.h"

namespace onefold::x86 {

extern const sorting::Kernels avx2_sorting, avx512_sorting;

}  // namespace onefold::x86
