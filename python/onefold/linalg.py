"""The Array API's linear algebra extension.

A matrix is the last two axes, and any before them are a batch. The factorisations run LAPACK on the CPU. There,
integers give float32, and a matrix that holds NaN or infinity gives NaN, except that matrix_rank raises.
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

    The vectors are columns of norm 1, whose largest elements are real. The gradient raises ValueError if the loss uses
    the vectors of a repeated eigenvalue, or if the vectors are no basis.
    """
    return EigResult(*_linalg.eig(x))


def eigh(x: TensorLike, /) -> EighResult:
    """The eigenvalues and eigenvectors of the Hermitian matrices with the lower triangles of x.

    The values are real and ascend, and the vectors are orthonormal columns. The gradient is Hermitian. It raises
    ValueError if the loss uses the vectors of a repeated eigenvalue.
    """
    return EighResult(*_linalg.eigh(x))


def qr(x: TensorLike, /, *, mode: typing.Literal["reduced", "complete"] = "reduced") -> QRResult:
    """Q with orthonormal columns and upper triangular R, of x = Q @ R.

    For [m, n] and k = min(m, n), Q is [m, k] in mode "reduced" and [m, m] in mode "complete". The diagonal of R is
    real, of either sign. The gradient raises ValueError if the loss uses a column of Q or R from the first dependent
    column of x on.
    """
    return QRResult(*_linalg.qr(x, mode))


def slogdet(x: TensorLike, /) -> SlogdetResult:
    """The determinant of each square matrix as sign * exp(logabsdet), for when det would leave the range.

    A singular matrix gives 0 and -inf, and a gradient of NaN.
    """
    return SlogdetResult(*_linalg.slogdet(x))


def svd(x: TensorLike, /, *, full_matrices: bool = True) -> SVDResult:
    """U, S and Vh of x = U @ diag(S) @ Vh, with S real and descending.

    For [m, n] and k = min(m, n), U is [m, k] and Vh is [k, n], or both are square with full_matrices. The gradient
    raises ValueError if the loss uses a vector that has no derivative, such as one of a repeated singular value.
    """
    return SVDResult(*_linalg.svd(x, full_matrices))
