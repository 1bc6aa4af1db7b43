"""The elementary functions of complex numbers: digits, branch cuts, special cases and derivatives.

NumPy's `clongdouble` functions are the C library's, which follow Annex G of C99 as the Array API standard does.
"""

import numpy as np
import pytest
from checking import GPU, WIDE, all_pairs, assert_close, assert_exact, fetched, from_parts, limits, pull_back, wide

import onefold as of

pytestmark = pytest.mark.parametrize("dtype", ["float32", "float64"])  # of the parts

INF, NAN = np.inf, np.nan
LN2, LN10 = np.log(WIDE(2)), np.log(WIDE(10))


def joined(real, imag):
    return from_parts(real, imag, np.result_type(real, imag, np.complex64))


def log_over(base):
    return lambda z: joined(np.log(z).real / base, np.log(z).imag / base)


def log1p(z):
    a, b = z.real, z.imag
    whole = np.log(joined(1 + a, b))
    return joined(np.where(np.abs(z) < 0.5, np.log1p(a * (2 + a) + b * b) / 2, whole.real), whole.imag)


def expm1(z):
    a, b = z.real, z.imag
    near = np.expm1(a) * np.cos(b) - 2 * np.sin(b / 2) ** 2
    return joined(np.where(np.abs(z) < 1, near + 0, np.exp(z).real - 1), np.exp(z).imag)


def root_of_one_minus_square(z):
    return np.sqrt(joined(1 - z.real, -z.imag)) * np.sqrt(joined(1 + z.real, z.imag))


# Each function, and its derivative.
FUNCTIONS = {
    "exp": (np.exp, np.exp),
    "expm1": (expm1, np.exp),
    "log": (np.log, lambda z: 1 / z),
    "log1p": (log1p, lambda z: 1 / (1 + z)),
    "log2": (log_over(LN2), lambda z: 1 / (z * LN2)),
    "log10": (log_over(LN10), lambda z: 1 / (z * LN10)),
    "sqrt": (np.sqrt, lambda z: 0.5 / np.sqrt(z)),
    "sin": (np.sin, np.cos),
    "cos": (np.cos, lambda z: -np.sin(z)),
    "tan": (np.tan, lambda z: np.cos(z) ** -2),
    "sinh": (np.sinh, np.cosh),
    "cosh": (np.cosh, np.sinh),
    "tanh": (np.tanh, lambda z: np.cosh(z) ** -2),
    "asin": (np.arcsin, lambda z: 1 / root_of_one_minus_square(z)),
    "acos": (np.arccos, lambda z: -1 / root_of_one_minus_square(z)),
    "atan": (np.arctan, lambda z: 1 / (1 + z * z)),
    "asinh": (np.arcsinh, lambda z: 1 / root_of_one_minus_square(joined(-z.imag, z.real))),
    "acosh": (np.arccosh, lambda z: 1 / np.sqrt(joined(z.real - 1, z.imag)) / np.sqrt(joined(z.real + 1, z.imag))),
    "atanh": (np.arctanh, lambda z: 1 / ((1 - z) * (1 + z))),
}
# Their real part has terms that cancel along a curve, so it is held to the size of the whole result.
CANCELLING = ("expm1", "log1p")


def grid(sizes, dtype):
    values = np.array([*sizes, *(-size for size in sizes)], dtype)
    return joined(*all_pairs(values, values))


def finite_points(dtype):
    """Both sides of each axis, the branch points, the unit circle, and each size at which a formula changes."""
    info, rng = limits(dtype), np.random.default_rng(0)
    top, eps, overflow = float(info.max), float(info.eps), np.log(float(info.max))
    sizes = [0.0, float(info.smallest_subnormal), float(info.smallest_normal), top**-0.6, top**-0.3, eps, 1e-3, 0.5]
    sizes += [1 - eps, 1, 1 + eps, np.pi / 2, 2, np.pi, 19, 21, overflow / 2 + 1, overflow + 0.5, 2.03 * overflow]
    sizes += [top**0.3, top**0.6, top / 3, top]
    scattered = lambda: np.exp2(rng.uniform(-6, 6, 1000)) * rng.choice([-1, 1], 1000)
    circle = np.exp(1j * rng.uniform(-np.pi, np.pi, 500)) * (1 + np.exp2(rng.uniform(-40, 0, 500)))
    points = grid(sizes, dtype)
    return np.concatenate([points, joined(scattered(), scattered()), circle]).astype(points.dtype)


def special_points(dtype):
    points = grid([0.0, 0.5, 1, 2, 1000, INF, NAN], dtype)
    return points[~np.isfinite(points)]


def assert_parts_close(result, want, dtype, ulps, floor=0, inputs=()):
    for part in (np.real, np.imag):
        assert_close(part(np.asarray(result)), part(want), dtype, ulps, floor, inputs)


def size_of(z):
    return np.where(np.isfinite(z), np.abs(z), 0)


