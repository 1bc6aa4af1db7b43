"""The layers of neural networks, and what frameworks save of them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ..case import EACH_AXIS, Case, Stand, along, case
from ..operands import Operand, Size

EPS = 1e-5
aten = torch.ops.aten


def _windows(size: Size) -> Iterator[Case]:
    for rank, shape in enumerate((size.signal, size.image, size.volume), 1):
        x, channels = Operand(shape), shape[1]
        # These do a hundred operations or more for each element, so one example is work enough.
        example, weight = Operand((1, *shape[1:])), Operand((channels, channels, *(3,) * rank))
        yield case(f"conv{rank}d", example, weight, Operand((channels,)), keywords={"padding": 1})
        yield case(f"conv_transpose{rank}d", example, weight, Operand((channels,)), keywords={"padding": 1})
        for name in (f"max_pool{rank}d", f"max_pool{rank}d_with_indices", f"avg_pool{rank}d"):
            yield case(name, x, 3, 2, 1)
        for name in ("avg_pool{}d", "max_pool{}d", "max_pool{}d_with_indices"):
            yield case(f"adaptive_{name.format(rank)}", x, (7,) * rank)
    batch, channels, height, width = size.image
    yield case("unfold", Operand((batch, channels // 8, height, width)), 3)
    yield case("fold", Operand((batch, channels // 8 * 9, (height - 2) * (width - 2))), (height, width), 3)
    pooled = (batch, channels, height // 2, width // 2)
    corners = Operand(pooled, 0, 1, "int64", then=lambda step: _window_corners(pooled, width) + step)
    yield case("max_pool_gradient", Operand(pooled), corners, (height, width), 2, torch=_torch_max_pool_gradient)


def _window_corners(pooled: tuple[int, ...], width: int) -> Any:
    return 2 * (np.arange(pooled[2])[:, None] * width + np.arange(pooled[3]))


def _torch_max_pool_gradient(gradient: Any, indices: Any, size: tuple[int, int], window: int) -> Any:
    x = gradient.new_empty((*gradient.shape[:2], *size))
    return aten.max_pool2d_with_indices_backward(gradient, x, window, window, 0, 1, False, indices)


def _resampling(size: Size) -> Iterator[Case]:
    shapes = {"linear": size.signal, "trilinear": size.volume}
    for mode in ("nearest", "linear", "bilinear", "bicubic", "trilinear"):
        shape = shapes.get(mode, size.image)
        for variant, factor in (("up", 1.5), ("down", 0.6)):
            keywords = {"size": tuple(int(length * factor) for length in shape[2:]), "mode": mode}
            yield case("interpolate", Operand(shape), keywords=keywords, variant=f"{mode}, {variant}", tolerance=0.05)
            if mode in ("bilinear", "bicubic"):
                filtered, label = {**keywords, "antialias": True}, f"{mode}, antialiased, {variant}"
                yield case("interpolate", Operand(shape), keywords=filtered, variant=label, tolerance=0.05)
    grid = Operand((size.image[0], *size.image[2:], 2), -1, 1)
    for mode in ("bilinear", "nearest"):
        yield case("grid_sample", Operand(size.image), grid, mode, "zeros", False, variant=mode, tolerance=1e-3)


def _torch_statistics(x: Any, dim: int) -> tuple[Any, Any]:
    variance, mean = torch.var_mean(x, dim, correction=0)
    return mean, variance.add_(EPS).rsqrt_()


def _numpy_statistics(x: Any, axis: int) -> tuple[Any, Any]:
    mean = x.mean(axis, keepdims=True)
    return mean.squeeze(axis), (x.var(axis, mean=mean) + EPS) ** -0.5


def _torch_inverse_rms(x: Any, dim: int) -> Any:
    return torch.linalg.vector_norm(x, dim=dim).square_().div_(x.shape[dim]).add_(EPS).rsqrt_()


def _torch_norm_gradients(gradient: Any, x: Any, mean: Any, rstd: Any, weight: Any) -> Any:
    return aten.native_layer_norm_backward(gradient, x, weight.shape, mean, rstd, weight, weight, [True] * 3)


def _normalisation(size: Size) -> Iterator[Case]:
    x, row, image = Operand(size.matrix), Operand(size.matrix[1:]), Operand(size.image)
    channel, variance = Operand(size.image[1:2]), Operand(size.image[1:2], 1, 4)
    yield case("rms_norm", x, row, EPS, torch=lambda x, weight, eps: torch.rms_norm(x, weight.shape, weight, eps))
    yield case("layer_norm", x, row, row, torch=lambda x, weight, bias: torch.layer_norm(x, weight.shape, weight, bias))
    yield case("group_norm", image, 4, channel, channel)
    yield case("batch_norm", image, channel, variance, channel, channel, torch=functional.batch_norm)
    yield case("batch_norm", image, None, None, channel, channel, True, variant="training", torch=functional.batch_norm)
    yield case("instance_norm", image, torch=functional.instance_norm)
    yield from along(EACH_AXIS, "normalize", x)
    yield from along(EACH_AXIS, "cosine_similarity", x, x)
    yield from along(EACH_AXIS, "glu", Operand((size.matrix[0] + 1, size.matrix[1] + 1)))
    yield from along(EACH_AXIS, "norm_statistics", x, numpy=_numpy_statistics, torch=_torch_statistics)
    yield from along(EACH_AXIS, "inverse_rms", x, torch=_torch_inverse_rms)
    statistic = Operand((size.matrix[0], 1), 0.5, 1)
    yield case("norm_gradients", x, x, statistic, statistic, row, torch=_torch_norm_gradients)
    yield from along(
        EACH_AXIS,
        "softmax_gradient",
        x,
        Operand(size.matrix, 0, 0.01),
        torch=lambda gradient, y, dim: torch._softmax_backward_data(gradient, y, dim, y.dtype),
    )


def _torch_rotary(x: Any, cos: Any, sin: Any) -> Any:
    a, b = x.chunk(2, -1)
    return torch.cat((torch.addcmul(a * cos, b, sin, value=-1), torch.addcmul(a * sin, b, cos)), -1)


def _torch_rotary_tables(length: int, width: int, dtype: Any) -> tuple[Any, Any]:
    rates = 10000 ** (torch.arange(0, width, 2, dtype=torch.float64) / -width)
    angles = torch.outer(torch.arange(length, dtype=torch.float64), rates)
    return angles.cos().to(dtype), angles.sin().to(dtype)


def _torch_attention_logsumexp(query: Any, key: Any) -> Any:
    return aten._scaled_dot_product_flash_attention_for_cpu(query, key, key)[1]


def _attention(size: Size) -> Iterator[Case]:
    heads = Operand((1, 4, 2 * size.side, 64), -1, 1)
    yield case("scaled_dot_product_attention", heads, heads, heads)
    yield case("attention_logsumexp", heads, heads, torch=_torch_attention_logsumexp)
    length = math.prod(size.matrix) // (8 * 64)
    table = Operand((length, 32), -1, 1)
    yield case("rotary_embedding", Operand((8, length, 64)), table, table, torch=_torch_rotary)
    yield case("rotary_tables", 8 * length, 64, keywords={"dtype": Stand.DTYPE}, torch=_torch_rotary_tables)


def cases(size: Size) -> Iterator[Case]:
    for family in (_windows, _resampling, _normalisation, _attention):
        yield from family(size)
