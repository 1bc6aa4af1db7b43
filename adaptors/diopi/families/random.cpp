#include "onefold/ops/random.h"

#include <limits>

#include "../call.h"
#include "../conventions.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/math.h"
#include "onefold/ops/reduction.h"
#include "onefold/ops/searching.h"
#include "onefold/ops/sorting.h"

namespace onefold::diopi {
namespace {

/// The end of the run of integers from 0 that `dtype` holds exactly, within int64.
Int end_of_integers(DType dtype) {
  if (dtype == DType::bool_) return 2;
  if (is_half(dtype)) return (dtype == DType::float16 ? 1 << 11 : 1 << 8) + 1;
  if (is_inexact(dtype)) return (Int{1} << (dtype == DType::float32 ? 24 : 53)) + 1;
  if (size_of(dtype) == 8) return std::numeric_limits<Int>::max();
  return Int{1} << (8 * size_of(dtype) - (is_unsigned(dtype) ? 0 : 1));
}

Tensor integers(const Form& out, Int low, std::optional<Int> high, X key) {
  const Int end = end_of_integers(out.dtype);
  if (is_integer(out.dtype)) return random::randint(key, out.shape, low, high.value_or(end), out.dtype);
  check(high.value_or(end) <= end && low >= (out.dtype == DType::bool_ ? 0 : 1 - end), ErrorKind::overflow, out.dtype,
        " must hold each integer of the range, got [", low, ", ", high.value_or(end), ")");
  return astype(random::randint(key, out.shape, low, high.value_or(end)), out.dtype);
}

Tensor uniform(const Form& out, double low, double high, X key) {
  return random::uniform(key, out.shape, low, high, out.dtype);
}

template <class Mean, class Deviation>
Tensor normal(const Form& out, Mean mean, Deviation deviation, X key) {
  return random::normal(key, out.shape, mean, deviation, out.dtype);
}

template <class Probability>
Tensor trials(const Form& out, Probability p, X key) {
  return random::bernoulli(key, p, out.shape);
}

Tensor shuffled(const Form& out, Int count, X key) {
  check(count <= end_of_integers(out.dtype), ErrorKind::overflow, out.dtype, " must hold each integer below ", count);
  return random::permutation(key, count);
}

Tensor draws(X weights, Int count, bool replaces, X key) {
  check(weights.ndim() == 1 || weights.ndim() == 2, ErrorKind::shape, "the weights must have 1 or 2 axes, got shape ",
        weights.shape());
  check(count > 0, ErrorKind::value, "the number of samples must be positive, got ", count);
  check((all(isfinite(weights) & (weights >= 0)) & all(any(weights, -1))).item<bool>(), ErrorKind::value,
        "the weights must be finite and not negative, and those of a row not all 0");
  const Tensor logits = log(at_least_single(weights));
  if (!replaces) return topk(logits - log(random::exponential(key, weights.shape())), count).indices;
  Dims shape = weights.shape();
  shape.back() = count;
  return random::categorical(key, expand_dims(logits, -2), -1, shape);
}

/// A mask with axes of size 1 drops whole channels.
Tensors dropped(const Form& /*out*/, const Form& mask, X x, double p, bool training, X key) {
  const Tensor factors =
      dropout(ones(mask.given ? mask.shape : x.shape(), at_least_single(x).dtype()), p, training, key);
  return {x * factors, factors != 0};
}

}  // namespace

DIOPI(RandomInp, 4, integers);
DIOPI(UniformInp, 4, uniform);
DIOPI(Normal, 4, normal<double, double>);
DIOPI(NormalInp, 4, normal<double, double>);
DIOPI(NormalTensorScalar, 4, normal<X, double>);
DIOPI(NormalScalarTensor, 4, normal<double, X>);
DIOPI(NormalTensor, 4, normal<X, X>);
DIOPI_AND_IN_PLACE(Bernoulli, BernoulliInp, 3, trials<X>);
DIOPI(BernoulliScalar, 3, trials<double>);
DIOPI(Randperm, 3, shuffled);
DIOPI_EAGER(Multinomial, 5, draws);
DIOPI_AND_IN_PLACE(Dropout, DropoutInp, 6, dropped);

}  // namespace onefold::diopi
