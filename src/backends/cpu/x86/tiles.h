#pragma once

#include "backends/cpu/contraction/tiles.h"

namespace onefold::x86 {

using contraction::Tiles;

extern const Tiles avx2_float32_tiles, avx2_float64_tiles;
extern const Tiles avx512_float32_tiles, avx512_float64_tiles, avx512_bfloat16_tiles;

}  // namespace onefold::x86
