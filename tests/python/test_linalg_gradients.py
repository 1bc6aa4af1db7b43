"""The derivatives of the factorisations where textbook formulas fail: repeated values, free bases and dropped parts."""

import functools
import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sampling import assert_refused
from test_gradients import finite_difference
from test_linalg import adjoint, along, drawn, score

import onefold as of
from onefold import linalg

both_kinds = pytest.mark.parametrize("dtype", ["float64", "complex128"])


def unitary(side, dtype, seed=0):
    return np.linalg.qr(drawn((side, side), dtype, seed)).Q


def with_singular_values(values, shape, dtype):
    """The diagonal matrix, where equal values stay equal, and a turned one, where rounding parts them."""
    diagonal = (np.eye(*shape) * np.pad(values, (0, shape[1] - len(values)))).astype(dtype)
    return diagonal, unitary(shape[0], dtype) @ diagonal @ unitary(shape[1], dtype, 1)


def with_eigenvalues(values, dtype):
    diagonal, turn = np.diag(values).astype(dtype), unitary(len(values), dtype)
    return diagonal, turn @ diagonal @ adjoint(turn)


def forward(function, direction):
    return lambda x: of.jvp(function, (x,), (of.asarray(direction),))[1]


def derivative(function, modes, x):
    """`modes` has an f for each forward and an r for each reverse derivative, from the innermost."""
    directions = [drawn(x.shape, x.dtype.name, 7 + i) for i in range(len(modes))]
    for mode, direction in zip(modes, directions, strict=True):
        function = (forward if mode == "f" else along)(function, direction)
    return function, directions


def assert_smooth(function, x, modes=("r", "f", "rr", "rf"), reference=np):
    """`function` takes a namespace and a matrix, and gives a real number."""
    for mode in modes:
        ours, directions = derivative(functools.partial(function, of), mode, x)
        values = lambda point: float(function(reference, reference.asarray(point[0])))
        want = finite_difference(values, [x], [[d] for d in directions], 1e-3)
        assert float(ours(of.asarray(x))) == pytest.approx(want, rel=2e-5, abs=2e-5), mode


def hermitian(xp, x):
    return (x + xp.conj(x.mT)) / 2


def projector(xp, columns):
    return score(xp, columns @ xp.conj(columns.mT))


def test_an_extra_column_of_a_complete_qr():
    x = np.array([[1.0], [2.0], [3.0]])
    # One reflector gives Q[0, 2] = -x[2] / |x|.
    want = x * x[2] / 14**1.5 - np.eye(3)[:, 2:] / 14**0.5
    gradient = of.grad(lambda x: linalg.qr(x, mode="complete").Q[0, 2])
    for function in (gradient, of.compile(gradient)):
        assert_allclose(function(of.asarray(x)), want, rtol=1e-13)


@both_kinds
def test_the_extra_vectors_have_their_own_derivatives(dtype):
    x = drawn((2, 5, 2), dtype)
    assert_smooth(lambda xp, x: score(xp, xp.linalg.qr(x, mode="complete").Q), x)
    assert_smooth(lambda xp, x: score(xp, xp.linalg.svd(x).U), x[:, :4], ("r", "f", "rr"), of)
    assert_smooth(lambda xp, x: score(xp, xp.linalg.svd(x.mT).Vh), drawn((4, 3), dtype), "rf", of)
    # LAPACK has no reflector for a column that is triangular already.
    assert_smooth(lambda xp, x: score(xp, xp.linalg.qr(x, mode="complete").Q[:, 2:]), np.triu(x[0]), "rf")


@pytest.mark.parametrize(("name", "which"), [("eigh", 1), ("eig", 1), ("svd", 0), ("svd", 2)])
def test_a_loss_may_depend_on_the_phase_of_a_vector(name, which):
    def loss(xp, x):
        return score(xp, getattr(xp.linalg, name)(hermitian(xp, x) if name == "eigh" else x)[which])

    assert_smooth(loss, drawn((3, 3), "complex128"), ("r", "f", "rr"), of)


def test_the_phase_is_smooth_where_a_vector_starts_with_zero():
    x = np.diag([1, 2, 4]).astype("complex128")
    squares = lambda xp, x: score(xp, xp.linalg.eigh(hermitian(xp, x)).eigenvectors ** 2)  # the signs are free
    assert_smooth(squares, x, "rf", of)


def exact_derivative_of_det(x, directions):
    """The determinant is linear in each row, so each direction replaces one."""
    total = 0
    for rows in itertools.permutations(range(len(x)), len(directions)):
        replaced = x.copy()
        for row, direction in zip(rows, directions, strict=True):
            replaced[row] = direction[row]
        total += np.linalg.det(replaced)
    return total


