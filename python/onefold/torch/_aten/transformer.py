"""The single operators that nn.MultiheadAttention and nn.TransformerEncoderLayer call in inference."""

import math
from typing import Any

import onefold as of

from .table import cast, lowers, wide

PADDING_MASK = 1


def _heads(x: of.Tensor, count: int) -> of.Tensor:
    return of.permute_dims(of.reshape(x, (*x.shape[:2], count, x.shape[2] // count)), (0, 2, 1, 3))


def _visible(mask: of.Tensor | None, mask_type: int | None) -> of.Tensor | None:
    """These kernels add nothing to the scores. Any element other than 0 hides a key."""
    if mask is None:
        return None
    return (mask[:, None, None] if mask.ndim == 2 and mask_type == PADDING_MASK else mask) == 0


@lowers("_native_multi_head_attention")
def _attention(
    query: of.Tensor,
    key: of.Tensor,
    value: of.Tensor,
    width: int,
    head_count: int,
    weight: of.Tensor,
    bias: of.Tensor,
    out_weight: of.Tensor,
    out_bias: of.Tensor,
    mask: of.Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[of.Tensor, of.Tensor | None]:
    if query.size == 0:
        return query, None
    parts = zip((query, key, value), of.split(weight, width), of.split(bias, width), strict=True)
    q, k, v = (_heads(of.linear(*part), head_count) for part in parts)
    visible, weights = _visible(mask, mask_type), None
    if need_weights:
        scores = of.matmul(wide(q), wide(k).mT) / math.sqrt(q.shape[-1])
        weights = of.softmax(scores if visible is None else of.where(visible, scores, -math.inf), -1)
        mixed = of.matmul(cast(weights, v.dtype), v)
        weights = of.mean(weights, 1) if average_weights else weights
    else:
        mixed = of.scaled_dot_product_attention(q, k, v, visible)
    return of.linear(of.reshape(of.permute_dims(mixed, (0, 2, 1, 3)), query.shape), out_weight, out_bias), weights


@lowers("_transformer_encoder_layer_fwd")
def _encoder_layer(x: of.Tensor, *args: Any) -> of.Tensor:
    (use_gelu, norm_first, eps), tensors = args[6:9], args[9:17]
    mask, mask_type = (*args[17:], None, None)[:2]
    attention: Any = (*args[:6], mask, False, False, mask_type)

    def attend(x: of.Tensor) -> of.Tensor:
        return _attention(x, x, x, *attention)[0]

    def feed_forward(x: of.Tensor) -> of.Tensor:
        hidden = of.linear(x, *tensors[4:6])
        return of.linear(of.gelu(hidden) if use_gelu else of.relu(hidden), *tensors[6:])

    for block, (weight, bias) in ((attend, tensors[:2]), (feed_forward, tensors[2:4])):
        x = (
            x + block(of.layer_norm(x, weight, bias, eps))
            if norm_first
            else of.layer_norm(x + block(x), weight, bias, eps)
        )
    return x
