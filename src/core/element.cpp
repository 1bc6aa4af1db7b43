#include "core/element.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/widen.h"
#include "core/widest_loop.h"
#include "onefold/error.h"

namespace onefold {
namespace {

static_assert(std::endian::native == std::endian::little, "Bits keeps an element in its low bytes");

template <int MantissaBits>
Half<MantissaBits> narrow(float value) {
  constexpr int dropped = 23 - MantissaBits;
  constexpr std::uint32_t bias = (1U << (14 - MantissaBits)) - 1;
  constexpr std::uint32_t infinity = 0x7fffU >> MantissaBits << MantissaBits;
  const std::uint32_t magnitude = std::bit_cast<std::uint32_t>(value) & 0x7fffffffU;
  const std::uint32_t rebiased = magnitude - ((127 - bias) << 23);
  std::uint32_t bits =
      std::min((rebiased + (1U << (dropped - 1)) - 1 + (rebiased >> dropped & 1)) >> dropped, infinity);
  // Adding 0.5 leaves a float16 subnormal, rounded, in the low bits.
  if (MantissaBits == 10 && std::abs(value) < 0x1p-14F)
    bits = std::bit_cast<std::uint32_t>(std::abs(value) + 0.5F) & 0x7ff;
  if (std::isnan(value)) bits = infinity | 1U << (MantissaBits - 1);
  return {static_cast<std::uint16_t>(bits | (std::bit_cast<std::uint32_t>(value) >> 16 & 0x8000U))};
}

/// An inexact result gets an odd last bit, so that rounding it again to a half type cannot land on a false tie.
template <class T>
float round_to_odd(T value) {
  if constexpr (std::is_same_v<T, double>) {
    const auto nearest = static_cast<float>(value);
    const std::uint32_t toward_zero = std::bit_cast<std::uint32_t>(nearest) - (std::abs(nearest) > std::abs(value));
    return std::bit_cast<float>(toward_zero | (nearest != value));
  } else if constexpr (std::is_integral_v<T> && sizeof(T) >= 4) {
    const bool negative = std::is_signed_v<T> && static_cast<std::int64_t>(value) < 0;
    const std::uint64_t magnitude = negative ? -static_cast<std::uint64_t>(value) : value;
    const int dropped = std::max(0, static_cast<int>(std::bit_width(magnitude)) - 24);
    const std::uint64_t kept = magnitude >> dropped;
    const auto odd = static_cast<float>((kept | (kept << dropped != magnitude)) << dropped);
    return negative ? -odd : odd;
  } else {
    return static_cast<float>(value);
  }
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_class_v<From>) {
    return convert<To>(widen(value));
  } else if constexpr (std::is_class_v<To>) {
    return narrow < std::is_same_v<To, Float16> ? 10 : 7 > (round_to_odd(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return std::isnan(value) ? 0 : static_cast<To>(value);
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse)
  }
}

template <class To, class From>
void convert_run(void* out, const void* a, const void* /*b*/, const void* /*c*/, std::int64_t count) {
  // Borrowed bools may hold any byte.
  using Stored = std::conditional_t<std::is_same_v<From, bool>, std::uint8_t, From>;
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) {
    static_cast<To*>(out)[i] = convert<To>(static_cast<From>(static_cast<const Stored*>(a)[i]));
  }
}

/// It takes its arguments by value: a store of bytes might change captured ones, which would be read again each time.
template <std::size_t Size>
void copy_strided(char* to, std::int64_t to_stride, const char* from, std::int64_t from_stride, std::int64_t count) {
#pragma GCC unroll 4
  for (std::int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_stride, from + i * from_stride, Size);
}

}  // namespace

TileFunction converter(DType from, DType to) {
  return visit_dtype(from, [&]<class From>(std::type_identity<From>) {
    return visit_dtype(to, []<class To>(std::type_identity<To>) -> TileFunction {
      if constexpr (std::is_integral_v<To> || std::is_integral_v<From>) {
        return convert_run<To, From>;
      } else {
        return widest<convert_run<To, From>, To, From>();
      }
    });
  });
}

void convert_elements(std::byte* out, DType to, const std::byte* in, DType from, std::int64_t count) {
  const TileFunction convert = converter(real_dtype(from), real_dtype(to));
  if (is_complex(from) == is_complex(to)) return convert(out, in, nullptr, nullptr, is_complex(to) ? 2 * count : count);
  for (std::int64_t i = 0; i < count; ++i, out += size_of(to), in += size_of(from)) {
    if (is_complex(to)) {
      std::memset(out, 0, size_of(to));
      convert(out, in, nullptr, nullptr, 1);
    } else {
      bool nonzero[2];
      convert(nonzero, in, nullptr, nullptr, 2);
      *out = static_cast<std::byte>(nonzero[0] || nonzero[1]);
    }
  }
}

void check_conversion(DType from, DType to) {
  check(!is_complex(from) || is_complex(to) || to == DType::bool_, ErrorKind::dtype, "a cast from ", from, " to ", to,
        " would drop the imaginary part: take real() first");
}

Bits convert_bits(Bits value, DType from, DType to) {
  Bits result = 0;
  converter(from, to)(&result, &value, nullptr, nullptr, 1);
  return result;
}

Bits bits_of(double value, DType dtype) { return convert_bits(std::bit_cast<Bits>(value), DType::float64, dtype); }

void copy_elements(void* to, std::int64_t to_stride, const void* from, std::int64_t from_stride, std::int64_t count,
                   DType dtype) {
  visit_width(dtype, [&]<class T>(std::type_identity<T>) {
    constexpr std::int64_t size = sizeof(T);
    if (to_stride == size && from_stride == size) {
      std::memcpy(to, from, count * size);
    } else {
      copy_strided<size>(static_cast<char*>(to), to_stride, static_cast<const char*>(from), from_stride, count);
    }
  });
}

}  // namespace onefold
