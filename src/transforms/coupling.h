#pragma once

#include <string_view>

#include "transforms/operator_state.h"

namespace onefold {

/// Declares that one result of a built-in operator scales its others, as singular values do their vectors. Where it is
/// 0, all their gradients can be 0 although the loss uses them. So the tape finds out which of its elements it uses.
///
/// Each is a static object, and stands for the operator of that name.
struct Coupling {
  /// Gives back the `gradient` of another result, or throws. `weights` is like `scales`, with 0 for the unused ones.
  using Check = Tensor (*)(const Tensor& gradient, const Tensor& scales, const Tensor& weights, const Tensor& input);

  Coupling(std::string_view name, std::size_t scales, std::string_view scales_alone, Check check);

  /// Null for most operators.
  static const Coupling* of(const OperatorState& op);

  std::string_view name;
  std::size_t scales;             ///< Which result.
  std::string_view scales_alone;  ///< An operator that gives only that one.
  Check check;
};

}  // namespace onefold
