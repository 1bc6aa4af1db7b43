#pragma once

#include "backends/cpu/transposition.h"

namespace onefold::x86 {

/// A `Transposer` that needs AVX2.
void transpose_words(const Transposition& block, int word_bytes);

}  // namespace onefold::x86
