#include "onefold/ops/manipulation.h"

#include <algorithm>
#include <string>

#include "onefold/ops/compare.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/logic.h"
#include "onefold/transforms.h"
#include "ops/support/broadcasting.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"
#include "transforms/plain_views.h"

namespace onefold {

using namespace ops;

namespace {

/// Applies `view` to `x`, or to the tensor that a host number stands for.
template <class View>
auto viewing(std::string_view name, const Tensor& x, const View& view) {
  return blaming(name, [&] { return x.is_number() ? view(asarray(x)) : view(x); });
}

/// `shape`, with its -1 replaced so that it has as many elements as `x`.
Dims inferred_shape(const Tensor& x, const Dims& shape) {
  Dims result = shape;
  std::int64_t* const unknown = std::ranges::find(result, -1);
  if (unknown != result.end()) *unknown = 1;
  std::int64_t known = 1;
  bool valid = true;
  for (const std::int64_t size : result) valid = valid && size >= 0 && !__builtin_mul_overflow(known, size, &known);
  if (valid && unknown != result.end()) {
    valid = known > 0;
    if (valid) known *= * unknown = x.size() / known;
  }
  check(valid && known == x.size(), ErrorKind::shape,
        "the new shape must hold as many elements, with at most one size of -1 to infer, got ", shape, " for shape ",
        x.shape());
  return result;
}

/// Distinct axes in [0, rank), in the order given.
Dims in_given_order(const Axes& axes, int rank) {
  const Dims sorted = axes.normalized(rank);
  Dims result = axes.listed().value_or(sorted);
  for (std::int64_t& axis : result) axis = normalize_axis(axis, rank);
  return result;
}

/// A bit for each of the axes.
std::uint32_t axes_as_bits(const Axes& axes, int rank) {
  if (axes.listed() && axes.listed()->size() == 1) return 1U << normalize_axis((*axes.listed())[0], rank);
  std::uint32_t bits = 0;
  for (const std::int64_t axis : axes.normalized(rank)) bits |= 1U << axis;
  return bits;
}

/// Joins tensors of one dtype.
Tensor joined(const Tensors& parts, int axis) {
  const Dims others = dropped_shape(parts[0].shape(), {axis});
  for (const Tensor& part : parts) {
    check(part.ndim() == parts[0].ndim() && dropped_shape(part.shape(), {axis}) == others, ErrorKind::shape,
          "shapes must be equal except on axis ", axis, ", got ", parts[0].shape(), " and ", part.shape());
  }
  return primitive::concat(parts, axis);
}

/// An operator on any number of tensors, which `prepare` reshapes one by one. Its attribute, if any, is the axis.
template <class Prepare>
Operator joining(std::string name, Prepare prepare) {
  return {std::move(name), [prepare](std::span<const Tensor> arrays, Attributes axis) {
            check(!arrays.empty(), ErrorKind::value, "at least one tensor is needed, got none");
            const DType dtype = promoted(arrays);
            Tensors parts;
            for (const Tensor& x : arrays) parts.push_back(prepare(convert(fitting(x, dtype), dtype), arrays[0], axis));
            return Tensors{joined(parts, axis.empty() ? 0 : normalize_axis(axis[0], parts[0].ndim()))};
          }};
}

Tensor triangle(const Tensor& x, std::int64_t k, bool lower) {
  check(x.ndim() >= 2, ErrorKind::shape, "x must have at least 2 axes, got shape ", x.shape());
  const DiagonalGrid grid = diagonal_grid(x.shape(-2), x.shape(-1), k);
  return where(lower ? grid.column <= grid.diagonal : grid.column >= grid.diagonal, x, false);
}

/// The parts of `x` that a roll along one axis swaps, in their new order.
Tensors swapped_parts(const Tensor& x, int axis, std::int64_t shift) {
  const std::int64_t size = x.shape(axis);
  const std::int64_t wrapped = size == 0 ? 0 : (shift % size + size) % size;
  return {narrowed(x, axis, size - wrapped, wrapped), narrowed(x, axis, 0, size - wrapped)};
}

Tensor roll_formula(const Tensor& input, const Dims& shift, const Axes& axis) {
  const Dims axes = axis.listed().value_or(Dims{0});
  check(shift.size() == 1 || shift.size() == axes.size(), ErrorKind::value,
        "there must be one shift, or one for each axis named, got ", shift, " for axes ",
        axis.listed().value_or(Dims()));
  Tensor x = convert(input, Domain::any);
  if (!axis.listed()) x = in_line(x);
  const auto axis_at = [&](int i) { return normalize_axis(axes[i], x.ndim()); };
  const auto parts_of = [&](const Tensor& y, int i) {
    return swapped_parts(y, axis_at(i), shift[shift.size() == 1 ? 0 : i]);
  };
  for (int i = 0; i < axes.size(); ++i) {
    const int outer = axis_at(i);
    Tensors parts = parts_of(x, i);
    // A concat of concats writes each part straight to its place, so two axes take one pass.
    if (i + 1 < axes.size() && axis_at(i + 1) != outer) {
      ++i;
      for (Tensor& part : parts) part = primitive::concat(parts_of(part, i), axis_at(i));
    }
    x = primitive::concat(parts, outer);
  }
  return reshape(x, input.shape());
}

}  // namespace

Tensor reshape(const Tensor& x, const Dims& shape, std::optional<bool> copy) {
  if (Tensor view = copy == true ? Tensor() : plain_reshape(x, shape); view.defined()) return view;
  return viewing("reshape", x, [&](const Tensor& x) {
    Tensor result = primitive::reshape(copy == true ? onefold::copy(x) : x, inferred_shape(x, shape));
    if (copy == false && !result.is_traced() && x.size() > 0 && result.data() != x.data()) {
      fail(ErrorKind::value, "copy is false, but shape ", x.shape(), " with strides ", x.strides(),
           " has no view of shape ", shape);
    }
    return result;
  });
}

Tensor permute_dims(const Tensor& x, const Dims& axes) {
  if (Tensor view = plain_permute(x, axes, true); view.defined()) return view;
  return viewing("permute_dims", x, [&](const Tensor& x) {
    check(axes.size() == x.ndim(), ErrorKind::axis, "axes must name every axis, got ", axes, " for shape ", x.shape());
    return primitive::permute(x, in_given_order(axes, x.ndim()));
  });
}

Tensor matrix_transpose(const Tensor& x) {
  return viewing("matrix_transpose", x, [](const Tensor& x) {
    const int rank = x.ndim();
    check(rank >= 2, ErrorKind::shape, "x must have at least 2 axes, got shape ", x.shape());
    Dims order;
    for (int axis = 0; axis < rank; ++axis) order.push_back(axis < rank - 2 ? axis : 2 * rank - 3 - axis);
    return primitive::permute(x, order);
  });
}

Tensor moveaxis(const Tensor& x, const Axes& source, const Axes& destination) {
  return viewing("moveaxis", x, [&](const Tensor& x) {
    const Dims from = in_given_order(source, x.ndim());
    const Dims to = in_given_order(destination, x.ndim());
    check(from.size() == to.size(), ErrorKind::axis, "source and destination must name as many axes, got ", from,
          " and ", to);
    Dims order = dropped_shape(axis_range(0, x.ndim()), from);
    for (const std::int64_t place : destination.normalized(x.ndim())) {
      order.insert(static_cast<int>(place), from[std::ranges::find(to, place) - to.begin()]);
    }
    return primitive::permute(x, order);
  });
}

Tensor expand_dims(const Tensor& x, const Axes& axis) {
  return viewing("expand_dims", x, [&](const Tensor& x) {
    const std::optional<Dims>& listed = axis.listed();
    if (!listed) fail(ErrorKind::axis, "the new axes must be named, got none");
    const int rank = x.ndim() + listed->size();
    const std::uint32_t added = axes_as_bits(axis, rank);
    const std::int64_t* size = x.shape().begin();
    Dims shape;
    for (int i = 0; i < rank; ++i) shape.push_back((added >> i & 1U) != 0 ? 1 : *size++);
    return primitive::reshape(x, shape);
  });
}

Tensor squeeze(const Tensor& x, const Axes& axis) {
  return viewing("squeeze", x, [&](const Tensor& x) {
    const Dims& sizes = x.shape();
    const std::uint32_t named = axes_as_bits(axis, sizes.size());
    Dims shape;
    for (int i = 0; i < sizes.size(); ++i) {
      const bool is_named = (named >> i & 1U) != 0;
      check(sizes[i] == 1 || !is_named || !axis.listed(), ErrorKind::shape, "axis ", i, " must have size 1, got shape ",
            sizes);
      if (sizes[i] != 1 || !is_named) shape.push_back(sizes[i]);
    }
    return primitive::reshape(x, shape);
  });
}

Tensor flip(const Tensor& x, const Axes& axis) {
  return viewing("flip", x, [&](const Tensor& x) {
    Dims start = Dims::filled(x.ndim(), 0);
    Dims step = Dims::filled(x.ndim(), 1);
    for (const std::int64_t i : axis.normalized(x.ndim())) {
      start[i] = std::max<std::int64_t>(x.shape(i) - 1, 0);
      step[i] = -1;
    }
    return primitive::slice(x, start, step, x.shape());
  });
}

Tensor broadcast_to(const Tensor& x, const Dims& shape) {
  return viewing("broadcast_to", x, [&](const Tensor& x) { return stretched(x, shape); });
}

Tensors unstack(const Tensor& x, std::int64_t axis) {
  return viewing("unstack", x, [&](const Tensor& x) {
    const int along = normalize_axis(axis, x.ndim());
    const Dims shape = dropped_shape(x.shape(), {along});
    Tensors parts;
    parts.reserve(x.shape(along));
    const std::int64_t stride = is_recording() || x.is_traced() || x.size() == 0 ? 0 : x.strides()[along];
    for (std::int64_t i = 0, count = x.shape(along); i < count; ++i) {
      Tensor part = i > 0 && stride != 0 ? plain_shift(parts[0], i * stride) : Tensor();
      parts.push_back(part.defined() ? std::move(part) : primitive::reshape(narrowed(x, along, i, 1), shape));
    }
    return parts;
  });
}

Tensors split(const Tensor& x, std::int64_t size, std::int64_t axis) {
  return blaming("split", [&] {
    std::int64_t rest = x.shape(axis);
    check(size > 0 || (size == 0 && rest == 0), ErrorKind::value, "the size of a part must be positive, got ", size);
    std::vector<std::int64_t> sizes;
    for (; rest > size; rest -= size) sizes.push_back(size);
    sizes.push_back(rest);
    return split(x, sizes, axis);
  });
}

Tensors split(const Tensor& x, const std::vector<std::int64_t>& sizes, std::int64_t axis) {
  return blaming("split", [&] {
    const int along = normalize_axis(axis, x.ndim());
    const auto check_total = [&](bool holds, std::int64_t total) {
      check(holds, ErrorKind::shape, "the sizes must add up to that of axis ", along, " of shape ", x.shape(),
            ", but reach ", total);
    };
    Tensors parts;
    std::int64_t start = 0;
    for (const std::int64_t size : sizes) {
      check_length("the size of a part", size);
      check_total(start + size <= x.shape(along), start + size);
      parts.push_back(narrowed(x, along, start, size));
      start += size;
    }
    check_total(start == x.shape(along), start);
    return parts;
  });
}

Tensor flatten(const Tensor& x, std::int64_t start_axis, std::int64_t end_axis) {
  return viewing("flatten", x, [&](const Tensor& x) {
    static const Dims one_element{1};
    const Dims& shape = x.ndim() == 0 ? one_element : x.shape();
    const int first = normalize_axis(start_axis, shape.size());
    const int last = normalize_axis(end_axis, shape.size());
    check(first <= last, ErrorKind::axis, "start_axis must not come after end_axis, got ", start_axis, " and ",
          end_axis, " for shape ", x.shape());
    Dims merged;
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (axis <= first || axis > last) merged.push_back(1);
      merged.back() *= shape[axis];
    }
    return primitive::reshape(x, merged);
  });
}

