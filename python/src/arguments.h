#pragma once

#include <array>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "bindings.h"

// Operators convert their own arguments, so that an error can name the operator, the rule and the value.

namespace onefold::python {

/// A Python argument that is to become a `T`.
template <class T>
struct Argument {
  nb::handle object;
};

/// All the arguments of a call. They decide what an integer beyond 64 bits may become, and where a list goes.
using Siblings = std::span<const nb::handle>;

/// `device_beside` the first tensor among them.
Device device_among(Siblings siblings);

/// How a Python object becomes a `T`, and the annotation that says so.
template <class T>
struct Conversion;

#define ONEFOLD_CONVERSION(Type, annotation)                             \
  template <>                                                            \
  struct Conversion<Type> {                                              \
    static constexpr auto name = annotation;                             \
    static auto from(nb::handle object, Siblings siblings = {}) -> Type; \
  }

using nb::detail::const_name;

ONEFOLD_CONVERSION(Tensor, const_name("TensorLike"));
ONEFOLD_CONVERSION(Out, const_name<Tensor>());
ONEFOLD_CONVERSION(DType, const_name("DTypeLike"));
ONEFOLD_CONVERSION(Device, const_name("str"));
ONEFOLD_CONVERSION(Dims, const_name("int | collections.abc.Sequence[int]"));
ONEFOLD_CONVERSION(std::int64_t, const_name("int"));
ONEFOLD_CONVERSION(double, const_name("float"));
ONEFOLD_CONVERSION(bool, const_name("bool"));
ONEFOLD_CONVERSION(std::string_view, const_name("str"));
ONEFOLD_CONVERSION(Tensors, const_name("collections.abc.Sequence[TensorLike]"));

#undef ONEFOLD_CONVERSION

template <class T>
struct Conversion<std::optional<T>> {
  static constexpr auto name = Conversion<T>::name;
  static std::optional<T> from(nb::handle object, Siblings siblings = {}) {
    if (object.is_none()) return std::nullopt;
    return Conversion<T>::from(object, siblings);
  }
};

inline Tensor to_operand(nb::handle object, Siblings siblings = {}) {
  return is_tensor(object) ? unwrap(object) : Conversion<Tensor>::from(object, siblings);
}

inline bool is_float_or_complex(nb::handle object) {
  return PyFloat_Check(object.ptr()) || PyComplex_Check(object.ptr());
}

/// One of Onefold's dtypes, its name, NumPy's, or one of Python's number types as NumPy and PyTorch read it.
std::optional<DType> dtype_named_by(nb::handle object);

/// The host number for a Python int, or no tensor if it does not fit in 64 bits.
Tensor integer_number(nb::handle integer);
/// A Python int as a double that then rounds to `dtype` as the int itself would.
double integer_as_double(nb::handle integer, DType dtype);

/// Which neighbour can stand in for a right operand that has no exact double.
enum class Neighbour : std::uint8_t { none, below, above };
/// The operands of a compare, with any integer beyond 64 bits replaced by a number that gives the same answers.
std::array<Tensor, 2> compared_operands(nb::handle x1, nb::handle x2, Neighbour neighbour);

using Shape = nb::typed<nb::tuple, int, nb::ellipsis>;
using TensorTuple = nb::typed<nb::tuple, Tensor, nb::ellipsis>;

/// A host integer or bool becomes a tensor. Any other number stays one, since float32 would drop most of its digits.
TensorObject to_python(Tensor result);
TensorTuple to_python(std::span<const Tensor> results);
Shape to_python(const Dims& dims);

template <class T>
T convert(Argument<T> argument, Siblings siblings = {}) {
  if constexpr (std::is_same_v<T, Tensor>) {
    return to_operand(argument.object, siblings);
  } else {
    return Conversion<T>::from(argument.object, siblings);
  }
}

}  // namespace onefold::python

template <class T>
struct nanobind::detail::type_caster<onefold::python::Argument<T>> {
  NB_TYPE_CASTER(onefold::python::Argument<T>, onefold::python::Conversion<T>::name)

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    value.object = source;
    return true;
  }
};
