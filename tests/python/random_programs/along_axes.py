"""The reference's reductions, scans, sorts and products, and the layers that are made of them."""

import math

import numpy as np
from checking import COMPLEXES, DTYPES, FLOATS, HALVES
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from .bounded import (
    INEXACT,
    Bounded,
    compared,
    conj,
    detached,
    moved,
    real,
    rounded,
    same,
    scanned,
    selected,
    summed,
    unknown_where,
)
from .elementwise import ALL, SIGNED, exp, formula, log, multiply, promoting, sqrt
from .movement import reshaped
from .promotion import converted, floating, require, widest


def reducing(function, wrap):
    """`function` reduces the last axis, and keeps it."""

    def along_last(x, axis, keepdims):
        axes = sorted(range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim))
        others = [i for i in range(x.ndim) if i not in axes]
        rows = (*(x.shape[i] for i in others), math.prod(x.shape[i] for i in axes))
        result = function(moved(lambda a: a.transpose(others + axes).reshape(rows), x))
        return reshaped(result, [1 if i in axes else n for i, n in enumerate(x.shape)] if keepdims else rows[:-1])

    return wrap(along_last)


def total(x):
    return summed(x, (x.ndim - 1,))


def mean(x):
    return total(x) / x.shape[-1]


def centered(x):
    """Onefold may take the deviations' own mean from them too, which errs at their size."""
    deviation = x - mean(x)
    spread = np.abs(deviation.value).sum(-1, keepdims=True) / x.shape[-1]
    return Bounded(
        x.dtype, deviation.value, rounded(x.dtype, deviation.value, deviation.error, 4, spread), (deviation, same)
    )


def variance(x):
    deviation = centered(x)
    return mean(real(deviation * conj(deviation)))


def padded_with_ones(x, before, after):
    ones = lambda length: x.like(np.ones((*x.shape[:-1], length)))
    return moved(lambda *parts: np.concatenate(parts, -1), ones(before), x, ones(after))


def product(x):
    x = padded_with_ones(x, 0, (1 << max(x.shape[-1] - 1, 0).bit_length()) - x.shape[-1])
    while x.shape[-1] > 1:
        x = multiply(moved(lambda a: a[..., ::2], x), moved(lambda a: a[..., 1::2], x))
    return x


def running_product(x):
    length = x.shape[-1]
    for doubling in range(max(length - 1, 0).bit_length()):
        x = multiply(x, moved(lambda a: a[..., :length], padded_with_ones(x, 1 << doubling, 0)))
    return x


def extreme_position(x, find):
    position = find(x.value, -1, keepdims=True)
    best = moved(lambda a: np.take_along_axis(a, position, -1), detached(x))
    rivals = ~compared(np.equal, x, best).known() & (np.arange(x.shape[-1]) != position)
    return Bounded("int64", position, unknown_where(rivals.any(-1, keepdims=True)))


def extreme(x, find):
    def share(gradient):
        position = find(x.value, -1, keepdims=True)
        ties = x.value == np.take_along_axis(x.value, position, -1)
        sure = Bounded("bool", ties, extreme_position(x, find).error)
        return selected(sure, gradient / converted(gradient.like(ties.sum(-1, keepdims=True)), x.dtype), x.like(0))

    value = np.take_along_axis(x.value, find(x.value, -1, keepdims=True), -1)
    return Bounded(x.dtype, value, x.error.max(-1, keepdims=True), (x, share))


def shifted(x):
    largest = Bounded(x.dtype, x.value.max(-1, keepdims=True))
    # Onefold subtracts its own largest element, which is as inexact as the others.
    return x - Bounded(x.dtype, largest.value, x.error.max(-1, keepdims=True)), largest


def softmax(x):
    terms = exp(shifted(x)[0])
    return terms / total(terms)


def log_softmax(x):
    x = shifted(x)[0]
    return x - log(total(exp(x)))


