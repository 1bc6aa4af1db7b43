#pragma once

#include "onefold/tensor.h"

namespace onefold::ops {

/// 64 bits as two int32, which every vector unit and accelerator has.
struct Words {
  Tensor high;
  Tensor low;
};

/// Both words as one int64.
Tensor as_int64(const Words& words);

/// 64 random bits for each element. `second` gives another 64, which are independent of the first.
Words random_words(const Tensor& key, const Dims& shape, bool second = false);
/// The bits of `random_words` for just the elements at these row-major `places`, which are int32 or int64.
Words random_words_at(const Tensor& key, const Tensor& places);

}  // namespace onefold::ops
