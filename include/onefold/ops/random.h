#pragma once

#include "onefold/tensor.h"

namespace onefold {

/// Random uint32 that depend on the arguments alone, and are the same on every device. Not for secrets.
///
/// Element i, in row-major order, is the xor of the two words of Threefry-2x32-20, with `seed` as the key and
/// `offset + i` as the counter. Both are integers, as numbers or 0-D tensors, and are taken modulo 2^64, high word
/// first. So adding the size to `offset` continues the sequence.
Tensor random_bits(const Dims& shape, const Tensor& seed, const Tensor& offset = 0, Out out = {});

}  // namespace onefold
