"""PyTorch's factorisations and solvers through the back end, against eager."""

import pytest
import torch
from short_suite import short_on
from torch import linalg
from torch_checking import assert_same, check, check_with_gradients, compiled, fresh_compiler  # noqa: F401

pytestmark = pytest.mark.peers


def eliminations(a, b):
    """The factors that the gradients get depend on the layout of the matrix."""
    solutions = [linalg.solve(a, b), linalg.solve(a.mT, b[..., 0]), linalg.solve(a, b.mT, left=False)]
    return solutions, linalg.inv(a), linalg.det(a), linalg.det(a.mT), linalg.slogdet(a), linalg.slogdet(a.mT)


def factors(a, b):
    lu, pivots = linalg.lu_factor(a)
    unpacked = torch.lu_unpack(lu, pivots, unpack_pivots=False)[1:]
    return linalg.lu(b), linalg.lu_solve(lu, pivots, b, adjoint=True), unpacked, pivots


def triangles(a, b):
    factor = linalg.cholesky(a @ a.mH, upper=True)
    solved = linalg.solve_triangular(a, b.mT, upper=False, left=False, unitriangular=True)
    legacy = torch.triangular_solve(b, a[0], transpose=True)
    return torch.cholesky_solve(b, factor, upper=True), torch.cholesky_inverse(factor, upper=True), solved, legacy


def spectra(a, b):
    values, vectors = linalg.eigh(a + a.mH, "U")
    u, s, vh = linalg.svd(b)
    general = linalg.eigvals(a).abs().sum(-1)
    return values, vectors.abs(), u[..., :2].abs(), s, vh.abs(), general, linalg.pinv(b), linalg.polar(b)


def reflections(a, b):
    tau = a[:, 0, :2]
    products = torch.ormqr(b, tau, a, left=False, transpose=True), linalg.householder_product(b, tau)
    return linalg.qr(b), products, linalg.matrix_exp(a), linalg.matrix_sqrth(a @ a.mH)


FAMILIES = {family.__name__: family for family in (eliminations, factors, triangles, spectra, reflections)}


@pytest.mark.filterwarnings("ignore:torch.triangular_solve")
@pytest.mark.parametrize("dtype", short_on(["float64", "complex128"], "float64"))
@pytest.mark.parametrize("name", short_on(FAMILIES, "eliminations", "factors", "triangles", "spectra"))
def test_values_and_gradients(name, dtype):
    a, b = (torch.randn(2, 3, columns, dtype=getattr(torch, dtype)) for columns in (3, 2))
    # PyTorch cannot trace the gradients of complex vectors, since they test the data.
    (check if name == "spectra" and a.is_complex() else check_with_gradients)(FAMILIES[name], a, b)


def test_results_that_are_left_out_and_tolerances():
    def function(a, atol):
        lu, pivots = linalg.lu_factor(a)
        inverses = linalg.pinv(a, atol=atol), linalg.pinv(a, rtol=0.5, hermitian=True)
        upper = linalg.eigvalsh(a, "U")
        return linalg.qr(a, "r"), linalg.svdvals(a), upper, torch.lu_unpack(lu, pivots, unpack_data=False), inverses

    check(function, torch.randn(2, 4, 4, dtype=torch.float64), torch.tensor([0.0, 1.0]))


def test_failures_are_reported_or_raised_as_in_eager():
    def infos(a):
        return linalg.inv_ex(a).info, linalg.cholesky_ex(a).info, linalg.solve_ex(a, a).info, linalg.det(a)

    a = torch.diag_embed(torch.tensor([[1.0, 2, 3], [1, 0, 0], [1, 1, -1]]))
    check(infos, a)
    for function, words in ((linalg.inv, "diagonal element 2 is zero"), (linalg.cholesky, "minor of order 2")):
        with pytest.raises(linalg.LinAlgError, match=f"Batch element 1.*{words}"):
            compiled(lambda a: function(a) * 2)(a)  # noqa: B023
