#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "onefold/tensor.h"

namespace onefold::ops {

/// A label for each axis. A letter is its character's code, and the axes of an ellipsis count up to -1.
struct Subscripts {
  std::vector<Dims> inputs;
  Dims output;
};

/// Reads the equation of `einsum`, and throws unless the operands' shapes fit it.
Subscripts parse_subscripts(std::string_view equation, std::span<const Tensor> operands);

}  // namespace onefold::ops
