#pragma once

#include "backends/cpu/sorting/kernels.h"

namespace onefold::sorting {

/// Sorts in place, in O(n log n) time at worst.
void sort_words(const Kernels& kernels, std::int32_t* words, std::int64_t count);
void sort_words(const Kernels& kernels, std::int64_t* words, std::int64_t count);

/// Whether the library behind `sort_words` may use AVX-512, in the whole process. At first it may.
void allow_avx512(bool allowed);

}  // namespace onefold::sorting
