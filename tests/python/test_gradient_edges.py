"""Gradients at zeros, ties and extremes, where a derived formula gives NaN or loses its digits."""

import functools
import itertools

import mpmath
import numpy as np
import pytest
from checking import (
    FLOATS,
    array,
    assert_close,
    assert_exact,
    both_ways,
    gradient_of_sum,
    limits,
    pull_back,
    tensor,
    wide,
)

import onefold as of

pytestmark = [pytest.mark.usefixtures("cpu_path"), pytest.mark.one_cpu_path, pytest.mark.parametrize("dtype", FLOATS)]

INF = np.inf


def logistic(x):
    return 1 / (1 + mpmath.exp(-x))


def tanh_gelu(x):
    return x * logistic(2 * mpmath.sqrt(2 / mpmath.pi) * (x + mpmath.mpf("0.044715") * x**3))


# Each with its slope at infinity. All are flat at minus infinity.
ACTIVATIONS = {
    "sigmoid": (of.sigmoid, logistic, 0),
    "softplus": (of.softplus, lambda x: mpmath.log1p(mpmath.exp(x)), 1),
    "silu": (of.silu, lambda x: x * logistic(x), 1),
    "gelu": (of.gelu, lambda x: x * mpmath.ncdf(x), 1),
    "gelu by tanh": (functools.partial(of.gelu, approximate="tanh"), tanh_gelu, 1),
    "tanh": (of.tanh, mpmath.tanh, 0),
    "erf": (of.erf, mpmath.erf, 0),
}
POINTS = [0, -0.0, *(sign * size for size in (2**-14, 0.5, 3, 6, 9, 12, 20, 80, 104) for sign in (1, -1))]


@functools.cache
def derivatives(name):
    with mpmath.workdps(130):
        return np.array([[float(d) for d in mpmath.diffs(ACTIVATIONS[name][1], x, 2)] for x in POINTS]).T


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_keep_their_digits_in_the_tails(name, dtype):
    function, x = ACTIVATIONS[name][0], np.array(POINTS)
    # An exponential magnifies the rounding of its argument.
    ulps = 16 + {"gelu": 2 * x**2, "erf": x**2, "gelu by tanh": np.abs(x) ** 3}.get(name, 0)
    for order, want in enumerate(derivatives(name)):
        # A higher order has terms that cancel, and that are rounded to a half type between its steps.
        rounding = (
            0
            if order < 2
            else 4 * float(limits(dtype).eps) / float(limits("float64" if dtype == "float64" else "float32").eps)
        )
        floor = (np.abs(x) < 1) * (order == 2) + max(
            1e-100, 1e4 * float(limits(dtype).smallest_normal) * (dtype != "float16")
        )
        assert_close(function(tensor(x, dtype)), want, dtype, ulps + rounding, floor, [x, order])
        function = gradient_of_sum(function)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_take_their_limits(name, dtype):
    function, _, slope = ACTIVATIONS[name]
    top = float(limits(dtype).max)
    sizes = wide(array([2000, min(top, 1e15), top**0.75, top, INF], dtype))
    x = tensor([sizes, -sizes], dtype)
    low = -1 if name in ("tanh", "erf") else 0
    wanted = [[sizes if slope else [1] * 5, [low] * 5], [[slope] * 5, [0] * 5], np.zeros((2, 5)), np.zeros((2, 5))]
    for order, want in enumerate(wanted):
        assert_close(function(x), want, dtype, 0, 0, [x, order])
        assert np.isnan(wide(function(tensor([np.nan], dtype)))).all()
        function = gradient_of_sum(function)


SLOPES = {
    "sqrt": lambda x: 0.5 / np.sqrt(x),
    "rsqrt": lambda x: -0.5 * x**-1.5,
    "reciprocal": lambda x: -1 / x**2,
    "square": lambda x: 2 * x,
    "log": lambda x: 1 / x,
    "log1p": lambda x: 1 / (1 + x),
    "expm1": np.exp,
    "sin": np.cos,
    "tan": lambda x: 1 / np.cos(x) ** 2,
}


@pytest.mark.parametrize("name", SLOPES)
def test_slopes_from_zero_to_infinity(name, dtype):
    info = limits(dtype)
    powers = np.array([0.1, 0.3, 0.4, 0.55, 0.6, 0.7, 1])
    x = array([0, *float(info.smallest_normal) ** powers, 1, *float(info.max) ** powers, INF], dtype)
    assert_close(gradient_of_sum(getattr(of, name))(of.asarray(x)), SLOPES[name](wide(x)), dtype, 8, 0, [x])


