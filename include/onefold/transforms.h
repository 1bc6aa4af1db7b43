#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "onefold/graph.h"

namespace onefold {

struct Vjp {
  Tensors outputs;
  /// Takes one gradient per output (undefined for zero), and returns one per primal. It may be called many times.
  Function pullback;
};

/// Runs `function` at once, and keeps what its gradients need. The primals must be floating-point.
Vjp vjp(const Function& function, const Tensors& primals);

struct Jvp {
  Tensors outputs;
  Tensors tangents;  ///< One per output. That of an output which is not floating-point is zero, in float32.
};

/// Runs `function`, and gives its derivative along `tangents`: one per primal, and undefined for zero.
Jvp jvp(const Function& function, const Tensors& primals, const Tensors& tangents);

/// Block [i][j] is the derivative of output i by primal j, with the axes of the one and then those of the other.
std::vector<Tensors> jacobian(const Function& function, const Tensors& primals);

/// For each argument, the axis to map over, or none if each item gets the whole argument.
using MappedAxes = std::vector<std::optional<std::int64_t>>;

/// The results of `function` on each item of a batch, stacked on axis 0. It is traced once, as `compile` would.
Tensors vmap(const Function& function, const Tensors& arguments, const MappedAxes& in_axes);

/// Whether `tensor` is traced, or on the way from a primal of a `grad` that this thread is under.
bool is_recorded(const Tensor& tensor);

namespace detail {

/// The first output is the 0-D value to differentiate. Returns it, and the gradients.
std::pair<Tensor, Tensors> value_and_gradients(const Function& function, const Tensors& primals);

/// Graphs by the shapes and dtypes of their arguments, and by `structure`.
class GraphCache {
 public:
  GraphCache();
  Tensors call(const Function& function, const Tensors& arguments, Attributes structure) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Arguments and results are `Tensors`, or something that converts to a `Tensor`.
template <class T>
using Leaves = std::conditional_t<std::is_same_v<T, Tensors>, Tensors, Tensor>;

template <class... Args>
Tensors flatten(const Args&... args) {
  Tensors flat;
  [[maybe_unused]] const auto append = [&]<class T>(const T& arg) {
    if constexpr (std::is_same_v<T, Tensors>) {
      flat.insert(flat.end(), arg.begin(), arg.end());
    } else {
      flat.emplace_back(arg);
    }
  };
  (append(args), ...);
  return flat;
}

template <class T>
std::int64_t leaf_count(const T& arg) {
  if constexpr (std::is_same_v<T, Tensors>) return std::ssize(arg);
  return 1;
}

template <class T>
Leaves<T> take_leaves(Tensors::const_iterator& next, std::int64_t count) {
  next += count;
  if constexpr (std::is_same_v<T, Tensors>) {
    return Tensors(next - count, next);
  } else {
    return next[-1];
  }
}

/// `fn` as a function of a flat list, grouped as `args` are. It refers to both.
template <class Fn, class... Args>
Function flat_function(const Fn& fn, const Args&... args) {
  return [&](const Tensors& flat) {
    [[maybe_unused]] auto next = flat.begin();
    return detail::flatten(std::apply(fn, std::tuple<Leaves<Args>...>{take_leaves<Args>(next, leaf_count(args))...}));
  };
}

/// `fn` as a function of argument `Argnum` alone. It refers to all that it is given.
template <std::size_t Argnum, class Fn, class... Args>
auto varying(const Fn& fn, const Args&... args) {
  return [&](const auto& varied) -> Tensor {
    const std::tuple<const Args&...> all(args...);
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return fn(std::get<I == Argnum>(std::tie(std::get<I>(all), varied))...);
    }
    (std::index_sequence_for<Args...>());
  };
}

}  // namespace detail

/// A function that returns the 0-D value of `fn`, and its gradient by argument `Argnum`: a `Tensor` or `Tensors`.
template <std::size_t Argnum = 0, class Fn>
auto value_and_grad(Fn fn) {
  return [fn = std::move(fn)]<class... Args>(const Args&... args) {
    using Varied = std::tuple_element_t<Argnum, std::tuple<Args...>>;
    const auto of_varied = detail::varying<Argnum>(fn, args...);
    const Varied& at = std::get<Argnum>(std::tie(args...));
    const auto [value, gradients] =
        detail::value_and_gradients(detail::flat_function(of_varied, at), detail::flatten(at));
    auto next = gradients.begin();
    return std::pair(value, detail::take_leaves<Varied>(next, std::ssize(gradients)));
  };
}

/// A function that returns the gradient of `fn` by argument `Argnum`. It can be differentiated again.
template <std::size_t Argnum = 0, class Fn>
auto grad(Fn fn) {
  return [both = value_and_grad<Argnum>(std::move(fn))](const auto&... args) { return both(args...).second; };
}

/// A function that returns the derivative of `fn` by argument `Argnum`, with the result's axes and then the argument's.
template <std::size_t Argnum = 0, class Fn>
auto jacobian(Fn fn) {
  return [fn = std::move(fn)](const auto&... args) -> Tensor {
    const Tensor at = std::get<Argnum>(std::tie(args...));
    const auto of_varied = detail::varying<Argnum>(fn, args...);
    return jacobian(detail::flat_function(of_varied, at), {at})[0][0];
  };
}

template <std::size_t Argnum = 0, class Fn>
auto hessian(Fn fn) {
  return jacobian<Argnum>(jacobian<Argnum>(std::move(fn)));
}

/// `fn`, over a batch. `in_axes` has an entry for each argument, and is 0 for all of them if it is empty.
template <class Fn>
auto vmap(Fn fn, MappedAxes in_axes = {}) {
  return [fn = std::move(fn), in_axes = std::move(in_axes)]<class... Args>(const Args&... args) {
    check(in_axes.empty() || in_axes.size() == sizeof...(Args), ErrorKind::value,
          "vmap: in_axes must have an entry for each of the ", sizeof...(Args), " arguments, got ", in_axes.size());
    MappedAxes axes;
    std::size_t position = 0;
    (axes.insert(axes.end(), detail::leaf_count(args), in_axes.empty() ? 0 : in_axes[position++]), ...);
    const Tensors results = vmap(detail::flat_function(fn, args...), detail::flatten(args...), axes);
    auto next = results.begin();
    using Result = std::invoke_result_t<const Fn&, const detail::Leaves<Args>&...>;
    return detail::take_leaves<Result>(next, std::ssize(results));
  };
}

/// `fn`, traced once for each set of shapes and dtypes, and fused. Numbers among the arguments reach it as tensors.
template <class Fn>
auto compile(Fn fn) {
  return [fn = std::move(fn), cache = detail::GraphCache()]<class... Args>(const Args&... args) {
    const std::array<std::int64_t, sizeof...(Args)> structure{detail::leaf_count(args)...};
    const Tensors results = cache.call(detail::flat_function(fn, args...), detail::flatten(args...), structure);
    auto next = results.begin();
    using Result = std::invoke_result_t<const Fn&, const detail::Leaves<Args>&...>;
    return detail::take_leaves<Result>(next, std::ssize(results));
  };
}

/// The graph of `fn(args...)`.
template <class Fn, class... Args>
Graph graph_of(const Fn& fn, const Args&... args) {
  return trace(detail::flat_function(fn, args...), detail::flatten(args...));
}

/// How `compile(fn)(args...)` runs: its primitives, its kernels, and the path that runs each.
template <class Fn, class... Args>
Explanation explain(const Fn& fn, const Args&... args) {
  return graph_of(fn, args...).explain(detail::flatten(args...));
}

}  // namespace onefold
