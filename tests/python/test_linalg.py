"""The factorisations on what their records cannot draw: general, singular, degenerate and non-finite matrices."""

import functools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from checking import COMPLEXES, GPU, assert_exact, fetched, gradient_of_sum
from numpy.testing import assert_allclose
from sampling import assert_refused
from test_gradients import finite_difference
from test_operators import backwards, before_a_guard_page, column_major, stepped
from test_plugins import SAMPLE

import onefold as of
from onefold import linalg

LAPACK_DTYPES = ("float32", "float64", *COMPLEXES)
OF_ONE_MATRIX = (
    "cholesky",
    "det",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "pinv",
    "qr",
    "slogdet",
    "svd",
    "svdvals",
)


def drawn(shape, dtype="float64", seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return (real + 1j * imaginary if dtype in COMPLEXES else real).astype(dtype)


def adjoint(x):
    return x.conj().mT


def positive_definite(shape, dtype="float64"):
    x = drawn(shape, dtype)
    return x @ adjoint(x) + np.eye(shape[-1], dtype=dtype)


def results_of(name, *operands, **options):
    results = getattr(linalg, name)(*map(of.asarray, operands), **options)
    return [np.asarray(x) for x in (results if isinstance(results, tuple) else [results])]


def assert_near(got, want):
    assert got.shape == np.shape(want)
    assert_allclose(got, want, rtol=0, atol=200 * np.finfo(got.dtype).eps * np.abs(want).max(initial=1))


def assert_orthonormal(columns):
    assert_near(adjoint(columns) @ columns, np.tile(np.eye(columns.shape[-1]), (*columns.shape[:-2], 1, 1)))


@pytest.mark.parametrize("dtype", LAPACK_DTYPES)
@pytest.mark.parametrize("shape", [(1, 1), (3, 1), (2, 3, 7), (150, 70), (40, 9, 6), (2, 3, 0), (0, 3), (0, 2, 3)])
def test_qr_and_svd_rebuild_the_matrix(shape, dtype):
    x, k = drawn(shape, dtype), min(shape[-2:])
    for complete in (False, True):
        q, r = results_of("qr", x, mode="complete" if complete else "reduced")
        u, s, vh = results_of("svd", x, full_matrices=complete)
        assert (q.shape[-1], u.shape[-1], vh.shape[-2]) == ((shape[-2], *shape[-2:]) if complete else (k, k, k))
        assert_near(q @ r, x)
        assert_exact(r, np.triu(r), dtype)
        assert_near(u[..., :k] * s[..., None, :] @ vh[..., :k, :], x)
        assert_near(s, np.linalg.svdvals(x))
        for basis in (q, u, adjoint(vh)):
            assert_orthonormal(basis)


@pytest.mark.parametrize("dtype", LAPACK_DTYPES)
@pytest.mark.parametrize("shape", [(1, 1), (40, 5, 5), (90, 90), (2, 0, 0), (0, 3, 3)])
def test_square_matrices(shape, dtype):
    x, hermitian = drawn(shape, dtype), positive_definite(shape, dtype)
    values, vectors = results_of("eig", x)
    assert_near(vectors * values[..., None, :], x @ vectors)
    assert_near(np.linalg.norm(vectors, axis=-2), np.ones(shape[:-1]))
    assert_exact(results_of("eigvals", x)[0], values, values.dtype.name)
    values, vectors = results_of("eigh", hermitian)
    assert_near(vectors * values[..., None, :] @ adjoint(vectors), hermitian)
    assert_orthonormal(vectors)
    assert_near(results_of("eigvalsh", hermitian)[0], np.linalg.eigvalsh(hermitian))
    (lower,) = results_of("cholesky", hermitian)
    assert_near(lower @ adjoint(lower), hermitian)
    for got, want in zip(results_of("slogdet", x), np.linalg.slogdet(x), strict=True):
        assert_near(got, want)
    unitary = np.linalg.qr(x).Q  # it needs pivoting, and loses no digits
    assert_near(results_of("inv", unitary)[0], adjoint(unitary))
    assert_near(results_of("solve", unitary, x)[0], adjoint(unitary) @ x)
    assert_near(np.asarray(linalg.matrix_power(of.asarray(unitary), -3)), np.linalg.matrix_power(adjoint(unitary), 3))


@pytest.mark.parametrize("name", OF_ONE_MATRIX)
def test_the_layout_changes_no_bit(name):
    for dtype in ("float32", "complex128"):
        x = positive_definite((2, 4, 4), dtype)
        repeated = np.broadcast_to(x[:1], x.shape)
        for view in (stepped(x), backwards(x), column_major(x), x.mT, before_a_guard_page(x), repeated):
            before = view.copy()
            for got, want in zip(results_of(name, view), results_of(name, before.copy()), strict=True):
                assert_exact(got, want, want.dtype.name)
            assert_exact(view, before, dtype)


def test_only_one_triangle_is_read():
    x = positive_definite((4, 4), "complex128")
    spoilt = np.where(np.tri(4, dtype=bool), x, np.nan)
    for name in ("cholesky", "eigvalsh", "eigh"):
        assert_near(results_of(name, spoilt)[0], results_of(name, x)[0])
    assert_near(results_of("cholesky", adjoint(spoilt), upper=True)[0], np.linalg.cholesky(x, upper=True))


def test_out_may_be_an_operand():
    a, b = positive_definite((4, 4)), drawn((4, 4))
    for i in range(2):
        operands = [of.asarray(x.copy()) for x in (a, b)]
        assert_near(np.asarray(linalg.solve(*operands, out=operands[i])), np.linalg.solve(a, b))
    out = of.zeros(4, dtype=of.complex128)
    assert linalg.eigvals(of.asarray(b), out=out) is out
    assert_near(np.sort(np.asarray(out)), np.sort(np.linalg.eigvals(b)))


def test_numbers_as_elements(device):
    solved = of.compile(lambda x, c: linalg.solve(x, of.broadcast_to(c, (2, 3))))
    assert fetched(solved(2 * of.eye(2, device=device), 3.0), device).tolist() == [[1.5] * 3] * 2


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("inv", lambda x: (x,), ["singular", "pivot 2 of 2"]),
        ("solve", lambda x: (x, x), ["singular", "pivot 2 of 2"]),
        ("matrix_power", lambda x: (x, -2), ["singular"]),
        ("cholesky", lambda x: (x,), ["positive definite", "order 2"]),
    ],
)
def test_an_unfit_matrix_is_named_and_out_is_left_alone(name, arguments, words, device):
    x = of.asarray([[[2.0, 0], [0, 1]], [[1, 1], [1, 1]], [[0, 0], [0, 0]]], device=device)
    out = of.ones_like(x)
    function = getattr(linalg, name)
    for work in (lambda: function(*arguments(x), out=out), lambda: of.compile(function)(*arguments(x))):
        assert_refused(name, ValueError, [*words, "matrix [1]"], work)
    assert (fetched(out, device) == 1).all()