def test_the_third_derivative_of_det_at_close_singular_values():
    direction = of.asarray(np.array([[1.0, 2, 0], [0, 1, 3], [1, 0, 1]]))
    x = of.asarray(np.diag([1, 1 + 1e-15, 2]))
    third = of.grad(of.grad(of.grad(lambda s: linalg.det(x + s * direction))))
    assert float(third(of.asarray(0.0, of.float64))) == pytest.approx(42, rel=1e-13)


@both_kinds
@pytest.mark.parametrize("modes", ["rrr", "frf", "rrrr", "rrrrrr"])
def test_det_has_every_derivative_at_every_matrix(modes, dtype):
    spectra = [(5, 4, 3, 2, 1), (1, 1, 1, 1, 1), (2, 1, 1e-9, 1e-17, 0), (3, 3, 0, 0, 0), (1, 0, 0, 0, 0), (0,) * 5]
    x = np.stack([matrix for values in spectra for matrix in with_singular_values(values, (5, 5), dtype)])
    x = x[:1] if len(modes) > 5 else x
    ours, directions = derivative(lambda x: score(of, linalg.det(x)), modes, x)
    want = np.array([exact_derivative_of_det(matrix, rest) for matrix, *rest in zip(x, *directions, strict=True)])
    assert float(ours(of.asarray(x))) == pytest.approx(score(np, want), rel=1e-11)


def test_pinv_with_a_tolerance_that_drops_a_large_value():
    gradient = of.grad(lambda x: of.sum(linalg.pinv(x, rtol=0.6)))
    for function in (gradient, of.compile(gradient)):
        assert_allclose(function(of.asarray(np.diag([2.0, 1]))), [[-0.25, 0.5], [0.5, 0]], atol=1e-15)


@both_kinds
@pytest.mark.parametrize("shape", [(5, 4), (4, 6)])
def test_pinv_is_smooth_where_values_repeat_on_one_side_of_the_tolerance(shape, dtype):
    spectra = [(4, 3, 1, 0.5), (3, 3, 1, 1), (3, 1, 0, 0)]
    x = np.stack([matrix for values in spectra for matrix in with_singular_values(values, shape, dtype)])
    modes = ("r", "f", "rr", "rrr") if shape == (5, 4) else "r"
    assert_smooth(lambda xp, x: score(xp, xp.linalg.pinv(x, rtol=0.5)), x, modes)


def best_of_rank_one(xp, x):
    u, s, vh = xp.linalg.svd(x)
    return u[..., :1] * s[..., :1, None] * vh[..., :1, :]


def test_the_best_part_of_rank_one_ignores_the_repeated_values():
    gradient = of.grad(lambda x: of.sum(best_of_rank_one(of, x)))
    for function, dtype in [(gradient, of.float32), (of.compile(gradient), of.bfloat16)]:
        assert function(of.asarray(np.diag([3, 0, 0]), dtype)).tolist() == [[1, 1, 1], [1, 0, 0], [1, 0, 0]]


@both_kinds
@pytest.mark.parametrize("shape", [(3, 3), (5, 3), (3, 4)])
def test_unused_singular_values_may_repeat_or_vanish(shape, dtype):
    x = np.stack([matrix for values in [(3, 0, 0), (3, 1, 1)] for matrix in with_singular_values(values, shape, dtype)])
    assert_smooth(lambda xp, x: score(xp, best_of_rank_one(xp, x)), x)
    assert_smooth(lambda xp, x: score(xp, xp.linalg.svdvals(x)[:, 0]), x, ("rr", "rf"))


@both_kinds
def test_unused_eigenvalues_may_repeat(dtype):
    def leading(xp, x):
        values, vectors = xp.linalg.eigh(hermitian(xp, x))
        return score(xp, values[:, -1]) + projector(xp, vectors[..., -1:] * values[:, -1:, None])

    def leading_of_any(xp, x):
        values, vectors = xp.linalg.eig(x)
        return projector(xp, xp.take_along_axis(vectors, xp.argmax(xp.real(values), axis=-1)[:, None, None], axis=-1))

    x = np.stack([*with_eigenvalues([0, 0, 3], dtype), *with_eigenvalues([1, 1, 3], dtype)])
    assert_smooth(leading, x, ("r", "f", "rr", "rf", "rrr"))
    assert_smooth(lambda xp, x: score(xp, xp.linalg.eigvalsh(hermitian(xp, x))[:, -1]), x, ("rr", "rf"))
    assert_smooth(leading_of_any, x, "rf")


