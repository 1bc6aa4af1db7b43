#pragma once

#include <array>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

namespace onefold {

enum class DType : std::uint8_t {
  bool_,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
};

/// Those that a back end computes in. The compiler turns a complex value into two real ones.
inline constexpr std::array real_dtypes{DType::bool_,    DType::int8,    DType::int16,  DType::int32,  DType::int64,
                                        DType::uint8,    DType::uint16,  DType::uint32, DType::uint64, DType::float16,
                                        DType::bfloat16, DType::float32, DType::float64};

inline constexpr std::array all_dtypes{DType::bool_,   DType::int8,      DType::int16,     DType::int32,
                                       DType::int64,   DType::uint8,     DType::uint16,    DType::uint32,
                                       DType::uint64,  DType::float16,   DType::bfloat16,  DType::float32,
                                       DType::float64, DType::complex64, DType::complex128};

/// In the order of promotion.
enum class DTypeKind : std::uint8_t { boolean, integer, floating, complex };

/// Real floating-point.
constexpr bool is_floating(DType dtype) { return dtype >= DType::float16 && dtype <= DType::float64; }
constexpr bool is_complex(DType dtype) { return dtype >= DType::complex64; }
constexpr bool is_inexact(DType dtype) { return is_floating(dtype) || is_complex(dtype); }
constexpr bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }
constexpr bool is_integer(DType dtype) { return dtype >= DType::int8 && dtype <= DType::uint64; }
constexpr bool is_unsigned(DType dtype) { return dtype >= DType::uint8 && dtype <= DType::uint64; }

/// The dtype of a complex number's parts. Any other dtype is its own.
constexpr DType real_dtype(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::complex64 ? DType::float32 : DType::float64;
}

/// complex128 for float64 and itself, and otherwise complex64.
constexpr DType complex_dtype(DType dtype) {
  return real_dtype(dtype) == DType::float64 ? DType::complex128 : DType::complex64;
}

constexpr DTypeKind kind_of(DType dtype) {
  if (is_complex(dtype)) return DTypeKind::complex;
  if (is_floating(dtype)) return DTypeKind::floating;
  return is_integer(dtype) ? DTypeKind::integer : DTypeKind::boolean;
}

/// Bytes per element.
constexpr int size_of(DType dtype) {
  constexpr std::array<std::uint8_t, all_dtypes.size()> sizes{1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
  return sizes[static_cast<int>(dtype)];
}

/// bool, int64, float32 or complex64.
constexpr DType default_dtype(DTypeKind kind) {
  if (kind == DTypeKind::complex) return DType::complex64;
  if (kind == DTypeKind::floating) return DType::float32;
  return kind == DTypeKind::integer ? DType::int64 : DType::bool_;
}

template <class T>
requires std::is_arithmetic_v<T>
constexpr DType dtype_of() {
  static_assert(sizeof(T) <= 8, "no dtype is this wide");
  for (const DType dtype : real_dtypes) {
    const bool same_kind = std::is_floating_point_v<T> ? is_floating(dtype)
                           : std::is_same_v<T, bool>   ? dtype == DType::bool_
                                                     : is_integer(dtype) && is_unsigned(dtype) == std::is_unsigned_v<T>;
    if (same_kind && size_of(dtype) == sizeof(T)) return dtype;
  }
  return DType::bool_;
}

/// `std::complex<float>` or `std::complex<double>`, known by its form so that only its users include <complex>.
template <class T>
concept ComplexNumber = std::is_floating_point_v<typename T::value_type> && requires(const T& z) {
  T(z.real(), z.imag());
};

/// A C++ type that has a dtype.
template <class T>
concept Element = std::is_arithmetic_v<T> || ComplexNumber<T>;

template <ComplexNumber T>
constexpr DType dtype_of() {
  return complex_dtype(dtype_of<typename T::value_type>());
}

/// The higher kind wins, and within a kind the narrowest type that holds both. uint64 with a signed integer is an
/// error.
DType promote_types(DType a, DType b);

std::string_view name_of(DType dtype);
std::ostream& operator<<(std::ostream& stream, DType dtype);

}  // namespace onefold
