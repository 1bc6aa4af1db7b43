#pragma once

#include <cstdint>
#include <string_view>

#include "onefold/tensor.h"

namespace onefold::ops {

/// Throws if a size is negative.
void check_sizes(const Dims& shape);

/// Throws unless the argument `name` could be the size of an axis.
void check_length(std::string_view name, std::int64_t length);

/// The integers in [begin, end).
Dims axis_range(int begin, int end);
/// The sizes of axes [begin, end).
Dims sizes_of(const Dims& shape, int begin, int end);
/// `shape`, with `sizes` in place of axes [begin, end).
Dims spliced(const Dims& shape, int begin, int end, const Dims& sizes);

/// `shape`, with 1 on each of `axes`.
Dims kept_shape(const Dims& shape, const Dims& axes);
/// `shape`, without `axes`.
Dims dropped_shape(const Dims& shape, const Dims& axes);
/// The number of elements that `axes` span.
std::int64_t count_over(const Tensor& x, const Dims& axes);
/// The axis of an operator along one axis, as a list. A 0-D tensor has none, and accepts 0 and -1.
Dims single_axis(const Tensor& x, std::int64_t axis);

/// The elements in row-major order, as a vector.
Tensor in_line(const Tensor& x);
/// `length` elements of `axis`, from `start`, `step` apart.
Tensor narrowed(const Tensor& x, int axis, std::int64_t start, std::int64_t length, std::int64_t step = 1);

/// int32 if that holds `largest`, since it fills a vector with twice the lanes, and otherwise int64.
DType counting_dtype(std::int64_t largest);

/// For a matrix and one of its diagonals. Comparing the two gives a mask of the matrix's shape.
struct DiagonalGrid {
  Tensor column;    ///< [columns]: the number of each column.
  Tensor diagonal;  ///< [rows, 1]: the column at which the diagonal crosses each row.
};
DiagonalGrid diagonal_grid(std::int64_t rows, std::int64_t columns, std::int64_t offset);

}  // namespace onefold::ops