@both_kinds
@pytest.mark.parametrize("shape", [(3, 3), (5, 3)])
def test_the_null_vector_of_a_singular_matrix(shape, dtype):
    null = lambda xp, x: projector(xp, xp.linalg.svd(x).Vh[..., -1:, :].mT)
    assert_smooth(null, np.stack(with_singular_values((3, 1, 0), shape, dtype)), "rf")
    assert_smooth(null, np.stack(with_singular_values((3, 1, 1e-6), shape, dtype)), ["rr"])


def of_eigenvalues(function, decompose=linalg.eigh):
    def loss(x):
        values, vectors = decompose(x)
        return of.sum(of.real(vectors * function(values) @ linalg.inv(vectors)))

    return loss


def rebuilt(x):
    u, s, vh = linalg.svd(x)
    return of.sum(u * s @ vh)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_limit_that_the_gradients_do_not_hold_is_refused(dtype):
    diagonal, turned = with_eigenvalues([1, 1, 3], dtype)
    for name, loss, x in [
        ("eigh", of_eigenvalues(of.sqrt), diagonal),
        ("eigh", of_eigenvalues(of.sqrt), turned),
        ("eigh", of_eigenvalues(of.log), diagonal),  # the repeated vectors get gradients of 0
        ("eigh", lambda x: linalg.eigh(x).eigenvectors[1, 0], diagonal),
        ("eigh", of_eigenvalues(of.sqrt, lambda x: (linalg.eigvalsh(x), linalg.eigh(x).eigenvectors)), diagonal),
        ("eig", of_eigenvalues(of.exp, linalg.eig), diagonal),
        ("svd", rebuilt, turned),
        ("svd", rebuilt, diagonal - np.eye(3, dtype=dtype)),
    ]:
        gradient = functools.partial(of.grad(loss), of.asarray(x))
        assert_refused(f"{name}_backward", ValueError, ["repeated", "perturb"], gradient)


@pytest.mark.parametrize("dtype", [of.float16, of.bfloat16])
def test_the_rounding_of_a_half_type_does_not_hide_repeated_values(dtype):
    x, weights = of.asarray(np.eye(4) + 1, dtype), of.asarray(drawn((4, 4)), dtype)

    def root(x):
        values, vectors = linalg.eigh(x)
        return of.sum(vectors * of.sqrt(values) @ vectors.T * weights)

    assert_refused("eigh_backward", ValueError, ["repeated"], lambda: of.grad(root)(x))


@pytest.mark.parametrize("values", [linalg.eigvalsh, linalg.svdvals])
def test_the_second_derivative_of_repeated_values_is_never_a_wrong_number(values):
    x = of.asarray(np.diag([1.0, 1, 3]))
    with pytest.raises(ValueError, match="second derivative"):
        of.hessian(lambda x: of.sum(values(x) ** 2))(x)
    # At its minimum this gives the repeated values gradients of 0, as if it did not use them.
    assert np.isnan(of.hessian(lambda x: of.sum((values(x) - 1) ** 2))(x)[0, 1, 0, 1].item())
    assert of.jvp(lambda x: of.sum(values(x) ** 2), (x,), (x,))[1].item() == 22


def put_together(name, x):
    if name == "qr":
        return of.matmul(*linalg.qr(x))
    if name.startswith("svd"):
        u, s, vh = linalg.svd(x, full_matrices=False)
        return u * (linalg.svdvals(x) if name == "svdvals" else s) @ vh
    values, vectors = linalg.eig(x) if name == "eig" else linalg.eigh(x)
    values = linalg.eigvalsh(x) if name == "eigvalsh" else linalg.eigh(x)[0] if name == "eigh twice" else values
    return of.real(of.einsum("ik,k,kj->ij", vectors, values, linalg.inv(vectors)))


@pytest.mark.parametrize("name", ["svd", "svdvals", "eigh", "eigvalsh", "eigh twice", "eig", "qr"])
def test_values_of_zero_do_not_hide_that_their_vectors_are_used(name):
    """Every factor gets a gradient of 0, while that of the matrix is 1 at the element."""
    element, x = lambda x: put_together(name, x)[2, 1], of.asarray(np.diag([3.0, 0, 0]))
    for gradient in [
        of.grad(element),
        of.compile(of.grad(element)),
        of.grad(of.compile(element)),
        of.grad(lambda x: of.vmap(element)(x[None])[0]),
        lambda x: of.jvp(element, (x,), (x,)),
    ]:
        with pytest.raises(ValueError, match="perturb the matrix"):
            gradient(x)
    want = np.outer([0, 0, 1], [0, 1, 0])
    assert_allclose(
        of.grad(element)(of.asarray(np.diag([3.0, 2, 1]))),
        hermitian(np, want) if name.startswith(("eigh", "eigvalsh")) else want,
        atol=1e-14,
    )


