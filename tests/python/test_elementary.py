"""The real elementary functions that are formulas, over the whole range of each dtype."""

import numpy as np
import pytest
from checking import (
    FLOATS,
    all_pairs,
    array,
    assert_close,
    assert_exact,
    gradient_of_sum,
    limits,
    special_values,
    tensor,
    wide,
)

import onefold as of

pytestmark = [pytest.mark.usefixtures("cpu_path"), pytest.mark.parametrize("dtype", FLOATS)]

INF, NAN = np.inf, np.nan
LN2, LN10 = np.log(wide(2)), np.log(wide(10))
# The function and its first two derivatives. NumPy computes them in long double.
FUNCTIONS = {
    "asin": (np.arcsin, lambda x: ((1 - x) * (1 + x)) ** -0.5, lambda x: x * ((1 - x) * (1 + x)) ** -1.5),
    "acos": (np.arccos, lambda x: -(((1 - x) * (1 + x)) ** -0.5), lambda x: -x * ((1 - x) * (1 + x)) ** -1.5),
    "atan": (np.arctan, lambda x: 1 / (1 + x * x), lambda x: -2 * x / (1 + x * x) ** 2),
    "sinh": (np.sinh, np.cosh, np.sinh),
    "cosh": (np.cosh, np.sinh, np.cosh),
    "asinh": (np.arcsinh, lambda x: (1 + x * x) ** -0.5, lambda x: -x * (1 + x * x) ** -1.5),
    "acosh": (np.arccosh, lambda x: ((x - 1) * (x + 1)) ** -0.5, lambda x: -x * ((x - 1) * (x + 1)) ** -1.5),
    "atanh": (np.arctanh, lambda x: 1 / ((1 - x) * (1 + x)), lambda x: 2 * x / ((1 - x) * (1 + x)) ** 2),
    "log2": (np.log2, lambda x: 1 / (x * LN2), lambda x: -1 / (x * x * LN2)),
    "log10": (np.log10, lambda x: 1 / (x * LN10), lambda x: -1 / (x * x * LN10)),
}


def whole_range(dtype, count=2000, seed=0):
    """Every size, both sides of 1, and the edge where exponentials overflow."""
    info, rng = limits(dtype), np.random.default_rng(seed)
    sizes = [
        np.exp2(rng.uniform(info.minexp - info.nmant, info.maxexp, count)),
        1 + rng.choice([-1, 1], count) * np.exp2(rng.uniform(-info.nmant - 1, 0, count)),
        np.log(float(info.max)) + rng.uniform(-1, 1, count),
        np.exp2(rng.uniform(-4, 7, count)),
    ]
    return array(rng.permutation(np.concatenate(sizes)) * rng.choice([-1, 1], 4 * count), dtype)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_have_all_their_digits(name, dtype):
    x = whole_range(dtype)
    assert_close(getattr(of, name)(of.asarray(x)), FUNCTIONS[name][0](wide(x)), dtype, 2.5, 0, [x])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_two_derivatives_have_all_their_digits(name, dtype):
    value, *derivatives = FUNCTIONS[name]
    x = whole_range(dtype, 200)
    x = x[np.isfinite(value(wide(x))) & (np.abs(wide(x)) != 1)]
    function = getattr(of, name)
    for order, derivative in enumerate(derivatives):
        function = gradient_of_sum(function)
        tiny = float(limits(dtype).smallest_normal)
        assert_close(function(of.asarray(x)), derivative(wide(x)), dtype, 6, tiny, [x, order])


@pytest.mark.parametrize("name", ["atan", "asinh", "acosh", "log2", "log10"])
def test_slow_functions_are_flat_at_infinity(name, dtype):
    first = gradient_of_sum(getattr(of, name))
    for derivative in (first, gradient_of_sum(first)):
        assert_close(derivative(tensor([INF], dtype)), [0], dtype, 0)


def test_logarithms_of_powers_of_their_base_are_exact(dtype):
    info = limits(dtype)
    twos = np.arange(info.minexp - info.nmant, info.maxexp)
    assert_exact(of.log2(tensor(np.exp2(twos.astype(float)), dtype)), twos, dtype)
    tens = np.arange(np.ceil(np.log10(float(info.smallest_normal))), np.log10(float(info.max))).astype(int)
    x = array([float(f"1e{n}") for n in tens], dtype)
    want = array(np.log10(wide(x)), dtype)  # not always whole in a half type, whose powers are far from exact
    assert_exact(of.log10(of.asarray(x)), want, dtype, [x])
    assert (wide(want) == tens).all() or info.bits == 16


def test_hypot_is_symmetric_and_stays_in_range(dtype):
    x = whole_range(dtype)
    for y in (whole_range(dtype, seed=1), array(wide(x) * 0.7, dtype)):
        result = of.hypot(of.asarray(x), of.asarray(y))
        assert_close(result, np.hypot(wide(x), wide(y)), dtype, 1, 0, [x, y])
        assert_exact(of.hypot(-of.asarray(y), of.asarray(x)), np.asarray(result), dtype, [x, y])
    assert_exact(of.hypot(of.asarray(x), 0), np.abs(wide(x)), dtype)


def test_the_gradient_of_hypot_is_a_direction(dtype):
    top, least, half = float(limits(dtype).max), float(limits(dtype).smallest_subnormal), np.sqrt(wide(0.5))
    x, y = tensor([0, top, 3 * least, -INF, INF, NAN], dtype), tensor([0, -top, 4 * least, top, INF, 1], dtype)
    by_x, by_y = gradient_of_sum(of.hypot, (0, 1))(x, y)
    assert_close(by_x, [0, half, 0.6, -1, half, NAN], dtype)
    assert_close(by_y, [0, -half, 0.8, 0, half, NAN], dtype)
    assert_close(gradient_of_sum(gradient_of_sum(of.hypot))(x[:1], y[:1]), [0], dtype, 0)


def test_logaddexp_and_its_gradient_at_the_extremes(dtype):
    x, y = all_pairs(special_values(dtype), special_values(dtype))
    a, b = wide(x), wide(y)
    assert_close(of.logaddexp(of.asarray(x), of.asarray(y)), np.logaddexp(a, b), dtype, 2, 1, [x, y])
    assert_close(of.logaddexp(tensor([-30], dtype), 0), [np.log1p(np.exp(wide(-30)))], dtype)
    share = np.where(a == b, 0.5, 1 / (1 + np.exp(b - a)))
    assert_close(gradient_of_sum(of.logaddexp)(of.asarray(x), of.asarray(y)), share, dtype, 2, 1, [x, y])


def test_nextafter_takes_one_step(dtype):
    x, y = all_pairs(special_values(dtype), special_values(dtype))
    want = np.where(x == y, y, np.nextafter(x, y))
    assert_exact(of.nextafter(of.asarray(x), of.asarray(y)), want, dtype, [x, y])
    inside = of.composite(lambda x, y: of.nextafter(x * 1, y))
    assert_exact(inside(of.asarray(x), of.asarray(y)), want, dtype, [x, y])


def test_each_function_and_its_gradient_is_one_kernel(dtype):
    x = of.ones((3, 37), getattr(of, dtype))
    calls = [(name, [x]) for name in FUNCTIONS] + [(name, [x, x[0] + 1]) for name in ("hypot", "logaddexp")]
    for name, operands in calls:
        assert len(of.explain(getattr(of, name), *operands).kernels) == 1, name
        assert len(of.explain(gradient_of_sum(getattr(of, name)), *operands).kernels) == 1, name
