#pragma once

#include <cstdint>
#include <string_view>

#include "onefold/ops/compare.h"
#include "onefold/ops/logic.h"
#include "ops/support/promotion.h"

namespace onefold::ops {

/// The integer lengths of sequences, as int64, which the kernel requires to be in [0, longest].
inline Tensor checked_lengths(std::string_view name, const Tensor& lengths, const Dims& shape, std::int64_t longest) {
  check(is_integer(lengths.dtype()), ErrorKind::dtype, name, " must be integers, got ", lengths.dtype());
  check(lengths.shape() == shape, ErrorKind::shape, name, " must have shape ", shape, ", got ", lengths.shape());
  const Tensor wide = primitive::cast(lengths, DType::int64);
  return primitive::require(wide, (wide >= 0) & (wide <= longest), Requirement::length_in_range, longest);
}

}  // namespace onefold::ops
