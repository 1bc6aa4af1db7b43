"""The special functions against mpmath, within the errors that docs/special-functions.md states."""

import functools
import math
import os

import mpmath
import numpy as np
import pytest
from checking import FLOATS, all_pairs, array, assert_close, gradient_of_sum, special_values
from scipy import special

import onefold as of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, on overflow

SAMPLES = int(os.environ.get("ONEFOLD_MATH_SAMPLES", "60"))
"""For each range."""
WIDE_FLOATS = ["float32", "float64"]
INF, NAN = np.inf, np.nan


def uniform(low, high):
    return lambda rng, info: rng.uniform(low, high, SAMPLES)


def spread(low=None, high=None, sign=1, about=0):
    """Distances from a point, of every size between the bounds. Those are by default the ends of the dtype's range."""

    def draw(rng, info):
        ends = np.log([low or float(info.smallest_subnormal), high or float(info.max)])
        return about + sign * np.exp(rng.uniform(*ends, SAMPLES))

    return draw


def around(point, least=1e-15):
    return [spread(least, 0.4, sign, point) for sign in (1, -1)]


def as_wide(values):
    return np.array([np.longdouble(mpmath.nstr(value, 22)) for value in values])


def erfcx(x):
    if x > 1e5:
        return (1 - 1 / (2 * x**2) + 3 / (4 * x**4)) / (x * mpmath.sqrt(mpmath.pi))
    return mpmath.exp(x**2) * mpmath.erfc(x)


def log_ndtr(x):
    return mpmath.log(erfcx(-x / mpmath.sqrt(2)) / 2) - x**2 / 2 if x < 0 else mpmath.log1p(-mpmath.ncdf(-x))


def ndtri(p):
    """A step of Newton's method doubles SciPy's digits."""
    y = mpmath.mpf(special.ndtri(float(p)))
    return y - (mpmath.ncdf(y) - p) / mpmath.npdf(y)


def polygamma(n, x):
    """mpmath's own loses its digits on small values."""
    if n == 0:
        return mpmath.digamma(x)
    terms = sum((x + k) ** -(n + 1) for k in range(40))
    start = x + 40
    rest = sum(mpmath.bernoulli(k) * math.comb(n + k - 1, k) / n / start**k for k in range(2, 22, 2))
    return (-1) ** (n + 1) * mpmath.factorial(n) * (terms + (mpmath.mpf(1) / n + 0.5 / start + rest) / start**n)


def scaled_bessel(order):
    return lambda x: mpmath.besseli(order, x) * mpmath.exp(-abs(x))


BESSEL = [uniform(-25, 25), uniform(8, 22), spread(high=1)]
PROBABILITIES = [uniform(0, 1), uniform(0, 0.1), spread(high=0.5), spread(1e-7, 0.5, -1, 1), *around(0.5, 1e-7)]
GAMMA = [uniform(0, 4), uniform(3, 12), spread(), *around(1), *around(2)]

# The reference, the ranges, and the bound in epsilons.
BOUNDS = {
    "lgamma": (lambda x: mpmath.loggamma(x).real, GAMMA, 5),
    "digamma": (mpmath.digamma, [*GAMMA, *around(1.4616321449683622)], 5),
    "i0": (functools.partial(mpmath.besseli, 0), [*BESSEL, uniform(80, 100), uniform(700, 720)], 5),
    "i1": (functools.partial(mpmath.besseli, 1), [*BESSEL, uniform(80, 100), uniform(700, 720)], 5),
    "i0e": (scaled_bessel(0), [*BESSEL, spread(1)], 5),
    "i1e": (scaled_bessel(1), [*BESSEL, spread(1)], 5),
    "erfcx": (erfcx, [uniform(-2, 6), uniform(-28, 40), spread()], 4),
    "ndtr": (mpmath.ncdf, [uniform(-3, 3), uniform(-15, 9), uniform(-39, 0)], 5),
    "log_ndtr": (log_ndtr, [uniform(-3, 3), uniform(-15, 15), uniform(0, 39), spread(1, sign=-1)], 5),
    "ndtri": (ndtri, PROBABILITIES, 3),
    "logit": (lambda p: mpmath.log(p / (1 - p)), PROBABILITIES, 3),
}


@functools.cache
def exact(reference, ranges, dtype):
    rng = np.random.default_rng(0)
    x = np.concatenate([draw(rng, np.finfo(dtype)) for draw in ranges]).astype(dtype)
    with mpmath.workprec(160):
        return x, as_wide(reference(mpmath.mpf(each)) for each in x.tolist())


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
@pytest.mark.parametrize("name", BOUNDS)
def test_relative_error(name, dtype, cpu_path):
    reference, ranges, bound = BOUNDS[name]
    x, want = exact(reference, tuple(ranges), dtype)
    assert_close(getattr(of, name)(x), want, dtype, bound, 0, [x])


