// Routines whose operands are vectors.
#pragma once

#include "backends/cpu/sorting/rows.h"

namespace onefold::sorting {

/// Fills a dense result with the positions at which a row of bools is true, and then with -1.
void find_true(const Row& mask, std::int64_t* result, std::int64_t size);

/// Writes a dense bool for each query: whether it equals one of `members`. `order` must merge equals.
void find_among(const Order& order, const Row& queries, const Row& members, std::uint8_t* result);

}  // namespace onefold::sorting
