#pragma once

#include "runtime/backend.h"

namespace onefold {

/// Whether this build has a library for matrix products of `dtype`.
bool has_matmul_library(DType dtype);

/// Whole items of a batch share out better than parts of one, if there are enough to balance.
inline bool shares_whole_items(std::int64_t count, int threads) {
  return count % threads == 0 || count >= 4L * threads;
}

std::unique_ptr<Executable> compile_matmul(const Matmul& matmul);

}  // namespace onefold
