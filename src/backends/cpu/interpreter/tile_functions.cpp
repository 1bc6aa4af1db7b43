#include "backends/cpu/interpreter/tile_functions.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "backends/cpu/routine.h"
#include "core/widest_loop.h"

namespace onefold {
namespace {

template <class T, auto Function>
void unary_loop(void* out, const void* a, const void* /*b*/, const void* /*c*/, std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i)
    static_cast<T*>(out)[i] = static_cast<T>(Function(static_cast<const T*>(a)[i]));
}

template <class T, auto Function, class Result>
void binary_loop(void* out, const void* a, const void* b, const void* /*c*/, std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) {
    static_cast<Result*>(out)[i] =
        static_cast<Result>(Function(static_cast<const T*>(a)[i], static_cast<const T*>(b)[i]));
  }
}

template <class T, auto Function>
TileFunction unary() {
  return widest<unary_loop<T, Function>, T>();
}

template <class T, auto Function, class Result = T>
TileFunction binary() {
  return widest<binary_loop<T, Function, Result>, T>();
}

/// For a division or a call, which no wider vector or unrolling would speed up.
template <class T, auto Function>
void scalar_loop(void* out, const void* a, const void* b, const void* /*c*/, std::int64_t count) {
#pragma GCC unroll 1
  for (std::int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_invocable_v<decltype(Function), T>) {
      static_cast<T*>(out)[i] = Function(static_cast<const T*>(a)[i]);
    } else {
      static_cast<T*>(out)[i] = static_cast<T>(Function(static_cast<const T*>(a)[i], static_cast<const T*>(b)[i]));
    }
  }
}

template <class T>
void multiply_add(void* out, const void* a, const void* b, const void* c, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    static_cast<T*>(out)[i] =
        std::fma(static_cast<const T*>(a)[i], static_cast<const T*>(b)[i], static_cast<const T*>(c)[i]);
  }
}

template <class T>
void select(void* out, const void* a, const void* b, const void* c, std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) {
    const T then = static_cast<const T*>(b)[i];
    const T otherwise = static_cast<const T*>(c)[i];
    static_cast<T*>(out)[i] = static_cast<const std::uint8_t*>(a)[i] != 0 ? then : otherwise;
  }
}

template <class T>
void require(void* out, const void* a, const void* b, const void* c, std::int64_t count) {
  auto& fault = *static_cast<Fault*>(const_cast<void*>(c));
  const auto* holds = static_cast<const std::uint8_t*>(b);
  const auto* failure = static_cast<const std::uint8_t*>(std::memchr(holds, 0, count));
  if (failure != nullptr && !fault.happened) fault = {true, static_cast<const T*>(a)[failure - holds]};
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) {
    const T value = static_cast<const T*>(a)[i];
    static_cast<T*>(out)[i] = holds[i] != 0 ? value : 0;
  }
}

template <class T>
void copy(void* out, const void* a, const void* /*b*/, const void* /*c*/, std::int64_t count) {
  std::memmove(out, a, count * sizeof(T));
}

template <class T>
void fill(void* out, const void* a, const void* /*b*/, const void* /*c*/, std::int64_t count) {
  T value;
  std::memcpy(&value, a, sizeof(T));
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) static_cast<T*>(out)[i] = value;
}

template <class T>
void iota(void* out, const void* a, const void* b, const void* /*c*/, std::int64_t count) {
  auto next = static_cast<T>(*static_cast<const std::intptr_t*>(a));
  const auto step = static_cast<T>(*static_cast<const std::int64_t*>(b));
#pragma omp simd linear(next : step)
  for (std::int64_t i = 0; i < count; ++i) {
    static_cast<T*>(out)[i] = next;
    next += step;
  }
}

/// Arithmetic in this type wraps, where `T`'s own would overflow.
template <class T>
using Wrapping = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;

