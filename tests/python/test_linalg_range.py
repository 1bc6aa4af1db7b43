"""The factorisations are right whenever their results fit, and refuse what has no result."""

import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sampling import assert_refused
from test_linalg import LAPACK_DTYPES, assert_near, drawn, positive_definite, results_of

import onefold as of
from onefold import linalg

each_dtype = pytest.mark.parametrize("dtype", LAPACK_DTYPES)


def exactly(function, *matrices):
    """In mpmath, with digits enough to span the range, and then in long double."""
    narrowed = lambda x: np.longdouble(mpmath.nstr(x.real, 25)) + 1j * np.longdouble(mpmath.nstr(x.imag, 25))
    with mpmath.workprec(6000):
        result = function(*(mpmath.matrix(x.tolist()) for x in matrices))
        return np.vectorize(narrowed)(result.tolist() if isinstance(result, mpmath.matrix) else result)


def assert_each(got, want):
    """Element by element, and infinite where `want` does not fit."""
    info = np.finfo(got.dtype)
    fits = np.maximum(abs(want.real), abs(want.imag)) <= info.max
    assert np.isinf(got[~fits]).all()
    assert (abs(got - want) <= 200 * info.eps * abs(want) + 2 * info.smallest_subnormal)[fits].all(), (got, want)


def extreme_matrices(dtype):
    info = np.finfo(dtype)
    huge, large, unit = float(info.max) * 0.6, float(info.max) ** 0.8, 1 + 1j if np.dtype(dtype).kind == "c" else 1
    for rows in [
        [[huge, huge], [huge, -huge]],
        [[large, large], [1 / large, 2 / large]],  # the multiplier underflows
        [[1, 1 / large], [1 / large, 0]],  # the last pivot does
        [[large, 1], [0, large]],
        np.array([[3, 1], [1, 5]]) * float(info.smallest_subnormal),
    ]:
        yield (np.array(rows) * unit).astype(dtype)


def test_a_pivot_that_overflows():
    sign, size = linalg.slogdet(of.asarray([[2e38, 2e38], [2e38, -2e38]]))
    assert (float(sign), float(size)) == (-1, pytest.approx(math.log(8e76)))


@each_dtype
def test_elimination_at_the_ends_of_the_range(dtype):
    for x in extreme_matrices(dtype):
        determinant = exactly(mpmath.det, x)
        assert_each(results_of("det", x)[0], determinant)
        sign, size = results_of("slogdet", x)
        assert_each(sign, determinant / abs(determinant))
        assert_near(size, np.log(abs(determinant)).astype(float))
        inverse = exactly(mpmath.inverse, x)
        assert_each(results_of("inv", x)[0][inverse != 0], inverse[inverse != 0])
        assert_near(results_of("solve", x, x[:, :1])[0], np.eye(2, 1))
        cofactors = np.conj(x[::-1, ::-1]) * np.array([[1, -1], [-1, 1]])
        assert_each(np.asarray(of.vjp(linalg.det, of.asarray(x))[1](of.ones((), getattr(of, dtype)))[0]), cofactors)


@each_dtype
def test_a_right_side_at_the_ends_of_the_range(dtype):
    info = np.finfo(dtype)
    steep = float(info.max) ** 0.4
    for a, b in [([[4, 4], [4, -4]], [info.max, -info.max]), ([[1, steep], [0, steep]], [0, steep**-2])]:
        a, b = np.array(a, dtype), np.array(b, dtype)[:, None]
        assert_each(results_of("solve", a, b)[0], exactly(mpmath.lu_solve, a, b))


def test_pivots_that_grow_out_of_range():
    x = np.eye(140, dtype="float32") - np.tri(140, k=-1, dtype="float32")
    x[:, -1] = 1
    assert_allclose(results_of("slogdet", x), [1, 139 * math.log(2)], rtol=1e-6)


