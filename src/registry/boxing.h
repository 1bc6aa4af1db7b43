// What the generated list is written in: how each C++ type of a declaration goes to and from a `Value`.
#pragma once

#include <optional>
#include <type_traits>
#include <utility>

#include "onefold/ops/contraction.h"
#include "onefold/ops/convolution.h"
#include "onefold/ops/factorization.h"
#include "onefold/registry.h"

namespace onefold::registry {

/// A parameter of a type that has no specialisation here does not compile.
template <class T>
struct Boxing;

template <class T, Type Kind, class Stored = T>
struct Plain {
  static constexpr Type type = Kind;
  static Value box(const T& value) { return Stored(value); }
  static const Stored& unbox(const Value& value) { return std::get<Stored>(value); }
};

// clang-format off
template <> struct Boxing<Tensors> : Plain<Tensors, Type::tensors> {};
template <> struct Boxing<std::int64_t> : Plain<std::int64_t, Type::integer> {};
template <> struct Boxing<double> : Plain<double, Type::real> {};
template <> struct Boxing<std::string_view> : Plain<std::string_view, Type::string, std::string> {};
template <> struct Boxing<DType> : Plain<DType, Type::dtype> {};
// clang-format on

inline bool is_absent(const Value& value) { return std::holds_alternative<std::monostate>(value); }

template <>
struct Boxing<bool> : Plain<bool, Type::boolean> {
  static bool unbox(const Value& value) { return !is_absent(value) && std::get<bool>(value); }
};

/// For a type whose empty state stands for an absent argument.
template <class T, Type Kind>
struct Emptiable {
  static constexpr Type type = Kind;
  static Value box(const T& value) {
    if constexpr (std::is_same_v<T, Tensor>) {
      return value.defined() ? Value(value) : Value();
    } else {
      return value.empty() ? Value() : Value(value);
    }
  }
  static const T& unbox(const Value& value) {
    const T* given = std::get_if<T>(&value);
    return given != nullptr ? *given : empty();
  }
  [[gnu::noinline]] static const T& empty() {
    static const T instance{};
    return instance;
  }
};

// clang-format off
template <> struct Boxing<Tensor> : Emptiable<Tensor, Type::tensor> {};
template <> struct Boxing<Dims> : Emptiable<Dims, Type::dims> {};
template <> struct Boxing<std::vector<double>> : Emptiable<std::vector<double>, Type::reals> {};
// clang-format on

template <class T>
struct Boxing<std::optional<T>> {
  static constexpr Type type = Boxing<T>::type;
  static constexpr bool is_optional = true;
  static Value box(const std::optional<T>& value) { return value ? Value(*value) : Value(); }
  static std::optional<T> unbox(const Value& value) {
    return is_absent(value) ? std::nullopt : std::optional(std::get<T>(value));
  }
};

template <>
struct Boxing<Axes> {
  static constexpr Type type = Type::dims;
  static Value box(const Axes& axes) { return Boxing<std::optional<Dims>>::box(axes.listed()); }
  static Axes unbox(const Value& value) { return is_absent(value) ? Axes() : Axes(std::get<Dims>(value)); }
};

template <>
struct Boxing<ConvPadding> {
  static constexpr Type type = Type::dims_or_string;
  static Value box(const ConvPadding& padding) { return padding.same ? Value("same") : Value(padding.widths); }
  static ConvPadding unbox(const Value& value) {
    if (const auto* name = std::get_if<std::string>(&value)) return std::string_view(*name);
    return std::get<Dims>(value);
  }
};

template <>
struct Boxing<linalg::MatrixOrder> {
  static constexpr Type type = Type::real_or_string;
  static Value box(const linalg::MatrixOrder& order) {
    return order.number ? Value(*order.number) : Value(std::string(order.name));
  }
  static linalg::MatrixOrder unbox(const Value& value) {
    if (const auto* name = std::get_if<std::string>(&value)) return std::string_view(*name);
    return std::get<double>(value);
  }
};

template <>
struct Boxing<PairedAxes> {
  static constexpr Type type = Type::integer_or_dims_pair;
  static Value box(const PairedAxes& axes) {
    return axes.count ? Value(*axes.count) : Value(std::vector{axes.first, axes.second});
  }
  static PairedAxes unbox(const Value& value) {
    if (const auto* count = std::get_if<std::int64_t>(&value)) return *count;
    const auto& lists = std::get<std::vector<Dims>>(value);
    check(lists.size() == 2, ErrorKind::value, "axes must be a count or two lists of axes, got ", lists.size(),
          " items");
    return {lists[0], lists[1]};
  }
};

template <class Declared>
using BoxingOf = Boxing<std::remove_cvref_t<Declared>>;

template <class Declared>
constexpr bool is_optional = requires {
  BoxingOf<Declared>::is_optional;
};

/// Several results are `Tensors`, or an array or a struct of up to four.
template <class Result>
Value boxed_result(Result result) {
  if constexpr (std::is_same_v<Result, Tensor> || std::is_same_v<Result, Tensors>) {
    return Value(std::in_place_type<Result>, std::move(result));
  } else if constexpr (sizeof(Result) == 2 * sizeof(Tensor)) {
    const auto& [a, b] = result;
    return Tensors{a, b};
  } else if constexpr (sizeof(Result) == 3 * sizeof(Tensor)) {
    const auto& [a, b, c] = result;
    return Tensors{a, b, c};
  } else {
    const auto& [a, b, c, d] = result;
    return Tensors{a, b, c, d};
  }
}

template <class Result>
constexpr Type result_type = std::is_void_v<Result>           ? Type::none
                             : std::is_same_v<Result, Tensor> ? Type::tensor
                                                              : Type::tensors;

template <class Declared>
decltype(auto) unboxed(const Value* const* argument, Out out) {
  if constexpr (std::is_same_v<Declared, Out>) {
    return Out(out);
  } else {
    return BoxingOf<Declared>::unbox(**argument);
  }
}

/// Operators of one signature share this code.
template <class Result, class... Declared>
[[gnu::noinline]] Value call_unboxed(const Value* const* arguments, Out out, Result (*function)(Declared...)) {
  const auto call = [&]<std::size_t... Place>(std::index_sequence<Place...>) {
    return function(unboxed<Declared>(arguments + Place, out)...);
  };
  if constexpr (std::is_void_v<Result>) {
    call(std::index_sequence_for<Declared...>());
    return {};
  } else {
    return boxed_result(call(std::index_sequence_for<Declared...>()));
  }
}

template <class Signature, Signature* Function>
Value boxed(const Value* const* arguments, Out out) {
  return call_unboxed(arguments, out, Function);
}

}  // namespace onefold::registry