/// By repeated squaring. A run of elements takes each step together, so that no branch depends on just one.
template <class Unsigned>
void integer_power(void* out, const void* a, const void* b, const void* /*c*/, std::int64_t count) {
  using W = Wrapping<Unsigned>;
  constexpr std::int64_t run = 64;
  for (std::int64_t first = 0; first < count; first += run) {
    const std::int64_t length = std::min(run, count - first);
    std::array<Unsigned, run> factors{};
    std::array<Unsigned, run> exponents{};
    std::array<Unsigned, run> results{};
    std::copy_n(static_cast<const Unsigned*>(a) + first, length, factors.begin());
    std::copy_n(static_cast<const Unsigned*>(b) + first, length, exponents.begin());
    results.fill(1);
    for (Unsigned left = 1; left != 0;) {
      left = 0;
#pragma omp simd reduction(| : left)
      for (std::int64_t i = 0; i < run; ++i) {
        results[i] = static_cast<Unsigned>(W{results[i]} * ((exponents[i] & 1U) != 0 ? factors[i] : Unsigned{1}));
        factors[i] = static_cast<Unsigned>(W{factors[i]} * factors[i]);
        exponents[i] >>= 1U;
        left |= exponents[i];
      }
    }
    std::copy_n(results.begin(), length, static_cast<Unsigned*>(out) + first);
  }
}

/// Those that treat the bits of signed and unsigned integers alike.
template <class T>
TileFunction signless_function(Primitive primitive) {
  using W = Wrapping<T>;
  constexpr W bits = 8 * sizeof(T);
  switch (primitive) {
    case Primitive::add: return binary<T, [](T a, T b) { return W(a) + W(b); }>();
    case Primitive::sub: return binary<T, [](T a, T b) { return W(a) - W(b); }>();
    case Primitive::mul: return binary<T, [](T a, T b) { return W(a) * W(b); }>();
    case Primitive::neg: return unary<T, [](T a) { return -W(a); }>();
    case Primitive::bit_and: return binary<T, [](T a, T b) { return a & b; }>();
    case Primitive::bit_or: return binary<T, [](T a, T b) { return a | b; }>();
    case Primitive::bit_xor: return binary<T, [](T a, T b) { return a ^ b; }>();
    case Primitive::shl: return binary<T, [](T a, T b) { return W(b) < bits ? W(a) << b : 0; }>();
    case Primitive::pow: return widest<integer_power<T>, T>();
    default: return nullptr;
  }
}

template <class T>
TileFunction integer_function(Primitive primitive) {
  using W = Wrapping<T>;
  constexpr bool is_signed = std::is_signed_v<T>;
  constexpr W bits = 8 * sizeof(T);
  switch (primitive) {
    case Primitive::div:
      return scalar_loop<T, [](T a, T b) { return b == 0 ? 0 : is_signed && b == T(-1) ? -W(a) : W(a / b); }>;
    case Primitive::rem:
      return scalar_loop<T, [](T a, T b) { return b == 0 || (is_signed && b == T(-1)) ? 0 : a % b; }>;
    case Primitive::abs: return unary<T, [](T a) { return (a > 0) ? W(a) : -W(a); }>();
    case Primitive::shr: return binary<T, [](T a, T b) { return W(b) < bits ? (a >> b) : (a >> (bits - 1) >> 1); }>();
    default: return signless_function<std::make_unsigned_t<T>>(primitive);
  }
}