def test_a_matrix_beyond_the_sizes_of_lapack_is_refused():
    huge = of.broadcast_to(of.ones(()), (50000, 50000))
    assert_refused("inv", ValueError, ["32-bit", "50000"], lambda: linalg.inv(huge))


@pytest.mark.parametrize("name", OF_ONE_MATRIX)
@pytest.mark.parametrize("dtype", LAPACK_DTYPES)
def test_a_matrix_that_is_not_finite_gives_nan_and_spares_the_others(name, dtype, capfd):
    x = positive_definite((4, 3, 3), dtype)
    x[0, 2, 0], x[1, 1, 1], x[2, 2, 1] = np.nan, np.inf, -np.inf
    for got, want in zip(results_of(name, x), results_of(name, x[3]), strict=True):
        assert (np.isnan(got[:3]) | (want == 0) if name in ("qr", "cholesky") else np.isnan(got[:3])).all()
        assert_near(got[3], want)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("dtype", LAPACK_DTYPES)
def test_the_ends_of_the_range_make_lapack_print_nothing(dtype, capfd):
    info = np.finfo(dtype)
    ends = np.array([0, 1, info.max, -info.max, info.smallest_normal, info.smallest_subnormal], info.dtype)
    rng = np.random.default_rng(0)
    for side in (2, 3, 5, 30):
        x = rng.choice(ends, (40, side, side * (2 if dtype in COMPLEXES else 1))).view(dtype)
        for name in ("det", "eig", "eigh", "eigvalsh", "qr", "svd", "svdvals"):
            results_of(name, x)
    assert capfd.readouterr() == ("", "")


def test_determinants_at_the_ends_of_the_range():
    assert_near(results_of("det", np.diag(np.float32([1e30, 1e30, 1e-30, 2e-30])))[0], 2)
    sign, size = results_of("slogdet", np.diag(np.float32([1e30, -1e30, 1e30])))
    assert (sign, size) == (-1, pytest.approx(90 * np.log(10)))
    singular = np.float32([[1, 2], [2, 4]])
    for got, want in zip(results_of("det", singular) + results_of("slogdet", singular), (0, 0, -np.inf), strict=True):
        assert_exact(got, want, "float32")


