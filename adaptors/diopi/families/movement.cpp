// Filling, copying, and changes of shape.

#include "../call.h"
#include "../conventions.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/indexing.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/padding.h"
#include "onefold/primitives.h"

namespace onefold::diopi {
namespace {

Tensor copied(const Form& out, X x) { return broadcast_to(converted(x, out.dtype), out.shape); }

void progression(X out, X start, X end, X step) {
  check(end.defined(), ErrorKind::value, "the end is needed, got null");
  arange(start, end, step, out.dtype(), into(out));
}

Tensor transposed(X x, Int first, Int second) {
  const int rank = with_an_axis(x).ndim();
  Dims order = axis_range(0, rank);
  std::swap(order[normalize_axis(first, rank)], order[normalize_axis(second, rank)]);
  return permute_dims(with_an_axis(x), order);
}

/// An axis may be named more than once.
Tensor rolled(X x, const Dims& shifts, const Dims& axes) {
  if (axes.empty()) return roll(x, shifts);
  check(shifts.size() == axes.size(), ErrorKind::value, "each axis needs a shift, got ", shifts, " for axes ", axes);
  Tensor result = with_an_axis(x);
  for (int i = 0; i < axes.size(); ++i) result = roll(result, {shifts[i]}, axes[i]);
  return result;
}

/// An empty vector joins tensors of any rank.
Tensor joined(const Tensors& list, Int axis) {
  Tensors parts = list;
  std::erase_if(parts, [](X part) { return part.shape() == Dims{0}; });
  return parts.empty() ? concat(list) : concat(parts, axis);
}

Tensors grid(Tensors list) {
  for (Tensor& x : list) x = with_an_axis(x);
  return meshgrid(list, "ij");
}

Tensor on_axis(X x, Int axis, const Index& subscript) {
  std::vector<Index> subscripts(normalize_axis(axis, x.ndim()), Slice{});
  subscripts.push_back(subscript);
  return index(x, subscripts);
}
Tensor selected(X x, Int axis, Int position) { return on_axis(x, axis, position); }
Tensor sliced(X x, Int axis, Int start, Int end, Int step) { return on_axis(x, axis, Slice{start, end, step}); }

Tensor windows(X x, Int axis, Int size, Int step) {
  const Tensor line = with_an_axis(x);
  const int along = normalize_axis(axis, line.ndim());
  check(size >= 0 && size <= line.shape(along) && step > 0, ErrorKind::value,
        "the size must be at most that of the axis, and the step positive, got ", size, " and ", step, " for shape ",
        x.shape());
  if (size > 0) return moveaxis(primitive::window(line, along, size, step), along + 1, -1);
  Dims shape = line.shape();
  shape[along] = shape[along] / step + 1;
  shape.push_back(0);
  return zeros(shape, x.dtype());
}

/// Frameworks pass a value in every mode.
Tensor padded(X x, const Dims& widths, Name mode, const Stored& value) {
  return pad(x, widths, mode, mode == "constant" ? Tensor(value) : Tensor());
}

}  // namespace

DIOPI(Fill, 2, [](const Form& out, const Stored& value) { return broadcast_to(value, out.shape); });
DIOPI(ZeroInp, 1, [](const Form& out) { return zeros(out.shape, out.dtype); });
DIOPI(Zeros, 2, [](const Form& out, const Dims& shape) { return zeros(shape, out.dtype); });
DIOPI(Ones, 2, [](const Form& out, const Dims& shape) { return ones(shape, out.dtype); });
DIOPI(Linspace, 4, [](const Form& out, X start, X end, Int count) { return linspace(start, end, count, out.dtype); });
DIOPI_EAGER(Arange, 4, progression);
DIOPI(CopyInp, 2, copied);
DIOPI(CastDtype, 2, [](const Form& out, X x) { return converted(x, out.dtype); });

DIOPI(Expand, 2, [](const Form& out, X x) { return broadcast_to(x, out.shape); });
DIOPI(Transpose, 4, transposed);
DIOPI(Permute, 3, permute_dims);
DIOPI(Flip, 3, [](X x, const Dims& axes) { return flip(with_an_axis(x), axes); });
DIOPI(Roll, 4, rolled);
DIOPI(Repeat, 3, tile);
DIOPI(Pad, 5, padded);
DIOPI(Tril, 3, tril);
DIOPI_AND_IN_PLACE(Triu, TriuInp, 3, triu);
DIOPI(Cat, 4, joined);
DIOPI(Stack, 4, stack);
DIOPI(SplitWithSizes, 5, [](X x, const Integers& sizes, Int axis) { return split(x, sizes, axis); });
DIOPI(MeshGrid, 3, grid);

DIOPI(Select, 4, selected);
DIOPI(Slice, 6, sliced);
DIOPI(Unfold, 5, windows);
DIOPI_BACKWARD(SelectBackward, 5, selected);
DIOPI_BACKWARD(SliceBackward, 7, sliced);
DIOPI_BACKWARD(UnfoldBackward, 6, windows);

}  // namespace onefold::diopi
