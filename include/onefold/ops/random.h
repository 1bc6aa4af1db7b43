// Random numbers
#pragma once

#include <cstdint>
#include <optional>

#include "onefold/tensor.h"

namespace onefold {

/// Random uint32 that depend on the arguments alone, and are the same on every device. Not for secrets.
///
/// Element i, in row-major order, is the xor of the two words of Threefry-2x32-20, with `seed` as the key and `offset +
/// i` as the counter. Both are integers, as numbers or 0-D tensors, and are taken modulo 2^64, high word first. So
/// adding the size to `offset` continues the sequence. Pass them to a compiled function as 0-D tensors, since each
/// integer is traced apart.
/*creates*/ Tensor random_bits(const Dims& shape, const Tensor& seed, const Tensor& offset = 0, Out out = {});

/// Sets each element to 0 with probability `p`, and divides the others by 1 - p. It keeps those where
/// `random::bernoulli(key, 1 - p, shape)` is true. Without `training` it gives the values of `x`. The key may be left
/// out then, or if `p` is the number 0. The gradient draws the mask again.
Tensor dropout(const Tensor& x, const Tensor& p = 0.5, bool training = true, /*keywords*/ const Tensor& key = {},
               Out out = {});

namespace random {

// There is no hidden state. A key is a 0-D int64 tensor, and what is drawn from it depends on the arguments alone and
// lies on its device. Give each key to one function only, and get more with `split` or `fold_in`.

/// The key for an integer, which is taken modulo 2^64.
/*creates*/ Tensor key(const Tensor& seed, Out out = {});
/// New keys, in a tensor of `shape`. Key i, in row-major order, is `fold_in(key, i)`.
Tensor split(const Tensor& key, const Dims& shape = {2}, Out out = {});
/// A new key for each of the integers `data`, such as the number of a step.
Tensor fold_in(const Tensor& key, const Tensor& data, Out out = {});

// The result depends on the arguments alone, and lies on the key's device. A parameter is a number, or a tensor that
// broadcasts to the shape, and one outside its range is an error. Floats are float32 unless `dtype` says otherwise, and
// every dtype gives the same values to its own precision.

/// Uniform on [low, high), from 23 random bits, or 53 for float64. Rounding never gives `high`, unless `low` is that.
Tensor uniform(const Tensor& key, const Dims& shape = {}, const Tensor& low = 0.0, const Tensor& high = 1.0,
               /*keywords*/ std::optional<DType> dtype = std::nullopt, Out out = {});
/// The normal distribution. It reaches 6.6 standard deviations, or 9.4 in float64.
Tensor normal(const Tensor& key, const Dims& shape = {}, const Tensor& mean = 0.0, const Tensor& std = 1.0,
              /*keywords*/ std::optional<DType> dtype = std::nullopt, Out out = {});
/// The exponential distribution, with mean 1 / rate.
Tensor exponential(const Tensor& key, const Dims& shape = {}, const Tensor& rate = 1.0,
                   /*keywords*/ std::optional<DType> dtype = std::nullopt, Out out = {});
/// Integers in [low, high), as int64 by default. Each is made from 128 bits, so the bias is below 2^-64. An empty range
/// is an error, and so is one that does not fit the dtype.
Tensor randint(const Tensor& key, const Dims& shape, const Tensor& low, const Tensor& high,
               /*keywords*/ std::optional<DType> dtype = std::nullopt, Out out = {});
/// True with probability `p`. It is `uniform(key, shape) < p`, which is drawn in float64 only for a float64 tensor. The
/// shape is that of `p` by default.
Tensor bernoulli(const Tensor& key, const Tensor& p = 0.5, const std::optional<Dims>& shape = std::nullopt,
                 Out out = {});
/// int64 positions on `axis`, with the probabilities `softmax(logits, axis)`. The other axes of `logits` give the
/// shape, or broadcast to the one given. A logit of -inf is never drawn. A row that has a NaN, or only -inf, is an
/// error.
Tensor categorical(const Tensor& key, const Tensor& logits, std::int64_t axis = -1,
                   const std::optional<Dims>& shape = std::nullopt, Out out = {});
/// The slices of `x` along `axis`, in a random order. A plain integer n stands for `arange(n)`.
Tensor permutation(const Tensor& key, /*count*/ const Tensor& x, std::int64_t axis = 0, Out out = {});
/// Slices of `x` along `axis`, whose place `shape` takes. A plain integer n stands for `arange(n)`. Without `replace`,
/// each draw is among the slices that are left.
///
/// `p` has a floating-point weight for each slice, and need not add up to 1. If it has several rows, [rows..., n], each
/// row makes its own draws, and those axes come before `shape`. A slice of weight 0 is never drawn, so too few others
/// are an error. So is a weight that is negative or not finite.
Tensor choice(const Tensor& key, /*count*/ const Tensor& x, const Dims& shape = {}, bool replace = true,
              const Tensor& p = {}, std::int64_t axis = 0, Out out = {});

}  // namespace random
}  // namespace onefold
