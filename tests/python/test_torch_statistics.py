"""Special functions, order statistics and histograms through torch.compile, in strict mode."""

import math

import numpy as np
import pytest
import scipy.special
import torch
from torch_checking import assert_same, check, compiled, fresh_compiler  # noqa: F401

pytestmark = pytest.mark.peers

INF, NAN = math.inf, math.nan
special = torch.special
generator = torch.Generator().manual_seed(0)
X = torch.randn(3, 8, generator=generator)
TIES = torch.tensor([[2, 1, 2, 0, 1, 2, 1], [5, 5, 5, 5, 5, 5, 5], [3, 1, 4, 0, 5, 9, 2]])
HOLES = torch.tensor([[1, NAN, 3, NAN, 0, 2], [NAN] * 6, [4, -INF, 4, 1, INF, 0]])


def test_special_functions_and_their_gradients():
    def function(x):
        unary = (special.i0e, special.i1, special.i1e, special.erfcx, special.log_ndtr, special.modified_bessel_i0)
        positive = x.abs() + 0.25
        return [
            *(each(x) for each in unary),
            special.ndtri(x.sigmoid()),
            torch.digamma(positive),
            torch.polygamma(2, positive),
            torch.igamma(positive.detach() * 2, positive),
            torch.igammac(positive.detach() * 2, positive),
            special.zeta(3, positive),
            torch.logcumsumexp(x, 1),
            x.cummax(1).values,
            x.median(),
            x.median(1).values,
            x.kthvalue(3).values,
        ]

    def with_gradients(run):
        x = X.clone().requires_grad_()
        results = run(x)
        return results, torch.autograd.grad(sum(y.sum() for y in results if y.requires_grad), x)

    assert_same(with_gradients(compiled(function)), with_gradients(function), rtol=1e-5, atol=1e-5)


BESSEL = {
    **{f"bessel_{name}": getattr(scipy.special, name) for name in ("j0", "j1", "y0", "y1")},
    **{f"modified_bessel_k{order}": getattr(scipy.special, f"k{order}") for order in (0, 1)},
    **{f"scaled_modified_bessel_k{order}": getattr(scipy.special, f"k{order}e") for order in (0, 1)},
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_bessel_functions(dtype):
    """Against SciPy, since PyTorch's J and Y have only six digits in float64."""
    x = torch.tensor([-3.5, -1, 0, NAN, *np.geomspace(1e-20, 1, 30), *np.linspace(1, 40, 400)], dtype=dtype)
    results = compiled(lambda x: [getattr(special, name)(x) for name in BESSEL])(x)
    tolerance = 16 * torch.finfo(dtype).eps
    for (name, reference), result in zip(BESSEL.items(), results, strict=True):
        floor = tolerance if name.startswith("bessel") else 0  # these have zeros
        np.testing.assert_allclose(result, reference(x.double().numpy()), tolerance, floor, err_msg=name)
    check(lambda x: special.spherical_bessel_j0(x), torch.tensor([0, 1e-3, -2, 30, INF, NAN], dtype=dtype))


def test_zeta():
    s = torch.tensor([-1, 1, 1.01, 2, 2.5, 3, 30, NAN], dtype=torch.float64)[:, None]
    q = torch.tensor([-3.3, -2, -0.25, 0, 0.01, 1, 7.5, 1e3], dtype=torch.float64)
    check(lambda s, q: (special.zeta(s, q), special.zeta(s.float(), q.float()), special.zeta(s, 2)), s, q)


def test_orthogonal_polynomials():
    names = [f"{prefix}chebyshev_polynomial_{kind}" for prefix in ("", "shifted_") for kind in "tuvw"]
    names += ["hermite_polynomial_h", "hermite_polynomial_he", "laguerre_polynomial_l", "legendre_polynomial_p"]
    x = torch.tensor([-3, -1, -0.9, -0.2, 0, 0.3, 0.5, 0.99, 1, 1.01, 4, NAN], dtype=torch.float64)
    n = torch.tensor([-2, 0, 1, 2, 3.7, 9, 20], dtype=torch.float64)[:, None]
    check(lambda x, n: [getattr(special, name)(x, degree) for name in names for degree in (n, 3)], x, n)
    check(lambda x: special.hermite_polynomial_he(x, 10**9), x)


@pytest.mark.parametrize("x", [X, TIES, HOLES, X[0, 0]], ids=["distinct", "ties", "nan", "0-D"])
def test_running_extremes_and_medians(x):
    def function(x):
        along = [(x.cummax(dim), x.cummin(dim), x.median(dim), x.nanmedian(dim, keepdim=True)) for dim in (0, -1)]
        return along, x.median(), x.nanmedian(), x.kthvalue(min(2, x.numel())).values

    check(function, x)


def test_modes_and_ranks():
    check(lambda x, y: (x.mode(), x.mode(0, keepdim=True), y.mode(), y.kthvalue(2, 0), y[:0].median()), TIES, X)


def test_histograms():
    def function(x, edges):
        points, weights = x.view(-1, 2), x.view(-1)[:12].abs()
        return [
            (torch.histc(x, 5), torch.histc(x, 4, -1, 1), torch.histc(x * 0, 3), torch.histc(TIES.float(), 8, 0, 7)),
            torch.histogram(x, 5),
            torch.histogram(x, 4, range=(-1.0, 1.0), weight=x.abs(), density=True),
            torch.histogram(x, edges),
            torch.histogramdd(points, [3, 2], weight=weights, density=True),
            torch.histogramdd(points, [2, 2], range=[-1.0, 1.0, 0.0, 2.0]),
            torch.histogramdd(points, [edges, edges]),
        ]

    check(function, X, torch.tensor([-1, -0.2, 0, 1.5]))
    with pytest.raises(ValueError, match="must be finite"):
        compiled(lambda x: torch.histc(x))(HOLES)
