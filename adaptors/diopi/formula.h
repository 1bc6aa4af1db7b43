// A formula is a plain function over Onefold's operators, which stands behind one or more C functions.
//
// It takes the arguments of the C function in their order, but for the context, the outputs and the lengths of lists.
// The type of each parameter says how its argument arrives. It returns one tensor for each output.
#pragma once

#include <array>
#include <bit>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "abi.h"
#include "onefold/tensor.h"

namespace onefold::diopi {

/// From a tensor, which may be absent. From a number, so that a new value compiles nothing. From a generator, as a
/// key. From `Sizes`, as zeros of that shape, for a backward function that is not given its input.
using X = const Tensor&;
/// A number or a tensor in the dtype of the first output. A number that does not fit there is an error.
struct Stored : Tensor {};
/// A number that is absent if it is 1.
struct Factor : Tensor {};
/// A number that must not be negative.
struct Rate : Tensor {};
/// From a generator, the key that it last gave. The generator stays where it is.
struct LastKey : Tensor {};
/// An argument that the result does not depend on.
struct Unused {};
/// Takes no argument. The first such parameter describes the first output, and so on.
struct Form {
  bool given = false;
  DType dtype = DType::float32;
  Dims shape;
};
/// In CSR form, or else dense, with only `values`.
struct SparseMatrix {
  Tensor row_starts;
  Tensor columns;
  Tensor values;
  Dims shape;
};
using Integers = std::vector<Int>;
using Name = std::string_view;

/// The ways in which an argument can arrive. All but the tensors become part of a plan's key.
enum class Want : std::uint8_t {
  tensor,
  stored,
  factor,
  rate,
  last_key,
  tensors,
  sparse,
  integer,
  optional_integer,
  real,
  optional_real,
  integers,
  name,
  address,
  unused,
  form,
  out,
};

/// An argument on its way to a formula. It refers to the memory of the call.
struct Value {
  std::span<const Tensor> tensors;
  std::span<const Int> integers;
};

template <class T>
struct Parameter;

template <>
struct Parameter<Tensor> {
  static constexpr Want want = Want::tensor;
  static X from(const Value& value) { return value.tensors[0]; }
};

#define ONEFOLD_PARAMETER(Type, how, ...)                                                 \
  template <>                                                                             \
  struct Parameter<Type> {                                                                \
    static constexpr Want want = Want::how;                                               \
    static auto from([[maybe_unused]] const Value& value) -> Type { return __VA_ARGS__; } \
  }

Form form_from(std::span<const Int> words);

ONEFOLD_PARAMETER(Stored, stored, {value.tensors[0]});
ONEFOLD_PARAMETER(Factor, factor, {value.tensors[0]});
ONEFOLD_PARAMETER(Rate, rate, {value.tensors[0]});
ONEFOLD_PARAMETER(LastKey, last_key, {value.tensors[0]});
ONEFOLD_PARAMETER(Tensors, tensors, {value.tensors.begin(), value.tensors.end()});
ONEFOLD_PARAMETER(SparseMatrix, sparse, {value.tensors[0], value.tensors[1], value.tensors[2], Dims(value.integers)});
ONEFOLD_PARAMETER(Int, integer, value.integers[0]);
ONEFOLD_PARAMETER(bool, integer, value.integers[0] != 0);
ONEFOLD_PARAMETER(Rounding, integer, static_cast<Rounding>(value.integers[0]));
ONEFOLD_PARAMETER(std::optional<Int>, optional_integer,
                  value.integers.empty() ? std::nullopt : std::optional(value.integers[0]));
ONEFOLD_PARAMETER(double, real, std::bit_cast<double>(value.integers[0]));
ONEFOLD_PARAMETER(std::optional<double>, optional_real,
                  value.integers.empty() ? std::nullopt : std::optional(std::bit_cast<double>(value.integers[0])));
ONEFOLD_PARAMETER(Dims, integers, Dims(value.integers));
ONEFOLD_PARAMETER(Integers, integers, {value.integers.begin(), value.integers.end()});
ONEFOLD_PARAMETER(Name, name, reinterpret_cast<Text>(value.integers.data()));
ONEFOLD_PARAMETER(void*, address, reinterpret_cast<void*>(value.integers[0]));
ONEFOLD_PARAMETER(Unused, unused, {});
ONEFOLD_PARAMETER(Form, form, form_from(value.integers));
ONEFOLD_PARAMETER(Out, out, {});  // so that an operator can be a formula as it is

#undef ONEFOLD_PARAMETER

using AnyFunction = void (*)();

/// What all formulas of one type share.
struct Signature {
  std::span<const Want> wants;
  /// A formula that returns nothing is given the outputs too, and writes them itself.
  bool writes;
  Tensors (*invoke)(AnyFunction function, const Value* values);
};

template <class Result, class... Parameters>
struct SignatureOf {
  template <std::size_t... I>
  static Result apply(AnyFunction function, const Value* values, std::index_sequence<I...> /*positions*/) {
    return reinterpret_cast<Result (*)(Parameters...)>(function)(
        Parameter<std::remove_cvref_t<Parameters>>::from(values[I])...);
  }

  static Tensors invoke(AnyFunction function, const Value* values) {
    constexpr std::index_sequence_for<Parameters...> positions;
    if constexpr (std::is_void_v<Result>) {
      apply(function, values, positions);
      return {};
    } else if constexpr (std::is_same_v<Result, Tensor>) {
      return {apply(function, values, positions)};
    } else {
      const Result results = apply(function, values, positions);
      return Tensors(results.begin(), results.end());
    }
  }

  static constexpr std::array<Want, sizeof...(Parameters)> wants{Parameter<std::remove_cvref_t<Parameters>>::want...};
  static constexpr Signature signature{wants, std::is_void_v<Result>, invoke};
};

struct Formula {
  template <class Result, class... Parameters>
  Formula(Result (*typed)(Parameters...))
      : function(reinterpret_cast<AnyFunction>(typed)), signature(&SignatureOf<Result, Parameters...>::signature) {}

  AnyFunction function;
  const Signature* signature;
};

}  // namespace onefold::diopi