def test_kinks_at_zero(dtype):
    x = tensor([0, -0.0, 2, -2], dtype)
    wanted = {of.abs: [0, 0, 1, -1], of.relu: [0, 0, 1, 0], of.sign: [0] * 4, of.floor: [0] * 4, of.round: [0] * 4}
    for function, want in wanted.items():
        assert_close(gradient_of_sum(function)(x), want, dtype, 0)


def test_an_angle_is_flat_at_the_origin_and_at_infinity(dtype):
    y, x = tensor([0, -0.0, INF, 1, -INF], dtype), tensor([0, 0, 1, -INF, INF], dtype)
    for gradient in gradient_of_sum(of.atan2, (0, 1))(y, x):
        assert_close(gradient, np.zeros(5), dtype, 0, 0, (y, x))


def test_powers_of_zero_and_of_negative_bases(dtype):
    base, exponent = tensor([0, 0, 0, 0, 3, -2, -2, 0], dtype), tensor([0, 1, 2, 2.5, 0, 3, 2, 0.5], dtype)
    by_base, by_exponent = gradient_of_sum(of.pow, (0, 1))(base, exponent)
    assert_close(by_base, [0, 1, 0, 0, 0, 12, -4, INF], dtype)
    assert_close(by_exponent, [0, 0, 0, 0, np.log(3), np.nan, np.nan, 0], dtype)


@pytest.mark.parametrize("as_tensor", [False, True])
def test_every_derivative_of_a_monomial_at_zero(as_tensor, dtype):
    x = np.array([0, -0.0, -2, 1])
    for degree in range(5):
        function = lambda x, degree=degree: x ** (tensor(degree, dtype) if as_tensor else degree)
        for order in range(1, 4):
            function = gradient_of_sum(function)
            assert_close(function(tensor(x, dtype)), np.polynomial.Polynomial.basis(degree).deriv(order)(x), dtype)


def test_product_with_zeros(dtype):
    x = tensor([[2, 3, 4], [2, 0, 4], [0, 3, 0], [0, 0, 0]], dtype)
    first = gradient_of_sum(lambda x: of.prod(x, 1))
    assert_close(first(x), [[12, 8, 6], [0, 8, 0], [0, 0, 0], [0, 0, 0]], dtype, 0)
    assert_close(gradient_of_sum(first)(x), [[7, 6, 5], [4, 6, 2], [3, 0, 3], [0, 0, 0]], dtype, 0)


def test_constant_rows(dtype):
    x, cotangent = tensor([[0] * 4, [0.1] * 4, [3000] * 4], dtype), array([[1, 2, 3, 6]] * 3, dtype)
    for function in (of.std, of.var):
        assert_close(gradient_of_sum(function)(x, 1), np.zeros((3, 4)), dtype, 0)
    (gradient,) = pull_back(lambda x: of.layer_norm(x, eps=0.25), of.asarray(cotangent), x)
    assert_close(gradient, [[-4, -2, 0, 6]] * 3, dtype)
    (gradient,) = pull_back(lambda x: of.rms_norm(x, eps=0.25), of.asarray(cotangent[0]), x[0])
    assert_close(gradient, [2, 4, 6, 12], dtype)


EXTREMA = {
    "max": (of.max, lambda x, axis: x == x.max(axis, keepdims=True)),
    "min": (of.min, lambda x, axis: x == x.min(axis, keepdims=True)),
    "inf norm": (
        lambda x, axis: of.linalg.vector_norm(x, axis=axis, ord=INF),
        lambda x, axis: np.sign(x) * (abs(x) == abs(x).max(axis, keepdims=True)),
    ),
    "-inf norm": (
        lambda x, axis: of.linalg.vector_norm(x, axis=axis, ord=-INF),
        lambda x, axis: np.sign(x) * (abs(x) == abs(x).min(axis, keepdims=True)),
    ),
}


