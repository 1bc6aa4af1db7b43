// Operators that the frameworks have and the Array API standard does not.

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/complex.h"
#include "onefold/ops/frameworks.h"
#include "onefold/ops/indexing.h"
#include "onefold/ops/math.h"
#include "ops/support/broadcasting.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

Tensor truncated_quotient(const Tensor& a, const Tensor& b) {
  if (is_floating(a.dtype())) return trunc(a / b);
  return of_two<Primitive::div>(a, primitive::require(b, b != 0, Requirement::nonzero_divisor));
}

Tensor gathered(const Tensor& x, std::int64_t axis, const Tensor& index) {
  Tensor corner = x.ndim() == 0 ? in_line(x) : x;
  const Tensor positions = index.ndim() == 0 ? in_line(index) : index;
  check(positions.ndim() == corner.ndim(), ErrorKind::shape, "x and index must have one rank, got shapes ", x.shape(),
        " and ", index.shape());
  const int along = normalize_axis(axis, corner.ndim());
  for (int other = 0; other < corner.ndim(); ++other) {
    if (other == along) continue;
    check(positions.shape(other) <= corner.shape(other), ErrorKind::shape,
          "index must be no larger than x except on axis ", along, ", got shapes ", index.shape(), " and ", x.shape());
    corner = narrowed(corner, other, 0, positions.shape(other));
  }
  return primitive::reshape(take_along_axis(corner, positions, along), index.shape());
}

}  // namespace

Tensor trunc_divide(const Tensor& x1, const Tensor& x2, std::int64_t axis, Out out) {
  static const Binary op("trunc_divide", Domain::numeric, truncated_quotient);
  return op(x1, x2, axis, out);
}

Tensor polar(const Tensor& abs, const Tensor& angle, Out out) {
  static const Binary op("polar", Domain::floating, [](const Tensor& length, const Tensor& turn) {
    return complex(length * cos(turn), length * sin(turn));
  });
  return op(abs, angle, -1, out);
}

Tensor gather(const Tensor& x, std::int64_t axis, const Tensor& index, Out out) {
  static const Composite op("gather", gathered);
  return op(x, axis, index, out);
}

}  // namespace onefold

namespace onefold::sampling {

static Operands along_last(const Dims& s) { return {{s, wide}, positions(s.empty() ? s : ending(s, {9}), last(s))}; }

static const StatedSamples stated([](Sampler& sample) {
  sample("trunc_divide", {wide, {.low = -9, .high = 9, .nonzero = true, .refused = 0}}, each);
  sample("polar", {above_zero, small}, each_rounded);
  sample("gather", along_last, exact, {{"axis", -1}});
});

}  // namespace onefold::sampling