@each_dtype
def test_the_other_factors_follow_the_scale_of_the_matrix(dtype):
    info = np.finfo(dtype)
    x = np.round(positive_definite((3, 3), dtype) * 4)
    top = info.maxexp - int(np.frexp(abs(x).max())[1])
    for exponent in (top, info.minexp - info.nmant + 3):
        scaled = (x * np.ldexp(np.longdouble(1), exponent)).astype(dtype)
        for name, degrees in [("cholesky", [0.5]), ("qr", [0, 1]), ("eigh", [1, 0]), ("svd", [0, 1, 0])]:
            for got, plain, degree in zip(results_of(name, scaled), results_of(name, x), degrees, strict=True):
                if degree == 0:
                    assert_near(got, plain)
                else:
                    assert_each(got, plain * np.longdouble(2) ** (exponent * degree))
        assert_near(results_of("svd", scaled[:, :2])[0], results_of("svd", x[:, :2])[0])
        assert results_of("matrix_rank", scaled) == [3]


def test_small_values_survive_beside_huge_ones():
    assert_allclose(results_of("svdvals", np.diag(np.float32([1e30, 1e-30])))[0], [1e30, 1e-30], rtol=1e-6)
    assert_allclose(np.sort(results_of("eigvals", np.float32([[0, 1e30], [1e-30, 0]]))[0]), [-1, 1], rtol=1e-6)


def test_an_indefinite_matrix_that_overflows_is_refused():
    x = of.asarray([[1e-20, 0, 1e30], [0, 1, 0], [1e30, 0, 1]])
    assert_refused("cholesky", ValueError, ["positive definite"], lambda: linalg.cholesky(x))


def test_the_rank_of_a_matrix_whose_norm_overflows():
    assert int(linalg.matrix_rank(of.asarray([[3e38, 3e38], [3e38, -3e38]]))) == 2


@each_dtype
def test_pinv_at_the_ends_of_the_range(dtype):
    info = np.finfo(dtype)
    for size in (info.max, info.smallest_normal / 64):
        x = np.full((16, 8), size, dtype)
        assert results_of("matrix_rank", x) == [1]
        assert_each(results_of("pinv", x)[0], np.full((8, 16), 1 / np.longdouble(size) / 128))


def test_the_gradient_of_pinv_follows_the_scale_of_the_matrix():
    x, weights = drawn((4, 3), "float32"), drawn((3, 4), "float32", 1)
    pulled = lambda scale: of.vjp(lambda x: linalg.pinv(x, rtol=0.5), of.asarray(x * scale))[1](weights * scale)[0]
    for scale in (2.0**-80, 2.0**80):
        assert_near(np.asarray(pulled(scale) * scale), np.asarray(pulled(1)))


def test_the_gradient_of_qr_near_overflow():
    x, gradient = np.float32([[2, 2, 1], [2, -1, 1]]), of.grad(lambda x: of.sum(linalg.qr(x).R))
    assert_near(np.asarray(gradient(of.asarray(x * 1e38))), np.asarray(gradient(of.asarray(x))))


def test_a_cross_product_whose_terms_overflow():
    a, b = np.array([[2.0**520, 2.0**520, 1], [2.0**520, 2.0**520 + 2.0**490, 1]])
    assert linalg.cross(of.asarray(a), of.asarray(b)).tolist() == [-(2.0**490), 0, 2.0**1010]


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_matrix_that_is_not_finite_has_no_rank(value):
    x = of.asarray([[[1.0, 0], [0, 1]], [[1, 0], [0, value]]])
    for function in (linalg.matrix_rank, of.compile(linalg.matrix_rank)):
        assert_refused("matrix_rank", ValueError, ["NaN or infinity", "matrix [1]"], lambda f=function: f(x))
    assert_refused("matrix_rank", ValueError, ["NaN or infinity"], lambda: linalg.matrix_rank(x[1]))


@pytest.mark.parametrize("name", ["matrix_rank", "pinv"])
def test_a_tolerance_must_be_a_number_of_at_least_zero(name):
    for rtol in (math.nan, -1.0, of.asarray(math.nan)):
        assert_refused(name, ValueError, ["rtol"], lambda rtol=rtol: getattr(linalg, name)(of.eye(2), rtol=rtol))
