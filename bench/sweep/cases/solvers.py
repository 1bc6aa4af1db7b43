"""Solvers and the matrix exponential. NumPy has only `lstsq`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from ...cases import Array
from ..case import Case, case
from ..operands import Operand, Size
from .linalg import FACTORED, near_identity, positive_definite


def _first(results: list[Array]) -> list[Array]:
    return results[:1]


def _swaps(x: Array) -> Array:
    """Each row with the last one."""
    return np.full(x.shape, x.size - 1, np.int32)


def _least_squares(a: Any, b: Any) -> Any:
    """PyTorch's default driver gives neither the residuals nor the singular values."""
    return torch.linalg.lstsq(a, b, driver="gelsd")


def cases(size: Size) -> Iterator[Case]:
    square, tall = (size.side, size.side), (2 * size.side, size.side)
    x, regular = Operand(square), Operand(square, then=near_identity)
    pivots = Operand((size.side,), dtype="int32", then=_swaps)
    yield case("linalg.solve_triangular", regular, x, keywords={"upper": True}, numpy=None)
    yield case("linalg.cholesky_solve", x, regular, numpy=None, torch=torch.cholesky_solve)
    yield case("linalg.cholesky_ex", Operand(square, then=positive_definite), numpy=None, compared=_first)
    yield case("linalg.lu", regular, numpy=None)
    yield case("linalg.lu_factor", regular, numpy=None, compared=_first)
    yield case("linalg.lu_unpack", x, pivots, numpy=None, torch=lambda lu, pivots: torch.lu_unpack(lu, pivots + 1))
    yield case(
        "linalg.lu_solve",
        regular,
        pivots,
        x,
        numpy=None,
        torch=lambda lu, pivots, b: torch.linalg.lu_solve(lu, pivots + 1, b),
    )
    yield case("linalg.lstsq", Operand(tall), Operand(tall), torch=_least_squares, compared=_first, tolerance=FACTORED)
    yield case("linalg.matrix_exp", regular, numpy=None)