@pytest.mark.parametrize("values_of", [lambda x: linalg.eigvalsh(x + 0), lambda x: linalg.eigh(x * 1).eigenvalues])
def test_values_of_an_equal_matrix_do_not_hide_that_the_vectors_are_used(values_of):
    def element(x):
        values, vectors = linalg.eigh(x)
        return (vectors * values_of(x) @ vectors.T)[1, 2] + values[-1]

    for gradient in (of.grad(element), of.compile(of.grad(element))):
        with pytest.raises(ValueError, match="perturb the matrix"):
            gradient(of.asarray(np.diag([3.0, 0, 0])))
        assert_allclose(gradient(of.asarray(np.diag([3.0, 2, 1]))), [[1, 0, 0], [0, 0, 0.5], [0, 0.5, 0]], atol=1e-14)


def test_a_single_value_of_zero_hides_nothing_in_an_oblong_matrix():
    with pytest.raises(ValueError, match="nonzero singular values"):
        of.grad(lambda x: put_together("svd", x)[3, 2])(of.asarray(np.eye(4, 3) * [3, 1, 0]))


@pytest.mark.parametrize(
    "best",
    [
        lambda u, s, vh: (u * s)[:, :1] @ vh[:1],
        lambda u, s, vh: u * of.where(s > 1, s, 0) @ vh,
        lambda u, s, vh: u * (s * (of.arange(3) < 1)) @ vh,
        lambda u, s, vh: u[:, :1] @ of.diag(s)[:1, :1] @ vh[:1],
        lambda u, s, vh: u[:, :1] * s[of.argsort(-s)[:1]] * vh[:1],
    ],
)
def test_values_that_are_masked_or_sliced_off_later_are_unused(best):
    gradient = of.grad(lambda x: of.sum(best(*linalg.svd(x))))
    assert gradient(of.asarray(np.diag([3.0, 0, 0]))).tolist() == [[1, 1, 1], [1, 0, 0], [1, 0, 0]]


def test_a_users_function_is_not_taken_for_the_factorisation_of_its_name():
    @of.compile
    def eigh(x):
        return x[0] * 0, x + 1

    for function in (eigh, lambda x: [y[0] for y in of.vmap(eigh)(x[None])]):
        gradient = of.grad(lambda x, function=function: of.sum(of.multiply(*function(x)) * 0))
        assert gradient(of.ones((2, 2))).tolist() == [[0, 0], [0, 0]]


def test_forward_mode_gives_nan_for_the_vectors_of_repeated_values_alone():
    x = of.asarray(np.stack(with_eigenvalues([1, 1, 3], "float64")))
    _, vectors = of.jvp(lambda x: linalg.eigh(x).eigenvectors, (x,), (of.ones_like(x),))
    assert np.isnan(vectors.tolist()).tolist() == [[[True, True, False]] * 3] * 2


def test_a_refusal_names_the_matrix_under_compile_and_vmap():
    x = of.asarray(np.stack([np.diag([1.0, 2, 3]), np.eye(3)]))
    with pytest.raises(ValueError, match=r"repeated ones in matrix \[1\]"):
        of.compile(of.vmap(of.grad(of_eigenvalues(of.sqrt))))(x)


def test_a_defective_matrix_is_refused():
    cubes = of.grad(lambda x: of.sum(of.real(linalg.eigvals(x) ** 3)))
    with pytest.raises(ValueError, match="basis of eigenvectors"):
        cubes(of.asarray(np.array([[2.0, 1], [0, 2]])))


@both_kinds
def test_qr_has_a_gradient_up_to_a_dependent_column(dtype):
    x = drawn((2, 4, 3), dtype)
    x[0, :, 1], x[1, :, 1] = 0, x[1, :, 0] / 3

    def first(xp, x):
        q, r = xp.linalg.qr(x, mode="complete")
        return score(xp, q[..., 0] * r[:, :1, 0])

    assert_smooth(first, x)
    for matrix in x:
        whole = functools.partial(of.grad(lambda x: score(of, linalg.qr(x).Q)), of.asarray(matrix))
        assert_refused("qr_backward", ValueError, ["independent columns"], whole)


def test_an_unused_singular_matrix_has_no_part_in_the_gradient_of_slogdet():
    x, loss = of.asarray([[[1.0, 1], [1, 1]], [[2, 0], [0, 4]]]), lambda x: linalg.slogdet(x).logabsdet
    assert of.grad(lambda x: loss(x)[1])(x).tolist() == [[[0, 0], [0, 0]], [[0.5, 0], [0, 0.25]]]
    assert_allclose(of.jvp(loss, (x,), (of.ones_like(x),))[1], [math.nan, 0.75])
