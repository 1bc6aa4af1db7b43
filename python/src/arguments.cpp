#include "arguments.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <limits>

#include "onefold/ops/creation.h"
#include "onefold/transforms.h"

namespace onefold::python {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// The doubles next to an integer. They are equal if it has an exact one.
struct Bracket {
  double below;
  double above;
};

Bracket bracket_of(nb::handle integer) {
  double nearest = PyLong_AsDouble(integer.ptr());
  if (PyErr_Occurred() != nullptr) {
    PyErr_Clear();
    nearest = integer > nb::int_(0) ? infinity : -infinity;
  }
  const nb::float_ rounded(nearest);
  return {integer < rounded ? std::nextafter(nearest, -infinity) : nearest,
          integer > rounded ? std::nextafter(nearest, infinity) : nearest};
}

/// The widest floating-point dtype that these arguments, or their parts, have or name.
std::optional<DType> floating_dtype_among(Siblings siblings) {
  std::optional<DType> widest;
  bool has_float = false;
  for (const nb::handle sibling : siblings) {
    const std::optional<DType> named = dtype_named_by(sibling);
    if (named && !is_inexact(*named)) return std::nullopt;
    const DType dtype = real_dtype(is_tensor(sibling) ? unwrap(sibling).dtype() : named.value_or(DType::bool_));
    if (is_floating(dtype)) widest = promote_types(dtype, widest.value_or(dtype));
    has_float |= is_float_or_complex(sibling);
  }
  return widest || !has_float ? widest : DType::float32;
}

bool has_double_precision(nb::handle object) {
  if (is_tensor(object)) return !unwrap(object).is_number() && real_dtype(unwrap(object).dtype()) == DType::float64;
  if (is_float_or_complex(object)) return false;
  const nb::object named = nb::getattr(object, "dtype", nb::none());
  return real_dtype(dtype_named_by(named).value_or(DType::bool_)) == DType::float64;
}

/// Beside float64, a list of floats keeps its digits, as one float does.
Tensor array_from(nb::handle object, bool is_beside_double) {
  Tensor array = to_argument(object);
  if (!is_beside_double || !is_list_or_tuple(object) || real_dtype(array.dtype()) != DType::float32) return array;
  return from_lists(object, promote_types(array.dtype(), DType::float64));
}

bool is_huge(nb::handle object) { return PyLong_Check(object.ptr()) && !integer_number(object).defined(); }

Tensor stand_in(nb::handle huge, const Tensor& other, Neighbour neighbour) {
  const Bracket bracket = bracket_of(huge);
  if (!is_inexact(other.dtype())) return std::copysign(infinity, bracket.below);
  double value = neighbour == Neighbour::below ? bracket.below : bracket.above;
  if (neighbour == Neighbour::none && bracket.below != bracket.above) value = std::nan("");
  const DeviceScope scope(device_beside(other));
  return asarray(value, DType::float64);
}

}  // namespace

Tensor integer_number(nb::handle integer) {
  if (PyBool_Check(integer.ptr())) return integer.ptr() == Py_True;
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(integer.ptr(), &overflow);
  if (overflow == 0) return value;
  const std::uint64_t large = PyLong_AsUnsignedLongLong(integer.ptr());
  if (PyErr_Occurred() == nullptr) return large;
  PyErr_Clear();
  return {};
}

double integer_as_double(nb::handle integer, DType dtype) {
  const double nearest = PyLong_AsDouble(integer.ptr());
  if (nearest == -1 && PyErr_Occurred() != nullptr) {
    PyErr_Clear();
    fail(ErrorKind::overflow, "an integer must be in the range of float64, got one of ",
         nb::cast<std::int64_t>(integer.attr("bit_length")()), " bits");
  }
  if (dtype == DType::float64 || std::abs(nearest) < 0x1p53) return nearest;
  // The odd neighbour cannot be a tie of a narrower type, so the second rounding is as good as a single one.
  const Bracket bracket = bracket_of(integer);
  return std::bit_cast<std::uint64_t>(bracket.below) % 2 == 1 ? bracket.below : bracket.above;
}

std::array<Tensor, 2> compared_operands(nb::handle x1, nb::handle x2, Neighbour neighbour) {
  if (is_huge(x2)) {
    const Tensor other = to_operand(x1);
    return {other, stand_in(x2, other, neighbour)};
  }
  if (is_huge(x1)) {
    if (neighbour != Neighbour::none) neighbour = neighbour == Neighbour::below ? Neighbour::above : Neighbour::below;
    const Tensor other = to_operand(x2);
    return {stand_in(x1, other, neighbour), other};
  }
  return {to_operand(x1, {&x2, 1}), to_operand(x2, {&x1, 1})};
}

Tensor Conversion<Tensor>::from(nb::handle object, Siblings siblings) {
  if (PyFloat_Check(object.ptr())) return PyFloat_AS_DOUBLE(object.ptr());
  if (object.is_none()) return {};
  if (!PyLong_Check(object.ptr())) {
    if (PyComplex_Check(object.ptr())) {
      return std::complex(PyComplex_RealAsDouble(object.ptr()), PyComplex_ImagAsDouble(object.ptr()));
    }
    const DeviceScope scope(device_among(siblings));
    return array_from(object, is_list_or_tuple(object) && std::ranges::any_of(siblings, has_double_precision));
  }
  if (Tensor number = integer_number(object); number.defined()) return number;
  const std::optional<DType> dtype = floating_dtype_among(siblings);
  const double value = integer_as_double(object, dtype.value_or(DType::float64));
  if (!dtype) {
    fail(ErrorKind::overflow, "an integer must fit in 64 bits unless it meets a floating-point tensor, got ",
         nb::repr(object).c_str());
  }
  return value;
}

