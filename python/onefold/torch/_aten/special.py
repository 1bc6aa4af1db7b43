"""Special functions. `lgamma`, `i0` and `xlogy` are namesakes, and need no row."""

import math
from typing import Any

import onefold as of

from .table import add, in_working_dtype

BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


def as_tensors(x1: Any, x2: Any) -> tuple[of.Tensor, ...]:
    """Either may be a number."""
    dtype = (x1 if isinstance(x1, of.Tensor) else x2).dtype
    return of.broadcast_arrays(*(x if isinstance(x, of.Tensor) else of.full((), x, dtype) for x in (x1, x2)))


def _sum_of_powers(s: of.Tensor, q: of.Tensor) -> of.Tensor:
    """Of (q + k)^-s over k >= 0, for q > 0: a few terms, and the Euler-Maclaurin formula for the rest."""
    added, corrections = (10, 8) if q.dtype == of.float64 else (5, 4)
    start = q + added
    term, rest = s / (2 * start), 0.5 + start / (s - 1)
    for j, number in enumerate(BERNOULLI[:corrections], 1):
        rest = rest + number * term
        term = term * ((s + 2 * j - 1) / start) * ((s + 2 * j) / start) / ((2 * j + 1) * (2 * j + 2))
    half = start ** (-s / 2)  # the whole power underflows before its product does
    total = of.where(half == 0, 0, rest * half * half)
    for k in reversed(range(added)):
        total = total + (q + k) ** -s
    return total


def _zeta(x1: Any, x2: Any) -> of.Tensor:
    s, q = as_tensors(x1, x2)
    fraction = q - of.floor(q)
    # For a negative q, the terms below 0 are the difference of two such sums.
    below = _sum_of_powers(s, of.ceil(q) - q) - _sum_of_powers(s, 1 - q)
    above = _sum_of_powers(s, of.where(q > 0, q, fraction))
    reflected = of.where(s == of.floor(s), above + of.where(s % 2 == 0, below, -below), math.nan)
    value = of.where(q > 0, above, of.where(fraction == 0, math.inf, reflected))
    return of.where(s == 1, math.inf, of.where(s < 1, math.nan, value))


add(
    {
        "digamma": of.digamma,
        "polygamma": of.polygamma,
        "igamma": of.gammainc,
        "igammac": of.gammaincc,
        "special_modified_bessel_i0": of.i0,
        "special_i1 special_modified_bessel_i1": of.i1,
        "special_i0e": of.i0e,
        "special_i1e": of.i1e,
        "special_erfcx": of.erfcx,
        "special_log_ndtr": of.log_ndtr,
        "special_ndtri": of.ndtri,
        "special_zeta special_zeta.self_scalar special_zeta.other_scalar": _zeta,
        "special_spherical_bessel_j0": lambda x: of.where(of.isinf(x), 0, of.where(x == 0, 1, of.sin(x) / x)),
    },
    in_working_dtype,
)