@pytest.mark.parametrize("dtype", LAPACK_DTYPES)
def test_a_subnormal_pivot(dtype):
    tiny = np.finfo(dtype).smallest_normal / 64
    x = np.array([[2 * tiny, 1], [tiny, 1]], dtype)
    assert_exact(results_of("det", x)[0], tiny, dtype)
    assert_near(results_of("slogdet", x)[1], np.log(float(tiny)))


def test_rank_and_pseudo_inverse_at_low_rank():
    x = drawn((2, 6, 2), "complex128") @ drawn((2, 2, 5), "complex128", 1)
    assert results_of("matrix_rank", x)[0].tolist() == [2, 2]
    assert results_of("matrix_rank", x.astype("complex64"))[0].tolist() == [2, 2]
    assert results_of("matrix_rank", np.zeros((2, 3))) == results_of("matrix_rank", np.zeros((0, 3))) == [0]
    assert_near(results_of("pinv", x)[0], np.linalg.pinv(x))
    assert_exact(results_of("pinv", np.zeros((2, 3)))[0], np.zeros((3, 2)), "float64")
    assert_near(results_of("pinv", np.diag([4.0, 1.0]), rtol=0.25)[0], np.diag([0.25, 0]))


def along(function, direction):
    return lambda x: of.real(of.sum(of.grad(function)(x) * of.asarray(direction.conj())))


def assert_derivatives(function, x, orders=(1, 2)):
    """`function` takes a namespace and a matrix, and gives a real number."""
    for order in orders:
        directions = [drawn(x.shape, x.dtype.name, seed) for seed in range(7, 7 + order)]
        want = finite_difference(lambda point: function(np, *point), [x], [[d] for d in directions], 1e-3)
        derivative = functools.reduce(along, directions, functools.partial(function, of))
        assert float(derivative(of.asarray(x))) == pytest.approx(want, rel=1e-6, abs=1e-6)


def score(xp, x):
    return xp.sum(xp.real(x * xp.asarray(drawn(x.shape, x.dtype.name, 5))))


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("spectrum", [(1, 1, 1), (2, 1, 0), (1, 1, 0), (2, 0, 0), (0, 0, 0), (0, 0), (0,)])
def test_det_has_its_derivatives_at_singular_and_degenerate_matrices(spectrum, dtype):
    diagonal = np.diag(np.array(spectrum, dtype))
    u, v = np.linalg.qr(drawn((2, *diagonal.shape), dtype)).Q
    for x in (diagonal[::-1].copy(), u @ diagonal @ v):
        assert_derivatives(lambda xp, x: score(xp, xp.linalg.det(x)), x)


def test_the_gradient_of_det_survives_bad_scaling():
    scales = np.float32([1e6, 1, 1e-6])
    x = drawn((3, 3), "float32") * scales * scales[::-1, None]
    want = np.linalg.det(x.astype(float)) * np.linalg.inv(x.astype(float)).T
    assert_allclose(of.grad(linalg.det)(of.asarray(x)), want, rtol=1e-4)
    for scale in (1e-18, 1e18):  # the determinant is out of range, and the cofactors are not
        assert_allclose(of.grad(linalg.det)(of.eye(3) * scale), np.eye(3) * scale**2, rtol=1e-5)


def test_slogdet_has_no_gradient_at_a_singular_matrix_alone():
    x = of.asarray([[[1.0, 1], [1, 1]], [[2, 0], [0, 4]]])
    got = gradient_of_sum(lambda x: linalg.slogdet(x).logabsdet)(x)
    assert_allclose(got, [np.full((2, 2), np.nan), np.diag([0.5, 0.25])])


