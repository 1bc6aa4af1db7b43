#pragma once

#include <cstdint>
#include <string_view>

#include "onefold/tensor.h"

// What operators need whose result's shape depends on data. They read a size on the host, and then call a composite.
namespace onefold::ops {

/// Throws if `data`, which sets the shape of a result, is traced. The message ends with `remedy`.
void check_readable(const Tensor& data, std::string_view remedy);

/// The number of nonzero elements. `remedy` is as for `check_readable`.
std::int64_t count_on_host(const Tensor& mask, std::string_view remedy);
/// The row-major numbers of the first `size` nonzero elements, as int64, and then -1 if there are fewer.
Tensor true_positions(const Tensor& mask, std::int64_t size);

}  // namespace onefold::ops
