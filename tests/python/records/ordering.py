"""Operators that depend on the order of the elements along one axis."""

import numpy as np
from checking import COMPLEXES, DTYPES

import onefold as of

from .record import ANY, WHOLE, Bad, Call, Operand, Record, Values, always
from .reductions import accumulated

NO_AXIS = Bad(Call(Operand(2, 3), 2), of.AxisError, "axis 2", "rank 2")
LINES = [
    ((), -1),
    ((1,), 0),
    ((0,), 0),
    ((0, 3), 1),
    ((7,), -1),
    ((131,), 0),
    ((3, 37), 1),
    ((7, 9), 0),
    ((2, 3, 5), -2),
]


def cumulative_sum(x, axis=None, include_initial=False):
    sums = np.cumulative_sum(x, axis=axis, include_initial=include_initial)
    return sums if include_initial else sums.reshape(x.shape)


def cumulative_prod(x, axis=None, include_initial=False):
    products = np.cumulative_prod(x, axis=axis, include_initial=include_initial)
    return products if include_initial else products.reshape(x.shape)


def argsort(x, axis=-1, descending=False):
    if x.ndim == 0:
        return np.zeros((), np.int64)
    if not descending:
        return np.argsort(x, axis, stable=True)
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)


def sort(x, axis=-1, descending=False):
    return np.take_along_axis(x, argsort(x, axis, descending), axis) if x.ndim else x


def topk(x, k, axis=-1, largest=True):
    return np.take(sort(x, axis, largest), range(k), axis) if x.ndim else x


def peer_cumulative_prod(torch, x, axis=None, include_initial=False):
    products = torch.cumprod(x, axis or 0)
    first = torch.ones_like(products.sum(axis or 0, True))
    return torch.cat([first, products], axis or 0) if include_initial else products


def peer_diff(torch, x, n=1, axis=-1, **ends):
    one_slice = x.narrow(axis, 0, 1).shape if ends else None
    return torch.diff(x, n, axis, **{name: end if end.ndim else end.expand(one_slice) for name, end in ends.items()})


def factors(*shape):
    return Operand(*shape, values=Values(0.7, 1.4, extremes=True))


def peer_cumulative_sum(torch, x, axis=None, include_initial=False):
    sums = torch.cumsum(x, axis or 0)
    return torch.cat([torch.zeros_like(sums.sum(axis or 0, True)), sums], axis or 0) if include_initial else sums


def sorts(values):
    return [Call(Operand(*shape, values=values), axis, descending=i % 2 == 1) for i, (shape, axis) in enumerate(LINES)]


RECORDS = [
    Record(
        "cumulative_sum",
        cumulative_sum,
        [
            *(Call(Operand(*shape, values=ANY), axis) for shape, axis in LINES),
            Call(Operand(37), include_initial=True),
            Call(Operand(3, 7), 0, include_initial=True),
            Call(Operand(2, 0), 1, include_initial=True),
        ],
        [NO_AXIS, Bad(Call(Operand(2, 3)), of.AxisError, "axis must be given", "[2, 3]")],
        result=accumulated,
        ulps=8,
        cancels=True,
        dtypes=DTYPES + COMPLEXES,
        peer=peer_cumulative_sum,
    ),
    Record("argsort", argsort, [*sorts(ANY), *sorts(WHOLE)[4:]], [NO_AXIS], result=always("int64"), order=0),
    # In a long line, finite differences would always cross a swap of two elements.
    Record(
        "sort",
        sort,
        [call for call in sorts(ANY) if max(call.operands[0].shape, default=0) < 100],
        [NO_AXIS],
        peer=lambda torch, x, axis, descending: torch.sort(x, dim=axis, descending=descending, stable=True).values,
    ),
    Record(
        "topk",
        topk,
        [
            Call(Operand(), 1),
            Call(Operand(0, 3), 2),
            Call(Operand(5), 0),
            Call(Operand(7, 3, values=ANY), 7, 0),
            Call(Operand(2, 37, values=ANY), 2),
            Call(Operand(19, 2, values=ANY), 1, 0, False),
        ],
        [Bad(Call(Operand(2, 3), 1, 2), of.AxisError, "axis 2"), Bad(Call(Operand(3), 4), ValueError, "[0, 3]", "4")],
        has_out=False,
        joined=lambda result: result.values,
        peer=lambda torch, *args: torch.topk(*args).values,
    ),
    Record(
        "cumulative_prod",
        cumulative_prod,
        [
            Call(factors()),
            Call(factors(2, 0), 1, include_initial=True),
            Call(factors(19)),
            Call(factors(3, 7), 0, include_initial=True),
            Call(Operand(3, 7, values=WHOLE), -1),
        ],
        [NO_AXIS, Bad(Call(Operand(2, 3)), of.AxisError, "axis must be given", "[2, 3]")],
        result=accumulated,
        ulps=16,
        dtypes=DTYPES + COMPLEXES,
        peer=peer_cumulative_prod,
    ),
    Record(
        "diff",
        np.diff,
        [
            Call(Operand(37, values=ANY)),
            Call(Operand(0, 3)),
            Call(Operand(3), n=5),
            Call(Operand(3), n=0),
            Call(Operand(5, 7), 3, 0),
            Call(Operand(3, 19), prepend=Operand(), append=Operand(3, 2)),
        ],
        [
            Bad(Call(Operand(2, 3), axis=2), of.AxisError, "axis 2", "rank 2"),
            Bad(Call(Operand()), of.AxisError, "rank 0"),
            Bad(Call(Operand(3), n=-1), ValueError, "negative", "-1"),
            Bad(Call(Operand(2, 3), append=Operand(3, 1)), ValueError, "[2, 3]", "[3, 1]"),
        ],
        ulps=8,
        cancels=True,
        dtypes=DTYPES + COMPLEXES,
        peer=peer_diff,
    ),
]