Tensors broadcast_arrays(const Tensors& arrays) {
  return blaming("broadcast_arrays", [&] {
    Dims shape;
    for (const Tensor& x : arrays) shape = broadcast_shape(shape, x.shape());
    Tensors views;
    for (const Tensor& x : arrays) views.push_back(broadcast_to(x, shape));
    return views;
  });
}

Dims broadcast_shapes(const std::vector<Dims>& shapes) {
  return blaming("broadcast_shapes", [&] {
    Dims result;
    for (const Dims& shape : shapes) result = broadcast_shape(result, shape);
    check_sizes(result);
    return result;
  });
}

Tensor concat(const Tensors& arrays, std::optional<std::int64_t> axis, Out out) {
  static const Operator op =
      joining("concat", [](const Tensor& x, const Tensor&, Attributes axis) { return axis.empty() ? in_line(x) : x; });
  return op(arrays, axis ? Attributes(&*axis, 1) : Attributes(), out);
}

Tensor stack(const Tensors& arrays, std::int64_t axis, Out out) {
  static const Operator op = joining("stack", [](const Tensor& x, const Tensor& first, Attributes axis) {
    check(x.shape() == first.shape(), ErrorKind::shape, "shapes must be equal, got ", first.shape(), " and ",
          x.shape());
    return expand_dims(x, axis[0]);
  });
  return op(arrays, {&axis, 1}, out);
}

