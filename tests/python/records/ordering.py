"""Operators that depend on the order of the elements along one axis."""

import numpy as np

import onefold as of

from .record import ANY, WHOLE, Bad, Call, Operand, Record, always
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


def argsort(x, axis=-1, descending=False):
    if x.ndim == 0:
        return np.zeros((), np.int64)
    if not descending:
        return np.argsort(x, axis, stable=True)
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)


def sort(x, axis=-1, descending=False):
    return np.take_along_axis(x, argsort(x, axis, descending), axis) if x.ndim else x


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
]
