// x[key], x[key] = value, and iteration.

#include "arguments.h"
#include "onefold/ops/indexing.h"

namespace onefold::python {
namespace {

using namespace nb::literals;
using Self = nb::pointer_and_handle<Tensor>;

/// Values beyond 64 bits are clamped, which keeps them beyond any axis.
std::int64_t to_position(nb::handle object) {
  const Py_ssize_t position = PyNumber_AsSsize_t(object.ptr(), nullptr);
  if (position == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return std::max(position, -PY_SSIZE_T_MAX);
}

/// Python's or NumPy's.
bool is_bool(nb::handle object) {
  return PyBool_Check(object.ptr()) || std::string_view(Py_TYPE(object.ptr())->tp_name).starts_with("numpy.bool");
}

Index to_index(nb::handle object) {
  if (is_tensor(object)) return unwrap(object);
  if (object.is_none()) return NewAxis{};
  if (object.is(Py_Ellipsis)) return Ellipsis{};
  if (PySlice_Check(object.ptr())) {
    const auto bound = [](nb::handle part) { return part.is_none() ? std::nullopt : std::optional(to_position(part)); };
    const auto* slice = reinterpret_cast<PySliceObject*>(object.ptr());
    return Slice{bound(slice->start), bound(slice->stop), bound(slice->step)};
  }
  if (PySequence_Check(object.ptr()) != 0 && is_array_like(object)) {
    return to_array(object,
                    is_list_or_tuple(object) && nb::len(object) == 0 ? std::optional(DType::int64) : std::nullopt);
  }
  if (is_bool(object)) return Tensor(static_cast<bool>(nb::bool_(object)));
  if (PyIndex_Check(object.ptr()) == 0) {
    fail(ErrorKind::index, "an index must be an integer, a slice, ..., None, integer positions or a mask, got ",
         nb::repr(object).c_str());
  }
  return to_position(object);
}

std::vector<Index> to_indices(const Tensor& x, nb::handle key) {
  const DeviceScope scope(device_beside(x));
  if (!PyTuple_Check(key.ptr())) return {to_index(key)};
  std::vector<Index> indices;
  indices.reserve(nb::len(key));
  for (const nb::handle item : nb::borrow<nb::tuple>(key)) indices.push_back(to_index(item));
  return indices;
}

std::int64_t length(const Tensor& x) {
  check(x.ndim() > 0, ErrorKind::dtype, "len: a 0-D tensor has no length and no items");
  return x.shape(0);
}

}  // namespace

void bind_subscripts(nb::class_<Tensor>& tensor) {
  tensor.def(
      "__getitem__",
      [](const Tensor& x, nb::handle key) { return blaming("index", [&] { return index(x, to_indices(x, key)); }); },
      "key"_a.none());
  tensor.def(
      "__setitem__",
      [](Self self, nb::handle key, Argument<Tensor> value) {
        blaming("assign", [&] { assign(*self.p, to_indices(*self.p, key), convert(value, {&self.h, 1})); });
      },
      "key"_a.none(), "value"_a);
  tensor.def("__len__", length);
  tensor.def("__iter__", [](Self self) -> nb::typed<nb::iterator, Tensor> {
    const nb::dict builtins = nb::builtins();
    return nb::iter(builtins["map"](self.h.attr("__getitem__"), builtins["range"](length(*self.p))));
  });
}

}  // namespace onefold::python
