"""The norms over channels and vectors. test_normalization.py covers the running statistics."""

import numpy as np
from checking import FLOATS

import onefold as of

from .record import POSITIVE, Bad, Call, Operand, Record


def per_channel(vector, x, default):
    return default if vector is None else vector.reshape(-1, *[1] * (x.ndim - 2))


def affine(x, weight, bias):
    return x * per_channel(weight, x, 1) + per_channel(bias, x, 0)


def standardized(x, axes, eps):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def group_norm(x, num_groups, weight=None, bias=None, eps=1e-5):
    groups = x.reshape(len(x), num_groups, x.shape[1] // num_groups, *x.shape[2:])
    return affine(standardized(groups, tuple(range(2, groups.ndim)), eps).reshape(x.shape), weight, bias)


def channel_norm(sample_axes, by_default):
    def reference(x, mean=None, var=None, weight=None, bias=None, from_x=by_default, momentum=0.1, eps=1e-5):
        if from_x:
            return affine(standardized(x, (*sample_axes, *range(2, x.ndim)), eps), weight, bias)
        return affine((x - per_channel(mean, x, 0)) / np.sqrt(per_channel(var, x, 1) + eps), weight, bias)

    return reference


def peer(name):
    def call(torch, x, *args, **kwargs):
        """PyTorch's instance_norm refuses an empty batch."""
        return getattr(torch.nn.functional, name)(x, *args, **kwargs) if x.numel() else x

    return call


def normalize(x, p=2.0, axis=1, eps=1e-12):
    sizes = np.abs(x)
    norm = sizes.max(axis, keepdims=True) if p == np.inf else (sizes**p).sum(axis, keepdims=True) ** (1 / p)
    return x / np.maximum(norm, eps)


def cosine_similarity(x1, x2, axis=1, eps=1e-8):
    a, b = (normalize(x, 2, axis, eps) for x in np.broadcast_arrays(x1, x2))
    return (a * b).sum(axis)


def running(channels):
    """PyTorch has no gradient by these."""
    return Operand(channels, dtype="float32"), Operand(channels, values=POSITIVE, dtype="float32")


def vectors(channels):
    return Operand(channels), Operand(channels)


NO_CHANNELS = ValueError, "[N, C, ...]", "[3]"
OPTIONS = {"dtypes": FLOATS, "ulps": 8, "cancels": True}

RECORDS = [
    Record(
        "group_norm",
        group_norm,
        [
            Call(Operand(2, 6, 2, 3), 3, *vectors(6)),
            Call(Operand(3, 38), 2, Operand(38), eps=0.1),
            Call(Operand(1, 2, 37), 2),
            Call(Operand(0, 4, 3), 1, *vectors(4)),
        ],
        [
            Bad(Call(Operand(3), 1), *NO_CHANNELS),
            Bad(Call(Operand(2, 6), 4), ValueError, "num_groups", "4", "[2, 6]"),
            Bad(Call(Operand(2, 6), 0), ValueError, "num_groups", "0"),
            Bad(Call(Operand(2, 6), 2, Operand(2)), ValueError, "weight", "[2]", "[2, 6]"),
        ],
        peer=peer("group_norm"),
        **OPTIONS,
    ),
    Record(
        "batch_norm",
        channel_norm([0], False),
        [
            Call(Operand(2, 3, 2, 5), None, None, *vectors(3), True),
            Call(Operand(7, 19), None, None, None, None, True, eps=0.1),
            Call(Operand(0, 3), None, None, *vectors(3), True),
            Call(Operand(2, 3, 19), *running(3), *vectors(3)),
            Call(Operand(1, 7), *running(7), eps=0.1),
        ],
        [
            Bad(Call(Operand(3), None, None, training=True), *NO_CHANNELS),
            Bad(Call(Operand(1, 3), None, None, training=True), ValueError, "more than one", "[1, 3]"),
            Bad(Call(Operand(2, 3), None, None), ValueError, "running_mean"),
            Bad(Call(Operand(2, 3), Operand(3), None, training=True), ValueError, "together"),
            Bad(Call(Operand(2, 3), *running(2)), ValueError, "running_mean", "[2]", "[2, 3]"),
            Bad(Call(Operand(2, 3), *running(2), training=True), ValueError, "running_mean", "[2]", "[2, 3]"),
            Bad(Call(Operand(2, 3), *running(3), None, Operand(1)), ValueError, "bias", "[1]"),
            Bad(Call(Operand(2, 3), *running(3), eps=-1), ValueError, "eps", "-1"),
            Bad(Call(Operand(2, 3), running(3)[0], Operand(3, dtype="int8"), training=True), of.DTypeError, "int8"),
        ],
        peer=peer("batch_norm"),
        **OPTIONS,
    ),
    Record(
        "instance_norm",
        channel_norm([], True),
        [
            Call(Operand(2, 3, 2, 5), None, None, *vectors(3)),
            Call(Operand(1, 2, 37), eps=0.1),
            Call(Operand(0, 2, 3)),
            Call(Operand(2, 3, 5), *running(3), *vectors(3), False),
        ],
        [Bad(Call(Operand(3)), *NO_CHANNELS), Bad(Call(Operand(2, 3, 1)), ValueError, "more than one", "[2, 3, 1]")],
        peer=peer("instance_norm"),
        **OPTIONS,
    ),
    Record(
        "normalize",
        normalize,
        [
            Call(Operand(2, 37)),
            Call(Operand(2, 0)),
            Call(Operand(3, 7), 1.0, 0),
            Call(Operand(2, 3, 5), 2.5, (0, -1)),
            Call(Operand(7), np.inf, 0),
            Call(Operand(7, 2), 2.0, -1, 2.5),
        ],
        [Bad(Call(Operand(3)), of.AxisError, "axis 1"), Bad(Call(Operand(2, 3), 0), ValueError, "p must", "0")],
        dtypes=FLOATS,
        ulps=8,
    ),
    Record(
        "cosine_similarity",
        cosine_similarity,
        [
            Call(Operand(2, 37), Operand(2, 37)),
            Call(Operand(3, 1, 5), Operand(4, 5), -1),
            Call(Operand(7, 3), Operand(1, 3), 0),
            Call(Operand(2, 0), Operand(2, 0)),
        ],
        [
            Bad(Call(Operand(2, 3), Operand(2, 4)), ValueError, "[2, 3]", "[2, 4]"),
            Bad(Call(Operand(3), Operand(3)), of.AxisError, "axis 1"),
        ],
        **OPTIONS,
    ),
]
