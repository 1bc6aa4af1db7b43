"""The norms stay whole. Their statistics are for the backward pass, and cost nothing where it does not use them."""

import math
from typing import Any

import onefold as of

from .._values import static_shape
from .table import Dims, lowers, wide

Parameter = of.Tensor | None


def _scale(size: of.Tensor, eps: float) -> of.Tensor:
    """1 / sqrt(size ** 2 + eps), also where the square does not fit."""
    return 1 / of.hypot(size, math.sqrt(eps))


def _statistics(x: of.Tensor, axes: tuple[int, ...], eps: float, keepdims: bool) -> tuple[of.Tensor, of.Tensor]:
    x = wide(x)
    return of.mean(x, axes, keepdims=keepdims), _scale(of.std(x, axes, keepdims=keepdims), eps)


def _spanning(weight: Parameter, shape: Dims, x: of.Tensor) -> Parameter:
    """The weight is what tells Onefold of more than one axis."""
    return of.ones(shape, x.dtype) if weight is None and len(shape) > 1 else weight


@lowers("native_layer_norm")
def _layer_norm(x: of.Tensor, shape: Dims, weight: Parameter, bias: Parameter, eps: float) -> Any:
    result = of.layer_norm(x, _spanning(weight, shape, x), bias, eps)
    return result, *_statistics(x, tuple(range(-len(shape), 0)), eps, True)


@lowers("_fused_rms_norm")
def _rms_norm(x: of.Tensor, shape: Dims, weight: Parameter, eps: float | None) -> Any:
    eps = of.finfo(wide(x).dtype).eps if eps is None else eps
    length = of.linalg.vector_norm(wide(x), axis=tuple(range(-len(shape), 0)), keepdims=True)
    return of.rms_norm(x, _spanning(weight, shape, x), eps), _scale(length / math.sqrt(math.prod(shape)), eps)


@lowers("_weight_norm_interface")
def _weight_norm(direction: of.Tensor, length: of.Tensor, dim: int = 0) -> Any:
    others = tuple(axis for axis in range(direction.ndim) if axis != dim % direction.ndim)
    norms = of.linalg.vector_norm(wide(direction), axis=others, keepdims=True)
    return wide(direction) / norms * wide(length), norms


@lowers("native_group_norm")
def _group_norm(
    x: of.Tensor, weight: Parameter, bias: Parameter, batch: int, channels: int, area: int, groups: int, eps: float
) -> Any:
    runs = of.reshape(x, (batch, groups, channels // groups * area))
    return of.group_norm(x, groups, weight, bias, eps), *_statistics(runs, (2,), eps, False)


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


@lowers("_native_batch_norm_legit.no_stats")
def _by_own_statistics(
    x: of.Tensor, weight: Parameter, bias: Parameter, training: bool, _momentum: float, eps: float
) -> Any:
    result = of.batch_norm(x, None, None, weight, bias, training, eps=eps)
    return result, *_statistics(x, (0, *range(2, x.ndim)), eps, False)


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
    result, own_mean, scale = _by_own_statistics(x, weight, bias, training, momentum, eps)
    own_variance = of.var(wide(x), (0, *range(2, x.ndim)), correction=1)
    followed = (
        wide(old) * (1 - momentum) + new * momentum for old, new in ((mean, own_mean), (variance, own_variance))
    )
    return result, own_mean, scale, *followed
