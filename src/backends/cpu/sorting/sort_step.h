#pragma once

#include "backends/cpu/sorting/kernels.h"
#include "runtime/backend.h"

namespace onefold::sorting {

/// A sort along the last axis of both operands. The result's other axes lie as those of a row-major tensor.
struct Sort {
  DType dtype;
  bool descending;
  bool gives_positions;  ///< Their result may be shorter than the source, and then gets the first ones.
  Operand source, result;
};

/// It is reported as `step`, on `path`.
std::unique_ptr<Executable> compile_sort(const Sort& sort, const Kernels& kernels, const Step& step,
                                         std::string_view path);

}  // namespace onefold::sorting
