"""Convolution, pooling, padding and sampling, with their gradients."""

import functools
import math
from typing import Any

import onefold as of

from ..._core import support
from .table import HALVES, Dims, Function, add, cast, gradients_of, lowers, wide

SAMPLING_MODES = ("bilinear", "nearest", "bicubic")


def _per_axis(values: Dims) -> int | Dims:
    return values[0] if len(values) == 1 else values


@lowers("convolution")
def _convolution(
    x: of.Tensor,
    weight: of.Tensor,
    bias: of.Tensor | None,
    stride: Dims,
    padding: Dims,
    dilation: Dims,
    transposed: bool,
    output_padding: Dims,
    groups: int,
) -> Any:
    options = {"stride": stride, "padding": padding, "dilation": dilation}
    if transposed:
        options["output_padding"] = output_padding
    convolve = getattr(of, f"conv{'_transpose' * transposed}{weight.ndim - 2}d")
    return convolve(x, weight, bias, groups=groups, **{name: _per_axis(values) for name, values in options.items()})


@lowers("convolution_backward")
def _convolution_backward(
    gradient: of.Tensor, x: of.Tensor, weight: of.Tensor, _bias_sizes: Dims, *options: Any
) -> Any:
    by_operands = gradients_of(lambda x, weight: _convolution(x, weight, None, *options[:-1]), gradient, x, weight)
    return *by_operands, of.sum(gradient, (0, *range(2, gradient.ndim)))


def _window(kernel: Dims, stride: Dims = (), padding: Dims = (0,)) -> tuple[int | Dims, ...]:
    return _per_axis(kernel), _per_axis(stride or kernel), _per_axis(padding)


def _average_pool(rank: int) -> Function:
    pool = getattr(of, f"avg_pool{rank}d")
    return lambda x, *options: pool(x, *_window(*options[:3]), *options[3:])


def _max_pool(rank: int) -> Function:
    pool, with_indices = getattr(of, f"max_pool{rank}d"), getattr(of, f"max_pool{rank}d_with_indices")

    def lowering(
        x: of.Tensor, kernel: Dims, stride: Dims = (), padding: Dims = (0,), dilation: Dims = (1,), ceil: bool = False
    ) -> Any:
        options = (*_window(kernel, stride, padding), _per_axis(dilation), ceil)
        return pool(x, *options), with_indices(x, *options)[1]  # inference needs only the first, which is faster

    return lowering


def _max_pool_backward(rank: int) -> Function:
    def lowering(
        gradient: of.Tensor,
        x: of.Tensor,
        kernel: Dims,
        stride: Dims,
        padding: Dims,
        dilation: Dims,
        ceil: bool,
        indices: of.Tensor,
    ) -> of.Tensor:
        size, step, margin = _window(kernel, stride, padding)
        return of.max_pool_gradient(gradient, indices, x.shape[-rank:], size, step, margin, _per_axis(dilation), ceil)

    return lowering


def _backward_of(pool: Function) -> Function:
    return lambda gradient, x, *options: gradients_of(lambda x: pool(x, *options), gradient, x)[0]


def _adaptive_backward_of(pool: Function, rank: int) -> Function:
    return lambda gradient, x: _backward_of(pool)(gradient, x, gradient.shape[-rank:])


def _to_the_maxima(rank: int) -> Function:
    def lowering(gradient: of.Tensor, x: of.Tensor, *options: Any) -> of.Tensor:
        def flat(y: of.Tensor) -> of.Tensor:
            return of.reshape(y, (*y.shape[:-rank], math.prod(y.shape[-rank:])))

        zeros = of.zeros_like(wide(x))
        return of.reshape(of.scatter_add(flat(zeros), -1, flat(options[-1]), flat(wide(gradient))), x.shape)

    return lowering


def _fractional_starts(samples: of.Tensor, length: int, kernel: int, count: int) -> of.Tensor:
    """Of the windows on one axis, with eager's roundings."""
    steps = of.arange(count)
    stride = of.full((), length - kernel, samples.dtype) / max(count - 1, 1)
    starts = cast((steps + samples) * stride, of.int64) - cast(samples * stride, of.int64)
    return of.where(steps == count - 1, length - kernel, starts)


