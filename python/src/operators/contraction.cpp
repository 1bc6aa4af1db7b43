#include "onefold/ops/contraction.h"

#include "listing.h"

namespace onefold::python {

template <>
struct Conversion<PairedAxes> {
  static constexpr auto name =
      const_name("int | tuple[") + Conversion<Dims>::name + const_name(", ") + Conversion<Dims>::name + const_name("]");

  static PairedAxes from(nb::handle object, Siblings /*siblings*/ = {}) {
    if (!is_list_or_tuple(object)) return Conversion<std::int64_t>::from(object);
    check(nb::len(object) == 2, ErrorKind::value, "axes must be a count or two lists of axes, got ", nb::len(object),
          " items");
    return {Conversion<Dims>::from(object[0]), Conversion<Dims>::from(object[1])};
  }
};

namespace {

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

}  // namespace

void bind_contraction(nb::module_& m) {
  define(m, "tensordot", tensordot, "x1"_a, "x2"_a, keywords, "axes"_a = 2, out(),
         "Sums the products over pairs of axes, which must have equal sizes.\n\n"
         "axes is a count, for the last axes of x1 with the first of x2, or a list of axes for each. The other axes\n"
         "of x1 come before those of x2. Nothing is conjugated, and integers keep their dtype.");
  m.def("einsum", einsum_of, "equation"_a, "operands"_a, out(),
        "Einstein summation, such as einsum('bij,bjk->bik', a, b). The operands may also come as one list.\n\n"
        "Each letter labels an axis, and ... stands for any number, aligned at the right. A label that repeats in an\n"
        "operand takes its diagonal, and one that the output lacks is summed over. Between operands, a size of 1\n"
        "broadcasts. Without ->, the output is ... and then the labels that occur once, in ASCII order.\n\n"
        "The operands are multiplied two at a time, starting with the pair that shrinks most. Nothing is conjugated,\n"
        "and integers keep their dtype.");
}

}  // namespace onefold::python
