#pragma once

#include <array>
#include <bit>
#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "onefold/operator.h"

namespace onefold {
namespace detail {

/// Sorts typed arguments into an operator's inputs and attributes.
template <class... Args>
class PackedArguments {
 public:
  explicit PackedArguments(const Args&... args) { (put(args), ...); }

  std::span<const Tensor> inputs() const { return inputs_; }
  Attributes attributes() const { return {words_.data(), word_count_}; }

 private:
  static constexpr std::size_t tensor_count = (std::size_t{std::is_same_v<Args, Tensor>} + ... + 0);

  void put(const Tensor& tensor) { inputs_[input_count_++] = tensor; }
  void put(double value) { put(std::bit_cast<std::int64_t>(value)); }
  void put(const Axes& axes) { put(axes.listed()); }
  void put(const Dims& dims) {
    put(dims.size());
    for (const std::int64_t value : dims) put(value);
  }
  template <class T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <class T>
  requires std::is_integral_v<T> || std::is_enum_v<T>
  void put(T value) { words_[word_count_++] = static_cast<std::int64_t>(value); }

  std::array<Tensor, tensor_count> inputs_;
  std::array<std::int64_t, (sizeof...(Args) - tensor_count) * (max_rank + 2)> words_;
  std::size_t input_count_ = 0;
  std::size_t word_count_ = 0;
};

/// The inverse of `PackedArguments`.
class ArgumentReader {
 public:
  ArgumentReader(std::span<const Tensor> inputs, Attributes words) : input_(inputs.data()), word_(words.data()) {}

  template <class T>
  T take() {
    if constexpr (std::is_same_v<T, Tensor>) {
      return *input_++;
    } else if constexpr (std::is_floating_point_v<T>) {
      return static_cast<T>(std::bit_cast<double>(*word_++));
    } else if constexpr (std::is_same_v<T, Axes>) {
      return take<std::optional<Dims>>();
    } else if constexpr (std::is_same_v<T, Dims>) {
      Dims dims = Dims::filled(take<int>(), 0);
      for (std::int64_t& value : dims) value = *word_++;
      return dims;
    } else if constexpr (std::is_class_v<T>) {
      return take<bool>() ? T(take<typename T::value_type>()) : std::nullopt;
    } else {
      return static_cast<T>(*word_++);
    }
  }

 private:
  const Tensor* input_;
  const std::int64_t* word_;
};

template <class Signature>
struct Decayed;
template <class Result, class... Args>
struct Decayed<std::function<Result(Args...)>> {
  using type = Result(std::decay_t<Args>...);
};
template <class Body>
using SignatureOf = typename Decayed<decltype(std::function(std::declval<Body>()))>::type;

}  // namespace detail

template <class Signature>
class Composite;

/// A fused, differentiable operator, written as a function of other operators:
///
///     static const Composite swiglu("swiglu", [](const Tensor& a, const Tensor& b) { return silu(a) * b; });
///
/// `Tensor` parameters are inputs: they may be host numbers, or undefined. Parameters that are integers, enums,
/// doubles, `Dims`, `Axes` or optionals of these are attributes. The result is a `Tensor` or a `std::array` of them.
///
/// A derivative rule takes (gradient, output, arguments...), and returns `Tensors` as `Operator::Rule` does.
template <class Result, class... Args>
class Composite<Result(Args...)> {
 public:
  template <class Body>
  Composite(std::string name, Body body) : operator_(std::move(name), untyped_body(std::move(body))) {}

  template <class Body, class Rule>
  Composite(std::string name, Body body, Rule rule)
      : operator_(std::move(name), untyped_body(std::move(body)), untyped_rule(std::move(rule))) {}

  Result operator()(const Args&... args, Out out = {}) const {
    const detail::PackedArguments<Args...> packed(args...);
    if constexpr (single) {
      return operator_(packed.inputs(), packed.attributes(), out);
    } else {
      check(out.tensor == nullptr, ErrorKind::value, operator_.name(), ": out needs an operator with one result");
      Result results;
      operator_.call(packed.inputs(), packed.attributes(), results);
      return results;
    }
  }

 private:
  static constexpr bool single = std::is_same_v<Result, Tensor>;

  static std::tuple<Args...> unpack(std::span<const Tensor> inputs, Attributes attributes) {
    detail::ArgumentReader reader(inputs, attributes);
    return std::tuple<Args...>{reader.take<Args>()...};  // braces fix the order of evaluation
  }

  static Result as_result(std::span<const Tensor> tensors) {
    if constexpr (single) {
      return tensors[0];
    } else {
      Result result;
      std::copy(tensors.begin(), tensors.end(), result.begin());
      return result;
    }
  }

  template <class Body>
  static Operator::Body untyped_body(Body body) {
    return [body = std::move(body)](std::span<const Tensor> inputs, Attributes attributes) {
      const Result result = std::apply(body, unpack(inputs, attributes));
      if constexpr (single) {
        return Tensors(1, result);
      } else {
        return Tensors(result.begin(), result.end());
      }
    };
  }

  template <class Rule>
  static Operator::Rule untyped_rule(Rule rule) {
    return [rule = std::move(rule)](const Backward& call) {
      const auto with_arguments = [&](const Args&... args) -> Tensors {
        return rule(as_result(call.gradients), as_result(call.outputs), args...);
      };
      return std::apply(with_arguments, unpack(call.inputs, call.attributes));
    };
  }

  Operator operator_;
};

template <class Body>
Composite(std::string, Body) -> Composite<detail::SignatureOf<Body>>;
template <class Body, class Rule>
Composite(std::string, Body, Rule) -> Composite<detail::SignatureOf<Body>>;

/// A composite with its own derivative rule.
template <class Body, class Rule>
auto custom_vjp(std::string name, Body body, Rule rule) {
  return Composite(std::move(name), std::move(body), std::move(rule));
}

}  // namespace onefold
