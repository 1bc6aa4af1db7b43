// Products that stay in range, since the exponents of their factors are added apart, as integers.
#pragma once

#include "onefold/tensor.h"

namespace onefold::ops {

/// rest * 2^exponent.
struct Split {
  Tensor rest;
  Tensor exponent;
};

/// The largest part of `rest` is in [1, 2), unless it is 0 or not finite. It has no gradient.
Split split(const Tensor& x);
/// How many rests of `split` can be multiplied in the dtype.
std::int64_t longest_run(DType dtype);
/// The value of a product of up to `longest_run` rests.
Tensor joined(const Split& product);
/// x * 2^exponent, for any `x` and any integer exponent.
Tensor times_power_of_two(Tensor x, Tensor exponent);

/// The first `count * length` elements of `axis`, as [before, count, length, after].
Tensor in_runs(const Tensor& x, int axis, std::int64_t count, std::int64_t length);

/// The product of `widened(x)`. The axes stay, with size 1.
Tensor wide_product(const Tensor& x, const Dims& axes);

}  // namespace onefold::ops
