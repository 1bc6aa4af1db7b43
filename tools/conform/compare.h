#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "onefold/tensor.h"

namespace onefold::conform {

enum class FaultKind : std::uint8_t { value, unwritten, overrun, operand_changed, zero_dim, type, error, missed_error };

struct Fault {
  FaultKind kind;
  std::string detail;
};

/// A float may err by `ulps` of (its size + its floor), in the precision that its dtype computes in. A half type may
/// then round to a neighbour.
struct Tolerance {
  double ulps = 0;
  bool either_zero = false;
  Tensor floor = 0.0;  ///< One number, or one for each element.
};

/// Both are row-major and on the host, with one shape and dtype.
std::optional<Fault> compare(const Tensor& got, const Tensor& want, const Tolerance& tolerance);

/// The largest finite magnitude in `x`, or 1 if that is more.
double largest_or_one(const Tensor& x);

}  // namespace onefold::conform
