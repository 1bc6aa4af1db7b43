"""Products and factorisations."""

from collections.abc import Iterator

import numpy as np
import torch

from ...cases import Array
from ..case import EACH_AXIS, Case, along, case
from ..operands import Operand, Size

FACTORED = 1e-2  # errors grow with the condition number


def _products(size: Size) -> Iterator[Case]:
    x, (rows, columns), side = Operand(size.matrix), size.matrix, size.side
    left, right = Operand((2 * side, 3 * side)), Operand((3 * side, 2 * side))
    yield case("matmul", left, right)
    yield case("matmul", x, Operand((columns,)), variant="by a vector")
    yield case("matmul", Operand((rows,)), x, variant="of a vector")
    yield case("linear", left, left, Operand((2 * side,)), numpy=lambda x, weight, bias: x @ weight.T + bias)
    yield case("tensordot", left, right, keywords={"axes": 1}, torch=lambda a, b, axes: torch.tensordot(a, b, axes))
    yield case("einsum", "ij,kj->ik", left, left, variant="product", numpy=lambda *a: np.einsum(*a, optimize=True))
    yield case("einsum", "ij,ij->i", x, x, variant="row by row")
    yield from along(EACH_AXIS, "vecdot", x, x)
    triples = rows * columns // 3
    for axis, shape in enumerate([(3, triples), (triples, 3)]):
        yield from along((axis,), "linalg.cross", Operand(shape), Operand(shape))
    yield case("linalg.outer", Operand((rows,)), Operand((columns,)))
    yield case("linalg.trace", x, numpy=np.ndarray.trace)
    yield case("linalg.matrix_norm", x)
    yield case("cdist", Operand((2 * side, side)), Operand((2 * side, side)), tolerance=FACTORED)


def near_identity(x: Array) -> Array:
    """Well conditioned, and with a determinant that fits the dtype."""
    return np.asarray(np.eye(len(x)) + x / (8 * len(x) ** 0.5) * (x.dtype.kind not in "biu"), x.dtype)


def positive_definite(x: Array) -> Array:
    near = near_identity(x).astype(np.complex128 if x.dtype.kind == "c" else np.float64)
    return (near @ near.conj().T).astype(x.dtype)


def _magnitudes(results: list[Array]) -> list[Array]:
    return [np.abs(result) for result in results]


def _sorted_magnitudes(results: list[Array]) -> list[Array]:
    return [np.sort(np.abs(results[0]))]


def _factorisations(size: Size) -> Iterator[Case]:
    square = (size.side, size.side)
    x, regular, definite = (
        Operand(square),
        Operand(square, then=near_identity),
        Operand(square, then=positive_definite),
    )
    yield case("linalg.solve", regular, x)
    for name in ("inv", "det", "slogdet", "pinv", "matrix_rank"):
        yield case(f"linalg.{name}", regular, tolerance=FACTORED)
    yield case("linalg.matrix_power", regular, 5)
    yield case("linalg.cholesky", definite)
    yield case("linalg.qr", x, compared=_magnitudes, tolerance=FACTORED)
    for name in ("eigh", "eigvalsh"):
        yield case(f"linalg.{name}", definite, compared=_sorted_magnitudes)
    for name in ("eig", "eigvals"):
        yield case(f"linalg.{name}", x, compared=_sorted_magnitudes, tolerance=FACTORED)
    yield case("linalg.svd", x, compared=lambda results: results[1:2])
    yield case("linalg.svdvals", x)


def cases(size: Size) -> Iterator[Case]:
    yield from _products(size)
    yield from _factorisations(size)
