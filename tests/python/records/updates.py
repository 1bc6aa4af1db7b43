"""Operators that return a tensor with some elements updated."""

import functools

import numpy as np
from checking import COMPLEXES, DTYPES, NUMBERS

import onefold as of

from .record import ANY, NONZERO, SMALL, Bad, Call, Operand, Record, indices

ALL = DTYPES + COMPLEXES
ADDING = {"dtypes": NUMBERS + COMPLEXES, "ulps": 8, "cancels": True}


def x(*shape):
    return Operand(*shape, values=ANY)


def small(*shape):
    return Operand(*shape, values=SMALL)


def mask(*shape):
    return Operand(*shape, dtype="bool")


def scatter_by(combine, x, axis, index, src, include_self=True):
    """`combine` takes the array of all that reaches a place, in order."""
    result, index = np.array(x, ndmin=1), np.atleast_1d(index)
    src, terms = np.asarray(src, x.dtype), {}
    for at in np.ndindex(index.shape):
        place = list(at)
        place[axis] = index[at] % result.shape[axis]
        terms.setdefault(tuple(place), [result[tuple(place)]][:include_self]).append(src[at if src.ndim else ()])
    for place, values in terms.items():
        result[place] = np.asarray(combine(np.array(values))).astype(x.dtype)
    return result.reshape(x.shape)


def scatter_reduce(x, axis, index, src, reduce, include_self=True):
    mean = np.mean if x.dtype.kind in "fc" else lambda values: np.sum(values) // len(values)
    return scatter_by(mean if reduce == "mean" else getattr(np, reduce), x, axis, index, src, include_self)


def index_put(x, keys, values, accumulate=False):
    result = x.copy()
    (np.add.at if accumulate else np.ndarray.__setitem__)(result, tuple(keys), values)
    return result


def in_slices(x, axis, index, values, accumulate=False):
    line = np.atleast_1d(x)
    keys = [slice(None)] * (axis % line.ndim) + [index.reshape(-1)]
    return index_put(line, keys, values, accumulate).reshape(x.shape)


def from_start(x, axis, index):
    return index.long() % (x.shape[axis] if x.ndim else 1)


def with_src(torch, x, index, src):
    """PyTorch differentiates only a src of the shape of index."""
    src = torch.as_tensor(src, dtype=x.dtype)
    return src[tuple(map(slice, index.shape))] if src.ndim else src.expand(index.shape)


def peer_of(name):
    def peer(torch, x, axis, index, src, *args, **kwargs):
        index = from_start(x, axis, index)
        return getattr(x, name)(axis, index, with_src(torch, x, index, src), *args, **kwargs)

    return peer


def peer_scatter(torch, x, axis, index, src):
    """One write at a time, since PyTorch leaves open which of several wins."""
    index, src = from_start(x, axis, index), with_src(torch, x, index, src)
    for pair in zip(index.split(1, axis), src.split(1, axis), strict=True) if x.ndim else [(index, src)]:
        x = x.scatter(axis, *pair)
    return x


def peer_index_copy(torch, x, axis, index, source):
    for i, position in enumerate(from_start(x, axis, index).reshape(-1)):
        x = x.index_copy(axis, position[None], source.narrow(axis, i, 1) if source.ndim else source)
    return x


def scatters(operand):
    return [
        Call(operand(7), 0, indices(37, low=-7, high=6), operand(37)),
        Call(operand(), 0, indices(high=0), operand()),
        Call(operand(3, 5), 1, indices(3, 0, high=4), operand(3, 2)),
        Call(operand(3, 19), -1, indices(3, 4, high=18, dtype="int32"), 1),
        Call(operand(4, 3, 5), 1, indices(2, 4, 3, high=2), operand(3, 4, 5)),
    ]