Out Conversion<Out>::from(nb::handle object, Siblings /*siblings*/) {
  if (object.is_none()) return {};
  if (!is_tensor(object)) {
    fail(ErrorKind::dtype, "out must be a Tensor (asarray makes one without a copy), got ", class_name(object));
  }
  return into(unwrap(object));
}

DType Conversion<DType>::from(nb::handle object, Siblings /*siblings*/) {
  const std::optional<DType> dtype = dtype_named_by(object);
  if (!dtype) {
    fail(ErrorKind::dtype, "a dtype must be one of Onefold's, such as onefold.float32, or its name, or NumPy's, got ",
         nb::repr(object).c_str());
  }
  return *dtype;
}

Device Conversion<Device>::from(nb::handle object, Siblings /*siblings*/) {
  if (!PyUnicode_Check(object.ptr())) {
    fail(ErrorKind::dtype, "a device must be a name that devices() lists, got ", nb::repr(object).c_str());
  }
  return Device(Conversion<std::string_view>::from(object));
}

Dims Conversion<Dims>::from(nb::handle object, Siblings /*siblings*/) {
  if (PyTuple_CheckExact(object.ptr())) {  // the usual shape needs no iterator
    Dims dims;
    for (const nb::handle item : nb::borrow<nb::tuple>(object)) dims.push_back(Conversion<std::int64_t>::from(item));
    return dims;
  }
  const auto is_vector = [&] {
    return !PyLong_Check(object.ptr()) && nb::getattr(object, "ndim", nb::none()).equal(nb::int_(1));
  };
  if (!is_list_or_tuple(object) && !PyRange_Check(object.ptr()) && !is_vector())
    return {Conversion<std::int64_t>::from(object)};
  Dims dims;
  for (const nb::handle item : object) dims.push_back(Conversion<std::int64_t>::from(item));
  return dims;
}

std::int64_t Conversion<std::int64_t>::from(nb::handle object, Siblings /*siblings*/) {
  if (PyIndex_Check(object.ptr()) == 0) fail(ErrorKind::dtype, "expected an integer, got ", nb::repr(object).c_str());
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow != 0) fail(ErrorKind::overflow, "an integer must fit in 64 bits, got ", nb::repr(object).c_str());
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

double Conversion<double>::from(nb::handle object, Siblings /*siblings*/) {
  if (PyComplex_Check(object.ptr()) || (is_tensor(object) && is_complex(unwrap(object).dtype()))) {
    fail(ErrorKind::dtype, "expected a real number, got a complex one");
  }
  if (PyNumber_Check(object.ptr()) == 0) fail(ErrorKind::dtype, "expected a number, got ", nb::repr(object).c_str());
  check(!is_tensor(object) || unwrap(object).is_traced() || !is_recorded(unwrap(object)), ErrorKind::trace,
        "a parameter that is a plain number has no gradient, got a tensor that grad follows; use stop_gradient");
  return PyFloat_AS_DOUBLE(checked(PyNumber_Float(object.ptr())).ptr());
}

bool Conversion<bool>::from(nb::handle object, Siblings /*siblings*/) {
  if (PyBool_Check(object.ptr())) return object.ptr() == Py_True;
  if (PyNumber_Check(object.ptr()) == 0) fail(ErrorKind::dtype, "expected a bool, got ", nb::repr(object).c_str());
  return static_cast<bool>(nb::bool_(object));
}

std::string_view Conversion<std::string_view>::from(nb::handle object, Siblings /*siblings*/) {
  if (!PyUnicode_Check(object.ptr())) fail(ErrorKind::dtype, "expected a string, got ", nb::repr(object).c_str());
  Py_ssize_t size = 0;
  const char* characters = PyUnicode_AsUTF8AndSize(object.ptr(), &size);
  if (characters == nullptr) throw nb::python_error();
  return {characters, static_cast<std::size_t>(size)};
}

Tensors Conversion<Tensors>::from(nb::handle object, Siblings /*siblings*/) {
  if (!is_list_or_tuple(object)) {
    fail(ErrorKind::dtype, "expected a list or tuple of tensors, got ", class_name(object));
  }
  const nb::tuple held(object);
  std::vector<nb::handle> items;
  for (const nb::handle item : held) items.push_back(item);
  const DeviceScope scope(device_among(items));
  const bool has_double =
      std::ranges::any_of(items, is_list_or_tuple) && std::ranges::any_of(items, has_double_precision);
  Tensors tensors;
  for (const nb::handle item : items)
    tensors.push_back(is_tensor(item) || is_float_or_complex(item) ? to_operand(item) : array_from(item, has_double));
  return tensors;
}

TensorObject to_python(Tensor result) {
  return wrap(result.is_number() && !is_inexact(result.dtype()) ? asarray(result) : std::move(result));
}

TensorTuple to_python(std::span<const Tensor> results) {
  const nb::object items = checked(PyTuple_New(std::ssize(results)));
  for (std::size_t i = 0; i < results.size(); ++i)
    PyTuple_SET_ITEM(items.ptr(), i, to_python(results[i]).release().ptr());
  return nb::borrow<nb::tuple>(items);
}

Shape to_python(const Dims& dims) {
  const nb::object sizes = checked(PyTuple_New(dims.size()));
  for (int i = 0; i < dims.size(); ++i) PyTuple_SET_ITEM(sizes.ptr(), i, nb::int_(dims[i]).release().ptr());
  return nb::borrow<nb::tuple>(sizes);
}

}  // namespace onefold::python