def logsumexp(x):
    x, largest = shifted(x)
    return log(total(exp(x))) + largest


def rounded_softmax(x, axis):
    """As in PyTorch, the gradient is worked out from the result, which a half type has rounded."""
    result = formula(along(softmax))(x, axis=axis)
    if x.dtype not in HALVES:
        return result
    slope = formula(lambda gradient, y: y * (gradient - summed(gradient * y, (axis,))))
    # The compiler may also hand on the value from before the rounding.
    error = rounded(x.dtype, result.value, result.error)
    held = Bounded(x.dtype, result.value, error, (x, lambda gradient: slope(gradient, held)))
    return Bounded(x.dtype, result.value, result.error, (held, same))


def order(x, descending):
    """The positions that sort each row, with ties in their first order, and the rows where errors may change them."""
    last = x.shape[-1] - 1
    if descending:
        places = last - np.argsort(x.value[..., ::-1], -1, kind="stable")[..., ::-1]
    else:
        places = np.argsort(x.value, -1, kind="stable")
    worst = x.error.max(-1, keepdims=True, initial=0)
    if not worst.any():
        return Bounded("int64", places)
    gaps = np.abs(np.diff(np.take_along_axis(x.value, places, -1).astype(np.float64)))
    return Bounded("int64", places, unknown_where((worst != 0) & ~(gaps > 2 * worst).all(-1, keepdims=True)))


def sort(x, descending):
    places = order(x, descending)

    def back(gradient):
        result = moved(lambda a: np.take_along_axis(a, np.argsort(places.value, -1), -1), gradient)
        return selected(Bounded("bool", np.ones(x.shape, bool), places.error), result, result.like(0))

    value = np.take_along_axis(x.value, places.value, -1)
    return Bounded(x.dtype, value, x.error.max(-1, keepdims=True, initial=0), (x, back))


def along(function):
    """`function` works along the last axis."""

    def call(x, axis, **options):
        swapped = lambda y: moved(lambda a: np.swapaxes(a, axis, -1), y)
        return swapped(function(swapped(x), **options))

    return call


def matmul(a, b):
    require(a.ndim and b.ndim)
    left, right = reshaped(a, (1, a.size)) if a.ndim == 1 else a, reshaped(b, (b.size, 1)) if b.ndim == 1 else b
    if a.dtype in INEXACT:
        result = left @ right
    else:
        value = left.value @ right.value
        result = Bounded(a.dtype, value, left.error.sum(-1, keepdims=True) + right.error.sum(-2, keepdims=True))
    return moved(lambda c: np.squeeze(c, (-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1)), result)


def transposed(x):
    return moved(lambda a: np.swapaxes(a, -1, -2), x)


def linear(x, weight, bias):
    require(weight.ndim == 2 and bias.shape == weight.shape[:1])
    ones = padded_with_ones(x, 0, 1)  # the bias may be added at any point of the sum
    return matmul(ones, transposed(moved(lambda w, b: np.column_stack([w, b]), weight, bias)))


def rms_norm(x, weight, eps):
    require(weight.shape == x.shape[-1:] and x.ndim)
    return x / sqrt(mean(x * x) + eps) * weight


def layer_norm(x, weight, bias, eps):
    require(weight.shape == bias.shape == x.shape[-1:] and x.ndim)
    return centered(x) / sqrt(variance(x) + eps) * weight + bias


def rotary_embedding(x, cos, sin, interleaved):
    half = x.shape[-1] // 2
    require(cos.shape == sin.shape and cos.shape[-1] * 2 == x.shape[-1] > 0)
    require(np.broadcast_shapes(x.shape[:-1], cos.shape[:-1]) == x.shape[:-1])
    parts = (np.s_[..., ::2], np.s_[..., 1::2]) if interleaved else (np.s_[..., :half], np.s_[..., half:])
    a, b = (moved(lambda array, part=part: array[part], x) for part in parts)
    join = lambda *pair: np.stack(pair, -1 if interleaved else -2).reshape(x.shape)
    return moved(join, a * cos - b * sin, a * sin + b * cos)


