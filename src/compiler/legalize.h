#pragma once

#include "graph/dag.h"

namespace onefold {

class Vendor;

/// What a back end can do, where that changes the graph that it is given.
struct Capabilities {
  bool fused_multiply_add = false;
  bool float32_matmul = false;
  bool float64_matmul = false;
  bool bfloat16_matmul = false;  ///< Over an even length, to a float32 result.
  bool float64 = true;           ///< Long sums may be widened to it.
  bool widens_scatter = false;   ///< Its scatter does so by itself, past `longest_serial_sum`.
  bool whole_scatter = false;    ///< Its scatter takes unchecked indices and a base, and so may fail half done.
  bool accumulates = false;      ///< A kernel that reduces its rows may `accumulate` too.
  bool stripes = false;          ///< Its products are as fast in small pieces, and so may run `in_stripes`.
  int most_vectors = 1;          ///< Up to this many rows times a large matrix are faster as reductions.
  const Vendor* vendor = nullptr;
};

/// Inlines each composite of `call` that no vendor takes whole, and leaves a simplified graph in which
/// - half types are only moved and cast,
/// - indices are checked and not negative, but for those of a `whole_scatter`,
/// - matrix products that no library takes are sums of products.
/// `call.name` takes the blame for what fails. `output_dtypes` are what the outputs are cast to.
Dag legalize(const std::shared_ptr<const Callee>& call, std::span<const DType> output_dtypes,
             const Capabilities& capabilities);

}  // namespace onefold
