#pragma once

#include <optional>
#include <vector>

#include "graph/dag.h"
#include "transforms/origin.h"

namespace onefold {

/// Where a graph's call takes one of its results from. A plan gives new memory, so views are taken after it has run.
struct ResultSource {
  int argument = absent;
  int output = absent;           ///< If it is not from an argument.
  std::vector<Node> views;       ///< The primitives to apply, in order.
  std::optional<Region> region;  ///< Set if they come from one subscript, so that a write can go through the result.

  Tensor take(std::span<const Tensor> arguments, std::span<const Tensor> outputs) const;
};

/// The first outputs of `dag` are `results`. This removes those that need no memory of their own: the arguments that
/// were `written`, and with `keeps_views`, whatever shares memory with an argument or another result. If it removes
/// none, and nothing was written, it returns nothing.
std::vector<ResultSource> find_result_sources(Dag& dag, const Tensors& results, const Tensors& stand_ins,
                                              const std::vector<int>& written, bool keeps_views);

}  // namespace onefold
