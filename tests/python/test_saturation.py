"""Results that fit, where a step on the way to them does not."""

import math

import numpy as np
import pytest
from checking import WIDE, array, assert_close, assert_exact, both_ways, gradient_of_sum, limits, tensor, wide

import onefold as of

INF = math.inf
WORKING = ("float32", "float64")


def test_a_long_product_of_factors_that_alternate(cpu_path):
    x = np.tile(np.float32([1.4, 1 / 1.4]), 3000)
    assert_close(of.prod(x), (WIDE(x[0]) * WIDE(x[1])) ** 3000, "float32")


def drifting(dtype, pairs):
    """Rows whose first half grows past every range, and whose second half comes back."""
    return array([np.repeat([1.4, 1 / 1.4], pairs), np.repeat([-1 / 1.3, -1.3], pairs)], dtype)


@pytest.mark.parametrize("dtype", WORKING)
@pytest.mark.parametrize(("shape", "axes"), [((2, 6000), 1), ((2, 20, 15, 20), (1, 2, 3))], ids=str)
def test_a_long_product_and_its_gradient(shape, axes, dtype):
    x = drifting(dtype, 3000)
    want = np.prod(wide(x), 1)
    ulps = 4 if dtype == "float32" else 3000
    assert_close(of.prod(x.reshape(shape), axes), want, dtype, ulps)
    slopes = gradient_of_sum(lambda x: of.prod(x, axes))(of.asarray(x.reshape(shape)))
    assert_close(slopes, (want[:, None] / wide(x)).reshape(shape), dtype, ulps)


def test_the_gradient_of_a_long_product_at_its_only_zero():
    x = np.append(np.repeat([1.4, 1 / 1.4], 150_000), 0)
    want = np.append(np.zeros(300_000), (WIDE(x[0]) * WIDE(x[-2])) ** 150_000)
    assert_close(of.grad(of.prod)(of.asarray(x)), want, "float64", 150_000)


def test_a_long_complex_product():
    x = drifting("float64", 3000)[0] * np.exp(0.1j)
    assert_close(of.prod(x), np.prod(x.astype(np.clongdouble)), "complex128", 6000)


def test_a_product_of_the_smallest_and_the_largest_numbers():
    x = np.repeat([2.0**-1074, 2.0**1023, 2.0**51], 40)
    assert_exact(of.prod(x), 1, "float64")
    scaled = of.grad(lambda x: of.prod(x) * 2.0**1023)(of.asarray(np.full(9, 1.25 / 2)))
    assert_exact(scaled, [2.0**1023 * 0.625**8] * 9, "float64")


def test_a_saturated_focal_loss_is_flat(cpu_path):
    slopes = gradient_of_sum(lambda x: of.sigmoid_focal_loss(x, [1.0, 0.0], gamma=0.1))(of.asarray([100.0, -101.0]))
    np.testing.assert_allclose(slopes, 0, atol=1e-30)


@pytest.mark.parametrize("dtype", WORKING)
@pytest.mark.parametrize("gamma", [0.01, 0.5, 1, 1.5, 2])
def test_the_derivatives_of_a_focal_loss_in_its_tails(gamma, dtype):
    slope = gradient_of_sum(lambda x: of.sigmoid_focal_loss(x, 1, -1, gamma))
    x = np.arange(40, 800, 0.5)
    tail, floor = np.exp(-(1 + gamma) * wide(x)), float(limits(dtype).smallest_normal)
    assert_close(slope(tensor(x, dtype)), -(1 + gamma) * tail, dtype, 400, floor)
    assert_close(gradient_of_sum(slope)(tensor(x, dtype)), (1 + gamma) ** 2 * tail, dtype, 400, floor)
    assert_close(slope(tensor([-INF, -3e38, -200, INF], dtype)), np.array([-1.0, -1, -1, 0]), dtype)


def test_logsumexp_by_rows_of_which_one_is_unreachable(cpu_path):
    x = of.asarray([[-INF, -INF], [0, 0]])
    for rows in (lambda x: of.logsumexp(x, 1), lambda x: of.logaddexp(x[:, 0], x[:, 1])):
        total = lambda x, rows=rows: of.logsumexp(rows(x))
        for slopes in both_ways(of.grad(total), x):
            assert_exact(slopes, [[0, 0], [0.5, 0.5]], "float32")
        curvature = of.grad(lambda x, total=total: of.grad(total)(x)[1, 0])(x)
        np.testing.assert_allclose(curvature, [[0, 0], [0.25, -0.25]], 1e-6)


def test_the_gradient_of_logsumexp_at_infinities(cpu_path):
    x = of.asarray([[-INF, -INF, -INF], [INF, 100, -INF], [INF, INF, 0]])
    assert_exact(gradient_of_sum(lambda x: of.logsumexp(x, 1))(x), [[0, 0, 0], [1, 0, 0], [0.5, 0.5, 0]], "float32")


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (of.softmax, 0.25),
        (of.log_softmax, 0.5),
        (lambda x: of.cross_entropy(x, [0, 0], reduction="none")[:, None], -0.5),
    ],
)
def test_an_unreachable_row_that_is_left_out_spoils_no_gradient(function, slope, cpu_path):
    for slopes in both_ways(of.grad(lambda x: function(x)[1, 0]), of.asarray([[-INF, -INF], [0, 0]])):
        assert slopes.tolist() == [[0, 0], [slope, -slope]]


@pytest.mark.parametrize("dtype", WORKING)
@pytest.mark.parametrize("order", [1e-300, 1e-20, 1e-9, 1e-3, -1e-3, -1e-20])
def test_a_norm_of_an_order_near_zero(order, dtype):
    norm = lambda x: of.linalg.vector_norm(x, ord=order)
    alone = tensor([-3.7, 0, 0] if order > 0 else [-3.7], dtype)
    assert_exact(norm(alone), 3.7, dtype)
    np.testing.assert_allclose(of.grad(norm)(alone), np.sign(alone), 1e-11 if dtype == "float64" else 1e-6)
    if abs(order) < 1e-3:
        assert_exact(norm(tensor([1e-30, 1e30], dtype)), INF if order > 0 else 0, dtype)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("shape", [(8, 34, 8), (70, 130, 20), (20, 64, 100)], ids=str)
def test_a_product_of_bfloat16_matrices_keeps_subnormals(shape, transposed, cpu_path):
    rows, depth, columns = shape
    for small, large in [(2.0**-130, 2.0**120), (2.0**-65, 2.0**-65)]:
        a, b = np.zeros((rows, depth)), np.full((depth, columns), large)
        a[-1, -1] = small
        for x, y in ((a, b), (b.T, a.T)):
            left = tensor(x.T.copy(), "bfloat16").T if transposed else tensor(x.copy(), "bfloat16")
            assert_exact(left @ tensor(y.copy(), "bfloat16"), x @ y, "bfloat16")


def test_a_subnormal_does_not_change_the_other_rows_of_a_product(cpu_path):
    a, b = (tensor(part, "bfloat16") for part in np.random.default_rng(0).normal(size=(2, 200, 200)))
    before = of.matmul(a, b, out=of.empty((200, 200)))
    a[::20, 0] = 2.0**-130
    others = np.arange(200) % 20 != 0
    assert_exact(np.asarray(of.matmul(a, b, out=of.empty((200, 200))))[others], np.asarray(before)[others], "float32")
