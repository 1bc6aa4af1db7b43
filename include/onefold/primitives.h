#pragma once

#include <cstdint>
#include <span>

#include "onefold/tensor.h"

namespace onefold {

/// What every operator decomposes into.
enum class Primitive : std::uint8_t {
  // Sources
  constant,
  iota,
  // Views
  reshape,
  permute,
  broadcast,
  slice,
  window,
  stop_gradient,
  // Movement
  overwrite,
  concat,
  gather,
  scatter,
  // Along axes
  reduce,
  scan,
  argsort,
  matmul,
  lapack,
  // Elementwise from here on
  cast,
  bitcast,
  require,
  select,
  add,
  sub,
  mul,
  div,  ///< Integers round toward zero. The smallest integer over -1 wraps, and any integer over 0 is 0.
  rem,  ///< Exact, with the sign of the dividend. Any integer modulo 0 or -1 is 0.
  fma,  ///< a * b + c, rounded once.
  neg,
  abs,
  min,  ///< NaN propagates. Of 0 and -0, either may be the result.
  max,
  copysign,
  sqrt,
  floor,
  round,  ///< Ties go to even.
  eq,
  lt,
  le,
  bit_and,
  bit_or,
  bit_xor,
  shl,  ///< A count outside [0, bits) shifts every bit out.
  shr,
  exp,
  expm1,
  log,
  log1p,
  sin,
  cos,
  tanh,
  erf,
  erfc,
  pow,  ///< Integers are exact and wrap; their exponent is read as unsigned.
  atan2,
  real,
  imag,
  complex,  ///< From its real and imaginary parts, which are float32 or float64.
};

enum class Reduction : std::uint8_t { sum, prod, max, min };
enum class ScatterMode : std::uint8_t { set, add };

enum class CastMode : std::uint8_t {
  exact,      ///< Always rounds to the dtype.
  promotion,  ///< To a half type, within another composite: stops at float32.
  number,     ///< The result counts as a host number.
};

/// A rule on data, which only a running kernel can check.
enum class Requirement : std::uint8_t {
  index_in_range,     ///< The bound is the size of the axis.
  position_in_range,  ///< The bound is the number of positions.
  nonzero_divisor,
  nonnegative_exponent,
  fits_dtype,         ///< The bound is a `DType`.
  nonempty_range,     ///< The value is the upper end.
  length_in_range,    ///< The bound is the greatest length.
  ascending_offsets,  ///< The bound is the greatest offset.
  enough_weights,     ///< The value counts the weights over 0, and the bound is how many are needed.
  // For the rest, the value holds the bits of a float32 or float64.
  input_is_probability,
  target_is_probability,
  target_is_sign,
  nonnegative_variance,
  valid_weight,
  quantile_in_range,
  finite_range,     ///< The value is an end.
  ascending_edges,  ///< The value is an edge.
  row_has_number,
  nonnegative_setting,
  positive_setting,
  setting_up_to_one,
  setting_below_one,
  ordered_bounds,   ///< The value is the upper one.
  drawable_logits,  ///< The value is the largest of a row.
};

/// Primitives neither promote nor broadcast: operands have equal dtypes and shapes, and axes are not negative.
namespace primitive {

/// Any elementwise primitive without attributes: `select` (condition, then, else), and `add` onward.
Tensor elementwise(Primitive which, std::initializer_list<Tensor> operands);

/// 0, 1, ..., length - 1, as int32 or int64.
Tensor iota(std::int64_t length, DType dtype);

/// A view where the strides allow one, and a copy otherwise.
Tensor reshape(const Tensor& x, const Dims& shape);
Tensor permute(const Tensor& x, const Dims& order);
/// Aligns the shapes at the right, and stretches axes of size 1.
Tensor broadcast(const Tensor& x, const Dims& shape);
/// On each axis, `shape[i]` elements from `start[i]`, `step[i]` apart. Steps may be negative.
Tensor slice(const Tensor& x, const Dims& start, const Dims& step, const Dims& shape);
/// Every whole run of `size` elements, `dilation` apart, that starts at a multiple of `step` on `axis`. That axis
/// counts the runs, and a new one after it goes along each.
Tensor window(const Tensor& x, int axis, std::int64_t size, std::int64_t step = 1, std::int64_t dilation = 1);
Tensor stop_gradient(const Tensor& x);

/// `base`, with `values` in place of `slice(base, start, step, values.shape())`. Over a constant, this is padding.
Tensor overwrite(const Tensor& base, const Tensor& values, const Dims& start, const Dims& step);
Tensor concat(std::span<const Tensor> parts, int axis);
/// result[i, j, k] = x[i, index[i, j, k], k] for axis 1. `index` is int64, and differs from `x` in shape on `axis`
/// alone. An index outside [-size, size) is an error, and a negative one counts from the end.
Tensor gather(const Tensor& x, const Tensor& index, int axis);
/// `base`, with `updates` set or added where `gather(base, index, axis)` would read. The last `set` of a place wins.
Tensor scatter(const Tensor& base, const Tensor& index, const Tensor& updates, int axis, ScatterMode mode);

/// Accumulates in the dtype of `x` (float32 for half types). The reduced axes stay, with size 1. Over no elements the
/// result is the reduction's identity. On bool, `max` is any and `min` is all.
Tensor reduce(const Tensor& x, Reduction reduction, const Dims& axes);
/// The running sums along `axis`, each with its own element, in the dtype of `x` (float32 for half types).
Tensor scan(const Tensor& x, int axis);
/// The int64 positions that sort `x` along `axis`. Equal elements keep their order, and NaN counts as the largest.
Tensor argsort(const Tensor& x, int axis, bool descending);
/// [batch..., m, k] by [batch..., k, n].
Tensor matmul(const Tensor& a, const Tensor& b);
/// A library's routine on each item of a batch, from real operands [batch..., any] to a packed result
/// [batch..., result_length]. It has no derivative: the composite around it has.
Tensor lapack(std::span<const Tensor> operands, std::int64_t routine, std::int64_t result_length, const Dims& flags);

/// Rounds once, to nearest. Floats become integers toward zero and saturate, with NaN as 0. Integers wrap.
Tensor cast(const Tensor& x, DType dtype, CastMode mode = CastMode::exact);
Tensor bitcast(const Tensor& x, DType dtype);
/// The integers `x`. Where `holds` is false, the call throws an error that gives the requirement, x and `bound`.
Tensor require(const Tensor& x, const Tensor& holds, Requirement requirement, std::int64_t bound = 0);

}  // namespace primitive
}  // namespace onefold
