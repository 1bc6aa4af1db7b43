#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "entries.h"
#include "guarded.h"

namespace onefold::conform {

enum class Data : std::uint8_t {
  ordinary,
  stretched,  ///< The last operand has one axis, and broadcasts.
  number,     ///< The last operand is a host number.
  special,    ///< Zeros, infinities, NaN, ties of rounding, and the ends of an integer dtype.
  extreme,    ///< The ends of a floating dtype's range.
  refused,    ///< One value is an error, which the device must report.
};

enum class Destination : std::uint8_t { guarded, allocated, in_place };

/// One situation, in which every operator is tried in every dtype.
struct Case {
  std::string_view name;
  Dims shape = {3, 5, 14};
  Layout operands = Layout::contiguous;
  Layout out = Layout::contiguous;
  Destination destination = Destination::guarded;
  Data data = Data::ordinary;
  int order = 0;  ///< Of the derivative.
};

const std::vector<Case>& cases();

/// One check.
struct Trial {
  const Entry* entry;
  DType dtype;
  Case situation;
};

/// False where the trial would only repeat another. The CPU may still refuse one that applies.
bool applies(const Trial& trial);

/// The operands, on the host. They depend on the trial alone, so a failure repeats when it is run by itself.
Tensors draw_operands(const Trial& trial);

/// A gradient to pull back through `value`.
Tensor draw_weights(const Tensor& value);

}  // namespace onefold::conform
