// How a C function reaches its formula.
#pragma once

#include <initializer_list>
#include <type_traits>

#include "formula.h"
#include "functions.h"

namespace onefold::diopi {

/// An argument of a C function.
struct Argument {
  enum class Kind : std::uint8_t {
    input,
    output,
    in_out,
    fresh,
    inputs,
    outputs,
    in_outs,
    scalar,
    integer,
    real,
    sizes,
    total,
    text,
    generator,
    address,
    absent,
  };

  Argument(Input x) : kind(Kind::input), pointer(x) {}
  Argument(Output x) : kind(Kind::output), pointer(x) {}
  Argument(InOut x) : kind(Kind::in_out), pointer(x) {}
  Argument(Fresh x) : kind(Kind::fresh), pointer(static_cast<const void*>(x)) {}
  Argument(Inputs x) : kind(Kind::inputs), pointer(static_cast<const void*>(x)) {}
  Argument(Outputs x) : kind(Kind::outputs), pointer(static_cast<const void*>(x)) {}
  Argument(InOuts x) : kind(Kind::in_outs), pointer(static_cast<const void*>(x)) {}
  Argument(Scalar x) : kind(x != nullptr ? Kind::scalar : Kind::absent), pointer(x) {}
  Argument(Int x) : kind(Kind::integer), integer(x) {}
  Argument(std::int32_t x) : Argument(Int{x}) {}
  Argument(bool x) : Argument(Int{x}) {}
  Argument(Rounding x) : Argument(static_cast<Int>(x)) {}
  Argument(double x) : kind(Kind::real), real(x) {}
  Argument(Sizes x) : kind(Kind::sizes), pointer(x.values), integer(x.count) {}
  Argument(Total x) : kind(Kind::total), integer(static_cast<Int>(x)) {}
  Argument(Text x) : kind(Kind::text), pointer(x) {}
  Argument(Generator x) : kind(Kind::generator), pointer(x) {}
  Argument(bool* x) : kind(Kind::address), pointer(x) {}
  Argument(double* x) : kind(Kind::address), pointer(x) {}
  /// An optional value.
  template <class T>
  Argument(const T* x) : Argument(x != nullptr ? Argument(*x) : Argument(Scalar{})) {}

  Kind kind;
  const void* pointer = nullptr;
  union {
    Int integer = 0;
    double real;
  };
};

enum class Mode : std::uint8_t {
  /// The formula is traced and fused once for each set of shapes, and its plan writes to the caller's outputs.
  fused,
  /// As `fused`, for the gradient by the formula's first parameter. The first argument is that of its result.
  backward,
  /// It runs call by call, and so may read data.
  eager,
};

Status call(const char* name, Context context, Mode mode, Formula formula,
            std::initializer_list<Argument> arguments) noexcept;

template <int Position, class First, class... Rest>
struct Nth : Nth<Position - 1, Rest...> {};
template <class First, class... Rest>
struct Nth<0, First, Rest...> {
  using type = First;
};
template <int Position, class... Types>
Nth<Position, Types...> parameter_of(Status (*)(Types...));

}  // namespace onefold::diopi

// clang-format off
#define DIOPI_EACH_1(m, f) m(f, 1)
#define DIOPI_EACH_2(m, f) DIOPI_EACH_1(m, f), m(f, 2)
#define DIOPI_EACH_3(m, f) DIOPI_EACH_2(m, f), m(f, 3)
#define DIOPI_EACH_4(m, f) DIOPI_EACH_3(m, f), m(f, 4)
#define DIOPI_EACH_5(m, f) DIOPI_EACH_4(m, f), m(f, 5)
#define DIOPI_EACH_6(m, f) DIOPI_EACH_5(m, f), m(f, 6)
#define DIOPI_EACH_7(m, f) DIOPI_EACH_6(m, f), m(f, 7)
#define DIOPI_EACH_8(m, f) DIOPI_EACH_7(m, f), m(f, 8)
#define DIOPI_EACH_9(m, f) DIOPI_EACH_8(m, f), m(f, 9)
#define DIOPI_EACH_10(m, f) DIOPI_EACH_9(m, f), m(f, 10)
#define DIOPI_EACH_11(m, f) DIOPI_EACH_10(m, f), m(f, 11)
#define DIOPI_EACH_12(m, f) DIOPI_EACH_11(m, f), m(f, 12)
#define DIOPI_EACH_13(m, f) DIOPI_EACH_12(m, f), m(f, 13)
#define DIOPI_EACH_14(m, f) DIOPI_EACH_13(m, f), m(f, 14)
#define DIOPI_EACH_15(m, f) DIOPI_EACH_14(m, f), m(f, 15)
#define DIOPI_EACH_16(m, f) DIOPI_EACH_15(m, f), m(f, 16)
#define DIOPI_EACH_17(m, f) DIOPI_EACH_16(m, f), m(f, 17)
#define DIOPI_EACH_18(m, f) DIOPI_EACH_17(m, f), m(f, 18)
#define DIOPI_EACH_19(m, f) DIOPI_EACH_18(m, f), m(f, 19)
#define DIOPI_EACH_20(m, f) DIOPI_EACH_19(m, f), m(f, 20)
#define DIOPI_EACH_21(m, f) DIOPI_EACH_20(m, f), m(f, 21)
#define DIOPI_EACH_22(m, f) DIOPI_EACH_21(m, f), m(f, 22)
#define DIOPI_EACH_23(m, f) DIOPI_EACH_22(m, f), m(f, 23)
// clang-format on
#define DIOPI_PARAMETER(function, i) decltype(parameter_of<i>(function))::type argument##i
#define DIOPI_ARGUMENT(function, i) argument##i
#define DIOPI_DEFINE(mode, function, count, ...)                                                           \
  extern "C" Status function(Context context, DIOPI_EACH_##count(DIOPI_PARAMETER, function)) {             \
    return call(#function, context, mode, +(__VA_ARGS__), {DIOPI_EACH_##count(DIOPI_ARGUMENT, function)}); \
  }                                                                                                        \
  static_assert(true)

/// These define `diopi<Name>`, which functions.h declares with `count` parameters after the context, by a formula.
#define DIOPI(Name, count, ...) DIOPI_DEFINE(Mode::fused, diopi##Name, count, __VA_ARGS__)
#define DIOPI_BACKWARD(Name, count, ...) DIOPI_DEFINE(Mode::backward, diopi##Name, count, __VA_ARGS__)
#define DIOPI_EAGER(Name, count, ...) DIOPI_DEFINE(Mode::eager, diopi##Name, count, __VA_ARGS__)
/// Eager in the calls whose parameter at `position`, from 1, is not 0.
#define DIOPI_EAGER_IF(Name, count, position, ...) \
  DIOPI_DEFINE(argument##position != 0 ? Mode::eager : Mode::fused, diopi##Name, count, __VA_ARGS__)
/// A function and its in-place form, which lacks the output.
#define DIOPI_AND_IN_PLACE(Name, InPlace, count, ...) \
  DIOPI(Name, count, __VA_ARGS__);                    \
  DIOPI_IN_PLACE(InPlace, DIOPI_BEFORE_##count, __VA_ARGS__)
#define DIOPI_IN_PLACE(Name, count, ...) DIOPI(Name, count, __VA_ARGS__)
#define DIOPI_BEFORE_2 1
#define DIOPI_BEFORE_3 2
#define DIOPI_BEFORE_4 3
#define DIOPI_BEFORE_5 4
#define DIOPI_BEFORE_6 5
