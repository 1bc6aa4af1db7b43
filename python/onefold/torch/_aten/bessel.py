"""The Bessel functions J, Y and K of orders 0 and 1.

Near 0 each is a power series. Further out all come from k(z) = sqrt(z) exp(z) K(z), which is smooth in 1 / z: K for a
real z, and J and Y for an imaginary one. The Chebyshev series of k is found from an integral when it is first needed.
"""

import cmath
import functools
import math
from collections.abc import Sequence

import onefold as of

from .table import Function, add, in_working_dtype

EULER = 0.5772156649015329
DECAYING_START = 1.5
WAVING_START = 3.0
"""Up to these, the terms of the power series cancel little."""


def _scaled_k(order: int, z: complex) -> complex:
    """The trapezoidal rule, which converges geometrically on a Gaussian times an analytic function."""
    step = 0.125
    squares = [(step * k) ** 2 for k in range(-56, 57)]
    return step / math.sqrt(2) * sum(math.exp(-u) * (1 + order * u / z) / cmath.sqrt(1 + u / (2 * z)) for u in squares)


@functools.cache
def _far_coefficients(order: int, start: complex, count: int) -> list[complex]:
    """Of k(z), in the Chebyshev polynomials of 2 start / z - 1."""
    angles = [math.pi * (j + 0.5) / count for j in range(count)]
    values = [_scaled_k(order, start / math.cos(angle / 2) ** 2) for angle in angles]
    level = values[count // 2]  # the rest is small, and so is its rounding
    sums = [
        sum((y - level) * math.cos(k * angle) for y, angle in zip(values, angles, strict=True)) for k in range(count)
    ]
    return [level + sums[0] / count, *(2 * total / count for total in sums[1:])]


def _clenshaw(t: of.Tensor, coefficients: Sequence[float]) -> of.Tensor:
    last = before = of.zeros_like(t)
    for coefficient in reversed(coefficients[1:]):
        last, before = 2 * t * last + coefficient - before, last
    return t * last - before + coefficients[0]


def _far_series(order: int, x: of.Tensor, start: complex) -> tuple[of.Tensor, of.Tensor]:
    """The real and imaginary parts of k(z) / sqrt(x), where z has the size of x and the direction of `start`."""
    coefficients = _far_coefficients(order, start, 30 if x.dtype == of.float64 else 11)
    t, scale = 2 * abs(start) / x - 1, of.rsqrt(x)
    return scale * _clenshaw(t, [c.real for c in coefficients]), scale * _clenshaw(t, [c.imag for c in coefficients])


def _near_series(order: int, x: of.Tensor, sign: int) -> tuple[of.Tensor, of.Tensor]:
    """J and pi Y / 2 if `sign` is -1. If it is 1, I and -K for order 0, and I and K for order 1."""
    variable = sign * of.square(x / 2)
    regular = harmonic = of.zeros_like(x)
    for k in reversed(range(15 if x.dtype == of.float64 else 10)):
        coefficient = 1 / (math.factorial(k) * math.factorial(k + order))
        weight = sum(1 / j for count in (k, k + order) for j in range(1, count + 1)) / 2 - EULER
        regular, harmonic = regular * variable + coefficient, harmonic * variable + coefficient * weight
    singular = (of.log(x) - math.log(2)) * regular - harmonic
    if order == 0:
        return regular, singular
    return regular * (x / 2), of.where(x == 0, sign * math.inf, singular * (x / 2) + sign / x)


def decaying(order: int, is_scaled: bool) -> Function:
    def lowering(x: of.Tensor) -> of.Tensor:
        near = _near_series(order, x, 1)[1] * (1 if order else -1)
        far = _far_series(order, x, DECAYING_START)[0]
        near, far = (near * of.exp(x), far) if is_scaled else (near, far * of.exp(-x))
        return of.where(x < DECAYING_START, near, far)

    return lowering


def waving(order: int, is_regular: bool) -> Function:
    def lowering(x: of.Tensor) -> of.Tensor:
        size = of.abs(x) if is_regular else x
        regular, singular = _near_series(order, size, -1)
        # J + iY is k(-ix) / sqrt(x), times 2 / pi and exp(i (x - pi / 4 - order pi / 2)).
        real, imag = _far_series(order, size, -1j * WAVING_START)
        cosine, sine = of.cos(size) + of.sin(size), of.sin(size) - of.cos(size)
        cosine, sine = (sine, -cosine) if order else (cosine, sine)
        far = (real * cosine - imag * sine if is_regular else real * sine + imag * cosine) * (math.sqrt(2) / math.pi)
        value = of.where(size < WAVING_START, regular if is_regular else singular * (2 / math.pi), far)
        return of.where(x < 0, -value, value) if is_regular and order else value

    return lowering


for each in (0, 1):
    add(
        {
            f"special_bessel_j{each}": waving(each, True),
            f"special_bessel_y{each}": waving(each, False),
            f"special_modified_bessel_k{each}": decaying(each, False),
            f"special_scaled_modified_bessel_k{each}": decaying(each, True),
        },
        in_working_dtype,
    )
