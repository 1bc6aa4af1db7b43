#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <type_traits>

#include "onefold/dtype.h"

namespace onefold {

/// A 16-bit float as it is stored. It has no arithmetic: kernels compute in float32.
template <int MantissaBits>
struct Half {
  std::uint16_t bits;
};
using Float16 = Half<10>;
using BFloat16 = Half<7>;

/// Calls `visitor(std::type_identity<T>())` with the C++ type of `dtype`.
template <class Visitor>
auto visit_dtype(DType dtype, const Visitor& visitor) {
  switch (dtype) {
    case DType::bool_: return visitor(std::type_identity<bool>());
    case DType::int8: return visitor(std::type_identity<std::int8_t>());
    case DType::int16: return visitor(std::type_identity<std::int16_t>());
    case DType::int32: return visitor(std::type_identity<std::int32_t>());
    case DType::int64: return visitor(std::type_identity<std::int64_t>());
    case DType::uint8: return visitor(std::type_identity<std::uint8_t>());
    case DType::uint16: return visitor(std::type_identity<std::uint16_t>());
    case DType::uint32: return visitor(std::type_identity<std::uint32_t>());
    case DType::uint64: return visitor(std::type_identity<std::uint64_t>());
    case DType::float16: return visitor(std::type_identity<Float16>());
    case DType::bfloat16: return visitor(std::type_identity<BFloat16>());
    case DType::float32: return visitor(std::type_identity<float>());
    case DType::float64: return visitor(std::type_identity<double>());
    case DType::complex64:
    case DType::complex128: break;
  }
  throw std::logic_error("onefold: a complex number is two elements here");
}

/// Calls `visitor` with the unsigned type as wide as `dtype`, for work that only moves bits.
template <class Visitor>
auto visit_width(DType dtype, const Visitor& visitor) {
  switch (size_of(dtype)) {
    case 1: return visitor(std::type_identity<std::uint8_t>());
    case 2: return visitor(std::type_identity<std::uint16_t>());
    case 4: return visitor(std::type_identity<std::uint32_t>());
    default: return visitor(std::type_identity<std::uint64_t>());
  }
}

/// Computes `count` adjacent elements from up to three runs of operands. `out` may be one of them.
using TileFunction = void (*)(void* out, const void* a, const void* b, const void* c, std::int64_t count);

/// The meaning of `Primitive::cast`, between real dtypes.
TileFunction converter(DType from, DType to);

/// Throws if the cast would drop an imaginary part.
void check_conversion(DType from, DType to);
/// Converts `count` adjacent elements, between any dtypes that `check_conversion` allows.
void convert_elements(std::byte* out, DType to, const std::byte* in, DType from, std::int64_t count);

/// One element of any real dtype, in the low bytes.
using Bits = std::uint64_t;

Bits convert_bits(Bits value, DType from, DType to);
Bits bits_of(double value, DType dtype);

/// Copies `count` elements between strided runs. Strides are in bytes.
void copy_elements(void* to, std::int64_t to_stride, const void* from, std::int64_t from_stride, std::int64_t count,
                   DType dtype);

}  // namespace onefold
