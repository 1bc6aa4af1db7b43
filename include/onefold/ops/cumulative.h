#pragma once

#include <cstdint>
#include <optional>

#include "onefold/tensor.h"

namespace onefold {

/// The running sums along `axis`, which only a tensor of at most one axis may leave out. `include_initial` puts a 0
/// first. Dtypes and accumulation are as for `sum`. A 0-D tensor counts as a line of one element, and stays 0-D unless
/// it gains that 0.
Tensor cumulative_sum(const Tensor& x, std::optional<std::int64_t> axis = std::nullopt,
                      std::optional<DType> dtype = std::nullopt, bool include_initial = false, Out out = {});

}  // namespace onefold
