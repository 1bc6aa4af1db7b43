#include "elements.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace onefold::diopi {
namespace {

static_assert(std::endian::native == std::endian::little && std::numeric_limits<Value>::digits >= 64);

using Bits = std::uint64_t;

Bits sign_bit(int dtype) { return Bits{1} << (8 * width_of(code_of(dtype)) - 1); }
Bits infinity_of(int dtype) { return sign_bit(dtype) - (Bits{1} << format_of(dtype).fraction_bits); }

Value magnitude_of(Bits bits, int dtype) {
  if (bits >= infinity_of(dtype)) return bits == infinity_of(dtype) ? HUGE_VALL : NAN;
  const auto [fraction_bits, least_exponent] = format_of(dtype);
  const Bits doublings = std::max<Bits>(bits >> fraction_bits, 1) - 1;
  return std::ldexp(static_cast<Value>(bits - (doublings << fraction_bits)),
                    static_cast<int>(doublings) + least_exponent - fraction_bits);
}

Bits bits_of(Value magnitude, int dtype) {
  const auto [fraction_bits, least_exponent] = format_of(dtype);
  if (std::isnan(magnitude)) return infinity_of(dtype) | Bits{1} << (fraction_bits - 1);
  const int exponent = std::max(std::ilogb(magnitude), least_exponent);
  if (exponent > 1 - least_exponent) return infinity_of(dtype);
  // The leading bit of the significand carries into the exponent's field.
  const auto significand = static_cast<Bits>(std::nearbyint(std::ldexp(magnitude, fraction_bits - exponent)));
  return (static_cast<Bits>(exponent - least_exponent) << fraction_bits) + significand;
}

}  // namespace

FloatFormat format_of(int dtype) {
  if (dtype == ONEFOLD_FLOAT16) return {10, -14};
  if (dtype == ONEFOLD_BFLOAT16) return {7, -126};
  return dtype == ONEFOLD_FLOAT32 ? FloatFormat{23, -126} : FloatFormat{52, -1022};
}

Value read_element(const void* place, int dtype) {
  Bits bits = 0;
  std::memcpy(&bits, place, width_of(code_of(dtype)));
  const Bits sign = bits & sign_bit(dtype);
  if (is_floating(dtype)) return (sign != 0 ? -1 : 1) * magnitude_of(bits - sign, dtype);
  return is_among(dtype, signed_integers) ? static_cast<Value>(bits - sign) - sign : bits;
}

void write_element(void* place, int dtype, Value value) {
  Bits bits = 0;
  if (is_floating(dtype)) {
    bits = bits_of(std::abs(value), dtype) | (std::signbit(value) ? sign_bit(dtype) : 0);
  } else {
    bits = dtype == ONEFOLD_BOOL ? value != 0 : static_cast<Int>(value);
  }
  std::memcpy(place, &bits, width_of(code_of(dtype)));
}

Value stored(Value value, int dtype) {
  Bits bits = 0;
  write_element(&bits, dtype, value);
  return read_element(&bits, dtype);
}

std::byte* address_in(const OnefoldTensor* x, Int number) {
  Int offset = 0;
  for (int axis = x->rank - 1; axis >= 0; --axis) {
    offset += number % x->shape[axis] * x->strides[axis];
    number /= x->shape[axis];
  }
  return static_cast<std::byte*>(x->data) + offset * width_of(x);
}

}  // namespace onefold::diopi