Tensor roll(const Tensor& x, const Dims& shift, const Axes& axis, Out out) {
  static const Composite op("roll", roll_formula);
  return op(x, shift, axis, out);
}

Tensor tril(const Tensor& x, std::int64_t k, Out out) {
  static const Composite op("tril", [](const Tensor& x, std::int64_t k) { return triangle(x, k, true); });
  return op(x, k, out);
}

Tensor triu(const Tensor& x, std::int64_t k, Out out) {
  static const Composite op("triu", [](const Tensor& x, std::int64_t k) { return triangle(x, k, false); });
  return op(x, k, out);
}

}  // namespace onefold

namespace onefold::sampling {

static Tensor first_axis_last(const SampleCall& x) {
  Dims order;
  for (int axis = 1; axis <= x[0].ndim(); ++axis) order.push_back(axis % x[0].ndim());
  return permute_dims(x[0], order);
}

static Tensor doubled(const SampleCall& x) {
  Dims shape = x[0].shape();
  shape.insert(0, 2);
  return broadcast_to(x[0], shape);
}

static const StatedSamples stated([](Sampler& sample) {
  sample("reshape", {wide}, exact, [](const SampleCall& x) { return reshape(x[0], {1, x[0].size()}); });
  sample("permute_dims", {wide}, exact, first_axis_last);
  sample("matrix_transpose", {wide}, exact);
  sample("moveaxis", {wide}, exact, {{"source", 0}, {"destination", -1}});
  sample("expand_dims", {wide}, exact, {{"axis", -1}});
  sample("squeeze", {wide}, exact);
  sample("flip", {wide}, exact);
  sample("broadcast_to", {wide}, exact, doubled);
  sample("unstack", {wide}, exact).result(-1);
  sample("split", {wide}, exact, {{"size", 3}, {"axis", -1}}).result(-1);
  sample("flatten", {wide}, exact);
  sample("broadcast_arrays", with_vector, exact).result(-1);
  sample("concat:first", {wide, wide}, exact);
  sample("concat:last", {wide, wide}, exact, {{"axis", -1}});
  sample("stack", {wide, wide}, exact, {{"axis", -1}});
  sample("roll", {wide}, exact, {{"shift", 3}, {"axis", -1}});
  sample("tril", {wide}, exact, {{"k", 1}});
  sample("triu", {wide}, exact, {{"k", -1}});
});

}  // namespace onefold::sampling
