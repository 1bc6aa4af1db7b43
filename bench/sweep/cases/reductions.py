"""Reductions, running totals, sorting, searching and sets."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from ...cases import Array
from ..case import EACH_AND_ALL, EACH_AXIS, Case, along, case
from ..operands import Operand, Size

TOP = 10
LONG_SUM = 1e-2  # peers that add in sequence lose digits


def on_the_unit_circle(x: Array) -> Array:
    return x / np.abs(x) if x.dtype.kind == "c" else x


def _reductions(size: Size) -> Iterator[Case]:
    x = Operand(size.matrix)
    factors = Operand(size.matrix, 0.999, 1.001, integers=(1, 3), then=on_the_unit_circle)
    yield from along(EACH_AND_ALL, "prod", factors, tolerance=0.1)
    yield from along(EACH_AND_ALL, "mean", x, torch=lambda x, **dim: torch.mean(x, **dim, dtype=_floating(x)))
    for name in ("var", "std"):
        yield from along(EACH_AND_ALL, name, x, keywords={"correction": 1})
    yield from along(EACH_AND_ALL, "max", x, torch="amax")
    yield from along(EACH_AND_ALL, "min", x, torch="amin")
    # With these values, no library can stop at the first element.
    yield from along(EACH_AND_ALL, "any", Operand(size.matrix, 0, 0))
    yield from along(EACH_AND_ALL, "all", Operand(size.matrix, 1, 4))
    yield from along(EACH_AND_ALL, "logsumexp", x, torch=lambda x, dim=(0, 1): torch.logsumexp(x, dim))
    yield from along(EACH_AXIS, "cumulative_sum", x, torch="cumsum")
    yield from along(EACH_AXIS, "cumulative_prod", factors, torch="cumprod", tolerance=LONG_SUM)
    yield from along(EACH_AND_ALL, "linalg.vector_norm", x)
    yield from along(EACH_AXIS, "linalg.vector_norm", x, keywords={"ord": 1}, variant="order 1")
    yield from along(
        EACH_AXIS,
        "p_norm",
        x,
        3,
        numpy=lambda x, order, axis: np.linalg.vector_norm(x, ord=order, axis=axis),
        torch="linalg.vector_norm",
    )


def _floating(x: Any) -> Any:
    return x.dtype if x.is_floating_point() or x.is_complex() else torch.float32


def _numpy_topk(x: Array, k: int, axis: int) -> tuple[Array, Array]:
    chosen = np.take(np.argpartition(x, -k, axis), range(-k, 0), axis)
    values = np.take_along_axis(x, chosen, axis)
    order = np.flip(np.argsort(values, axis), axis)
    return np.take_along_axis(values, order, axis), np.take_along_axis(chosen, order, axis)


def _numpy_sort(x: Array, axis: int) -> Array:
    """Its stable sort is a radix sort for narrow integers. For the others its unstable one is far faster."""
    return np.sort(x, axis, stable=x.dtype.kind in "biu" and x.itemsize == 1)


def _ordering(size: Size) -> Iterator[Case]:
    spread, few = Operand(size.matrix, -1e9, 1e9), Operand(size.matrix, -100, 100, then=_whole)
    flat = spread._replace(shape=(size.matrix[0] * size.matrix[1],))
    sort = {"numpy": _numpy_sort, "torch": lambda x, dim: torch.sort(x, dim).values}
    yield from along(EACH_AXIS, "sort", spread, **sort)
    yield from along((0,), "sort", flat, variant="vector", **sort)
    yield from along(EACH_AXIS, "argsort", spread, keywords={"stable": True})
    yield from along((0,), "argsort", flat, keywords={"stable": True}, variant="vector")
    yield from along(EACH_AXIS, "topk", spread, TOP, numpy=_numpy_topk, compared=lambda results: results[:1])
    for x, variant in ((spread, "many values"), (few, "few values")):
        yield case("unique_values", x, variant=variant, numpy=_numpy_unique, torch="unique")
        yield case("unique_counts", x, variant=variant, torch=lambda x: torch.unique(x, return_counts=True))
        yield case("unique_inverse", x, variant=variant, torch=lambda x: torch.unique(x, return_inverse=True))
        yield case("unique_all", x, variant=variant)
    yield case("isin", few, few._replace(shape=(TOP,)), variant=f"among {TOP}")
    yield case("isin", few, few._replace(shape=size.matrix[1:]), variant="among a row")
    yield case("searchsorted", spread._replace(shape=size.matrix[1:], then=np.sort), spread)
    yield case("nonzero", Operand(size.matrix, -1, 1, then=_whole), torch=lambda x: torch.nonzero(x, as_tuple=True))


def _numpy_unique(x: Array) -> Array:
    """Asked for counts it sorts, which is many times faster than its hash table."""
    return np.unique_counts(x).values


def _whole(x: Array) -> Array:
    return x if x.dtype.kind in "biu" else np.rint(x)


def cases(size: Size) -> Iterator[Case]:
    yield from _reductions(size)
    yield from _ordering(size)
