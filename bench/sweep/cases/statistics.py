"""Special functions, statistics and utilities."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from ...cases import Array
from ..case import EACH_AND_ALL, EACH_AXIS, Case, along, case
from ..operands import Operand, Size
from .reductions import LONG_SUM, on_the_unit_circle

BINS = 64


def _with_nan(x: Array) -> Array:
    """About one element in sixteen."""
    return np.where(np.abs(x) < 0.25, x.dtype.type(np.nan), x) if x.dtype.kind in "fc" else x


def _special(size: Size) -> Iterator[Case]:
    x, positive = Operand(size.matrix), Operand(size.matrix, 0.01, 20, integers=(1, 20))
    for name in ("lgamma", "digamma"):
        yield case(name, positive)
    for n in (1, 3):
        yield case(
            "polygamma", n, Operand(size.matrix, 0.25, 20, integers=(1, 20)), variant=f"order {n}", tolerance=1e-8
        )
    for name in ("gammainc", "gammaincc"):
        yield case(name, positive, positive)
    for name in ("ndtri", "logit"):
        yield case(name, Operand(size.matrix, 0.001, 0.999, integers=(0, 1)))
    yield case("xlogy", x, positive)


def _skipping_nan(size: Size) -> Iterator[Case]:
    x = Operand(size.matrix, then=_with_nan)
    for name in ("nansum", "nanmean", "nanvar", "nanstd", "nanmax", "nanmin", "nanargmax", "nanargmin"):
        yield from along(EACH_AXIS, name, x, tolerance=LONG_SUM)
    yield from along(
        EACH_AXIS,
        "nanprod",
        Operand(size.matrix, 0.999, 1.001, integers=(1, 3), then=on_the_unit_circle),
        tolerance=0.1,
    )
    yield from along(EACH_AXIS, "nanmedian", x, torch=lambda x, dim: torch.nanquantile(x, 0.5, dim))
    yield from along(EACH_AXIS, "nanquantile", x, 0.25)
    yield case("nan_to_num", x)


def _torch_histogram(x: Any, bins: int, range: tuple[float, float]) -> Any:
    return torch.histogram(x, bins, range=range)


def _statistics(size: Size) -> Iterator[Case]:
    x, (rows, columns) = Operand(size.matrix), size.matrix
    line = Operand((rows * columns,))
    # PyTorch's own median is the lower of the middle two.
    yield from along(EACH_AND_ALL, "median", x, torch=lambda x, **dim: torch.quantile(x, 0.5, **dim))
    yield from along(EACH_AND_ALL, "quantile", x, 0.25)
    yield case("histogram", x, BINS, (-4, 4), torch=_torch_histogram)
    numbers = Operand(line.shape, 0, 100, "int64")
    yield case("bincount", Operand(line.shape, 0, 100), dtypes=("uint8", "int32", "int64"))
    yield case("bincount", numbers, line, variant="weights", dtypes=("float32", "float64"), tolerance=LONG_SUM)
    yield case("cov", Operand((size.side, rows * columns // size.side)), tolerance=LONG_SUM)
    knots = Operand((columns,), then=np.sort)
    yield case("interp", x, knots, Operand((columns,)), dtypes=("int64", "float32", "float64"), tolerance=LONG_SUM)
    # With this tolerance, no library can stop at the first element.
    yield case(
        "allclose",
        x,
        x,
        0,
        16,
        numpy=lambda *args: np.bool(np.allclose(*args)),
        torch=lambda *args: torch.tensor(torch.allclose(*args)),
    )
    for taps in (5, 101):
        yield case("convolve", line, Operand((taps,)), variant=f"{taps} taps")


def _running(size: Size) -> Iterator[Case]:
    x = Operand(size.matrix)
    yield from along(EACH_AXIS, "cumulative_max", x, numpy=np.maximum.accumulate, torch=lambda x, dim: x.cummax(dim)[0])
    yield from along(EACH_AXIS, "cumulative_min", x, numpy=np.minimum.accumulate, torch=lambda x, dim: x.cummin(dim)[0])
    yield from along(EACH_AXIS, "logcumsumexp", x, tolerance=LONG_SUM)


def cases(size: Size) -> Iterator[Case]:
    for family in (_special, _skipping_nan, _statistics, _running):
        yield from family(size)
