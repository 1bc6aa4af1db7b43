#pragma once

#include "onefold/tensor.h"

// The exponents of float32 and float64, read from and written to their bits.
namespace onefold::ops {

/// The layout of float32 or float64, or of a complex number's parts.
struct FloatFormat {
  explicit FloatFormat(DType dtype)
      : bits(real_dtype(dtype) == DType::float64 ? DType::int64 : DType::int32),
        fraction_bits(bits == DType::int64 ? 52 : 23),
        bias(bits == DType::int64 ? 1023 : 127) {}

  DType bits;
  int fraction_bits;
  int bias;
};

/// floor(log2(magnitude)), kept to where the power and its reciprocal are normal.
Tensor exponent_of(const Tensor& magnitude);
/// 2^exponent, which must be a normal value of `real_dtype(dtype)`.
Tensor power_of_two(const Tensor& exponent, DType dtype);
/// Within a factor of sqrt(2) of |x|, and cheaper.
Tensor largest_part(const Tensor& x);

}  // namespace onefold::ops
