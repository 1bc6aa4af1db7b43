// Tensors from nested lists, and back to lists.

#include <nanobind/stl/complex.h>

#include <algorithm>

#include "arguments.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/manipulation.h"

namespace onefold::python {
namespace {

bool is_nested(nb::handle object) { return is_list_or_tuple(object) || PyRange_Check(object.ptr()); }
bool is_number(nb::handle object) { return PyLong_Check(object.ptr()) || is_float_or_complex(object); }

/// The numbers of nested lists, in row-major order.
class Numbers {
 public:
  explicit Numbers(nb::handle object) {
    for (nb::object first = nb::borrow(object); is_nested(first); first = first[0]) {
      shape_.push_back(static_cast<std::int64_t>(nb::len(first)));
      if (shape_.back() == 0) break;
    }
    collect(object, 0);
  }

  /// Set if there are arrays among the items: the device of the first.
  std::optional<Device> arrays_device() const { return arrays_device_; }

  Tensor to_tensor(std::optional<DType> wanted) const {
    const DType dtype = wanted ? *wanted : inferred_dtype();
    if (dtype == DType::complex64) return staged<std::complex<float>>(dtype, as_complex);
    if (dtype == DType::complex128) return staged<std::complex<double>>(dtype, as_complex);
    check(!has_complex_ || dtype == DType::bool_, ErrorKind::dtype, "a complex number cannot become ", dtype,
          " without dropping its imaginary part");
    if (dtype == DType::float32) return staged<float>(dtype, as_double);  // not every device has float64
    if (is_floating(dtype)) return staged<double>(dtype, as_double);
    if (is_integer(dtype)) return staged<std::int64_t>(dtype, as_integer);
    return staged<bool>(dtype, [](nb::handle number, DType) { return Conversion<bool>::from(number); });
  }

 private:
  void collect(nb::handle object, int depth) {
    if (arrays_device_) return;
    if (is_nested(object)) {
      const nb::tuple items(object);
      if (depth == shape_.size() || static_cast<std::int64_t>(items.size()) != shape_[depth]) {
        ragged(depth, text("a list of length ", items.size()));
      }
      for (const nb::handle item : items) collect(item, depth + 1);
    } else if (is_number(object)) {
      if (depth != shape_.size()) ragged(depth, "a number");
      has_complex_ |= !PyFloat_CheckExact(object.ptr()) && PyComplex_Check(object.ptr());
      values_.push_back(nb::borrow(object));
    } else if (is_numpy_scalar(object)) {
      collect(object.attr("item")(), depth);
    } else {
      arrays_device_ = is_tensor(object) ? device_beside(unwrap(object)) : Device();
    }
  }

  [[noreturn]] void ragged(int depth, const std::string& found) const {
    fail(ErrorKind::shape, "nested lists must not be ragged: the first items give shape ", shape_, ", but got ", found,
         " at depth ", depth);
  }

  DType inferred_dtype() const {
    if (has_complex_) return DType::complex64;
    DType dtype = values_.empty() ? DType::float32 : DType::bool_;
    for (const nb::handle value : values_) {
      if (PyFloat_Check(value.ptr())) return DType::float32;
      if (PyBool_Check(value.ptr())) continue;
      int overflow = 0;
      PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
      dtype = std::max(dtype, overflow > 0 ? DType::uint64 : DType::int64);
    }
    return dtype;
  }

  static double as_double(nb::handle number, DType dtype) {
    return PyFloat_Check(number.ptr()) ? PyFloat_AS_DOUBLE(number.ptr()) : integer_as_double(number, dtype);
  }

  static std::complex<double> as_complex(nb::handle number, DType dtype) {
    if (!PyComplex_Check(number.ptr())) return as_double(number, real_dtype(dtype));
    return {PyComplex_RealAsDouble(number.ptr()), PyComplex_ImagAsDouble(number.ptr())};
  }

