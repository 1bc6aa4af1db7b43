"""Slices from a computed start."""

import numpy as np
from checking import COMPLEXES, DTYPES

from .record import ANY, Bad, Call, Operand, Record, indices


def box(shape, starts, sizes):
    starts = [int(start) + length * (int(start) < 0) for start, length in zip(starts, shape, strict=True)]
    firsts = [min(max(start, 0), length - size) for start, length, size in zip(starts, shape, sizes, strict=True)]
    return tuple(slice(first, first + size) for first, size in zip(firsts, sizes, strict=True))


def dynamic_slice(x, starts, sizes):
    return x[box(x.shape, starts, sizes)]


def dynamic_update_slice(x, update, starts):
    result = x.clone() if hasattr(x, "clone") else np.array(x)
    result[box(x.shape, starts, update.shape)] = update
    return result


def x(*shape):
    return Operand(*shape, values=ANY)


def starts_for(shape):
    return [indices(low=-length - 2, high=length + 2, dtype="int32") for length in shape]


BOXES = [
    ((), ()),
    ((37,), (19,)),
    ((37,), (1,)),
    ((5, 19), (5, 19)),
    ((5, 19), (2, 19)),
    ((5, 19), (5, 7)),
    ((5, 19), (0, 7)),
    ((5, 19), (2, 3)),
    ((2, 3, 19), (2, 2, 17)),
    ((4, 3, 5, 2), (2, 3, 3, 2)),
]
OPTIONS = {"dtypes": DTYPES + COMPLEXES}

RECORDS = [
    Record(
        "dynamic_slice",
        dynamic_slice,
        [
            *(Call(x(*shape), starts_for(shape), sizes) for shape, sizes in BOXES),
            Call(x(5, 19), [1, -4], (2, 3)),
            Call(x(5, 19), [indices(high=9, dtype="uint64"), 2**40], (2, 3)),
        ],
        [
            Bad(Call(x(5), [0], (6,)), ValueError, "[6]", "[5]"),
            Bad(Call(x(5, 2), [0], (1, 1)), ValueError, "each axis", "1 starts"),
            Bad(Call(x(5), [0.5], (2,)), TypeError, "integer"),
            Bad(Call(x(5), [indices(2, high=1)], (2,)), ValueError, "0-D", "[2]"),
        ],
        peer=lambda torch, *args: dynamic_slice(*args),
        **OPTIONS,
    ),
    Record(
        "dynamic_update_slice",
        dynamic_update_slice,
        [Call(x(*shape), x(*sizes), starts_for(shape)) for shape, sizes in BOXES],
        [
            Bad(Call(x(5), x(6), [0]), ValueError, "[6]", "[5]"),
            Bad(Call(x(5, 2), x(2), [0, 0]), ValueError, "each axis", "[2]"),
        ],
        peer=lambda torch, *args: dynamic_update_slice(*args),
        **OPTIONS,
    ),
]
