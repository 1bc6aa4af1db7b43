// This folder is the one list of operators, a file to each family. Their signatures, docstrings, type stubs and
// reference all come from it.
#pragma once

#include "../arguments.h"

namespace onefold::python {

void bind_creation(nb::module_& m);
void bind_arithmetic(nb::module_& m);
void bind_math(nb::module_& m);
void bind_complex(nb::module_& m);
void bind_compare(nb::module_& m);
void bind_logic(nb::module_& m);
void bind_reduction(nb::module_& m);
void bind_norm(nb::module_& m);
void bind_cumulative(nb::module_& m);
void bind_sorting(nb::module_& m);
void bind_searching(nb::module_& m);
void bind_sets(nb::module_& m);
void bind_manipulation(nb::module_& m);
void bind_indexing(nb::module_& m);
void bind_diag(nb::module_& m);
void bind_linalg(nb::module_& m);
void bind_contraction(nb::module_& m);
void bind_factorization(nb::module_& m);
void bind_activation(nb::module_& m);
void bind_normalization(nb::module_& m);
void bind_attention(nb::module_& m);
void bind_rotary(nb::module_& m);
void bind_convolution(nb::module_& m);
void bind_pooling(nb::module_& m);
void bind_padding(nb::module_& m);
void bind_interpolation(nb::module_& m);
void bind_loss(nb::module_& m);
void bind_random(nb::module_& m);
void bind_optim(nb::module_& m);

using namespace nb::literals;

using Unary = Tensor (*)(const Tensor&, Out);
using Binary = Tensor (*)(const Tensor&, const Tensor&, Out);
using Aligned = Tensor (*)(const Tensor&, const Tensor&, std::int64_t, Out);

inline constexpr nb::kw_only keywords;

inline auto optional(const char* name) { return nb::arg(name) = nb::none(); }
inline auto out() { return optional("out"); }

/// An argument of a call that names its device.
template <class T>
T brought_to(Device device, const T& argument) {
  if constexpr (std::is_same_v<T, Tensor>) {
    if (argument.defined() && !argument.is_number()) return to_device(argument, device);
  } else if constexpr (std::is_same_v<T, Out>) {
    if (argument.tensor != nullptr && argument.tensor->device() != device) {
      fail(ErrorKind::value, "out must be on the device asked for, ", device, ", got ", argument.tensor->device());
    }
  }
  return argument;
}

/// `Function`, with a last parameter for the device.
template <auto Function>
constexpr auto on_device = []<class Result, class... Args>(Result (*)(Args...)) {
  return +[](Args... args, std::optional<Device> device) {
    if (!device) return Function(args...);
    const DeviceScope scope(*device);
    return Function(brought_to(*device, args)...);
  };
}(Function);

inline constexpr const char* alignment =
    "\n\nThe operands are promoted and broadcast. The one of lower rank is aligned at the right when axis is -1, and\n"
    "otherwise starts at that axis of the other.";

inline void unary(nb::module_& m, const char* name, Unary function, const char* doc) {
  define(m, name, function, "x"_a, keywords, out(), doc);
}

inline void binary(nb::module_& m, const char* name, Binary function, const char* doc) {
  define(m, name, function, "x1"_a, "x2"_a, keywords, out(), doc);
}

}  // namespace onefold::python