@pytest.mark.parametrize(
    "values", [linalg.eigvalsh, linalg.svdvals, lambda x: linalg.eigh(x).eigenvalues, lambda x: linalg.svd(x).S]
)
def test_repeated_values_have_a_gradient_where_the_vectors_are_not_used(values):
    assert_near(np.asarray(gradient_of_sum(values)(of.eye(3))), np.eye(3))


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_gradients_of_general_matrices(dtype):
    def projector(xp, columns):
        return score(xp, columns @ xp.conj(columns.mT))

    def matrix_exponential(xp, x):
        values, vectors = xp.linalg.eig(x)
        return score(xp, vectors * xp.exp(values) @ xp.linalg.inv(vectors))

    tall = drawn((5, 2), dtype)
    assert_derivatives(lambda xp, x: projector(xp, xp.linalg.qr(x, mode="complete").Q[:, 2:]), tall)
    assert_derivatives(lambda xp, x: projector(xp, xp.linalg.svd(x).U[:, 2:]), tall)
    assert_derivatives(lambda xp, x: projector(xp, xp.linalg.svd(x.mT).Vh[1:, :].mT), tall)
    assert_derivatives(lambda xp, x: score(xp, xp.linalg.qr(x.mT).R), tall)
    assert_derivatives(lambda xp, x: score(xp, xp.linalg.pinv(x @ xp.asarray(drawn((2, 4))), rtol=1e-9)), tall)
    assert_derivatives(lambda xp, x: score(xp, xp.linalg.pinv(x)), np.eye(4, 2, dtype=dtype))
    assert_derivatives(
        lambda xp, x: score(xp, xp.linalg.solve(x, xp.asarray(drawn((4,), "complex128")))),
        drawn((4, 4), dtype) + 3 * np.eye(4),
    )
    assert_derivatives(matrix_exponential, drawn((4, 4), dtype, 1))


@pytest.mark.parametrize("name", OF_ONE_MATRIX)
def test_vmap_is_the_batch(name):
    function, x = getattr(linalg, name), of.asarray(positive_definite((3, 2, 2)))
    last = lambda x: of.abs(results[-1] if isinstance(results := function(x), tuple) else results)
    assert_near(np.asarray(of.vmap(last)(x)), np.asarray(last(x)))
    assert_near(np.asarray(of.compile(of.vmap(gradient_of_sum(last)))(x)), np.asarray(gradient_of_sum(last)(x)))


def test_results_are_named_under_compile_and_pickle():
    for function, fields in [
        (linalg.eig, "eigenvalues eigenvectors"),
        (linalg.eigh, "eigenvalues eigenvectors"),
        (linalg.qr, "Q R"),
        (linalg.slogdet, "sign logabsdet"),
        (linalg.svd, "U S Vh"),
    ]:
        assert pickle.loads(pickle.dumps(of.compile(function)(of.eye(2))))._fields == tuple(fields.split())


def test_a_compiled_gradient_shares_the_factorisation():
    routines = lambda f: [k.schedule for k in of.explain(f, of.eye(3)).kernels if k.path == "lapack"]
    assert routines(of.value_and_grad(lambda x: of.sum(linalg.svd(x).U))) == ["svd"]
    assert routines(of.value_and_grad(lambda x: of.sum(linalg.inv(x)))) == ["solve"]
    assert len(of.explain(linalg.cross, of.ones((9, 3)), of.ones(3)).kernels) == 1


def test_threads_share_a_plan():
    x = of.asarray(drawn((50, 20, 20)))
    with ThreadPoolExecutor(4) as pool:
        for got in pool.map(linalg.svdvals, [x] * 8):
            assert_near(np.asarray(got), np.linalg.svdvals(np.asarray(x)))


@pytest.mark.parametrize("place", ["sample", pytest.param(GPU, marks=pytest.mark.opencl)])
def test_a_device_counts_the_trip_to_the_host_and_strict_mode_refuses_it(place):
    of.load_plugin(SAMPLE)
    x = of.asarray([[2.0, 0], [0, 4]], device=place)
    of.reset_host_fallbacks()
    assert linalg.inv(linalg.inv(x)).tolist() == x.tolist()
    (entry,) = of.host_fallbacks()
    assert (entry.device, entry.operator_name, entry.primitive, entry.count) == (place, "inv", "lapack", 2)
    assert "host fallback" in [kernel.path for kernel in of.explain(linalg.inv, x).kernels]
    of.set_strict_mode(True)
    try:
        assert_refused("inv", RuntimeError, ["strict mode", place, "LAPACK"], lambda: linalg.inv(x))
        linalg.inv(of.eye(2))
    finally:
        of.set_strict_mode(False)


@pytest.mark.parametrize(("dtype", "size"), [(of.bfloat16, 130), (of.float16, 1030)])
def test_the_default_tolerance_of_half_types_suits_long_matrices(dtype, size):
    identity = of.eye(3, size, dtype=dtype)
    assert int(linalg.matrix_rank(identity)) == 3
    assert linalg.pinv(identity).tolist() == identity.T.tolist()
    rounded = of.asarray(drawn((size, 2)) @ drawn((2, 20)), dtype=dtype)
    assert int(linalg.matrix_rank(rounded)) == 2