def bad_scatters(*more):
    return [
        Bad(Call(x(5), 0, indices(2, low=5, high=5), x(2), *more), IndexError, "index 5", "size 5"),
        Bad(Call(x(2, 3), 1, indices(3, 3, high=2), x(3, 3), *more), ValueError, "[3, 3]", "[2, 3]"),
        Bad(Call(x(2, 3), 1, indices(2, high=2), x(2), *more), ValueError, "rank", "[2, 3]"),
        Bad(Call(x(5), 0, indices(3, high=2), x(2), *more), ValueError, "src", "[2]", "[3]"),
        Bad(Call(x(5), 0, x(2), x(2), *more), of.DTypeError, "integers", "float32"),
        Bad(Call(Operand(5, dtype="int8"), 0, indices(2, high=2), 200, *more), OverflowError, "int8", "200"),
    ]


def fractions_into_integers(*more):
    return Bad(Call(Operand(5, dtype="int8"), 0, indices(2, high=2), x(2), *more), of.DTypeError, "float32", "int8")


def slices(operand):
    return [
        Call(operand(5, 19), 0, indices(7, low=-5, high=4), operand(7, 19)),
        Call(operand(), 0, indices(high=0), operand()),
        Call(operand(3, 5), 1, indices(0, high=4), operand(3, 0)),
        Call(operand(2, 3, 7), -1, indices(4, high=6, dtype="int32"), operand(2, 3, 4)),
    ]


def masked_scatter(x, mask, source):
    x, mask = np.broadcast_arrays(x, mask)
    result = x.copy()
    result[mask] = source.ravel()[: mask.sum()]
    return result


BAD_SLICES = [
    Bad(Call(x(5), 0, indices(2, low=5, high=5), x(2)), IndexError, "index 5", "size 5"),
    Bad(Call(x(5), 0, indices(2, 2, high=4), x(4)), ValueError, "1 axis", "[2, 2]"),
    Bad(Call(x(5, 3), 0, indices(2, high=4), x(1, 3)), ValueError, "[2, 3]", "[1, 3]"),
]

