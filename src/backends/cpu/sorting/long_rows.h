// Rows that are sorted one at a time, on some threads. Each result is dense, and a long one is sorted where it lies.
#pragma once

#include "backends/cpu/sorting/rows.h"

namespace onefold::sorting {

void sort_values(const Order& order, const Row& source, std::byte* result, int threads);
void sort_positions(const Order& order, const Row& source, std::int64_t* result, int threads);

}  // namespace onefold::sorting
