#include "onefold/ops/manipulation.h"

#include <variant>

#include "counts.h"
#include "listing.h"

namespace onefold::python {

/// The size of every part, or that of each.
using PartSizes = std::variant<std::int64_t, std::vector<std::int64_t>>;

template <>
struct Conversion<PartSizes> {
  static constexpr auto name = Conversion<Dims>::name;
  static PartSizes from(nb::handle object, Siblings /*siblings*/) {
    if (!is_list_or_tuple(object)) return Conversion<std::int64_t>::from(object);
    std::vector<std::int64_t> sizes;
    for (const nb::handle size : object) sizes.push_back(Conversion<std::int64_t>::from(size));
    return sizes;
  }
};

namespace {

Shape broadcast_shapes_of(const nb::args& arguments) {
  std::vector<Dims> shapes;
  for (const nb::handle shape : arguments) shapes.push_back(Conversion<Dims>::from(shape));
  return to_python(broadcast_shapes(shapes));
}

Tensors tensors_in(const nb::args& arguments) { return Conversion<Tensors>::from(arguments); }

Tensors split_by(const Tensor& x, const PartSizes& parts, std::int64_t axis) {
  return std::visit([&](const auto& sizes) { return split(x, sizes, axis); }, parts);
}

Tensor repeat_by(const Tensor& x, const Counts& repeats, std::optional<std::int64_t> axis, Out out) {
  return repeat(x, repeats.tensor, axis, out);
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
  define(m, "split", split_by, "x"_a, "split_size_or_sections"_a, "axis"_a = 0,
         "Views of consecutive parts of the axis.\n\n"
         "An integer is the size of each part but the last, which may be shorter. A list gives every part's size.");
  define(m, "flatten", flatten, "x"_a, "start_axis"_a = 0, "end_axis"_a = -1,
         "Merges the axes from start_axis through end_axis, as reshape would. A 0-D tensor gains an axis.");
  m.def(
      "broadcast_arrays",
      [](const nb::args& arrays) {
        return to_python(blaming("broadcast_arrays", [&] { return broadcast_arrays(tensors_in(arrays)); }));
      },
      "arrays"_a, "A view of each tensor in the shape that all broadcast to. Each keeps its dtype.");
  m.def(
      "broadcast_shapes",
      [](const nb::args& shapes) { return blaming("broadcast_shapes", [&] { return broadcast_shapes_of(shapes); }); },
      "shapes"_a, "The shape that all of these broadcast to.");
  define(m, "concat", concat, "arrays"_a, "axis"_a.none() = 0, keywords, out(),
         "Joins tensors along an axis, promoting them. With axis None, it flattens them first.");
  define(m, "stack", stack, "arrays"_a, "axis"_a = 0, keywords, out(), "Joins tensors of one shape along a new axis.");
  define(m, "repeat", repeat_by, "x"_a, "repeats"_a, optional("axis"), keywords, out(),
         "Repeats each element of the axis, or of the flattened tensor.\n\n"
         "repeats is one count, or a vector with one for each element. If it is a tensor, the shape depends on its\n"
         "data, so the call waits for the device, and is an error under compile and vmap.");
  define(
      m, "tile", tile, "x"_a, "repetitions"_a, keywords, out(),
      "Repeats the whole along each axis. The shape and repetitions align at the right, and the shorter gains ones.");
  define(m, "roll", roll, "x"_a, "shift"_a, optional("axis"), keywords, out(),
         "Shifts elements toward higher positions, and those that leave come back at the start.\n\n"
         "There is one shift, or one for each axis named. Without an axis, it shifts the flattened tensor, and keeps\n"
         "the shape.");
  m.def(
      "meshgrid",
      [](const nb::args& arrays, Argument<std::string_view> indexing) {
        return to_python(blaming("meshgrid", [&] { return meshgrid(tensors_in(arrays), convert(indexing)); }));
      },
      "arrays"_a, "indexing"_a = "xy",
      "Each vector, repeated over a grid with one axis for each, as a new tensor.\n\n"
      "With indexing 'ij', vector i runs along axis i. 'xy' swaps the first two axes.");
  define(m, "tril", tril, "x"_a, "k"_a = 0, keywords, out(), "Zeroes what lies above diagonal k of the last two axes.");
  define(m, "triu", triu, "x"_a, "k"_a = 0, keywords, out(), "Zeroes what lies below diagonal k of the last two axes.");
}

}  // namespace onefold::python
