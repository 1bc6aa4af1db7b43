#pragma once

#include "../arguments.h"

namespace onefold::python {

/// Any plain integer, NumPy's too, is a host number here, which a trace can read.
struct Counts {
  Tensor tensor;
};

template <>
struct Conversion<Counts> {
  static constexpr auto name = Conversion<Tensor>::name;
  static Counts from(nb::handle object, Siblings siblings) {
    if (is_numpy_scalar(object) && PyIndex_Check(object.ptr()) != 0) return {Conversion<std::int64_t>::from(object)};
    return {to_operand(object, siblings)};
  }
};

}  // namespace onefold::python
