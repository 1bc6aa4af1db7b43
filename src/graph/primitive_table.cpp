#include "graph/primitive_table.h"

#include <algorithm>
#include <array>
#include <limits>
#include <tuple>

#include "graph/lapack.h"

namespace onefold {
namespace {

static_assert(primitive_table::rows.back().primitive == Primitive::complex &&
                  std::ranges::all_of(primitive_table::rows,
                                      [](const auto& row) { return &row_of(row.primitive) == &row; }),
              "the table needs one row for each primitive, in order");

void check_same_dtype(const ValueType& a, const ValueType& b) {
  check(a.dtype == b.dtype, ErrorKind::dtype, "the operands must have one dtype, got ", a.dtype, " and ", b.dtype);
}

void check_same_shape(const Dims& a, const Dims& b) {
  check(a == b, ErrorKind::shape, "the operands must have one shape, got ", a, " and ", b);
}

void check_condition(const ValueType& condition, const Dims& shape) {
  check(condition.dtype == DType::bool_, ErrorKind::dtype, "the condition must be bool, got ", condition.dtype);
  check_same_shape(condition.shape, shape);
}

void check_axis(std::int64_t axis, const Dims& shape) {
  check(axis >= 0 && axis < shape.size(), ErrorKind::axis, "axis ", axis, " is out of range for shape ", shape);
}

void check_same_but_for(std::int64_t axis, const Dims& a, const Dims& b) {
  check_axis(axis, a);
  Dims expected = a;
  if (b.size() == a.size()) expected[axis] = b[axis];
  check(expected == b, ErrorKind::shape, "shapes may differ on axis ", axis, " alone, got ", a, " and ", b);
}

/// Checks that {start..., step...} picks `region` elements from within `whole`.
void check_region(const Dims& whole, const Dims& region, Attributes attributes) {
  const int rank = whole.size();
  const Dims start = dims_in(attributes, 0, rank);
  const Dims step = dims_in(attributes, 1, rank);
  check_shape(region);
  for (int axis = 0; axis < rank; ++axis) {
    const __int128_t last = start[axis] + static_cast<__int128_t>(step[axis]) * (region[axis] - 1);
    const bool inside = start[axis] >= 0 && start[axis] < whole[axis] && last >= 0 && last < whole[axis];
    check(step[axis] != 0 && (inside || region[axis] == 0), ErrorKind::index, region, " elements from ", start,
          " in steps of ", step, " do not lie within shape ", whole);
  }
}

Dims window_shape(Dims shape, Attributes attributes) {
  const auto [axis, size, step, dilation] = std::tuple(attributes[0], attributes[1], attributes[2], attributes[3]);
  check_axis(axis, shape);
  check(size > 0 && step > 0 && dilation > 0, ErrorKind::value,
        "a window's size, step and dilation must be positive, got ", size, ", ", step, " and ", dilation);
  check(shape[axis] > 0 && size - 1 <= (shape[axis] - 1) / dilation, ErrorKind::shape, "a window of ", size,
        " elements, ", dilation, " apart, does not fit axis ", axis, " of shape ", shape);
  shape[axis] = (shape[axis] - 1 - dilation * (size - 1)) / step + 1;
  shape.insert(static_cast<int>(axis) + 1, size);
  return shape;
}

Dims view_shape(Primitive view, const Dims& from, Attributes attributes) {
  const int rank = from.size();
  if (view == Primitive::stop_gradient) return from;
  if (view == Primitive::window) return window_shape(from, attributes);
  if (view == Primitive::slice) {
    check(std::ssize(attributes) == 3L * rank, ErrorKind::shape, "start, step and shape must each have rank ", rank);
    check_region(from, dims_in(attributes, 2, rank), attributes);
    return dims_in(attributes, 2, rank);
  }
  Dims to(attributes);
  if (view == Primitive::permute) {
    const Dims order = to;
    for (int axis = 0; axis < std::max(rank, order.size()); ++axis) {
      check(order.size() == rank && order.contains(axis), ErrorKind::axis, order,
            " is not a permutation of the axes of shape ", from);
    }
    for (int axis = 0; axis < rank; ++axis) to[axis] = from[order[axis]];
    return to;
  }
  check_shape(to);
  if (view == Primitive::reshape) {
    check(to.product() == from.product(), ErrorKind::shape, "shape ", from, " and shape ", to, " differ in size");
    return to;
  }
  const int added = to.size() - rank;
  for (int axis = 0; axis < rank; ++axis) {
    check(added >= 0 && (from[axis] == 1 || from[axis] == to[added + axis]), ErrorKind::shape, "shape ", from,
          " cannot be broadcast to ", to);
  }
  return to;
}

void check_indexing(const ValueType& x, const ValueType& index, std::int64_t axis) {
  check(index.dtype == DType::int64, ErrorKind::dtype, "the index must be int64, got ", index.dtype);
  check_same_but_for(axis, x.shape, index.shape);
  check(x.shape[axis] > 0 || index.shape.product() == 0, ErrorKind::index, "no index is in range for axis ", axis,
        " of shape ", x.shape);
}

Dims lapack_shape(std::span<const ValueType> operands, Attributes attributes) {
  const LapackProblem problem = LapackProblem::of(attributes);
  const std::vector<PackedMatrix> forms = problem.operands();
  check(operands.size() == forms.size(), ErrorKind::value, name_of(problem.routine), " takes ", forms.size(),
        " operands, got ", operands.size());
  Dims shape = operands[0].shape;
  check(!shape.empty(), ErrorKind::shape, "the operands must have an axis, got shape ", shape);
  for (std::size_t i = 0; i < forms.size(); ++i) {
    check_same_dtype(operands[0], operands[i]);
    shape.back() = forms[i].length();
    check_same_shape(shape, operands[i].shape);
  }
  shape.back() = problem.result_length();
  return shape;
}

Dims matmul_shape(const Dims& a, const Dims& b) {
  const int rank = a.size();
  check(rank >= 2 && b.size() == rank && std::equal(a.begin(), a.end() - 2, b.begin()) && a.back() == b[rank - 2],
        ErrorKind::shape, "the shapes must be [batch..., m, k] and [batch..., k, n], got ", a, " and ", b);
  Dims shape = a;
  shape.back() = b.back();
  return shape;
}

ValueType unchecked_size_type(Primitive primitive, std::span<const ValueType> operands, Attributes attributes) {
  if (primitive == Primitive::iota) {
    const auto dtype = static_cast<DType>(attributes[1]);
    check(dtype == DType::int64 || (dtype == DType::int32 && attributes[0] <= std::numeric_limits<std::int32_t>::max()),
          ErrorKind::dtype, "iota must be int64, or int32 where its length fits, got ", attributes[0], " of ", dtype);
    return {dtype, {attributes[0]}};
  }
  const ValueType& x = operands[primitive == Primitive::select ? 1 : 0];
  ValueType result{x.dtype, x.shape};
  check((row_of(primitive).takes >> static_cast<int>(kind_of(x.dtype)) & 1) != 0, ErrorKind::dtype, name_of(primitive),
        " is not defined for ", x.dtype);
  if (is_view(primitive)) {
    result.shape = view_shape(primitive, x.shape, attributes);
    result.number = x.number && result.shape.empty() && primitive != Primitive::broadcast;
  } else if (primitive == Primitive::overwrite) {
    check_same_dtype(x, operands[1]);
    check(operands[1].shape.size() == x.shape.size() && std::ssize(attributes) == 2L * x.shape.size(), ErrorKind::shape,
          "the values, start and step must each have rank ", x.shape.size());
    check_region(x.shape, operands[1].shape, attributes);
  } else if (primitive == Primitive::concat) {
    check_axis(attributes[0], x.shape);
    for (const ValueType& part : operands.subspan(1)) {
      check_same_dtype(x, part);
      check_same_but_for(attributes[0], x.shape, part.shape);
      result.shape[attributes[0]] += part.shape[attributes[0]];
      check_shape(result.shape);
    }
  } else if (primitive == Primitive::gather) {
    check_indexing(x, operands[1], attributes[0]);
    result.shape = operands[1].shape;
  } else if (primitive == Primitive::scatter) {
    check_indexing(x, operands[1], attributes[0]);
    check_same_dtype(x, operands[2]);
    check_same_shape(operands[1].shape, operands[2].shape);
    check(x.dtype != DType::bool_ || static_cast<ScatterMode>(attributes[1]) == ScatterMode::set, ErrorKind::dtype,
          "add is not defined for bool");
  } else if (primitive == Primitive::reduce) {
    const auto reduction = static_cast<Reduction>(attributes[0]);
    check(x.dtype != DType::bool_ || reduction >= Reduction::max, ErrorKind::dtype, name_of(reduction),
          " is not defined for bool");
    check(!is_complex(x.dtype) || reduction < Reduction::max, ErrorKind::dtype, name_of(reduction),
          " is not defined for ", x.dtype);
    for (const std::int64_t axis : attributes.subspan(1)) {
      check_axis(axis, x.shape);
      result.shape[axis] = 1;
    }
  } else if (primitive == Primitive::scan || primitive == Primitive::argsort) {
    check_axis(attributes[0], x.shape);
    if (primitive == Primitive::argsort) result.dtype = DType::int64;
  } else if (primitive == Primitive::matmul) {
    check_same_dtype(x, operands[1]);
    result.shape = matmul_shape(x.shape, operands[1].shape);
    if (!attributes.empty()) result.dtype = static_cast<DType>(attributes[0]);  // only the compiler gives one
  } else if (primitive == Primitive::lapack) {
    result.shape = lapack_shape(operands, attributes);
  } else if (primitive == Primitive::cast) {
    result.dtype = static_cast<DType>(attributes[0]);
    result.number = static_cast<CastMode>(attributes[1]) == CastMode::number;
    check(!result.number || x.shape.empty(), ErrorKind::shape, "a number must be 0-D, got shape ", x.shape);
  } else if (primitive == Primitive::bitcast) {
    result.dtype = static_cast<DType>(attributes[0]);
    check(size_of(result.dtype) == size_of(x.dtype) && result.dtype != DType::bool_ && !is_complex(result.dtype),
          ErrorKind::dtype, "the bits of ", x.dtype, " cannot be read as ", result.dtype);
  } else if (primitive == Primitive::require) {
    check_condition(operands[1], x.shape);
  } else {
    if (primitive == Primitive::select) check_condition(operands[0], x.shape);
    for (const ValueType& other : operands.subspan(1)) {
      check_same_dtype(x, other);
      check_same_shape(x.shape, other.shape);
    }
    if (is_comparison(primitive)) result.dtype = DType::bool_;
    if (primitive == Primitive::real || primitive == Primitive::imag) result.dtype = real_dtype(x.dtype);
    if (primitive == Primitive::complex) {
      check(!is_half(x.dtype), ErrorKind::dtype, "no complex dtype has parts of ", x.dtype);
      result.dtype = complex_dtype(x.dtype);
    }
  }
  return result;
}

}  // namespace

std::string_view name_of(Primitive primitive) { return row_of(primitive).name; }

std::string_view name_of(Reduction reduction) {
  return std::array{"sum", "prod", "max", "min"}[static_cast<int>(reduction)];
}

Primitive combiner_of(Reduction reduction) {
  return std::array{Primitive::add, Primitive::mul, Primitive::max, Primitive::min}[static_cast<int>(reduction)];
}

Bits identity_of(Reduction reduction, DType dtype) {
  if (dtype == DType::bool_) return reduction == Reduction::min ? 1 : 0;
  constexpr double infinity = std::numeric_limits<double>::infinity();  // saturates to an integer's limit
  return bits_of(std::array{0.0, 1.0, -infinity, infinity}[static_cast<int>(reduction)], dtype);
}

ValueType infer_type(Primitive primitive, std::span<const ValueType> operands, Attributes attributes) {
  const int wanted = row_of(primitive).operands;
  check(wanted < 0 ? !operands.empty() : std::ssize(operands) == wanted, ErrorKind::value, name_of(primitive),
        " cannot take ", operands.size(), " operands");
  ValueType type = unchecked_size_type(primitive, operands, attributes);
  check_shape(type.shape);
  return type;
}

std::optional<Layout> view_layout(Primitive view, Attributes attributes, const Layout& operand) {
  const int rank = operand.shape.size();
  if (view == Primitive::reshape) return operand.reshaped(Dims(attributes));
  Layout result = operand;
  if (view == Primitive::permute) {
    for (int axis = 0; axis < rank; ++axis) {
      result.shape[axis] = operand.shape[attributes[axis]];
      result.strides[axis] = operand.strides[attributes[axis]];
    }
  } else if (view == Primitive::broadcast) {
    result.shape = Dims(attributes);
    result.strides = Dims::filled(result.shape.size(), 0);
    const int added = result.shape.size() - rank;
    for (int axis = 0; axis < rank; ++axis) {
      if (operand.shape[axis] == result.shape[added + axis]) result.strides[added + axis] = operand.strides[axis];
    }
  } else if (view == Primitive::slice) {
    result.shape = dims_in(attributes, 2, rank);
    if (result.shape.product() != 0) result.offset += dot(dims_in(attributes, 0, rank), operand.strides);
    for (int axis = 0; axis < rank; ++axis) {
      if (result.shape[axis] > 1) result.strides[axis] *= attributes[rank + axis];
    }
  } else if (view == Primitive::window) {
    const auto axis = static_cast<int>(attributes[0]);
    result.shape = window_shape(operand.shape, attributes);
    result.strides.insert(axis + 1, operand.strides[axis] * (attributes[1] > 1 ? attributes[3] : 1));
    if (result.shape[axis] > 1) result.strides[axis] *= attributes[2];
  }
  return result;
}

}  // namespace onefold
