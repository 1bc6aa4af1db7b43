#pragma once

#include "onefold/tensor.h"

namespace onefold::ops {

/// The checked arguments of `scaled_dot_product_attention`. Query, key and value have one dtype, float32 or float64.
/// All but the first two may be undefined.
struct Attention {
  Tensor query, key, value, mask, scale, dropout_p, dropout_key;
  bool is_causal = false;
};

struct Attended {
  Tensor result;    ///< Undefined without a value.
  Tensor log_sums;  ///< [..., L]: the `logsumexp` of each query's scores.
};

/// Whether scores of this shape are better made a tile at a time than all at once.
bool suits_tiles(const Attention& attention, const Dims& scores);

/// Only a tile of the scores is in memory at a time, in derivatives of any order too.
Attended attend_in_tiles(const Attention& attention, bool grouped);

}  // namespace onefold::ops
