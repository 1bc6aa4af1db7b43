#include <numbers>

#include "onefold/composite.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/complex.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/math.h"
#include "onefold/ops/reduction.h"
#include "transforms/backward.h"
#include "transforms/tape.h"

namespace onefold {
namespace {

Tensor zeros_as(const Tensor& x, const Dims& shape) {
  return primitive::broadcast(primitive::cast(0, x.dtype(), CastMode::promotion), shape);
}

Tensor zeros_as(const Tensor& x) { return zeros_as(x, x.shape()); }

/// A complex gradient is dL/dre + i dL/dim, so it is the conjugate of a derivative that multiplies it.
Tensor conjugated(const Tensor& x) { return is_complex(x.dtype()) ? conj(x) : x; }

Tensor adjoint(const Tensor& x) { return matrix_transpose(conjugated(x)); }

Tensor slice_axis(const Tensor& x, int axis, std::int64_t start, std::int64_t length) {
  Dims starts = Dims::filled(x.ndim(), 0);
  Dims shape = x.shape();
  starts[axis] = start;
  shape[axis] = length;
  return primitive::slice(x, starts, Dims::filled(x.ndim(), 1), shape);
}

/// 1 - tanh(x)^2, without the cancellation that makes it 0 from |x| = 9 on.
Tensor tanh_slope(const Tensor& x) {
  static const Composite op(
      "tanh_slope",
      [](const Tensor& x) {
        const Tensor e = exp(-2 * abs(x));
        return 4 * e / square(1 + e);
      },
      [](const Tensor& g, const Tensor& y, const Tensor& x) { return Tensors{g * (-2 * tanh(x) * y)}; });
  return op(x);
}

/// Differentiates a tree of multiplications. Dividing the product by each factor would fail at zeros.
Tensor product_gradient(const Tensor& g, const Tensor& x, const Dims& axes) {
  if (x.size() == 0) return {};
  const auto product = [&](const Tensors& factors) {
    Tensor rest = factors[0];
    for (const std::int64_t wide_axis : axes) {
      const int axis = static_cast<int>(wide_axis);
      while (rest.shape(axis) > 1) {
        const std::int64_t half = rest.shape(axis) / 2;
        const Tensor pairs = slice_axis(rest, axis, 0, half) * slice_axis(rest, axis, half, half);
        rest = primitive::concat(Tensors{pairs, slice_axis(rest, axis, 2 * half, rest.shape(axis) % 2)}, axis);
      }
    }
    return Tensors{rest};
  };
  Tape tape;
  tape.run(product, {&x, 1}, {true});
  return tape.pull_back({&g, 1})[0];
}

Tensor reduce_gradient(const Tensor& g, const Tensor& y, const Tensor& x, Attributes attributes) {
  const Dims axes(attributes.subspan(1));
  const auto reduction = static_cast<Reduction>(attributes[0]);
  if (reduction == Reduction::sum) return primitive::broadcast(g, x.shape());
  if (reduction == Reduction::prod) return product_gradient(g, x, axes);
  const Tensor ties = logical_or(x == y, isnan(x));
  const Tensor count = primitive::reduce(primitive::cast(ties, DType::int64), Reduction::sum, axes);
  const DType wide = promote_types(g.dtype(), DType::float32);  // a half type cannot hold every count
  return fit_gradient(where(ties, g / primitive::cast(count, wide), 0), x);
}

Tensors concat_gradients(const Tensor& g, std::span<const Tensor> parts, int axis) {
  Tensors gradients;
  std::int64_t start = 0;
  for (const Tensor& part : parts) {
    gradients.push_back(slice_axis(g, axis, start, part.shape(axis)));
    start += part.shape(axis);
  }
  return gradients;
}

Tensors scatter_gradients(const Tensor& g, const Tensor& index, int axis, ScatterMode mode) {
  const Tensor gathered = primitive::gather(g, index, axis);
  if (mode == ScatterMode::add) return {g, {}, gathered};
  // Of several updates to one place, only the last reaches the result.
  Dims along = Dims::filled(index.ndim(), 1);
  along[axis] = index.shape(axis);
  const Tensor turn =
      primitive::broadcast(primitive::reshape(primitive::iota(along[axis], DType::int64), along), index.shape());
  const Tensor last = primitive::scatter(zeros_as(turn, g.shape()), index, turn, axis, mode);
  return {primitive::scatter(g, index, zeros_as(gathered), axis, mode),
          {},
          where(primitive::gather(last, index, axis) == turn, gathered, 0)};
}

/// `x` at every `step`th place from the start of `axis`, among `length` zeros.
Tensor spread(const Tensor& x, int axis, std::int64_t step, std::int64_t length) {
  if (x.shape(axis) == length) return x;
  Dims shape = x.shape();
  Dims steps = Dims::filled(x.ndim(), 1);
  shape[axis] = length;
  steps[axis] = step;
  return primitive::overwrite(zeros_as(x, shape), x, Dims::filled(x.ndim(), 0), steps);
}

/// The first `length` elements of `axis` and the next one, taken as one axis, with zeros after them if they are fewer.
Tensor joined(const Tensor& x, int axis, std::int64_t length) {
  Dims shape = x.shape();
  shape[axis] *= shape[axis + 1];
  shape.erase(axis + 1);
  return spread(slice_axis(primitive::reshape(x, shape), axis, 0, std::min(length, shape[axis])), axis, 1, length);
}

/// `window_gradient` by a scatter, which is slower but needs little memory.
Tensor scattered_windows(const Tensor& g, const Dims& shape, int axis, std::int64_t step, std::int64_t dilation) {
  const auto along = [&](int which) {
    Dims line = Dims::filled(g.ndim(), 1);
    line[which] = g.shape(which);
    return primitive::reshape(primitive::iota(line[which], DType::int64), line);
  };
  Dims all = shape;
  Dims line = Dims::filled(shape.size(), 1);
  all[axis] = line[axis] = g.shape(axis) * g.shape(axis + 1);
  const Tensor index = primitive::reshape(along(axis) * step + along(axis + 1) * dilation, line);
  return primitive::scatter(zeros_as(g, shape), primitive::broadcast(index, all), primitive::reshape(g, all), axis,
                            ScatterMode::add);
}

/// Adds the windows up where they came from.
Tensor window_gradient(const Tensor& g, const Dims& shape, Attributes attributes) {
  const auto axis = static_cast<int>(attributes[0]);
  const std::int64_t length = shape[axis];
  const std::int64_t size = attributes[1];
  const std::int64_t step = std::min(attributes[2], length);
  const std::int64_t dilation = size > 1 ? attributes[3] : 1;
  if (dilation * (size - 1) < step) return joined(spread(g, axis + 1, dilation, step), axis, length);
  // Each tap gets a row. Reading the rows as `dilation` shorter than they are shifts each one to its place. With a long
  // step or few windows, the rows are mostly zeros.
  constexpr double small = 1 << 20;
  const auto result_size = static_cast<double>(shape.product());
  if (static_cast<double>(size) * result_size > small + 1.5 * (static_cast<double>(g.size()) + result_size))
    return scattered_windows(g, shape, axis, step, dilation);
  const Tensor rows = spread(moveaxis(g, axis + 1, axis), axis + 1, step, length + dilation);
  Dims shifted = shape;
  shifted.insert(axis, size);
  const Tensor sums =
      primitive::reduce(primitive::reshape(joined(rows, axis, size * length), shifted), Reduction::sum, {axis});
  return primitive::reshape(sums, shape);
}

/// The share of an operand of min or max that `loses` or ties.
Tensor extremum_gradient(const Tensor& g, const Tensor& loses, const Tensor& ties) {
  return where(loses, 0, where(ties, 0.5 * g, g));
}

Tensors pow_gradients(const Tensor& g, const Tensor& y, const Tensor& base, const Tensor& exponent) {
  // x^0 is flat everywhere, but 0 * x^-1 is not a number where x^-1 is not finite.
  const Tensor flat = logical_and(exponent == 0, logical_not(isfinite(1 / base)));
  const Tensor vanishes = logical_and(base == 0, exponent >= 0);
  return {g * (exponent * pow(where(flat, 1, base), exponent - 1)), g * (y * log(where(vanishes, 1, base)))};
}

Tensors atan2_gradients(const Tensor& g, const Tensor& y, const Tensor& x) {
  const Tensor size = primitive::stop_gradient(maximum(abs(y), abs(x)));
  const Tensor flat = logical_or(size == 0, isinf(size));
  const Tensor scale = where(flat, 1, size);
  const Tensor u = where(flat, 0, x) / scale;
  const Tensor v = where(flat, 0, y) / scale;
  const Tensor length = where(flat, 1, square(u) + square(v));
  return {g * (u / length / scale), -g * (v / length / scale)};
}

Tensor erf_slope(const Tensor& x) {
  constexpr double flat = 40;  // the slope is 0 from here on, and stopping keeps 0 * inf out of its own gradient
  return 2 * std::numbers::inv_sqrtpi * exp(-square(where(abs(x) > flat, flat, x)));
}

}  // namespace

Tensors primitive_gradients(Primitive primitive, const Backward& call) {
  const Tensor& g = call.gradients[0];
  const Tensor& y = call.outputs[0];
  const Tensor& a = call.inputs[0];
  const Tensor& b = call.inputs[std::min<std::size_t>(1, call.inputs.size() - 1)];
  const Attributes attributes = call.attributes;
  const auto list = [&](int index) { return dims_in(attributes, index, a.ndim()); };
  const auto axis = [&] { return static_cast<int>(attributes[0]); };
  switch (primitive) {
    case Primitive::reshape: return {primitive::reshape(g, a.shape())};
    case Primitive::permute: {
      Dims inverse = list(0);
      for (int i = 0; i < inverse.size(); ++i) inverse[attributes[i]] = i;
      return {primitive::permute(g, inverse)};
    }
    case Primitive::broadcast:
    case Primitive::cast: return {fit_gradient(g, a)};
    case Primitive::slice: return {primitive::overwrite(zeros_as(a), g, list(0), list(1))};
    case Primitive::window: return {window_gradient(g, a.shape(), attributes)};
    case Primitive::overwrite:
      return {primitive::overwrite(g, zeros_as(b), list(0), list(1)), primitive::slice(g, list(0), list(1), b.shape())};
    case Primitive::concat: return concat_gradients(g, call.inputs, axis());
    case Primitive::gather: return {primitive::scatter(zeros_as(a), b, g, axis(), ScatterMode::add)};
    case Primitive::scatter: return scatter_gradients(g, b, axis(), static_cast<ScatterMode>(attributes[1]));
    case Primitive::reduce: return {reduce_gradient(g, y, a, attributes)};
    case Primitive::scan: return {flip(primitive::scan(flip(g, axis()), axis()), axis())};
    case Primitive::matmul: return {primitive::matmul(g, adjoint(b)), primitive::matmul(adjoint(a), g)};
    case Primitive::select: return {{}, where(a, g, 0), where(a, 0, g)};
    case Primitive::add: return {g, g};
    case Primitive::sub: return {g, -g};
    case Primitive::mul: return {g * conjugated(b), g * conjugated(a)};
    case Primitive::div: return {g / conjugated(b), -g * conjugated(y / b)};
    case Primitive::rem: return {g, -g * round((a - y) / b)};
    case Primitive::fma: return {g * b, g * a, g};
    case Primitive::neg: return {-g};
    case Primitive::abs: return {g * sign(a)};
    case Primitive::min: return {extremum_gradient(g, a > b, a == b), extremum_gradient(g, b > a, a == b)};
    case Primitive::max: return {extremum_gradient(g, a < b, a == b), extremum_gradient(g, b < a, a == b)};
    case Primitive::copysign: return {g * (sign(a) * sign(y))};
    case Primitive::sqrt: return {g / (2 * y)};
    case Primitive::exp: return {g * y};
    case Primitive::expm1: return {g * exp(a)};
    case Primitive::log: return {g / a};
    case Primitive::log1p: return {g / (1 + a)};
    case Primitive::sin: return {g * cos(a)};
    case Primitive::cos: return {-g * sin(a)};
    case Primitive::tanh: return {g * tanh_slope(a)};
    case Primitive::erf: return {g * erf_slope(a)};
    case Primitive::erfc: return {-g * erf_slope(a)};
    case Primitive::pow: return pow_gradients(g, y, a, b);
    case Primitive::atan2: return atan2_gradients(g, a, b);
    case Primitive::real: return {primitive::elementwise(Primitive::complex, {g, zeros_as(g)})};
    case Primitive::imag: return {primitive::elementwise(Primitive::complex, {zeros_as(g), g})};
    case Primitive::complex:
      return {primitive::elementwise(Primitive::real, {g}), primitive::elementwise(Primitive::imag, {g})};
    case Primitive::lapack: fail(ErrorKind::value, "this factorisation has no derivative");
    case Primitive::constant:
    case Primitive::iota:
    case Primitive::stop_gradient:
    case Primitive::argsort:
    case Primitive::bitcast:
    case Primitive::require:
    case Primitive::floor:
    case Primitive::round:
    case Primitive::eq:
    case Primitive::lt:
    case Primitive::le:
    case Primitive::bit_and:
    case Primitive::bit_or:
    case Primitive::bit_xor:
    case Primitive::shl:
    case Primitive::shr: break;
  }
  return {};
}

}  // namespace onefold
