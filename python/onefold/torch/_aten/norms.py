"""The norms stay whole. Their statistics are for the backward pass, and cost nothing where it does not use them.

The gradients of group and batch norms are PyTorch's decompositions. Those sum each channel first, which on
channels-last images is faster than `norm_gradients`.
"""

from typing import Any

import onefold as of

from .._values import static_shape
from .table import Dims, gradients_of, lowers, wide

Parameter = of.Tensor | None


def _last_axes(shape: Dims) -> tuple[int, ...]:
    return tuple(range(-len(shape), 0))


def _spanning(weight: Parameter, shape: Dims, x: of.Tensor) -> Parameter:
    """The weight is what tells Onefold of more than one axis."""
    return of.ones(shape, x.dtype) if weight is None and len(shape) > 1 else weight


@lowers("native_layer_norm")
def _layer_norm(x: of.Tensor, shape: Dims, weight: Parameter, bias: Parameter, eps: float) -> Any:
    result = of.layer_norm(x, _spanning(weight, shape, x), bias, eps)
    return result, *of.norm_statistics(x, _last_axes(shape), True, eps)


@lowers("native_layer_norm_backward")
def _layer_norm_backward(
    gradient: of.Tensor, x: of.Tensor, shape: Dims, mean: Parameter, rstd: of.Tensor, weight: Parameter, *_others: Any
) -> Any:
    kept = (*x.shape[: -len(shape)], *[1] * len(shape))
    mean = None if mean is None else of.reshape(mean, kept)
    weight = of.ones(shape, wide(x).dtype) if weight is None else weight
    return of.norm_gradients(gradient, x, mean, of.reshape(rstd, kept), weight)


@lowers("_fused_rms_norm")
def _rms_norm(x: of.Tensor, shape: Dims, weight: Parameter, eps: float | None) -> Any:
    eps = of.finfo(wide(x).dtype).eps if eps is None else eps
    return of.rms_norm(x, _spanning(weight, shape, x), eps), of.inverse_rms(x, _last_axes(shape), True, eps)


@lowers("_fused_rms_norm_backward")
def _rms_norm_backward(gradient: of.Tensor, x: of.Tensor, shape: Dims, *others: Any) -> Any:
    return _layer_norm_backward(gradient, x, shape, None, *others)[:2]


@lowers("_weight_norm_interface")
def _weight_norm(direction: of.Tensor, length: of.Tensor, dim: int = 0) -> Any:
    others = tuple(axis for axis in range(direction.ndim) if axis != dim % direction.ndim)
    norms = of.linalg.vector_norm(wide(direction), axis=others, keepdims=True)
    return wide(direction) / norms * wide(length), norms


@lowers("_weight_norm_interface_backward")
def _weight_norm_backward(gradient: of.Tensor, direction: of.Tensor, length: of.Tensor, _norms: Any, dim: int) -> Any:
    return gradients_of(lambda v, g: _weight_norm(v, g, dim)[0], wide(gradient), direction, length)


@lowers("native_group_norm")
def _group_norm(
    x: of.Tensor, weight: Parameter, bias: Parameter, batch: int, channels: int, _area: int, groups: int, eps: float
) -> Any:
    grouped = of.reshape(x, (batch, groups, channels // groups, *x.shape[2:]))  # as in group_norm, to share its pass
    statistics = of.norm_statistics(grouped, tuple(range(2, grouped.ndim)), False, eps)
    return of.group_norm(x, groups, weight, bias, eps), *statistics


@lowers("_native_batch_norm_legit_no_training")
def _by_running_statistics(
    x: of.Tensor,
    weight: Parameter,
    bias: Parameter,
    mean: of.Tensor,
    variance: of.Tensor,
    _momentum: float,
    eps: float,
    *,
    like: Any,
) -> Any:
    saved = slice(0 if static_shape(like[1]) == (0,) else None)  # the CPU saves none
    return of.batch_norm(x, mean, variance, weight, bias, eps=eps), mean[saved], of.rsqrt(wide(variance) + eps)[saved]


def _channel_statistics(x: of.Tensor, eps: float) -> Any:
    return of.norm_statistics(x, (0, *range(2, x.ndim)), False, eps)


@lowers("_native_batch_norm_legit.no_stats")
def _by_own_statistics(
    x: of.Tensor, weight: Parameter, bias: Parameter, training: bool, _momentum: float, eps: float
) -> Any:
    return of.batch_norm(x, None, None, weight, bias, training, eps=eps), *_channel_statistics(x, eps)


@lowers("_native_batch_norm_legit_functional")
def _batch_norm(
    x: of.Tensor,
    weight: Parameter,
    bias: Parameter,
    mean: of.Tensor,
    variance: of.Tensor,
    training: bool,
    momentum: float,
    eps: float,
    *,
    like: Any,
) -> Any:
    if not training:
        return *_by_running_statistics(x, weight, bias, mean, variance, momentum, eps, like=like), mean, variance
    mean, variance = of.copy(mean), of.copy(variance)
    result = of.batch_norm(x, mean, variance, weight, bias, True, momentum, eps)
    return result, *_channel_statistics(x, eps), mean, variance
