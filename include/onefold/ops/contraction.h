// Contractions
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>

#include "onefold/tensor.h"

namespace onefold {

/// The last `count` axes of one tensor with the first of another, or a list of axes for each.
struct PairedAxes {
  template <std::integral Count>
  PairedAxes(Count count) : count(count) {}
  PairedAxes(const Dims& first, const Dims& second) : first(first), second(second) {}

  std::optional<std::int64_t> count;
  Dims first, second;
};

// The operands are promoted, and never conjugated. Integers keep their dtype, and wrap.

/// Sums the products over pairs of axes, which must have equal sizes. `axes` is a count, for the last axes of `x1` with
/// the first of `x2`, or a list of axes for each. The other axes of `x1` come before those of `x2`.
Tensor tensordot(const Tensor& x1, const Tensor& x2, /*keywords*/ const PairedAxes& axes = 2, Out out = {});

/// Einstein summation, such as "bij,bjk->bik". Each letter labels an axis, and `...` stands for any number, aligned at
/// the right. A label that repeats in an operand takes its diagonal, and one that the output lacks is summed over.
/// Between operands, a size of 1 broadcasts. Without "->", the output is `...` and then the labels that occur once, in
/// ASCII order.
///
/// The operands are multiplied two at a time, starting with the pair that shrinks most.
Tensor einsum(std::string_view equation, const Tensors& operands, Out out = {});

}  // namespace onefold
