"""The solvers and the matrix exponential, on the matrices that their records cannot draw."""

import mpmath
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import onefold as of
from onefold import linalg


def drawn(*shape, dtype="float64", seed=0):
    parts = np.random.default_rng(seed).normal(size=(2, *shape))
    return (parts[0] + 1j * parts[1] if dtype.startswith("complex") else parts[0]).astype(dtype)


def call(function, *arrays, **options):
    results = function(*map(of.asarray, arrays), **options)
    return [np.asarray(each) for each in results] if isinstance(results, tuple) else np.asarray(results)


def central_difference(function, x, step=1e-6):
    steps = np.eye(x.size).reshape(-1, *x.shape) * step
    return np.reshape([function(x + each) - function(x - each) for each in steps], x.shape) / (2 * step)


@pytest.mark.parametrize("shape", [(70, 70), (90, 40), (40, 90)])
def test_lu_has_the_factors_and_pivots_of_scipy(shape):
    x = drawn(*shape, dtype="complex128")
    for ours, theirs in zip(call(linalg.lu_factor, x), scipy.linalg.lu_factor(x), strict=True):
        assert_allclose(ours, theirs, atol=1e-11)
    p, lower, upper = call(linalg.lu, x)
    assert_allclose(p @ lower @ upper, x, atol=1e-12)


@pytest.mark.parametrize("shape", [(4, 4), (5, 3), (3, 5)])
@pytest.mark.parametrize("scale", [2.0**-135, 2.0**120])
def test_lu_at_the_ends_of_the_range(shape, scale):
    x = (drawn(*shape) * scale).astype("float32")
    for ours, theirs in zip(call(linalg.lu, x), scipy.linalg.lu(x.astype("float64")), strict=True):
        assert_allclose(ours, theirs, rtol=1e-5, atol=2.0**-149)


@pytest.mark.parametrize("shape", [(0, 0), (3, 0), (0, 3), (0, 2, 2)])
def test_empty_matrices(shape):
    x, (*batch, m, n) = np.zeros(shape), shape
    p, lower, upper = call(linalg.lu, x)
    assert_array_equal(p, np.broadcast_to(np.eye(m), (*batch, m, m)))
    assert (lower @ upper).shape == shape
    solution, residuals, rank, _ = call(linalg.lstsq, x, np.ones((m, 2)))
    assert_array_equal(solution, np.zeros((*batch, n, 2)), strict=True)
    assert_array_equal(residuals, np.full((*batch, 2), m))
    assert not rank.any()


def test_too_many_rows_to_pivot_are_refused():
    with pytest.raises(ValueError, match=r"lu_factor: .* at most 2\^24 rows"):
        linalg.lu_factor(of.broadcast_to(of.ones(1), (2**24 + 1, 1)))


def test_lu_has_a_gradient_if_only_the_last_pivot_is_zero():
    x, weights = np.array([[1.0, 2.0], [2.0, 4.0]]), drawn(2, 2)
    gradient = of.grad(lambda x: of.sum(linalg.lu_factor(x).LU * of.asarray(weights)))
    assert_allclose(call(gradient, x), central_difference(lambda x: (lu_of(x) * weights).sum(), x), atol=1e-8)


def lu_of(x):
    _, lower, upper = scipy.linalg.lu(x)
    return np.tril(lower, -1) + upper


def test_a_matrix_of_nan_spoils_only_itself():
    x = np.stack([np.eye(2), [[1, 0], [np.nan, 1]]])
    for function in (
        linalg.matrix_exp,
        lambda x: linalg.lu_solve(*linalg.lu_factor(x), of.ones(2)),
        lambda x: linalg.solve_triangular(x, of.ones(2), upper=False),
        lambda x: linalg.lstsq(x, of.ones(2)).solution,
    ):
        result = call(function, x)
        assert np.isfinite(result[0]).all() and np.isnan(result[1]).all()


def test_what_lies_outside_the_triangle_is_not_read():
    x, b = np.array([[np.nan, 2], [np.nan, np.inf]]), np.array([5.0, 1.0])
    assert call(linalg.solve_triangular, x, b, upper=True, unitriangular=True).tolist() == [3, 1]
    assert call(linalg.cholesky_solve, b, np.array([[1, np.nan], [0, 2]])).tolist() == [5, 0.25]