@lowers("fractional_max_pool2d fractional_max_pool3d")
def _fractional_max_pool(x: of.Tensor, kernel: Dims, size: Dims, samples: of.Tensor) -> tuple[of.Tensor, of.Tensor]:
    if x.dtype in HALVES:
        raise NotImplementedError("where the windows of a half type start depends on the device")
    rank = len(size)
    planes, lengths = x.shape[:-rank], x.shape[-rank:]
    count, area = math.prod(planes), math.prod(lengths)
    samples = of.reshape(samples[: planes[0] if len(planes) == 2 else 1], (count, rank))
    corners, offsets = of.zeros((count, 1), of.int64), of.zeros(1, of.int64)
    for axis, (length, window, windows) in enumerate(zip(lengths, kernel, size, strict=True)):
        column = 1 - axis if rank == 2 else axis  # as in eager
        starts = _fractional_starts(samples[:, column, None], length, window, windows)
        corners = of.reshape(corners[..., None] * length + starts[:, None], (count, corners.shape[1] * windows))
        offsets = of.reshape(offsets[:, None] * length + of.arange(window), (-1,))
    windows_of_x = of.take_along_axis(of.reshape(x, (count, 1, area)), corners[..., None] + offsets, -1)
    places = corners + of.take(offsets, of.argmax(windows_of_x, -1))
    return of.reshape(of.max(windows_of_x, -1), (*planes, *size)), of.reshape(places, (*planes, *size))


def _max_unpool(x: of.Tensor, indices: of.Tensor, size: Dims, *_window: Dims) -> of.Tensor:
    planes, area = x.shape[: -len(size)], math.prod(size)
    lines = (*planes, math.prod(x.shape[-len(size) :]))
    places = support.checked_positions(of.reshape(indices, lines), area)
    return of.reshape(
        of.scatter(of.zeros((*planes, area), x.dtype), -1, places, of.reshape(x, lines)), (*planes, *size)
    )


for rank in (2, 3):
    adaptive_average = getattr(of, f"adaptive_avg_pool{rank}d")
    add(
        {
            f"avg_pool{rank}d": _average_pool(rank),
            f"avg_pool{rank}d_backward": _backward_of(_average_pool(rank)),
            f"_adaptive_avg_pool{rank}d": adaptive_average,
            f"_adaptive_avg_pool{rank}d_backward": _adaptive_backward_of(adaptive_average, rank),
            f"max_pool{rank}d_with_indices": _max_pool(rank),
            f"max_unpool{rank}d": _max_unpool,
            f"adaptive_max_pool{rank}d": getattr(of, f"adaptive_max_pool{rank}d_with_indices"),
            f"max_pool{rank}d_with_indices_backward": _max_pool_backward(rank),
            f"adaptive_max_pool{rank}d_backward fractional_max_pool{rank}d_backward": _to_the_maxima(rank),
        }
    )

add({"im2col": of.unfold, "col2im": of.fold})
for name, mode in (("reflection", "reflect"), ("replication", "replicate")):
    padded = functools.partial(of.pad, mode=mode)
    for rank in (1, 2, 3):
        add({f"{name}_pad{rank}d": padded, f"{name}_pad{rank}d_backward": _backward_of(padded)})


@lowers("grid_sampler_2d grid_sampler_3d")
def _grid_sample(x: of.Tensor, grid: of.Tensor, mode: int, padding: int, align_corners: bool) -> of.Tensor:
    return of.grid_sample(x, grid, SAMPLING_MODES[mode], ("zeros", "border", "reflection")[padding], align_corners)


@lowers("grid_sampler_2d_backward grid_sampler_3d_backward")
def _grid_sample_backward(gradient: of.Tensor, x: of.Tensor, grid: of.Tensor, *options: Any) -> Any:
    return gradients_of(lambda x, grid: _grid_sample(x, grid, *options[:-1]), gradient, x, grid)