NEGATIVE = (uniform(-6, 0), uniform(-60, 0), spread(high=0.5, sign=-1), *around(-3, 1e-6))
POLYGAMMAS = {n: functools.partial(polygamma, n) for n in (1, 2, 5, 30)}


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
@pytest.mark.parametrize(("name", "mirrored"), [("lgamma", special.gammaln), ("digamma", special.digamma)])
def test_below_zero_the_error_is_relative_to_the_reflected_value_too(name, mirrored, dtype, cpu_path):
    reference, _, bound = BOUNDS[name]
    x, want = exact(reference, NEGATIVE, dtype)
    assert_close(getattr(of, name)(x), want, dtype, bound, 1 + np.abs(mirrored(1 - x)), [x])


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
@pytest.mark.parametrize("n", POLYGAMMAS)
def test_polygamma(n, dtype, cpu_path):
    bound = 4 + 2 * n
    x, want = exact(POLYGAMMAS[n], (uniform(0, 20), spread(1e-3, 1e3), spread()), dtype)
    assert_close(of.polygamma(n, x), want, dtype, bound, 0, [x])
    x, want = exact(POLYGAMMAS[n], NEGATIVE[:1] + NEGATIVE[2:], dtype)
    assert_close(of.polygamma(n, x), want, dtype, 2 * bound, np.abs(special.polygamma(n, 1 - x.astype(float))), [x])


def test_polygamma_of_a_high_order_overflows_only_if_its_value_does():
    x = np.array([1e-3, 1, 300, 350, 400, 700, 1e4, -0.25])
    with mpmath.workprec(160):
        want = as_wide(polygamma(1000, mpmath.mpf(each)) for each in x)
    for dtype in WIDE_FLOATS:
        assert_close(of.polygamma(1000, x.astype(dtype)), want, dtype, 2004, 0, [x])


def incomplete_gammas(a, x):
    """Each from the smaller of the two, which mpmath finds quickly."""
    a, x = mpmath.mpf(a), mpmath.mpf(x)
    if x > a + 1:
        upper = mpmath.gammainc(a, x, regularized=True)
        return 1 - upper, upper
    lower = mpmath.exp(a * mpmath.log(x) - x - mpmath.loggamma(a + 1)) * mpmath.hyp1f1(1, a + 1, x, maxterms=10**6)
    return lower, 1 - lower


