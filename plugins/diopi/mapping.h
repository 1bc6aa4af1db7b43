#pragma once

#include <span>

#include "invocation.h"

namespace onefold::diopi {

/// One way to do a primitive or a composite with DIOPI's functions. Of several, the first that applies is used.
struct Mapping {
  OnefoldOp op;
  const char* composite;
  const char* function;  ///< The one that does the work. `run` may call others around it.
  std::uint64_t dtypes;  ///< The values of `dtype_of` for which DIOPI's meaning is Onefold's.
  void (*run)(Invocation& call);
  OnefoldReason (*screen)(const OnefoldCall& call) = nullptr;
};

std::span<const Mapping> primitive_mappings();
std::span<const Mapping> composite_mappings();

/// The shape of an operand of arithmetic or a compare, in the rank of the result.
Shape aligned_shape(const OnefoldCall& call, const OnefoldTensor* x);
/// The axes that `vector_norm` reduces.
Shape norm_axes(const OnefoldCall& call);

}  // namespace onefold::diopi
