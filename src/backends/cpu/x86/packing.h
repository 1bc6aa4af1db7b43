#pragma once

#include "backends/cpu/contraction/tiles.h"

namespace onefold::x86 {

extern const contraction::Packers avx2_packers, avx512_packers;
extern const contraction::PairRoutines avx512_pairs;

}  // namespace onefold::x86