def test_cholesky_ex_reports_each_failure_and_keeps_the_other_gradients():
    x = np.stack([np.diag(diagonal) for diagonal in ([4.0, 1, 1], [1, -1, 1], [0, 1, 1], [np.nan, 1, 1])])
    factor, info = call(of.compile(linalg.cholesky_ex), x)
    assert info.tolist() == [0, 2, 1, 3]
    assert_array_equal(factor[0], np.diag([2, 1, 1]))
    assert np.isnan(factor[1:, 2]).all()
    gradient = call(of.grad(lambda x: of.sum(linalg.cholesky_ex(x).factor[:2, 0, 0])), x)
    assert_array_equal(gradient[0], np.diag([0.25, 0, 0]))
    assert np.isnan(gradient[1]).any() and not gradient[2:].any()


@pytest.mark.parametrize("shape", [(9, 5), (5, 9)])
def test_least_squares_of_low_rank(shape):
    x, b = drawn(shape[0], 3, dtype="complex128") @ drawn(3, shape[1], seed=1), drawn(shape[0], 2, seed=2)
    solution, residuals, rank, s = call(linalg.lstsq, x, b)
    wanted = np.linalg.lstsq(x, b)
    assert rank == wanted[2] == 3
    assert_allclose(solution, wanted[0], atol=1e-13)
    assert_allclose(s, wanted[3], atol=1e-13)
    assert_allclose(residuals, (np.abs(x @ wanted[0] - b) ** 2).sum(0))


def test_least_squares_fit_well_however_bad_the_condition():
    x = np.vander(np.linspace(0, 1, 40), 15)
    b = x @ np.ones(15)
    assert np.abs(x @ call(linalg.lstsq, x, b)[0] - b).max() < 1e-12


def test_least_squares_differentiate_at_repeated_singular_values():
    x, b = np.eye(4, 2), drawn(4)

    def ours(x):
        return linalg.lstsq(x, of.asarray(b)).solution

    wanted = central_difference(lambda x: np.linalg.lstsq(x, b)[0].sum(), x)
    assert_allclose(call(of.grad(lambda x: of.sum(ours(x))), x), wanted, atol=1e-8)
    assert_allclose(of.sum(of.jvp(ours, (of.asarray(x),), (of.ones((4, 2), of.float64),))[1]).item(), wanted.sum())


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize("scale", [1e-6, 0.02, 0.2, 1, 8])
def test_the_exponential_at_each_degree_and_with_squarings(dtype, scale):
    x = drawn(5, 5, dtype=dtype) * scale
    with mpmath.workdps(40):
        wanted = np.array(mpmath.expm(mpmath.matrix(x.tolist())).tolist(), complex)
    error = np.linalg.norm(call(linalg.matrix_exp, x) - wanted) / np.linalg.norm(wanted)
    assert error < 2 * np.finfo(dtype).eps * max(1, np.linalg.norm(x))


@pytest.mark.parametrize(("a", "b", "d"), [(1, 1e8, -1), (-1e4, 3, -1), (-1e30, 1e30, -0.5), (-60, 1, -61)])
def test_the_exponential_of_a_stiff_or_skewed_matrix(a, b, d):
    wanted = [[np.exp(a), b * (np.exp(a) - np.exp(d)) / (a - d)], [0, np.exp(d)]]
    assert_allclose(call(linalg.matrix_exp, np.array([[a, b], [0, d]], "float32")), wanted, rtol=1e-5)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_the_gradient_of_the_exponential_at_any_scale(scale):
    x, weights = drawn(12, 12, dtype="float32") / 2, drawn(12, 12, dtype="float32", seed=1)
    wanted = scipy.linalg.expm_frechet(x.T.astype(float), weights.astype(float), compute_expm=False)
    (gradient,) = of.vjp(linalg.matrix_exp, of.asarray(x))[1](of.asarray(weights) * scale)
    assert_allclose(np.asarray(gradient) / scale, wanted, atol=1e-5 * np.abs(wanted).max())
