#pragma once

#include "backends/cpu/contraction/tiles.h"

namespace onefold::x86 {

extern const contraction::Packers avx2_packers, avx512_packers;

/// `InstructionSet::lowest_exponent`, on AVX-512.
int lowest_bfloat16_exponent(const std::byte* from, std::int64_t stride, std::int64_t lines, std::int64_t words);

}  // namespace onefold::x86
