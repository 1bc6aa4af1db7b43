"""Matrix products and distances."""

from typing import Any

import onefold as of

from .table import add, gradients_of, in_working_dtype, lowers, times, wide


def _with_bias(bias: of.Tensor, product: of.Tensor, beta: Any, alpha: Any) -> Any:
    """A term whose factor is 0 is left out, with any NaN or infinity in it."""
    if of.isdtype(product.dtype, "integral"):
        beta, alpha = int(beta), int(alpha)
    product = of.zeros_like(product) if alpha == 0 else times(product, alpha)
    return product if beta == 0 else product + times(wide(bias), beta)


@lowers("addmm baddbmm addmv")
def _addmm(bias: of.Tensor, a: of.Tensor, b: of.Tensor, beta: Any = 1, alpha: Any = 1) -> Any:
    if beta == alpha == 1 and b.ndim == 2 and bias.shape == b.shape[1:]:
        return of.linear(a, b.mT, bias)
    return _with_bias(bias, of.matmul(wide(a), wide(b)), beta, alpha)


@lowers("addbmm")
def _addbmm(bias: of.Tensor, a: of.Tensor, b: of.Tensor, beta: Any = 1, alpha: Any = 1) -> Any:
    return _with_bias(bias, of.einsum("bij,bjk->ik", wide(a), wide(b)), beta, alpha)


def _addr(bias: of.Tensor, a: of.Tensor, b: of.Tensor, beta: Any = 1, alpha: Any = 1) -> Any:
    return _with_bias(bias, of.linalg.outer(times(a, alpha), b), beta, 1)


@lowers("_cdist_backward")
def _cdist_backward(gradient: of.Tensor, x1: of.Tensor, x2: of.Tensor, p: float, _distances: of.Tensor) -> of.Tensor:
    x1 = of.broadcast_to(x1, (*gradient.shape[:-2], *x1.shape[-2:]))
    return gradients_of(lambda x1: of.cdist(x1, x2, p), gradient, x1)[0]


@lowers("_pdist_forward")
def _pdist(x: of.Tensor, p: float = 2) -> of.Tensor:
    rows = of.arange(x.shape[0])
    first, second = of.nonzero(rows[:, None] < rows, size=rows.size * (rows.size - 1) // 2)
    return of.linalg.vector_norm(of.take(x, first, 0) - of.take(x, second, 0), axis=1, ord=p)


add(
    {
        "mm bmm mv": of.matmul,
        "dot": lambda a, b: of.vecdot(of.conj(a), b),
        "vdot": of.vecdot,
        "linalg_cross": lambda a, b, dim=-1: of.linalg.cross(a, b, axis=dim),
        "trace": of.linalg.trace,
        "_cdist_forward": lambda x1, x2, p, _compute_mode: of.cdist(x1, x2, p),
        "_pdist_backward": lambda gradient, x, p, _: gradients_of(lambda x: _pdist(x, p), gradient, x)[0],
    }
)
add({"addr": _addr}, in_working_dtype)
