"""Distinct elements and slices. The results that were not asked for have the shapes that tracing gave them."""

import math
from typing import Any

import onefold as of

from .._values import static_shape
from .table import cast, lowers


def _wanted(results: tuple[of.Tensor, ...], like: Any) -> list[of.Tensor]:
    pairs = zip(results, like, strict=False)
    return [of.zeros(0) if static_shape(fake) == (0,) else result for result, fake in pairs]


def _runs(x: of.Tensor, axis: int) -> tuple[of.Tensor, ...]:
    """The first slice of each run of equal ones, the run that each slice is in, and the lengths of the runs."""
    rows = of.moveaxis(x, axis, 0)
    differs = of.any(rows[1:] != rows[:-1], tuple(range(1, x.ndim)))
    is_first = of.concat([of.ones(min(len(rows), 1), of.bool), differs])
    (starts,) = of.nonzero(is_first)
    lengths = of.diff(starts, append=of.full(1, len(rows)))
    return of.take(x, starts, axis), of.cumulative_sum(cast(is_first, of.int64)) - 1, lengths


@lowers("_unique _unique2", reads_data=True)
def _unique(x: of.Tensor, *_flags: bool, like: Any) -> list[of.Tensor]:
    values, _, inverse, counts = of.unique_all(x)
    return _wanted((values, inverse, counts), like)


@lowers("unique_consecutive", reads_data=True)
def _unique_consecutive(
    x: of.Tensor, _inverse: bool = False, _counts: bool = False, dim: int | None = None, *, like: Any
) -> list[of.Tensor]:
    if dim is not None and x.ndim > 0:
        return _wanted(_runs(x, dim), like)
    values, inverse, counts = _runs(of.reshape(x, (x.size,)), 0)
    return _wanted((values, of.reshape(inverse, x.shape), counts), like)


@lowers("unique_dim", reads_data=True)
def _unique_dim(x: of.Tensor, dim: int, *_flags: bool, like: Any) -> list[of.Tensor]:
    count = x.shape[dim]
    rows = of.reshape(of.moveaxis(x, dim, 0), (count, math.prod(x.shape) // max(count, 1)))
    order = of.arange(count)
    for column in reversed(range(rows.shape[1])):  # the sort is stable, so the first column leads
        order = of.take(order, of.argsort(of.take(rows[:, column], order)))
    values, inverse, counts = _runs(of.take(x, order, dim), dim)
    return _wanted((values, of.take(inverse, of.argsort(order)), counts), like)
