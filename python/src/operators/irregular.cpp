#include "irregular.h"

#include "../arguments.h"
#include "onefold/ops/contraction.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/manipulation.h"
#include "onefold/registry.h"

namespace onefold::python {
namespace {

std::string contract_of(std::string_view name, std::string_view more = "") {
  return text(registry::find(name)->contract, more);
}

TensorTuple split_by(Argument<Tensor> x, Argument<Dims> parts, Argument<std::int64_t> axis) {
  return to_python(blaming("split", [&] {
    if (!is_list_or_tuple(parts.object))
      return split(convert(x), Conversion<std::int64_t>::from(parts.object), convert(axis));
    std::vector<std::int64_t> sizes;  // there may be more than `Dims` holds
    for (const nb::handle size : parts.object) sizes.push_back(Conversion<std::int64_t>::from(size));
    return split(convert(x), sizes, convert(axis));
  }));
}

TensorTuple broadcast_all(const nb::args& arrays) {
  return to_python(blaming("broadcast_arrays", [&] { return broadcast_arrays(Conversion<Tensors>::from(arrays)); }));
}

Shape broadcast_all_shapes(const nb::args& arguments) {
  return to_python(blaming("broadcast_shapes", [&] {
    std::vector<Dims> shapes;
    for (const nb::handle shape : arguments) shapes.push_back(Conversion<Dims>::from(shape));
    return broadcast_shapes(shapes);
  }));
}

TensorTuple meshgrid_of(const nb::args& arrays, Argument<std::string_view> indexing) {
  return to_python(blaming("meshgrid", [&] { return meshgrid(Conversion<Tensors>::from(arrays), convert(indexing)); }));
}

TensorObject einsum_of(Argument<std::string_view> equation, const nb::args& operands, Argument<Out> out) {
  const auto lists_tensors = [](nb::handle x) {
    return is_list_or_tuple(x) && nb::len(x) > 0 && is_tensor(nb::object(x[0]));
  };
  const bool is_listed = operands.size() == 1 && lists_tensors(operands[0]);
  const nb::tuple listed(is_listed ? nb::handle(operands[0]) : nb::handle(operands));
  std::vector<nb::handle> objects;
  for (const nb::handle object : listed) objects.push_back(object);
  const Tensor result = blaming("einsum", [&] {
    Tensors tensors;
    for (const nb::handle object : objects) tensors.push_back(to_operand(object, objects));
    return einsum(convert(equation), tensors, convert(out));
  });
  return out.object.is_none() ? to_python(result) : TensorObject(nb::borrow(out.object));
}

DType result_type_of(const nb::args& arguments) {
  return blaming("result_type", [&] {
    Tensors arrays;
    std::vector<DType> dtypes;
    for (const nb::handle argument : arguments) {
      if (is_array_like(argument) && !PyType_Check(argument.ptr())) {
        arrays.push_back(to_operand(argument));
      } else {
        dtypes.push_back(Conversion<DType>::from(argument));
      }
    }
    return result_type(arrays, dtypes);
  });
}

}  // namespace

void bind_irregular_operators(nb::module_& module) {
  using namespace nb::literals;
  module.def("split", split_by, "x"_a, "split_size_or_sections"_a, "axis"_a = 0,
             "Views of consecutive parts of `axis`.\n\n"
             "An integer is the size of each part but the last, which may be shorter. A list gives every part's size.");
  module.def("broadcast_arrays", broadcast_all, "arrays"_a, contract_of("broadcast_arrays").c_str());
  module.def("broadcast_shapes", broadcast_all_shapes, "shapes"_a, "The shape that all of these broadcast to.");
  module.def("meshgrid", meshgrid_of, "arrays"_a, "indexing"_a = "xy", contract_of("meshgrid").c_str());
  module.def("einsum", einsum_of, "equation"_a, "operands"_a, "out"_a = nb::none(),
             contract_of("einsum", "\n\nThe operands follow the equation, one by one or as one list.").c_str());
  module.def("result_type", result_type_of, "arrays_and_dtypes"_a,
             "The dtype that these tensors, numbers and dtypes promote to.");
}

}  // namespace onefold::python
