"""Bags of embeddings, with their gradients."""

import math
from typing import Any

import onefold as of

from ..._core import support
from .._values import static_shape
from .table import cast, gradients_of, lowers, wide

SUM, MEAN, MAX = range(3)


def _added(
    weight: of.Tensor,
    indices: of.Tensor,
    offsets: of.Tensor,
    count: int,
    mode: int,
    factors: of.Tensor | None,
    padding_idx: int,
) -> of.Tensor:
    """As in eager, the last of the `count` bags runs to the end, whatever a last offset says."""
    return of.embedding_bag(
        indices,
        weight,
        offsets[:count],
        mode=("sum", "mean")[mode],
        per_sample_weights=factors,
        padding_idx=None if padding_idx < 0 else padding_idx,
    )


def _checked_offsets(offsets: of.Tensor, end: int) -> of.Tensor:
    """They must start at 0, never fall, and not pass the end."""
    offsets = support.checked_positions(cast(offsets, of.int64), end + 1)
    steps = [support.checked_positions(offsets[:1], 1), support.checked_positions(offsets[1:] - offsets[:-1], end + 1)]
    return of.cumulative_sum(of.concat(steps))


def _first_maxima(rows: of.Tensor, places: of.Tensor, count: int) -> of.Tensor:
    """The row that wins each column of each bag, or the number of rows for an empty bag.

    As in eager, a later row must be greater than the best so far. So NaN wins only where it comes first.
    """
    shape, length = (count, rows.shape[1]), rows.shape[0]
    positions = of.broadcast_to(of.arange(length)[:, None], rows.shape)

    def first_of(candidates: of.Tensor) -> of.Tensor:
        return of.scatter_reduce(of.full(shape, length), 0, places, candidates, "amin")

    is_first = positions == of.take_along_axis(first_of(positions), places, 0)
    keys = of.where(of.isnan(rows), of.where(is_first, math.inf, -math.inf), rows)
    best = of.scatter_reduce(of.full(shape, -math.inf, keys.dtype), 0, places, keys, "amax")
    return first_of(of.where(keys == of.take_along_axis(best, places, 0), positions, length))


@lowers("_embedding_bag _embedding_bag_forward_only")
def _embedding_bag(
    weight: of.Tensor,
    indices: of.Tensor,
    offsets: of.Tensor,
    _scale_grad_by_freq: bool = False,
    mode: int = SUM,
    _sparse: bool = False,
    per_sample_weights: of.Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
    *,
    like: Any,
) -> tuple[of.Tensor, ...]:
    """The results after the first are for PyTorch's backward, and their shapes depend on the device."""
    count, width = offsets.size - include_last_offset, weight.shape[1]
    positions = of.arange(indices.size)
    bags = of.searchsorted(_checked_offsets(offsets, indices.size), positions, side="right") - 1
    counted = of.where(indices == padding_idx, count, bags)  # a spare bag takes the padding
    sizes = of.index_add(of.zeros(count + 1, of.int64), 0, counted, of.ones_like(counted))
    if mode == MAX:
        rows = wide(of.embedding(indices, weight))
        chosen = _first_maxima(rows, of.broadcast_to(counted[:, None], rows.shape), count + 1)[:count]
        result = of.take_along_axis(of.concat([rows, of.zeros((1, width), rows.dtype)]), chosen, 0)
        winners = of.take(of.concat([indices, of.zeros(1, indices.dtype)]), chosen)
    else:
        result = _added(weight, indices, offsets, count, mode, per_sample_weights, padding_idx)
        winners = sizes[: count if like[0].is_cpu else 0]
    has_bags = static_shape(like[1]) != (0,)
    return result, bags if has_bags else bags[:0], sizes[: count if like[0].is_cpu else offsets.size], winners


@lowers("_embedding_bag_backward")
def _embedding_bag_backward(
    gradient: of.Tensor,
    indices: of.Tensor,
    offsets: of.Tensor,
    _bags: of.Tensor,
    sizes: of.Tensor,
    winners: of.Tensor,
    rows: int,
    scale_grad_by_freq: bool,
    mode: int,
    _sparse: bool,
    factors: of.Tensor | None,
    padding_idx: int = -1,
) -> of.Tensor:
    gradient, count = wide(gradient), gradient.shape[0]
    zeros = of.zeros((rows, gradient.shape[1]), gradient.dtype)
    if mode == MAX:
        is_filled = sizes[:count, None] > 0
        return of.scatter_add(zeros, 0, of.where(is_filled, winners, 0), of.where(is_filled, gradient, 0))
    total = gradients_of(lambda x: _added(x, indices, offsets, count, mode, factors, padding_idx), gradient, zeros)[0]
    if not scale_grad_by_freq:
        return total
    uses = of.index_add(of.zeros(rows, indices.dtype), 0, indices, of.ones_like(indices))
    return total / of.maximum(uses, 1)[:, None]


@lowers("_embedding_bag_per_sample_weights_backward")
def _factors_backward(
    gradient: of.Tensor,
    weight: of.Tensor,
    indices: of.Tensor,
    offsets: of.Tensor,
    _bags: of.Tensor,
    mode: int,
    padding_idx: int = -1,
) -> of.Tensor:
    count, ones = gradient.shape[0], of.ones(indices.shape, gradient.dtype)
    return gradients_of(lambda x: _added(weight, indices, offsets, count, mode, x, padding_idx), gradient, ones)[0]