@pytest.mark.parametrize("name", EXTREMA)
def test_tied_extremes_share_the_gradient(name, dtype):
    function, winners = EXTREMA[name]
    for values, axis in itertools.product([[-2, -1, 1, 2], [-INF, INF, 1]], [0, 1, None]):
        x = np.random.default_rng(0).choice(values, (7, 37)).astype(float)
        want = winners(x, axis) / np.abs(winners(x, axis)).sum(axis, keepdims=True)
        assert_close(gradient_of_sum(function)(tensor(x, dtype), axis), want, dtype, 1)


def test_the_first_of_tied_extremes_gives_the_position(dtype):
    for shape, axis in [((37, 131), 0), ((37, 131), 1), ((200_000,), 0)]:
        x = np.random.default_rng(0).choice([-1, -0.0, 0, 1], shape, p=[0.03, 0.47, 0.47, 0.03])
        for rows in (x, np.minimum(x, 0 * x)):
            assert_exact(of.argmax(tensor(rows, dtype), axis), rows.argmax(axis), "int64")
            assert_exact(of.argmin(tensor(-rows, dtype), axis), rows.argmax(axis), "int64")


def test_tied_operands(dtype):
    x, y = tensor([1, 0, INF, 1, 2], dtype), tensor([1, -0.0, INF, 2, 1], dtype)
    for function, want in [(of.maximum, [0.5, 0.5, 0.5, 0, 1]), (of.minimum, [0.5, 0.5, 0.5, 1, 0])]:
        for by_x, by_y in both_ways(gradient_of_sum(function, (0, 1)), x, y):
            assert_close(by_x, want, dtype, 0)
            assert_close(by_y, 1 - np.array(want), dtype, 0)
        assert_close(gradient_of_sum(lambda x, function=function: function(x, x))(x), np.ones(5), dtype, 0)
    assert_close(gradient_of_sum(of.clip)(tensor([0, 1, 1.5, 2, 3], dtype), 1, 2), [0, 1, 1, 1, 0], dtype, 0)


def test_an_infinite_gradient_does_not_reach_what_was_not_selected(dtype):
    x = tensor([-1, 2], dtype)
    selections = [of.relu, lambda x: of.maximum(x, 0), lambda x: of.clip(x, 0), lambda x: of.where(x > 0, x, 0)]
    for function in selections:
        assert_close(pull_back(function, tensor([INF, INF], dtype), x)[0], [0, INF], dtype, 0)
    for function in (of.max, lambda x: x[1], lambda x: of.take(x, 1), lambda x: of.linalg.vector_norm(x, ord=INF)):
        assert_close(pull_back(function, tensor(INF, dtype), x)[0], [0, INF], dtype, 0)


def test_remainder_by_its_divisor_counts_the_exact_quotient(dtype):
    x, y = array([1, -1, 6, -6, 0, 2, 7.5], dtype), array([0.1, 0.1, 3, 3, -3, 0.2, -2], dtype)
    by_x, by_y = gradient_of_sum(of.remainder, (0, 1))(of.asarray(x), of.asarray(y))
    assert_close(by_x, np.ones(7), dtype, 0)
    assert_close(by_y, -np.floor_divide(wide(x), wide(y)), dtype, 0)


def test_stop_gradient(dtype):
    first = gradient_of_sum(lambda x: x * x * of.stop_gradient(x))
    assert_exact(first(tensor([3], dtype)), [18], dtype)
    assert_exact(gradient_of_sum(first)(tensor([3], dtype)), [6], dtype)


@pytest.mark.parametrize("size", [2**-6, 1, 16])
def test_gradient_by_eps(size, dtype):
    x, eps = np.array([1, 2, 4, 9]) * size, size**2
    for function, rows in [(of.rms_norm, x), (of.layer_norm, x - x.mean())]:
        gradient = of.grad(lambda eps, function=function: function(tensor(x, dtype), eps=eps)[0])(tensor(eps, dtype))
        assert_close(gradient, -0.5 * rows[0] * (np.mean(rows**2) + eps) ** -1.5, dtype, 8)


@pytest.mark.parametrize("scale", [0, 0.5, -1, 2])
def test_gradient_by_the_scale_of_attention(scale, dtype):
    """With one score of 1 and one of 0, the result is the logistic function of the scale."""
    query, key = tensor([[1]], dtype), tensor([[1], [0]], dtype)
    function = lambda scale: of.scaled_dot_product_attention(query, key, key, scale=scale)
    assert_close(gradient_of_sum(function)(tensor(scale, dtype)), float(mpmath.diff(logistic, scale)), dtype, 8)
