#pragma once

#include "backends/cpu/sorting/rows.h"

namespace onefold::sorting {

/// The first `wanted` of the positions that sort a row. Unless that is a large share, it sorts only a few more.
void select_positions(const Order& order, const Row& source, std::int64_t wanted, std::int64_t* result, int threads);

}  // namespace onefold::sorting
