#include "compiler/legalize/complex_arithmetic.h"

#include <cfloat>

namespace onefold {

int ComplexArithmetic::emit(Primitive primitive, NodeList operands, AttributeList attributes) {
  const ValueType type = dag_.type_of(primitive, operands, attributes);
  return dag_.add(
      {.primitive = primitive, .type = type, .operands = std::move(operands), .attributes = std::move(attributes)});
}

int ComplexArithmetic::constant(double value, ValueType type) {
  return dag_.add({.type = type, .attributes = {static_cast<std::int64_t>(bits_of(value, type.dtype))}});
}

int ComplexArithmetic::imag(Parts x) { return x.im != absent ? x.im : constant_like(0, x.re); }

int ComplexArithmetic::narrowed(int x, int axis, std::int64_t start, std::int64_t length) {
  Dims shape = dag_.nodes[x].type.shape;
  shape[axis] = length;
  AttributeList region(shape.size(), 0);
  region[axis] = start;
  region.resize(2 * region.size(), 1);
  region.append(shape.begin(), shape.end());
  return emit(Primitive::slice, {x}, region);
}

Parts ComplexArithmetic::narrowed(Parts x, int axis, std::int64_t start, std::int64_t length) {
  return {narrowed(x.re, axis, start, length), narrowed(imag(x), axis, start, length)};
}

Parts ComplexArithmetic::cast(Parts x, DType dtype) {
  const AttributeList exactly{static_cast<int>(dtype), static_cast<int>(CastMode::exact)};
  return {emit(Primitive::cast, {x.re}, exactly), x.im == absent ? absent : emit(Primitive::cast, {x.im}, exactly)};
}

Parts ComplexArithmetic::sum(Primitive which, Parts x, Parts y) {
  const int re = emit(which, {x.re, y.re});
  if (y.im == absent) return {re, x.im};
  if (x.im == absent) return {re, which == Primitive::sub ? emit(Primitive::neg, {y.im}) : y.im};
  return {re, emit(which, {x.im, y.im})};
}

Parts ComplexArithmetic::product(Primitive which, Parts x, Parts y) {
  const auto times = [&](int a, int b) { return a == absent || b == absent ? absent : emit(which, {a, b}); };
  if (x.im == absent) return {times(x.re, y.re), times(x.re, y.im)};
  if (y.im == absent) return {times(x.re, y.re), times(x.im, y.re)};
  return {emit(Primitive::sub, {times(x.re, y.re), times(x.im, y.im)}),
          emit(Primitive::add, {times(x.re, y.im), times(x.im, y.re)})};
}

/// A power of two that leaves room to add the parts of `x`, and keeps their digits clear of the subnormal range.
ComplexArithmetic::Scale ComplexArithmetic::scale_for(Parts x) {
  const bool wide = dag_.nodes[x.re].type.dtype == DType::float64;
  const double epsilon = wide ? DBL_EPSILON : FLT_EPSILON;
  const int size = emit(Primitive::max, {emit(Primitive::abs, {x.re}), emit(Primitive::abs, {x.im})});
  const int is_huge = emit(Primitive::le, {constant_like((wide ? DBL_MAX : FLT_MAX) / 2, size), size});
  const int is_tiny = emit(Primitive::le, {size, constant_like((wide ? DBL_MIN : FLT_MIN) / epsilon, size)});
  const auto choose = [&](double if_huge, double if_tiny) {
    const int otherwise = emit(Primitive::select, {is_tiny, constant_like(if_tiny, size), constant_like(1, size)});
    return emit(Primitive::select, {is_huge, constant_like(if_huge, size), otherwise});
  };
  return {choose(0.5, 1 / (epsilon * epsilon)), choose(2, epsilon * epsilon)};
}

// Smith's method, which divides through by the divisor's larger part and so squares nothing.
Parts ComplexArithmetic::quotient(Parts x, Parts y) {
  if (y.im == absent)
    return {emit(Primitive::div, {x.re, y.re}), x.im == absent ? absent : emit(Primitive::div, {x.im, y.re})};
  x.im = imag(x);
  const Scale above = scale_for(x);
  const Scale below = scale_for(y);
  const auto [a, b] = product(Primitive::mul, x, {above.factor});
  const auto [c, d] = product(Primitive::mul, y, {below.factor});
  const int swaps = emit(Primitive::lt, {emit(Primitive::abs, {c}), emit(Primitive::abs, {d})});
  const auto pick = [&](int usual, int swapped) { return emit(Primitive::select, {swaps, swapped, usual}); };
  const int larger = pick(c, d);
  const int smaller = pick(d, c);
  const int zero = constant_like(0, larger);
  const int ratio =
      emit(Primitive::select, {emit(Primitive::eq, {larger, zero}), zero, emit(Primitive::div, {smaller, larger})});
  const auto blend = [&](int first, int second) {
    return emit(Primitive::add, {first, emit(Primitive::mul, {second, ratio})});
  };
  const int minus_a = emit(Primitive::neg, {a});
  const Parts numerator{blend(pick(a, b), pick(b, a)), blend(pick(b, minus_a), pick(minus_a, b))};
  return product(Primitive::mul, quotient(numerator, {blend(larger, smaller)}),
                 {emit(Primitive::mul, {below.factor, above.inverse})});
}

Parts ComplexArithmetic::product_over(Parts x, Attributes axes) {
  for (const std::int64_t wide_axis : axes) {
    const auto axis = static_cast<int>(wide_axis);
    ValueType type = dag_.nodes[x.re].type;
    std::int64_t length = std::exchange(type.shape[axis], 1);
    if (length == 0) x = {constant(1, type), constant(0, type)};
    std::vector<Parts> unpaired;
    for (; length > 1; length /= 2) {
      if (length % 2 == 1) unpaired.push_back(narrowed(x, axis, length - 1, 1));
      x = product(Primitive::mul, narrowed(x, axis, 0, length / 2), narrowed(x, axis, length / 2, length / 2));
    }
    for (const Parts factor : unpaired) x = product(Primitive::mul, x, factor);
  }
  return x;
}

}  // namespace onefold
