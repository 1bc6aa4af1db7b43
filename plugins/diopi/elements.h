// Single elements in the host's memory, of any dtype that a vendor's library is given.
#pragma once

#include "operands.h"

namespace onefold::diopi {

/// It holds every int64 and every float64 exactly.
using Value = long double;

struct FloatFormat {
  int fraction_bits;
  int least_exponent;  ///< Of a normal number.
};

inline bool is_floating(int dtype) { return dtype >= ONEFOLD_FLOAT16; }
inline Int width_of(const OnefoldTensor* x) { return width_of(code_of(x->dtype)); }
FloatFormat format_of(int dtype);

Value read_element(const void* place, int dtype);
/// A float is rounded once, and an integer wraps.
void write_element(void* place, int dtype, Value value);
/// What an element of the dtype holds once `value` is written to it.
Value stored(Value value, int dtype);

/// Of the element that has this number in row-major order.
std::byte* address_in(const OnefoldTensor* x, Int number);
inline Value element(const OnefoldTensor* x, Int number) { return read_element(address_in(x, number), x->dtype); }

}  // namespace onefold::diopi