def attention(query, key, value):
    require(query.ndim >= 2 and query.shape[:-2] == key.shape[:-2] and key.shape[:-1] == value.shape[:-1])
    require(query.size and key.size)
    return softmax(query / math.sqrt(query.shape[-1]) @ transposed(key)) @ value  # scaling first errs the more


def windows(x, kernel, stride, padding=0, dilation=1):
    """[batch, channels, height, width, taps]."""
    require(x.ndim == 4 and x.size)

    def view(a):
        a = np.pad(a, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
        spans = [dilation * (size - 1) + 1 for size in kernel]
        a = sliding_window_view(a, spans, (2, 3))[:, :, ::stride, ::stride, ::dilation, ::dilation]
        return a.reshape(*a.shape[:4], -1)

    return moved(view, x)


def conv2d(x, weight, groups=1, **options):
    require(
        weight.ndim == 4 and weight.shape[1] * groups == x.shape[1] and weight.size and weight.shape[0] % groups == 0
    )
    columns = windows(x, weight.shape[2:], **options)
    batch, _, height, width, _ = columns.shape
    by_group = lambda a: np.moveaxis(a.reshape(batch, groups, -1, height * width, a.shape[-1]), 2, 3)
    columns = moved(lambda a: by_group(a).reshape(batch, groups, height * width, -1), columns)
    sums = columns @ transposed(reshaped(weight, (groups, weight.shape[0] // groups, -1)))
    return moved(lambda a: np.moveaxis(a, 2, 3).reshape(batch, -1, height, width), sums)


def avg_pool2d(x, kernel_size, stride):
    return moved(lambda a: a[..., 0], mean(windows(x, kernel_size, stride)))


def truth(function):
    return lambda x: Bounded("bool", function(x.value, -1, keepdims=True), x.error.sum(-1, keepdims=True))


def of_bools(function):
    return lambda x, **options: function(converted(x, "bool"), **options)


def accumulating(function):
    return promoting(function, ALL, widest)


def ordered(function):
    return promoting(function, DTYPES)


REDUCTIONS = {
    "sum": reducing(total, accumulating),
    "mean": reducing(mean, lambda function: promoting(function, INEXACT, floating)),
    "max": reducing(lambda x: extreme(x, np.argmax), ordered),
    "min": reducing(lambda x: extreme(x, np.argmin), ordered),
    "argmax": reducing(lambda x: extreme_position(x, np.argmax), ordered),
    "argmin": reducing(lambda x: extreme_position(x, np.argmin), ordered),
    "prod": reducing(product, accumulating),
    "any": reducing(truth(np.any), of_bools),
    "all": reducing(truth(np.all), of_bools),
    "count_nonzero": reducing(lambda x: total(converted(x, "int64")), of_bools),
    "var": reducing(variance, lambda function: formula(function, INEXACT)),
    "std": reducing(lambda x: sqrt(variance(x)), formula),
    "logsumexp": reducing(logsumexp, formula),
    "linalg.vector_norm": reducing(lambda x: sqrt(total(real(x * conj(x)))), lambda f: formula(f, FLOATS + COMPLEXES)),
}
OPERATORS = REDUCTIONS | {
    "cumulative_sum": accumulating(along(lambda x: scanned(x, x.ndim - 1))),
    "cumulative_prod": accumulating(along(running_product)),
    "sort": ordered(along(sort)),
    "argsort": ordered(along(order)),
    "softmax": rounded_softmax,
    "log_softmax": formula(along(log_softmax)),
    "matmul": promoting(matmul, SIGNED),
    **{function.__name__: formula(function) for function in (rms_norm, layer_norm)},
    **{f.__name__: promoting(f, FLOATS) for f in (linear, rotary_embedding, conv2d, avg_pool2d)},
    "scaled_dot_product_attention": formula(attention),
}
