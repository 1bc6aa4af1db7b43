"""Orthogonal polynomials. Each element has its own degree, which is truncated. A negative one gives 0."""

import math
from typing import Any

import onefold as of

from .special import as_tensors
from .table import Function, add, in_working_dtype


def _chebyshev(kind: str, angle: of.Tensor, n: of.Tensor, even: Function, odd: Function) -> Any:
    """At the cosine of the angle, where `even` and `odd` are cos and sin, or likewise with cosh and sinh."""
    step = {"t": 0, "u": 1, "v": 0.5, "w": 0.5}[kind]
    if kind in "tv":
        return even((n + step) * angle) / even(step * angle) if step else even(n * angle)
    return of.where(angle == 0, n / step + 1, odd((n + step) * angle) / odd(step * angle))


def chebyshev(kind: str, is_shifted: bool) -> Function:
    """In float64, since the degree multiplies the error of the angle."""

    def lowering(x1: Any, x2: Any) -> of.Tensor:
        x, n = (of.astype(operand, of.float64) for operand in as_tensors(x1, x2))
        x, n = 2 * x - 1 if is_shifted else x, of.trunc(n)
        size = of.abs(x)

        def at_size(kind: str) -> of.Tensor:
            inside = _chebyshev(kind, of.acos(size), n, of.cos, of.sin)
            outside = of.where(size == math.inf, size, _chebyshev(kind, of.acosh(size), n, of.cosh, of.sinh))
            return of.where(size <= 1, inside, outside)

        mirrored = at_size({"v": "w", "w": "v"}.get(kind, kind))
        value = of.where(x < 0, of.where(n % 2 == 0, mirrored, -mirrored), at_size(kind))
        return of.where(n > 0, value, of.astype(n == 0, of.float64))

    return lowering


def by_recurrence(following: Function, highest: tuple[float, float] = (math.inf, math.inf)) -> Function:
    """`following(x, k, p, q)` is degree k + 1, where p is degree k and q the one before it.

    Beyond the `highest` degree, of float32 and of float64, PyTorch gives NaN.
    """

    def lowering(x1: Any, x2: Any) -> Any:
        x, n = as_tensors(x1, x2)
        n = of.where(of.isfinite(n), of.trunc(n), -1)
        limit = highest[x.dtype == of.float64]

        def is_unfinished(k: of.Tensor, p: of.Tensor) -> of.Tensor:
            return (k < n) & ~of.isnan(p)

        def step(state: tuple[of.Tensor, of.Tensor, of.Tensor]) -> Any:
            k, p, q = state
            return k + 1, of.where(is_unfinished(k, p), following(x, of.astype(k, x.dtype), p, q), p), p

        start = of.zeros((), of.int64), of.where(n > limit, math.nan, of.astype(n >= 0, x.dtype)), of.zeros_like(x)
        return of.while_loop(lambda state: of.any(is_unfinished(*state[:2])), step, start)[1]

    return lowering


HIGHEST_HERMITE = (128, 512)
FAMILIES = {
    **{f"chebyshev_polynomial_{kind}": chebyshev(kind, False) for kind in "tuvw"},
    **{f"shifted_chebyshev_polynomial_{kind}": chebyshev(kind, True) for kind in "tuvw"},
    "hermite_polynomial_h": by_recurrence(lambda x, k, p, q: 2 * (x * p - k * q), HIGHEST_HERMITE),
    "hermite_polynomial_he": by_recurrence(lambda x, k, p, q: x * p - k * q, HIGHEST_HERMITE),
    "laguerre_polynomial_l": by_recurrence(lambda x, k, p, q: ((2 * k + (1 - x)) * p - k * q) / (k + 1)),
    "legendre_polynomial_p": by_recurrence(lambda x, k, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1)),
}
add(
    {f"special_{name} special_{name}.x_scalar special_{name}.n_scalar": each for name, each in FAMILIES.items()},
    in_working_dtype,
)
