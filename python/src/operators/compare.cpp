#include "onefold/ops/compare.h"

#include "listing.h"

namespace onefold::python {
namespace {

void compare(nb::module_& m, const char* name, Aligned function, Neighbour neighbour, const char* symbol) {
  const auto call = [=](Argument<Tensor> x1, Argument<Tensor> x2, Argument<std::int64_t> axis, Argument<Out> target) {
    Tensor result = blaming(name, [&] {
      const auto [left, right] = compared_operands(x1.object, x2.object, neighbour);
      return function(left, right, convert(axis), convert(target));
    });
    return target.object.is_none() ? to_python(std::move(result)) : TensorObject(nb::borrow(target.object));
  };
  m.def(name, call, "x1"_a, "x2"_a, keywords, "axis"_a = -1, out(),
        text("x1 ", symbol, " x2, as bool. Integers compare exactly, whatever their dtypes.",
             neighbour == Neighbour::none ? "" : " Complex numbers are refused.", alignment)
            .c_str());
}

}  // namespace

void bind_compare(nb::module_& m) {
  compare(m, "equal", equal, Neighbour::none, "==");
  compare(m, "not_equal", not_equal, Neighbour::none, "!=");
  compare(m, "less", less, Neighbour::above, "<");
  compare(m, "less_equal", less_equal, Neighbour::below, "<=");
  compare(m, "greater", greater, Neighbour::below, ">");
  compare(m, "greater_equal", greater_equal, Neighbour::above, ">=");
}

}  // namespace onefold::python
