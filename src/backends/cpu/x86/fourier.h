#pragma once

#include "backends/cpu/fourier/kernels.h"

namespace onefold::x86 {

extern const fourier::KernelSet avx2_fourier, avx512_fourier;

}  // namespace onefold::x86
