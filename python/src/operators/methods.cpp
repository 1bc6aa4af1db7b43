#include "methods.h"

#include <algorithm>
#include <array>

namespace onefold::python {
namespace {

/// Calls it with `second` in the place of the positional arguments that follow the tensor.
nb::object call_with(nb::handle second, const Callee& callee, PyObject* const* given, std::size_t positional,
                     PyObject* keywords) {
  std::array<PyObject*, 2> both{given[0], second.ptr()};
  if (keywords == nullptr) return callee(both.data(), both.size(), nullptr);
  std::vector<PyObject*> all(both.begin(), both.end());
  all.insert(all.end(), given + positional, given + positional + PyTuple_GET_SIZE(keywords));
  return callee(all.data(), both.size(), keywords);
}

nb::object call_spread(const Callee& callee, PyObject* const* given, std::size_t positional, PyObject* keywords) {
  if (positional <= 2) return callee(given, positional, keywords);
  const nb::object items = checked(PyTuple_New(static_cast<Py_ssize_t>(positional - 1)));
  for (std::size_t i = 1; i < positional; ++i) PyTuple_SET_ITEM(items.ptr(), i - 1, Py_NewRef(given[i]));
  return call_with(items, callee, given, positional, keywords);
}

nb::object call_transpose(const Callee& callee, PyObject* const* given, std::size_t positional, PyObject* keywords) {
  return blaming("transpose", [&] {
    const bool lacks_axes = keywords == nullptr && (positional == 1 || (positional == 2 && given[1] == Py_None));
    if (!lacks_axes || !is_tensor(given[0])) return call_spread(callee, given, positional, keywords);
    Dims reversed;
    for (int axis = unwrap(given[0]).ndim() - 1; axis >= 0; --axis) reversed.push_back(axis);
    return call_with(to_python(reversed), callee, given, positional, keywords);
  });
}

}  // namespace

// `sort` is left out, since NumPy's method sorts in place, and a call for that effect would do nothing.
std::span<const Method> methods() {
  // clang-format off
  static constexpr Method all[]{
      {"sum"}, {"prod"}, {"mean"}, {"var"}, {"std"}, {"max"}, {"min"}, {"argmax"}, {"argmin"}, {"any"}, {"all"},
      {"cumulative_sum"}, {"cumulative_prod"}, {"argsort"}, {"topk"}, {"searchsorted"}, {"nonzero"},
      {"astype"}, {"copy"}, {"flatten"}, {"squeeze"}, {"expand_dims"}, {"broadcast_to"}, {"repeat"}, {"take"},
      {"abs"}, {"clip"}, {"round"}, {"conj"}, {"square"}, {"sqrt"}, {"exp"}, {"log"}, {"sin"}, {"cos"}, {"tanh"},
      {"sigmoid"}, {"relu"}, {"softmax"}, {"log_softmax"}, {"masked_fill"},
      {"reshape", "reshape", call_spread, "The sizes come one by one, or as one sequence."},
      {"transpose", "permute_dims", call_transpose,
       "The axes come one by one, or as one sequence. Without any, it reverses their order."}};
  // clang-format on
  return all;
}

}  // namespace onefold::python
