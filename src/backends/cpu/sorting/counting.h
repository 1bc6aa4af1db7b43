// Counting sorts, for a row of narrow elements. The results are dense.
#pragma once

#include "backends/cpu/sorting/rows.h"

namespace onefold::sorting {

bool suits_counting(const Order& order, std::int64_t length);

/// Returns what `WordKernels::encode` does.
bool count_values(const Order& order, const Row& source, std::byte* result, int threads);
void count_positions(const Order& order, const Row& source, std::int64_t* result, int threads);

}  // namespace onefold::sorting
