// A Fourier transform in primitives, for any device: a kernel for each factor of the length.
#include "ops/fourier/stages.h"

#include <cmath>
#include <numbers>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/math.h"
#include "ops/support/broadcasting.h"
#include "ops/support/shapes.h"

namespace onefold::ops {
namespace {

constexpr std::int64_t largest_radix = 7;

/// Complex values, as their parts.
struct Pair {
  Tensor re, im;

  Pair reshaped(const Dims& shape) const { return {primitive::reshape(re, shape), primitive::reshape(im, shape)}; }
  Pair terms(std::int64_t start, std::int64_t count, std::int64_t step = 1) const {
    return {narrowed(re, 1, start, count, step), narrowed(im, 1, start, count, step)};
  }
  Pair conjugate() const { return {re, of_one<Primitive::neg>(im)}; }
};

Pair operator+(const Pair& a, const Pair& b) {
  return {of_two<Primitive::add>(a.re, b.re), of_two<Primitive::add>(a.im, b.im)};
}

Pair operator-(const Pair& a, const Pair& b) {
  return {of_two<Primitive::sub>(a.re, b.re), of_two<Primitive::sub>(a.im, b.im)};
}

/// `factors` is broadcast.
Pair operator*(const Pair& a, const Pair& factors) {
  constexpr auto times = of_two<Primitive::mul>;
  const Pair b{stretched(factors.re, a.re.shape()), stretched(factors.im, a.re.shape())};
  return {of_two<Primitive::sub>(times(a.re, b.re), times(a.im, b.im)),
          of_two<Primitive::add>(times(a.re, b.im), times(a.im, b.re))};
}

Pair operator*(const Pair& a, double factor) { return {a.re * factor, a.im * factor}; }

Pair joined(const std::vector<Pair>& parts, int axis) {
  Tensors re, im;
  for (const Pair& part : parts) {
    re.push_back(part.re);
    im.push_back(part.im);
  }
  return {primitive::concat(re, axis), primitive::concat(im, axis)};
}

Tensor zeros_of(DType dtype, const Dims& shape) { return stretched(convert(0, dtype), shape); }

/// exp(sign * 2 pi i k / n) as [1, terms, 1], for integers k in [0, n) of a dtype that holds 5n. Whole quarter turns
/// are taken out in integers, so that the angle's rounding error stays small.
Pair roots_of_unity(const Tensor& k, std::int64_t n, std::int64_t sign, DType dtype) {
  const Tensor quarters = floor_divide(4 * k + n / 2, n);
  const Tensor angle = convert(4 * k - quarters * n, dtype) * (std::numbers::pi / 2 / static_cast<double>(n));
  const Tensor cosine = cos(angle), sine = sin(angle), is_odd = logical_or(quarters == 1, quarters == 3);
  const Tensor re = where(is_odd, -sine, cosine), im = where(is_odd, cosine, sine);
  const Tensor is_opposite = logical_or(quarters == 2, quarters == 3);
  const Pair roots{where(is_opposite, -re, re), where(is_opposite, -im, im)};
  return (sign > 0 ? roots : roots.conjugate()).reshaped({1, k.size(), 1});
}

/// The transform of 2, 4 or an odd number of terms.
std::vector<Pair> butterfly(const std::vector<Pair>& x, std::int64_t sign) {
  const auto turned = [&](const Pair& z) {
    return sign > 0 ? Pair{of_one<Primitive::neg>(z.im), z.re} : Pair{z.im, of_one<Primitive::neg>(z.re)};
  };
  const auto radix = static_cast<int>(x.size());
  if (radix == 2) return {x[0] + x[1], x[0] - x[1]};
  if (radix == 4) {
    const Pair even = x[0] + x[2], odd = x[1] + x[3], level = x[0] - x[2], upright = turned(x[1] - x[3]);
    return {even + odd, level + upright, even - odd, level - upright};
  }
  // Terms p and radix - p meet the same cosine and opposite sines, and so do results q and radix - q.
  std::vector<Pair> y(radix, x[0]);
  for (int q = 1; 2 * q < radix; ++q) {
    Pair cosines = x[0], sines;
    for (int p = 1; 2 * p < radix; ++p) {
      const double angle = 2 * std::numbers::pi * std::remainder(p * q, radix) / radix;
      const Pair term = (x[p] - x[radix - p]) * std::sin(angle);
      cosines = cosines + (x[p] + x[radix - p]) * std::cos(angle);
      sines = p == 1 ? term : sines + term;
    }
    y[0] = y[0] + (x[q] + x[radix - q]);
    y[q] = cosines + turned(sines);
    y[radix - q] = cosines - turned(sines);
  }
  return y;
}

/// Stockham's algorithm, which needs no reversal of digits: each stage moves one factor from axis 1 to axis 2.
Pair in_stages(Pair x, std::int64_t sign) {
  const Dims shape = x.re.shape();
  const std::int64_t length = shape[1];
  const Pair roots = roots_of_unity(primitive::iota(length, counting_dtype(5 * length)), length, sign, x.re.dtype());
  for (std::int64_t done = 1; done < length;) {
    std::int64_t radix = length / done % 4 == 0 ? 4 : 2;
    while (length / done % radix != 0) ++radix;
    const std::int64_t rest = length / done / radix;
    std::vector<Pair> parts(radix);
    for (std::int64_t p = 0; p < radix; ++p) parts[p] = x.terms(p * rest, rest);
    parts = butterfly(parts, sign);
    for (std::int64_t q = 1; q < radix && rest > 1; ++q) parts[q] = parts[q] * roots.terms(0, rest, q * done);
    x = joined(parts, 2);
    done *= radix;
  }
  return x.reshaped(shape);
}

Pair transformed(const Pair& x, std::int64_t sign, double scale = 1) {
  const Dims& shape = x.re.shape();
  const Tensor both = fourier_transform(x.re, x.im, {FourierKind::complex, shape[1], sign, scale});
  return Pair{narrowed(both, 3, 0, 1), narrowed(both, 3, 1, 1)}.reshaped(shape);
}

/// Bluestein's algorithm. As 2jk = j^2 + k^2 - (k - j)^2, the transform is a convolution with a chirp, between two
/// products with its conjugate.
Pair by_convolution(const Pair& x, std::int64_t sign) {
  const Dims& shape = x.re.shape();
  const std::int64_t length = shape[1], padded = convolution_length(length);
  const DType dtype = x.re.dtype();
  const Tensor j = primitive::iota(length, counting_dtype(std::max<std::int64_t>(length, 10) * length));
  const Tensor turns = convert(remainder(j * j, 2 * length), counting_dtype(10 * length));
  const Pair chirp = roots_of_unity(turns, 2 * length, sign, dtype), opposite = chirp.conjugate();
  const Tensor gap = zeros_of(dtype, {1, padded - 2 * length + 1, 1});
  const Tensor tail = zeros_of(dtype, {shape[0], padded - length, shape[2]});
  const Pair filter = joined({opposite, {gap, gap}, opposite.terms(length - 1, length - 1, -1)}, 1);
  const Pair spectrum =
      transformed(joined({x * chirp, {tail, tail}}, 1), -1) * transformed(filter, -1, 1 / static_cast<double>(padded));
  return transformed(spectrum, 1).terms(0, length) * chirp;
}

Tensor where_partnered(const Tensor& imag, std::int64_t length) {
  return where(primitive::reshape(has_partner(length), {imag.shape(1), 1}), imag, 0);
}

/// A real transform is a complex one of the same length.
Tensors transform_body(std::span<const Tensor> inputs, Attributes attributes) {
  const auto [kind, length, sign, scale] = FourierProblem::of(attributes);
  Pair x{inputs[0], inputs.size() > 1 ? inputs[1] : Tensor()};
  if (kind == FourierKind::from_real) {
    x = transformed(x, sign, scale).terms(0, length / 2 + 1);
    x.im = where_partnered(x.im, length);
  } else if (!x.im.defined()) {
    x.im = zeros_of(x.re.dtype(), x.re.shape());
  }
  if (kind == FourierKind::to_real) {
    const std::int64_t missing = (length - 1) / 2;
    x.im = where_partnered(x.im, length);
    return {transformed(joined({x, x.terms(missing, missing, -1).conjugate()}, 1), sign, scale).re};
  }
  if (kind == FourierKind::complex) {
    x = is_smooth(length, largest_radix) ? in_stages(x, sign) : by_convolution(x, sign);
    if (scale != 1) x = x * scale;
  }
  x = x.reshaped(spliced(x.re.shape(), 3, 3, {1}));
  return {primitive::concat(Tensors{x.re, x.im}, 3)};
}

}  // namespace

Tensor fourier_transform(const Tensor& real, const Tensor& imag, const FourierProblem& problem) {
  static const Operator op("fourier_transform", transform_body);
  const std::array parts{real, imag};
  return op(std::span(parts).first(imag.defined() ? 2 : 1), problem.attributes());
}

Tensor has_partner(std::int64_t length) {
  const Tensor k = primitive::iota(length / 2 + 1, counting_dtype(length));
  return logical_and(k > 0, k <= (length - 1) / 2);
}

}  // namespace onefold::ops
