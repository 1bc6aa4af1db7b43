#include "values.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace onefold::python {
namespace {

using registry::Parameter;
using registry::Type;
using registry::Use;
using registry::Value;

/// A list or a number would become a temporary tensor, and the write to that would be lost.
void check_writable(const Parameter& parameter, nb::handle object) {
  if (parameter.use == Use::written && !is_tensor(object)) {
    fail(ErrorKind::dtype, parameter.type == Type::tensors ? "each of " : "", parameter.name,
         " must be a Tensor (asarray makes one without a copy), got ", class_name(object));
  }
  if (parameter.use == Use::maybe_written && is_list_or_tuple(object)) {
    fail(ErrorKind::dtype, parameter.name, " may be written to, so it must be a tensor, got ", class_name(object));
  }
}

Tensors tensors_from(const Parameter& parameter, nb::handle object) {
  Tensors tensors = Conversion<Tensors>::from(object);
  if (parameter.use != Use::read) {
    for (const nb::handle item : object) check_writable(parameter, item);
  }
  return tensors;
}

Dims sizes_from(nb::handle object) {
  if (!is_list_or_tuple(object)) return Conversion<Dims>::from(object);
  Dims sizes;
  for (const nb::handle item : object) sizes.push_back(item.is_none() ? -1 : Conversion<std::int64_t>::from(item));
  return sizes;
}

/// One `T` stands for a list of one.
template <class T>
std::vector<T> list_from(nb::handle object) {
  if (!is_list_or_tuple(object)) return {Conversion<T>::from(object)};
  std::vector<T> items;
  for (const nb::handle item : object) items.push_back(Conversion<T>::from(item));
  return items;
}

struct AsPython {
  nb::object operator()(std::monostate /*absent*/) const { return nb::none(); }
  nb::object operator()(const Tensor& number) const { return to_lists(number); }
  nb::object operator()(const Tensors& tensors) const { return to_python(tensors); }
  nb::object operator()(const Dims& dims) const {
    return dims.size() == 1 ? nb::object(nb::int_(dims[0])) : to_python(dims);
  }
  nb::object operator()(const std::vector<Dims>& pair) const {
    return nb::make_tuple(to_python(pair[0]), to_python(pair[1]));
  }
  template <class T>
  nb::object operator()(const T& value) const {
    return nb::cast(value);
  }
};

}  // namespace

Value to_value(const Parameter& parameter, nb::handle object, Siblings siblings) {
  if (object.is_none() && parameter.is_optional) return {};
  check(!object.is_none(), ErrorKind::dtype, parameter.name, " must not be None");
  const auto string = [&] { return std::string(Conversion<std::string_view>::from(object)); };
  switch (parameter.type) {
    case Type::none: break;
    case Type::count:
      if (is_numpy_scalar(object) && PyIndex_Check(object.ptr()) != 0)
        return Tensor(Conversion<std::int64_t>::from(object));
      [[fallthrough]];
    case Type::tensor: check_writable(parameter, object); return to_operand(object, siblings);
    case Type::tensors: return tensors_from(parameter, object);
    case Type::boolean: return Conversion<bool>::from(object);
    case Type::integer_or_dims_pair:
      if (is_list_or_tuple(object)) return list_from<Dims>(object);
      [[fallthrough]];
    case Type::integer: return Conversion<std::int64_t>::from(object);
    case Type::real_or_string:
      if (PyUnicode_Check(object.ptr())) return string();
      [[fallthrough]];
    case Type::real: return Conversion<double>::from(object);
    case Type::string: return string();
    case Type::dtype: return Conversion<DType>::from(object);
    case Type::dims_or_string:
      if (PyUnicode_Check(object.ptr())) return string();
      [[fallthrough]];
    case Type::dims: return Conversion<Dims>::from(object);
    case Type::sizes: return sizes_from(object);
    case Type::reals: return list_from<double>(object);
  }
  return {};
}

nb::object default_of(const Parameter& parameter) { return std::visit(AsPython(), parameter.default_value()); }

}  // namespace onefold::python