@functools.cache
def quadrant(dtype):
    """Points in the range of each method, and at its borders."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    boxes = [
        (uniform(0, 4), uniform(0, 4)),
        (uniform(0, 1.2), uniform(1.3, 1.7)),
        (spread(1e-20, 1), spread(1e-20, 50)),
    ]
    points = [(first(rng, info), second(rng, info)) for first, second in boxes]
    for draw, ratio in [(uniform(3, 14), uniform(0.7, 1.3)), (uniform(2, 60), spread(0.2, 5))]:
        a = draw(rng, info)
        points.append((a, a * ratio(rng, info)))
    a = spread(100, 3000)(rng, info)
    points.append((a, a + np.sqrt(a) * rng.uniform(-6, 6, SAMPLES)))
    a, x = np.concatenate(points, 1).astype(dtype)
    with mpmath.workprec(200):
        return a, x, *map(as_wide, zip(*map(incomplete_gammas, a.tolist(), x.tolist()), strict=True))


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
def test_incomplete_gamma(dtype, cpu_path):
    a, x, *wanted = quadrant(dtype)
    for function, want in zip((of.gammainc, of.gammaincc), wanted, strict=True):
        assert_close(function(a, x), want, dtype, 18 + 6 * np.abs(np.log(want)), 0, [a, x])


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
def test_incomplete_gamma_at_huge_operands(dtype):
    a = np.array([1e6, 1e12, 1e30, 1e37], dtype)
    for x in (a, a + np.sqrt(a), a * 3, a / 3, a * 0 + 1):
        assert_close(of.gammainc(a, x), special.gammainc(a.astype(float), x.astype(float)), dtype, 64, 1, [a, x])


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
def test_gradients_of_incomplete_gamma(dtype):
    a, x = (values[::6] for values in quadrant(dtype)[:2])
    with mpmath.workprec(200):
        points = [(mpmath.mpf(p), mpmath.mpf(q)) for p, q in zip(a.tolist(), x.tolist(), strict=True)]
        step = mpmath.mpf(2) ** -80
        by_a = as_wide((incomplete_gammas(p + step, q)[1] - incomplete_gammas(p, q)[1]) / step for p, q in points)
        by_x = as_wide(-(q ** (p - 1)) * mpmath.exp(-q) / mpmath.gamma(p) for p, q in points)
    for got, want in zip(
        gradient_of_sum(of.gammaincc, (0, 1))(of.asarray(a), of.asarray(x)), (by_a, by_x), strict=True
    ):
        assert_close(got, want, dtype, 200 + 16 * np.abs(np.log(np.abs(want))), 0, [a, x])


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("i0", [0, 1e-4, -3, 15, 30]),
        ("i1", [0, 1e-4, -3, 15, 30]),
        ("i0e", [0.5, -3, -25, 1e4]),
        ("i1e", [0.5, -3, -25, 1e4]),
        ("erfcx", [-3, 0, 1, 2, 5, 1e3]),
        ("log_ndtr", [-1e3, -5, 0, 1, 9]),
        ("lgamma", [-2.3, 0.1, 2, 1e4]),
    ],
)
def test_three_derivatives_keep_their_digits_at_zero_and_far_out(name, points, dtype):
    x, function = np.array(points, dtype), getattr(of, name)
    for order in (1, 2, 3):
        function = gradient_of_sum(function)
        if name == "log_ndtr" and order > 1:
            x = x[np.abs(x) < 2]  # the higher ones are small differences of the lower ones in the left tail
        with mpmath.workprec(160):
            want = as_wide(mpmath.chop(mpmath.diff(BOUNDS[name][0], each, order), 1e-40) for each in x.tolist())
        assert_close(function(of.asarray(x)), want, dtype, 16 * 4**order, 0, [x])


def limit_at_infinity(reference):
    """SciPy gives NaN there."""
    return lambda x: np.where(np.isinf(x), np.sign(reference(np.sign(x))) * INF, reference(x))


SCIPY = {
    "lgamma": lambda x: np.where(x == -INF, INF, np.where(np.abs(x) < 1e-300, -np.log(np.abs(x)), special.gammaln(x))),
    "i0": limit_at_infinity(special.i0),
    "i1": limit_at_infinity(special.i1),
    **{name: getattr(special, name) for name in BOUNDS if name not in ("lgamma", "i0", "i1")},
}


@pytest.mark.parametrize("dtype", FLOATS)
def test_special_values(dtype, cpu_path):
    x = special_values(dtype)
    for name, reference in SCIPY.items():
        want = reference(x.astype(float))
        assert_close(getattr(of, name)(x), want, dtype, 64, name in ("lgamma", "digamma"), [x, name])
    a, b = all_pairs(x, x)
    assert_close(of.xlogy(a, b), special.xlogy(a.astype(float), b.astype(float)), dtype, 4, 0, [a, b])
    a, b = all_pairs(*[array([-1, -0.0, 0, 0.5, 1, 30, INF, NAN], dtype)] * 2)
    for name in ("gammainc", "gammaincc"):
        want = getattr(special, name)(a.astype(float), b.astype(float))
        assert_close(getattr(of, name)(a, b), np.where(np.isnan(a + b), NAN, want), dtype, 64, 1, [a, b])


def test_poles_and_exact_points():
    x = np.array([0, -0.0, -1, -4, INF, NAN])
    for n, pole in [(1, INF), (2, -INF), (201, INF)]:
        np.testing.assert_array_equal(of.polygamma(n, x), [pole] * 4 + [0, NAN])
    exact_points = [(of.lgamma, 1, 0), (of.lgamma, 2, 0), (of.i0, 0, 1), (of.erfcx, 0, 1), (of.ndtr, 0, 0.5)]
    for function, point, value in [*exact_points, (of.ndtri, 0.5, 0), (of.logit, 0.5, 0)]:
        assert [function(np.array(point, dtype)).item() for dtype in WIDE_FLOATS] == [value] * 2


def test_gradients_at_the_ends_of_the_domain():
    by_a, by_x = gradient_of_sum(of.gammainc, (0, 1))(of.asarray([0.5, 1, 2, 2]), of.asarray([0, 0, 0, INF]))
    assert (by_a.tolist(), by_x.tolist()) == ([0, 0, 0, 0], [INF, 1, 0, 0])
    by_x, by_y = gradient_of_sum(of.xlogy, (0, 1))(of.asarray([0.0, 0, 2]), of.asarray([0.0, 1, 1]))
    assert (by_x.tolist(), by_y.tolist()) == ([0, 0, 0], [0, 0, 2])
    assert gradient_of_sum(of.log_ndtr)(of.asarray([-INF, INF])).tolist() == [INF, 0]


@pytest.mark.parametrize("name", BOUNDS)
def test_each_is_one_kernel(name):
    function = getattr(of, name)
    assert len(of.explain(lambda x: 2 * function(x / 2), of.ones(64)).kernels) == 1
