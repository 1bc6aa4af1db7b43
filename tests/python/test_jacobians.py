"""jvp, jacobian and hessian."""

from types import SimpleNamespace

import numpy as np
import pytest
from checking import fetched
from records import RECORDS
from test_gradients import DIFFERENTIABLE, STEP_FOR_ORDER, TOLERANCE, finite_difference, samples

import onefold as of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, on empty input

RNG = np.random.default_rng(0)


def assert_near(got, want):
    assert got.shape == np.shape(want)
    np.testing.assert_allclose(np.asarray(got), want, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_jvp_against_finite_differences(name):
    for number, (problem, _, _, probe, *_) in enumerate(samples(name, 1)):
        want = finite_difference(problem.reference, problem.point, [probe], STEP_FOR_ORDER[1])
        exists = np.isfinite(want)  # the mean of no elements has no slope
        slope = lambda point, tangents, ours=problem.ours: of.jvp(ours, (point,), (tangents,))[1]
        function = of.compile(slope) if number % 2 and RECORDS[name].traceable else slope
        got = function(problem.tensors(problem.point), problem.tensors(probe))
        assert (got.dtype.name, got.shape) == (RECORDS[name].result("float64"), want.shape)
        got, want = np.asarray(got)[exists], np.asarray(want)[exists]
        error = TOLERANCE * (1 + np.abs(want).sum())
        np.testing.assert_allclose(got, want, rtol=0, atol=error, err_msg=str(problem.call))


def test_jvp_of_nested_values():
    x, v = RNG.uniform(-1, 1, (2, 3))
    function = lambda pair, scale: {"y": of.sin(pair[0]) * pair[1] * scale, "at": of.argmax(pair[0])}
    pair = [of.asarray(x), of.asarray(x)]
    output, slope = of.jvp(function, (pair, 2.0), ([of.asarray(v), None], 1.0))
    assert_near(output["y"], np.sin(x) * x * 2)
    assert_near(slope["y"], np.cos(x) * v * x * 2 + np.sin(x) * x)
    assert (output["at"].item(), slope["at"].item()) == (x.argmax(), 0)


def test_jvp_nests_with_itself_and_with_grad():
    x = of.asarray(0.3, of.float64)
    slope = lambda f: lambda x: of.jvp(f, (x,), (1.0,))[1]
    for outer, inner in [(slope, slope), (slope, of.grad), (of.grad, slope)]:
        assert_near(outer(inner(of.sin))(x), -np.sin(0.3))
    # The inner derivative must not take the outer one's tangent for its own.
    assert_near(slope(lambda x: x * slope(lambda y: x + y)(x))(x), 1.0)


def test_jvp_follows_a_custom_rule():
    tripled = of.custom_vjp(lambda x: x + 0, lambda g, y, x: 3 * g)
    assert of.jvp(tripled, (of.ones(2),), (of.asarray([1.0, 2.0]),))[1].tolist() == [3, 6]


def test_jvp_of_a_complex_function():
    z, v = RNG.uniform(-1, 1, (2, 3)) + 1j * RNG.uniform(-1, 1, (2, 3))
    slope = of.jvp(lambda z: z * z * of.conj(z), (of.asarray(z),), (of.asarray(v),))[1]
    assert_near(slope, 2 * z * z.conj() * v + z * z * v.conj())


@pytest.mark.parametrize("rows", [2, 7])  # fewer results than arguments, and more
def test_jacobian(rows, device):
    w, x = RNG.uniform(-1, 1, (rows, 4)), RNG.uniform(-1, 1, (2, 2))
    derivative = of.jacobian(lambda w, x: of.tanh(w @ of.reshape(x, (4,))), 1)
    want = ((1 - np.tanh(w @ x.ravel()) ** 2)[:, None] * w).reshape(rows, 2, 2)
    for function in (derivative, of.compile(derivative)):
        assert_near(fetched(function(of.asarray(w, device=device), of.asarray(x, device=device)), device), want)


def test_a_tall_or_a_wide_jacobian_needs_no_square_of_its_long_side():
    long = of.arange(500_000.0)
    assert of.jacobian(lambda a: a * long)(2.0).tolist() == long.tolist()
    assert of.jacobian(lambda x: of.sum(x * long))(long).tolist() == long.tolist()


def test_jacobian_nests_as_the_result_and_then_as_the_arguments():
    a, b = of.asarray([1.0, 2.0]), of.asarray(3.0)
    blocks = of.jacobian(lambda a, p: {"scaled": a * p["b"], "total": of.sum(a)}, (0, 1))(a, {"b": b})
    assert (blocks["scaled"][0].tolist(), blocks["scaled"][1]["b"].tolist()) == ([[3, 0], [0, 3]], [1, 2])
    assert (blocks["total"][0].tolist(), blocks["total"][1]["b"].tolist()) == ([1, 1], 0)


def test_hessian_composes():
    x = RNG.uniform(-1, 1, (4, 3))
    p = np.exp(x) / np.exp(x).sum(-1, keepdims=True)
    want = np.stack([np.diag(row) - np.outer(row, row) for row in p])
    each = of.vmap(of.hessian(of.logsumexp))
    for function in (each, of.compile(each)):
        assert_near(function(of.asarray(x)), want)
    laplacian = lambda x: of.sum(of.diag(of.hessian(lambda x: of.sum(x**4))(x)))
    assert_near(of.grad(laplacian)(of.asarray(x[0])), 24 * x[0])


@pytest.mark.peers
def test_hessian_through_convolution_a_norm_and_attention():
    import torch

    def block(library, total, norm, x, w):
        tokens = norm(library.conv1d(x, w, padding=1))
        return total(library.scaled_dot_product_attention(tokens, tokens, tokens, is_causal=True) ** 3)

    x, w = RNG.uniform(-1, 1, (1, 2, 4)), RNG.uniform(-1, 1, (3, 2, 3))
    functional = torch.nn.functional
    theirs = lambda w: block(functional, torch.sum, lambda y: functional.layer_norm(y, (4,)), torch.tensor(x), w)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        want = torch.autograd.functional.hessian(theirs, torch.tensor(w)).numpy()
    ours = of.hessian(lambda x, w: block(of, of.sum, of.layer_norm, x, w), 1)
    for function in (ours, of.compile(ours)):
        np.testing.assert_allclose(function(of.asarray(x), of.asarray(w)), want, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("work", "error", "words"),
    [
        (lambda x: of.jvp(of.exp, x, x), TypeError, "jvp: .* tuples or lists, got Tensor and Tensor"),
        (lambda x: of.jvp(of.exp, (x,), (x[0],)), ValueError, r"jvp: .* shape \[2\], got \[\]"),
        (lambda x: of.jvp(of.exp, (x,), (x, x)), ValueError, "must nest"),
        (lambda x: of.jvp(of.exp, (x > 0,), (x,)), TypeError, "jvp: .* got bool"),
        (lambda x: of.jvp(of.exp, (1,), (1,)), TypeError, "jvp: .* got 1"),
        (lambda x: of.jacobian(of.argmax)(x), TypeError, "jacobian: .* got int64"),
        (lambda x: of.jacobian(lambda x: 3)(x), TypeError, "jacobian: .* got int64"),
        (lambda x: of.jvp(lambda x: SimpleNamespace(y=x), (x,), (x,)), TypeError, "must return .* got .*Namespace"),
        (lambda x: of.jacobian(of.exp, 1)(x), ValueError, "jacobian: argnums"),
    ],
)
def test_bad_input(work, error, words):
    with pytest.raises(error, match=words):
        work(of.ones(2))


def test_a_constant_result_has_a_slope_of_zero_on_the_device_of_the_argument(device):
    x = of.ones(2, device=device)
    values, slopes = of.jvp(lambda x: (3, True, 2.5), (x,), (x,))
    assert [y.item() for y in (*values, *slopes)] == [3, True, 2.5, 0, 0, 0]
    assert {y.device for y in (*values, *slopes, of.jacobian(lambda x: 2.5)(x))} == {x.device}