def assert_right(name, result, z, dtype):
    want = FUNCTIONS[name][0](wide(z))
    assert_close(result.real, want.real, dtype, 5, size_of(want) * (name in CANCELLING), [z])
    assert_close(result.imag, want.imag, dtype, 5, 0, [z])
    for part in (np.real, np.imag):
        zero = (part(want) == 0) & np.isfinite(z)
        assert_exact(part(result)[zero], part(want)[zero], dtype, [z[zero]])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_part_has_its_digits_and_its_sign(name, dtype, cpu_path):
    z = finite_points(dtype)
    assert_right(name, np.asarray(getattr(of, name)(of.asarray(z))), z, dtype)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_infinities_and_nan(name, dtype, cpu_path):
    z = special_points(dtype)
    result, want = np.asarray(getattr(of, name)(of.asarray(z))), FUNCTIONS[name][0](wide(z))
    for part, other in [(np.real, np.imag), (np.imag, np.real)]:
        # Beside a NaN the standard leaves many signs open.
        is_open = np.isnan(z) | np.isnan(other(want))
        got, wanted = (np.where(is_open, np.abs(part(x)), part(x)) for x in (result, want))
        assert_close(got, wanted, dtype, 2, 0, [z])
        # The standard and C also differ on, or leave open, the zeros of these.
        zero = (wanted == 0) & ~(np.isinf(z.imag) & (name in ("exp", "expm1"))) & (name not in ("tan", "tanh"))
        assert_exact(got[zero], wanted[zero], dtype, [z[zero]])


@pytest.mark.full
@pytest.mark.opencl
def test_the_same_on_gpu(dtype):
    z = finite_points(dtype)
    results = of.compile(lambda z: [getattr(of, name)(z) for name in FUNCTIONS])(of.asarray(z, device=GPU))
    for name, result in zip(FUNCTIONS, results, strict=True):
        assert_right(name, fetched(result, GPU), z, dtype)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_gradient_is_the_conjugate_derivative_on_both_sides_of_a_cut(name, dtype):
    z = grid([0.0, 1e-3, 0.5, 1.25, 3, 30], dtype)
    z = z[z != 0]
    cotangent = np.full(z.shape, 0.5 - 2j, z.dtype)
    want = cotangent * np.conj(FUNCTIONS[name][1](wide(z)))
    (got,) = pull_back(getattr(of, name), of.asarray(cotangent), of.asarray(z))
    assert_parts_close(got, want, dtype, 8, np.abs(want), [z])


def test_at_infinity_tanh_has_a_zero_of_the_same_side(dtype):
    z = joined(np.array([INF, INF, -INF], dtype), np.array([2, -2, 2], dtype))
    assert_exact(of.tanh(of.asarray(z)), from_parts([1, 1, -1], [0.0, -0.0, 0.0], z.dtype), z.dtype.name)


def test_tanh_is_flat_far_from_the_imaginary_axis(dtype):
    z = of.asarray(joined(np.array([1000, -1000, INF], dtype), np.array(1, dtype)))
    assert not np.asarray(pull_back(of.tanh, of.ones_like(z), z)[0]).any()


def test_abs_sign_and_round(dtype, cpu_path):
    z = np.concatenate([finite_points(dtype), special_points(dtype)])
    size = np.abs(wide(z))
    assert_close(of.abs(of.asarray(z)), size, dtype, 1, 0, [z])
    assert_parts_close(of.round(of.asarray(z)), np.rint(wide(z)), dtype, 0, 0, [z])

    limit = lambda part: np.where(np.isinf(z), np.sign(part) * np.isinf(part), wide(part))
    toward = joined(limit(z.real), limit(z.imag))
    want = np.where(np.isnan(z), complex(NAN, NAN), np.where(z == 0, 0, toward / np.abs(toward)))
    assert_parts_close(of.sign(of.asarray(z)), want, dtype, 2, 0, [z])
    known = ~np.isnan(z)
    (gradient,) = pull_back(of.abs, of.asarray(np.ones(known.sum(), dtype)), of.asarray(z[known]))
    assert_parts_close(gradient, want[known], dtype, 2, 0, [z[known]])


def test_whole_powers_of_small_integers_are_exact(dtype):
    base = np.array([1j, -2, 1 + 1j, -1 + 1j], grid([0.0], dtype).dtype)
    for n in (-99, -5, -2, 4, 7, 100):
        assert (of.asarray(base) ** n).tolist() == [complex(z) ** n for z in base]
        (slope,) = pull_back(lambda z, n=n: z**n, of.ones_like(base), of.asarray(base))
        assert slope.tolist() == [(n * complex(z) ** (n - 1)).conjugate() for z in base]


def test_powers(dtype, cpu_path):
    points = grid([0.0, 0.5, 3], dtype)
    base, exponent = all_pairs(points[points != 0], points)
    want = np.exp(wide(exponent) * np.log(wide(base)))
    # The exponential magnifies the rounding of its argument.
    magnified = np.abs(want) * (1 + np.abs(exponent * np.log(base)))
    assert_parts_close(of.pow(of.asarray(base), of.asarray(exponent)), want, dtype, 3, magnified, [base, exponent])

    as_tensor = lambda values: of.asarray(np.array(values, points.dtype))
    zeros, exponents = as_tensor([0] * 4), as_tensor([0, 1, 2, 2.5 + 1j])
    assert of.pow(zeros, exponents).tolist() == [1, 0, 0, 0]
    by_base, by_exponent = pull_back(of.pow, zeros + 1, zeros, exponents)
    assert (by_base.tolist(), by_exponent.tolist()) == ([0, 1, 0, 0], [0] * 4)
    assert [(as_tensor(1 + 1j) ** n).tolist() for n in (-1, 0, 1, 2, 3)] == [0.5 - 0.5j, 1, 1 + 1j, 2j, -2 + 2j]


def test_each_function_is_one_kernel(dtype):
    z = of.asarray(grid([1, 2], dtype))
    for name in [*FUNCTIONS, "abs", "sign"]:
        assert len(of.explain(getattr(of, name), z).kernels) == 1, name
    assert len(of.explain(of.pow, z, z + 1).kernels) == 1
