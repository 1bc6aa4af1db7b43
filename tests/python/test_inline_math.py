"""The seams of the inline math functions: where they change formula, and where they hand over to the library."""

import numpy as np
import pytest
from checking import all_pairs, array, assert_close, assert_exact, limits, special_values, wide

import onefold as of

pytestmark = [pytest.mark.usefixtures("cpu_path"), pytest.mark.parametrize("dtype", ["float32", "float64"])]


def around(points, dtype, reach=20):
    """The nearest floats on both sides of each positive point."""
    bits = array(points, dtype).view(dtype.replace("float", "int"))
    return (bits[:, None] + np.arange(-reach, reach + 1, dtype=bits.dtype)).ravel().view(dtype)


def test_remainders_are_exact_for_quotients_of_any_size(dtype):
    rng, digits = np.random.default_rng(0), limits(dtype).nmant + 1
    sizes = np.exp2(rng.uniform(limits(dtype).minexp - digits + 2, 30, 500))
    quotients = np.floor(np.exp2(np.concatenate([rng.uniform(0, digits + 8, 400), digits + rng.uniform(-1, 1, 100)])))
    divisors = array(sizes, dtype)
    x, y = around(wide(divisors) * (quotients + 2), dtype, 2), np.repeat(divisors, 5)
    x, y = (array(rng.choice([-1, 1], len(x)) * part, dtype) for part in (x, y))
    for a, b in [(x, y), (x, y[:1]), all_pairs(special_values(dtype), special_values(dtype))]:
        assert_exact(of.remainder(of.asarray(a), of.asarray(b)), np.remainder(a, b), dtype)


def test_a_sine_and_a_cosine_keep_their_bits_in_one_kernel(dtype):
    x = of.asarray(around(np.exp2(np.arange(-3, 40)), dtype, 3))
    together = of.compile(lambda x: (of.sin(x), of.cos(x), of.sin(-x)))(x)
    for result, alone in zip(together, (of.sin(x), of.cos(x), -of.sin(x)), strict=True):
        assert_exact(result, np.asarray(alone), dtype)


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_angles_beside_whole_eighths_of_a_turn(name, dtype):
    eighths = np.unique(np.round(np.exp2(np.random.default_rng(0).uniform(0, 40, 3000))))
    x = around(eighths * np.arctan(wide(1)), dtype, 1)
    assert_close(getattr(of, name)(of.asarray(x)), getattr(np, name)(wide(x)), dtype, 1, 0, [x])


@pytest.mark.parametrize("name", ["log", "log2", "log10"])
def test_logarithms_at_the_ends_of_the_range(name, dtype):
    info = limits(dtype)
    x = array([*np.arange(1, 100) * wide(info.smallest_subnormal), *np.linspace(0.2, 1, 99) * wide(info.max)], dtype)
    assert_close(getattr(of, name)(of.asarray(x)), getattr(np, name)(wide(x)), dtype, 1, 0, [x])
    assert_close(of.pow(of.asarray(x), 0.75), wide(x) ** 0.75, dtype, 2, 0, [x])


def test_expm1_where_its_power_of_two_changes(dtype):
    steps = np.arange(1, 2 * limits(dtype).maxexp + 1) * np.log(wide(2)) / 2
    x = around(steps, dtype, 2)
    x = np.concatenate([x, -x])
    assert_close(of.expm1(of.asarray(x)), np.expm1(wide(x)), dtype, 1, 0, [x])


@pytest.mark.parametrize(
    ("name", "seams"), [("asin", [0.5, 1]), ("acos", [0.5, 1]), ("atan", [1]), ("sinh", [1]), ("cosh", [40])]
)
def test_both_sides_of_a_change_of_formula(name, seams, dtype):
    x = around(seams, dtype, 200)
    x = np.concatenate([x, -x])
    assert_close(getattr(of, name)(of.asarray(x)), getattr(np, name)(wide(x)), dtype, 1.5, 0, [x])


def test_erf_reaches_one(dtype):
    x = array([6, 7, 1e10, np.inf], dtype)
    assert_exact(of.erf(of.asarray(np.concatenate([x, -x]))), [1] * 4 + [-1] * 4, dtype)


def test_the_angle_of_a_real_number(dtype):
    x = special_values(dtype)
    assert_exact(of.angle(of.asarray(x)), np.arctan2(0, wide(x)), dtype, [x])