  /// The bits of the integer, after checking that `dtype` holds it.
  static std::int64_t as_integer(nb::handle number, DType dtype) {
    const nb::object integer = checked(PyNumber_Long(number.ptr()));
    const int unused_bits = 64 - 8 * size_of(dtype);
    std::int64_t value = 0;
    bool fits = false;
    if (is_unsigned(dtype)) {
      const std::uint64_t bits = PyLong_AsUnsignedLongLong(integer.ptr());
      value = static_cast<std::int64_t>(bits);
      fits = bits << unused_bits >> unused_bits == bits;
    } else {
      value = PyLong_AsLongLong(integer.ptr());
      fits = value << unused_bits >> unused_bits == value;
    }
    if (!fits || PyErr_Occurred() != nullptr) {
      PyErr_Clear();
      fail(ErrorKind::overflow, "a number must fit in ", dtype, ", got ", nb::repr(number).c_str());
    }
    return value;
  }

  template <class Wide, class Convert>
  Tensor staged(DType dtype, const Convert& convert) const {
    const Tensor wide = Tensor::allocate(shape_, dtype_of<Wide>());
    auto* next = static_cast<Wide*>(wide.data());
    for (const nb::handle value : values_) *next++ = static_cast<Wide>(convert(value, dtype));
    if (!Tracing::active()) return to_device(astype(wide, dtype, false), default_device());
    // A graph keeps what it captures, so each of its calls needs a copy of its own to return or to write to.
    return astype(Tensor::copy_of(wide.data(), shape_, wide.dtype()), dtype);
  }

  Dims shape_;
  std::vector<nb::object> values_;
  bool has_complex_ = false;
  std::optional<Device> arrays_device_;
};

template <class T>
nb::object nest(const std::vector<T>& values, std::size_t& next, const Dims& shape, int axis) {
  if (axis == shape.size()) return nb::cast(static_cast<T>(values[next++]));
  nb::object items = checked(PyList_New(shape[axis]));
  for (std::int64_t i = 0; i < shape[axis]; ++i) {
    PyList_SET_ITEM(items.ptr(), i, nest(values, next, shape, axis + 1).release().ptr());
  }
  return items;
}

template <class T>
nb::object nest(const Tensor& x) {
  std::size_t next = 0;
  return nest(x.to_vector<T>(), next, x.shape(), 0);
}

/// A view can have far more elements than memory, and Python would take them one by one until none is left.
void check_room_for_lists(const Tensor& x) {
  constexpr double list_bytes = 64;
  constexpr double too_few_to_check = 2e9;  // a larger block is not cached, so asking for one leaves nothing behind
  double items = 1;
  double bytes = 0;
  for (const std::int64_t size : x.shape()) {
    bytes += items * (list_bytes + static_cast<double>(size) * sizeof(PyObject*));
    items *= static_cast<double>(size);
  }
  bytes += items * (is_inexact(x.dtype()) ? 40 : 8);  // a staged copy, and an object unless Python may share them
  if (bytes < too_few_to_check) return;
  try {
    Tensor::allocate({static_cast<std::int64_t>(std::min(bytes, 0x1p56))}, DType::uint8);
  } catch (const Error&) {
    fail(ErrorKind::memory, "tolist: cannot allocate ", bytes, " bytes for lists of shape ", x.shape());
  }
}

Tensor stacked(nb::handle object, std::optional<DType> dtype, int depth) {
  check(depth <= max_rank, ErrorKind::shape, "lists may nest at most ", max_rank, " deep");
  if (!is_nested(object) || nb::len(object) == 0) return to_array(object, dtype);
  Tensors parts;
  for (const nb::handle item : object) parts.push_back(stacked(item, dtype, depth + 1));
  return stack(parts);
}

}  // namespace

bool is_numpy_scalar(nb::handle object) {
  return PySequence_Check(object.ptr()) == 0 && nb::hasattr(object, "__array_interface__") &&
         is_number(object.attr("item")());
}

Tensor from_lists(nb::handle object, std::optional<DType> dtype) {
  const Numbers numbers(object);
  const std::optional<Device> device = numbers.arrays_device();
  if (!device) return numbers.to_tensor(dtype);
  const DeviceScope scope(*device);
  return stacked(object, dtype, 0);
}

nb::object to_lists(const Tensor& x) {
  if (x.ndim() > 0) check_room_for_lists(x);
  if (is_complex(x.dtype())) return nest<std::complex<double>>(x);
  if (is_floating(x.dtype())) return nest<double>(x);
  if (x.dtype() == DType::uint64) return nest<std::uint64_t>(x);
  return is_integer(x.dtype()) ? nest<std::int64_t>(x) : nest<bool>(x);
}

}  // namespace onefold::python