RECORDS = [
    Record(
        "scatter",
        functools.partial(scatter_by, lambda values: values[-1]),
        scatters(x),
        bad_scatters(),
        dtypes=ALL,
        peer=peer_scatter,
    ),
    Record(
        "scatter_add",
        functools.partial(scatter_by, np.sum),
        scatters(small),
        [*bad_scatters(), fractions_into_integers()],
        peer=peer_of("scatter_add"),
        **ADDING,
    ),
    Record(
        "scatter_reduce",
        scatter_reduce,
        [
            Call(small(5), 0, indices(7, low=-5, high=4), small(7), "sum", include_self=False),
            Call(small(3, 4), 1, indices(2, 3, low=-4, high=3), small(2, 3), "prod"),
            Call(small(5), 0, indices(4, low=-5, high=4), small(4), "prod", include_self=False),
            Call(small(4, 3), 0, indices(5, 3, high=3), small(5, 3), "mean"),
            Call(small(5), 0, indices(7, high=4), small(7), "amax"),
            Call(small(2, 5), -1, indices(2, 4, high=4), small(2, 4), "amin", include_self=False),
            Call(small(3), 0, indices(0, high=2), small(0), "mean", include_self=False),
        ],
        [
            *bad_scatters("amax"),
            fractions_into_integers("prod"),
            Bad(Call(x(2), 0, indices(2, high=1), x(2), "max"), ValueError, "'amax'", "'max'"),
        ],
        peer=peer_of("scatter_reduce"),
        **ADDING | {"dtypes": NUMBERS},
    ),
    Record(
        "index_add",
        lambda x, axis, index, source, alpha=1: in_slices(x, axis, index, source * np.asarray(alpha, x.dtype), True),
        [*slices(small), Call(small(7), 0, indices(9, high=6), small(9), alpha=3)],
        [
            *BAD_SLICES,
            fractions_into_integers(),
            Bad(Call(x(5), 0, indices(2, high=4), x(2), alpha=x(2)), ValueError, "alpha", "[2]"),
        ],
        peer=lambda torch, x, axis, index, source, alpha=1: x.index_add(
            axis, from_start(x, axis, index), alpha * source
        ),
        **ADDING,
    ),
    Record("index_copy", in_slices, slices(x), BAD_SLICES, dtypes=ALL, peer=peer_index_copy),
    Record(
        "index_fill",
        in_slices,
        [
            Call(x(5, 19), 0, indices(3, low=-5, high=4), x()),
            Call(x(), 0, indices(high=0), x()),
            Call(x(3, 5), 1, indices(0, high=4), 1),
            Call(x(2, 3, 7), -1, indices(4, high=6), 1),
        ],
        [
            Bad(Call(x(5), 0, indices(2, low=5, high=5), 1), IndexError, "index 5", "size 5"),
            Bad(Call(x(5), 0, indices(2, high=4), x(2)), ValueError, "value", "[2]"),
        ],
        dtypes=ALL,
        peer=lambda torch, x, axis, index, value: x.index_fill(axis, from_start(x, axis, index), value),
    ),
    Record(
        "index_put",
        index_put,
        [
            Call(small(3, 4), [indices(9, low=-3, high=2), indices(2, 1, high=3)], small(9), True),
            Call(small(5, 19), [indices(1, high=4)], small(19)),
            Call(small(3, 19), [mask(3)], small(19), True),
            Call(small(3, 7), [mask(3, 7)], small()),
            Call(small(7), [mask()], small(7)),
            Call(small(3), [indices(0, high=2)], small()),
        ],
        [
            Bad(Call(x(5), [indices(2, low=5, high=5)], 1, True), IndexError, "index 5", "size 5"),
            Bad(Call(x(5), [mask(4)], 1), IndexError, "[4]", "[5]"),
            Bad(Call(x(5, 5), [indices(2, high=1), indices(3, high=1)], 1), IndexError, "[2]", "[3]"),
            Bad(Call(x(5), [], 1), ValueError, "at least one"),
        ],
        peer=lambda torch, x, keys, values, accumulate=False: (
            x.index_put(keys, values, accumulate) if keys[0].ndim else torch.where(keys[0], values, x)
        ),
        **ADDING,
    ),
    Record(
        "masked_fill",
        lambda x, mask, value: np.where(mask, np.asarray(value, x.dtype), x),
        [
            Call(x(131), mask(131), x()),
            Call(x(), mask(), 1),
            Call(x(0, 3), mask(3), 0),
            Call(x(1, 37), mask(3, 1), x()),
        ],
        [
            Bad(Call(x(3), x(3), 1), of.DTypeError, "bool", "float32"),
            Bad(Call(x(3), mask(4), 1), ValueError, "[3]", "[4]"),
            Bad(Call(Operand(3, dtype="uint8"), mask(3), -1), OverflowError, "uint8", "-1"),
        ],
        dtypes=ALL,
    ),
    Record(
        "masked_scatter",
        masked_scatter,
        [
            Call(x(3, 37), mask(3, 37), x(37, 3)),
            Call(x(2, 5), mask(5), x(12)),
            Call(x(4), mask(2, 1), x(2, 4)),
            Call(x(), mask(), x(1)),
            Call(x(0, 3), mask(3), x(0)),
        ],
        [
            Bad(Call(Operand(3), Operand(3, values=NONZERO, dtype="bool"), Operand(2)), IndexError, "2"),
            Bad(Call(Operand(3), Operand(3, values=NONZERO, dtype="bool"), Operand(0)), IndexError, "0"),
            Bad(Call(Operand(3), Operand(3), Operand(3)), TypeError, "mask", "float32"),
            Bad(Call(Operand(2), Operand(3, values=NONZERO, dtype="bool"), Operand(3)), ValueError, "[2]", "[3]"),
        ],
        dtypes=ALL,
    ),
]
