// Attention
#pragma once

#include "onefold/tensor.h"

namespace onefold {

/// softmax(query @ key^T * scale + mask) @ value, for query [..., L, E], key [..., S, E] and value [..., S, V]. The
/// leading axes broadcast, and the result is [..., L, V]. `scale` is 1 / sqrt(E) by default.
///
/// `attn_mask` broadcasts to [..., L, S]. If bool, it is true where a query may see a key; if floating-point, it is
/// added to the scores. `is_causal` lets query i see keys 0 to i only. A query that sees no key gives zeros.
///
/// With `enable_gqa`, axis -3 holds the heads, and each head of key and value serves a run of consecutive query heads.
///
/// The weights that softmax gives go through `dropout` with `dropout_p` and `dropout_key`, which it needs unless
/// `dropout_p` is the number 0. Memory grows linearly with L and S, in derivatives of any order too.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const Tensor& attn_mask = {}, const Tensor& dropout_p = 0.0, bool is_causal = false,
                                    /*keywords*/ const Tensor& scale = {}, bool enable_gqa = false,
                                    const Tensor& dropout_key = {}, Out out = {});

}  // namespace onefold
