#include "onefold/ops/manipulation.h"

#include "listing.h"

namespace onefold::python {
namespace {

Shape broadcast_shapes_of(const nb::args& arguments) {
  std::vector<Dims> shapes;
  for (const nb::handle shape : arguments) shapes.push_back(Conversion<Dims>::from(shape));
  return to_python(broadcast_shapes(shapes));
}

}  // namespace

void bind_manipulation(nb::module_& m) {
  define(m, "reshape", reshape, "x"_a, "shape"_a, keywords, optional("copy"),
         "A view in this shape where the strides allow one, and otherwise a copy. One size may be -1.");
  define(m, "permute_dims", permute_dims, "x"_a, "axes"_a, "A view whose axis i is axis axes[i] of x.");
  define(m, "matrix_transpose", matrix_transpose, "x"_a, "A view with the last two axes swapped.");
  define(m, "moveaxis", moveaxis, "x"_a, "source"_a, "destination"_a, "A view with these axes moved.");
  define(m, "expand_dims", expand_dims, "x"_a, "axis"_a = 0, "A view with new axes of size 1 at these positions.");
  define(m, "squeeze", squeeze, "x"_a, optional("axis"), "A view without these axes of size 1, or without any.");
  define(m, "flip", flip, "x"_a, optional("axis"), "A view in reverse order along these axes, or along all.");
  define(m, "broadcast_to", broadcast_to, "x"_a, "shape"_a, "A view with axes of size 1 stretched to the shape.");
  define(m, "unstack", unstack, "x"_a, "axis"_a = 0, "One view for each position on the axis, without that axis.");
  m.def(
      "broadcast_shapes",
      [](const nb::args& shapes) { return blaming("broadcast_shapes", [&] { return broadcast_shapes_of(shapes); }); },
      "shapes"_a, "The shape that all of these broadcast to.");
  define(m, "concat", concat, "arrays"_a, "axis"_a.none() = 0, keywords, out(),
         "Joins tensors along an axis, promoting them. With axis None, it flattens them first.");
  define(m, "stack", stack, "arrays"_a, "axis"_a = 0, keywords, out(), "Joins tensors of one shape along a new axis.");
  define(m, "tril", tril, "x"_a, "k"_a = 0, keywords, out(), "Zeroes what lies above diagonal k of the last two axes.");
  define(m, "triu", triu, "x"_a, "k"_a = 0, keywords, out(), "Zeroes what lies below diagonal k of the last two axes.");
}

}  // namespace onefold::python
