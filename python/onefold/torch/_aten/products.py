"""Matrix products and distances."""

from typing import Any

import onefold as of

from .table import add, gradients_of, lowers, wide


@lowers("addmm baddbmm")
def _addmm(bias: of.Tensor, a: of.Tensor, b: of.Tensor, beta: Any = 1, alpha: Any = 1) -> of.Tensor:
    if beta == alpha == 1 and b.ndim == 2 and bias.shape == b.shape[1:]:
        return of.linear(a, b.mT, bias)
    if of.isdtype(a.dtype, "integral"):
        beta, alpha = int(beta), int(alpha)
    product = of.matmul(wide(a), wide(b))
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else product + wide(bias) * beta  # which ignores NaN in an unused bias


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
        "mm bmm": of.matmul,
        "_cdist_forward": lambda x1, x2, p, _compute_mode: of.cdist(x1, x2, p),
        "_pdist_backward": lambda gradient, x, p, _: gradients_of(lambda x: _pdist(x, p), gradient, x)[0],
    }
)
