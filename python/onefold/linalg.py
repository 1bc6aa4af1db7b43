"""The Array API's linear algebra extension.

A matrix is the last two axes, and any before them are a batch. The factorisations run LAPACK on the CPU. There,
integers give float32, and a matrix that holds NaN or infinity gives NaN.
"""

import typing

from ._core import Tensor, matmul, matrix_transpose, tensordot, vecdot
from ._core import linalg as _linalg
from ._core.linalg import (
    cholesky,
    cross,
    det,
    diagonal,
    eigvals,
    eigvalsh,
    inv,
    matrix_norm,
    matrix_power,
    matrix_rank,
    outer,
    pinv,
    solve,
    svdvals,
    trace,
    vector_norm,
)
from ._typing import TensorLike

__all__ = [
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


class EigResult(typing.NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class EighResult(typing.NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(typing.NamedTuple):
    Q: Tensor
    R: Tensor


class SlogdetResult(typing.NamedTuple):
    sign: Tensor
    logabsdet: Tensor


class SVDResult(typing.NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def eig(x: TensorLike, /) -> EigResult:
    """The eigenvalues and eigenvectors of each square matrix, both complex and in no particular order.

    The vectors are columns of norm 1. Their gradient needs distinct eigenvalues, and a loss that ignores their phases.
    """
    return EigResult(*_linalg.eig(x))


def eigh(x: TensorLike, /) -> EighResult:
    """The eigenvalues and eigenvectors of the Hermitian matrices with the lower triangles of x.

    The values are real and ascend, and the vectors are orthonormal columns. The gradient is Hermitian. That of the
    vectors needs distinct eigenvalues, and a loss that ignores their phases.
    """
    return EighResult(*_linalg.eigh(x))


def qr(x: TensorLike, /, *, mode: typing.Literal["reduced", "complete"] = "reduced") -> QRResult:
    """Q with orthonormal columns and upper triangular R, of x = Q @ R.

    For [m, n] and k = min(m, n), Q is [m, k] in mode "reduced" and [m, m] in mode "complete". The diagonal of R is
    real, of either sign. The gradient needs the first k columns to be independent.
    """
    return QRResult(*_linalg.qr(x, mode))


def slogdet(x: TensorLike, /) -> SlogdetResult:
    """The determinant of each square matrix as sign * exp(logabsdet), for when det would leave the range.

    A singular matrix gives 0 and -inf, and a gradient of NaN.
    """
    return SlogdetResult(*_linalg.slogdet(x))


def svd(x: TensorLike, /, *, full_matrices: bool = True) -> SVDResult:
    """U, S and Vh of x = U @ diag(S) @ Vh, with S real and descending.

    For [m, n] and k = min(m, n), U is [m, k] and Vh is [k, n], or both are square with full_matrices. The gradient of
    the vectors needs distinct, nonzero singular values, and a loss that ignores the common phase of each pair.
    """
    return SVDResult(*_linalg.svd(x, full_matrices))
