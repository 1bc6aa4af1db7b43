"""frexp and ldexp, which are exact."""

import math
from typing import Any

import onefold as of

from .table import WORKING, cast, lowers, wide


def _scaled(x: of.Tensor, exponent: of.Tensor) -> of.Tensor:
    """Three normal powers of two span the range. The furthest from 1 comes last, so that only it can round."""
    top = math.frexp(of.finfo(x.dtype).max)[1] - 2
    powers = of.asarray([2.0**n for n in range(-top, top + 1)], dtype=x.dtype)
    rest, factors = cast(exponent, of.int64), []
    for _ in range(3):
        part = of.clip(rest, -top, top)
        factors.append(of.take(powers, part + top))
        rest = rest - part
    return math.prod(reversed(factors), start=x)


@lowers("ldexp.Tensor")
def _ldexp(x: of.Tensor, exponent: of.Tensor, *, dtype: of.DType) -> Any:
    x = cast(x, WORKING.get(dtype, dtype))
    if of.isdtype(exponent.dtype, "integral") and of.isdtype(x.dtype, "real floating"):
        return _scaled(x, exponent)
    return x * of.pow(2, cast(exponent, x.dtype))


@lowers("frexp.Tensor")
def _frexp(x: of.Tensor) -> tuple[of.Tensor, of.Tensor]:
    x = wide(x)
    is_ordinary = of.isfinite(x) & (x != 0)
    guess = cast(of.floor(of.log2(of.where(is_ordinary, of.abs(x), 0.5))), of.int64) + 1
    size = of.abs(_scaled(x, -guess))
    exponent = of.where(is_ordinary, guess + cast(size >= 1, of.int64) - cast(size < 0.5, of.int64), 0)
    return _scaled(x, -exponent), exponent