template <class T>
TileFunction floating_function(Primitive primitive) {
  switch (primitive) {
    case Primitive::add: return binary<T, [](T a, T b) { return a + b; }>();
    case Primitive::sub: return binary<T, [](T a, T b) { return a - b; }>();
    case Primitive::mul: return binary<T, [](T a, T b) { return a * b; }>();
    case Primitive::div: return binary<T, [](T a, T b) { return a / b; }>();
    case Primitive::rem: return scalar_loop<T, [](T a, T b) { return std::fmod(a, b); }>;
    case Primitive::fma: return multiply_add<T>;
    case Primitive::neg: return unary<T, [](T a) { return -a; }>();
    case Primitive::abs: return unary<T, [](T a) { return std::abs(a); }>();
    case Primitive::copysign: return binary<T, [](T a, T b) { return std::copysign(a, b); }>();
    case Primitive::sqrt: return unary<T, [](T a) { return std::sqrt(a); }>();
    case Primitive::floor: return unary<T, [](T a) { return std::floor(a); }>();
    case Primitive::round: return unary<T, [](T a) { return std::rint(a); }>();
    case Primitive::exp: return scalar_loop<T, [](T a) { return std::exp(a); }>;
    case Primitive::expm1: return scalar_loop<T, [](T a) { return std::expm1(a); }>;
    case Primitive::log: return scalar_loop<T, [](T a) { return std::log(a); }>;
    case Primitive::log1p: return scalar_loop<T, [](T a) { return std::log1p(a); }>;
    case Primitive::sin: return scalar_loop<T, [](T a) { return std::sin(a); }>;
    case Primitive::cos: return scalar_loop<T, [](T a) { return std::cos(a); }>;
    case Primitive::tanh: return scalar_loop<T, [](T a) { return std::tanh(a); }>;
    case Primitive::erf: return scalar_loop<T, [](T a) { return std::erf(a); }>;
    case Primitive::erfc: return scalar_loop<T, [](T a) { return std::erfc(a); }>;
    case Primitive::pow: return scalar_loop<T, [](T a, T b) { return std::pow(a, b); }>;
    case Primitive::atan2: return scalar_loop<T, [](T a, T b) { return std::atan2(a, b); }>;
    default: return nullptr;
  }
}

template <class T>
TileFunction arithmetic_function(Primitive primitive) {
  using Flag = std::uint8_t;
  switch (primitive) {
    case Primitive::min: return binary<T, [](T a, T b) { return a < b || std::isnan(a) ? a : b; }>();
    case Primitive::max: return binary<T, [](T a, T b) { return b < a || std::isnan(a) ? a : b; }>();
    case Primitive::eq: return binary<T, [](T a, T b) { return a == b; }, Flag>();
    case Primitive::lt: return binary<T, [](T a, T b) { return a < b; }, Flag>();
    case Primitive::le: return binary<T, [](T a, T b) { return a <= b; }, Flag>();
    default: break;
  }
  if constexpr (std::is_floating_point_v<T>) {
    return floating_function<T>(primitive);
  } else {
    return integer_function<T>(primitive);
  }
}

}  // namespace

TileFunction tile_function(Primitive primitive, DType operand, DType result) {
  if (primitive == Primitive::cast) return converter(operand, result);
  TileFunction function = visit_width(result, [&]<class T>(std::type_identity<T>) -> TileFunction {
    if (primitive == Primitive::bitcast) return copy<T>;
    if (primitive == Primitive::select) return widest<select<T>, T>();
    return primitive == Primitive::require ? widest<require<T>, T>() : nullptr;
  });
  if (function != nullptr) return function;
  function = visit_dtype(operand, [&]<class T>(std::type_identity<T>) -> TileFunction {
    if constexpr (std::is_class_v<T>) {
      return nullptr;
    } else {
      return arithmetic_function<std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>>(primitive);
    }
  });
  if (function == nullptr) throw std::logic_error(text("onefold: no loop for ", name_of(primitive), " on ", operand));
  return function;
}

TileFunction fill_function(DType dtype) {
  return visit_width(dtype, []<class T>(std::type_identity<T>) { return widest<fill<T>, T>(); });
}

TileFunction iota_function(DType dtype) {
  return visit_width(dtype, []<class T>(std::type_identity<T>) { return widest<iota<T>, T>(); });
}

TileFunction tile_function(const Instruction& instruction, std::span<const Instruction> code) {
  return tile_function(instruction.primitive, code[instruction.used().back()].dtype, instruction.dtype);
}

}  // namespace onefold
