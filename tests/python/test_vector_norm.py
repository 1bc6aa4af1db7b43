"""`linalg.vector_norm` and `p_norm`. test_range.py has their extremes."""

import itertools

import mpmath
import numpy as np
import pytest
from checking import FLOATS, array, assert_close, assert_exact, both_ways, gradient_of_sum, tensor, wide
from records.reductions import vector_norm

import onefold as of

pytestmark = [pytest.mark.usefixtures("cpu_path"), pytest.mark.one_cpu_path]

INF, NAN = np.inf, np.nan
FINITE_ORDERS = [1, 2, 3, 4, 2.5, 1.5, 0.5, 0.1, 17, 300, -0.5, -1, -2, -2.5, -40]
ORDERS = [0, INF, -INF, *FINITE_ORDERS]


def norm(p, axis=-1):
    return lambda x: of.linalg.vector_norm(x, ord=p, axis=axis)


@pytest.mark.parametrize("dtype", FLOATS)
def test_known_values(dtype):
    x = tensor([0, 3, -4], dtype)
    for p, want in {0: 2, 1: 7, 2: 5, INF: 4, -INF: 0, -1: 0, 0.5: 7 + 4 * np.sqrt(3)}.items():
        for result in (*both_ways(of.p_norm, x, p), norm(p)(x)):
            assert_close(result, want, dtype)
    assert_exact(norm(INF)(tensor([-5, 1], dtype)), 5, dtype)
    assert_exact(of.grad(norm(INF))(tensor([3, -3, 1], dtype)), [0.5, -0.5, 0], dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("p", FINITE_ORDERS)
def test_values_and_gradients_along_rows_and_columns(p, dtype):
    rng = np.random.default_rng(0)
    x = array(rng.uniform(0.05, 3, (5, 37)) * rng.choice([-1, 1], (5, 37)), dtype)
    for axis in (0, 1):
        want = vector_norm(wide(x), axis, True, p)
        # The root magnifies the rounding of the sum by 1 / p.
        assert_close(norm(p, axis)(of.asarray(x)), want.squeeze(axis), dtype, 8 + 2 / abs(p))
        gradient = gradient_of_sum(norm(p, axis))(of.asarray(x))
        assert_close(
            gradient, np.sign(wide(x)) * (np.abs(wide(x)) / want) ** (p - 1), dtype, 16 + 2 * abs(p) + 2 / abs(p)
        )


def test_shapes():
    x = of.ones((2, 3, 4))
    for axis, keepdim, asvector in itertools.product([0, 1, -1], [False, True], [False, True]):
        want = np.ones(x.shape).sum(None if asvector else axis, keepdims=keepdim)
        assert_exact(of.p_norm(x, 1, axis, 1e-12, keepdim, asvector), want, "float32")
    assert of.p_norm(x).shape == (2, 3)
    assert of.linalg.vector_norm(x).shape == ()
    assert of.linalg.vector_norm(x, axis=()).shape == (2, 3, 4)
    for p, keepdim in itertools.product(ORDERS, [False, True]):
        assert_close(of.p_norm(of.asarray(-2.5), p, 0, keepdim=keepdim), 2.5 if p else 1, "float32")


def test_epsilon_changes_neither_value_nor_gradient():
    x = np.array([0.003, 0.004])
    want = np.linalg.norm(x, 6)
    for epsilon in (0, 1e-12, 1):
        value, gradient = of.value_and_grad(of.p_norm)(of.asarray(x), 6, -1, epsilon)
        assert_close(value, want, "float64", 8)
        assert_close(gradient, (x / want) ** 5, "float64", 32)


@pytest.mark.parametrize("p", [p for p in ORDERS if 0 <= p < INF])
def test_no_elements_give_zero(p):
    assert_exact(norm(p)(of.ones((2, 0))), [0, 0], "float32")
    assert gradient_of_sum(norm(p))(of.ones((2, 0))).shape == (2, 0)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("p", ORDERS)
def test_zeros_infinities_and_nan(p, dtype):
    rows = [[0, 0, 0], [-0.0, -0.0, -0.0], [0, 2, 2], [INF, 1, -1], [INF, -INF, INF], [INF, 0, 1], [1, NAN, 2]]
    x = array([*rows, [NAN, 0, 1], [INF, NAN, 1]], dtype)
    result = norm(p)(of.asarray(x))
    assert_close(result, vector_norm(wide(x), 1, False, p), dtype, 8)
    assert not np.signbit(wide(result)[:2]).any()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("p", ORDERS)
def test_the_gradient_is_zero_at_zero_elements_and_zero_norms(p, dtype):
    x = tensor([[0, 0, 0], [0, -2, -0.0], [0, 3, 1]], dtype)
    gradient = wide(gradient_of_sum(norm(p))(x))
    assert (gradient[wide(x) == 0] == 0).all()
    if p > 0:
        assert gradient[1, 1] == pytest.approx(-1, abs=1e-5)
    else:
        assert not gradient.any()
    assert not wide(gradient_of_sum(gradient_of_sum(norm(p)))(x))[0].any()


@pytest.mark.parametrize(("p", "highest_order"), [(2, 3), (4, 3), (3, 2), (2.5, 2), (6, 3)])
def test_higher_gradients_at_a_zero_element(p, highest_order):
    point = [0, 3, -4]

    def shifted(own, common, i):
        return sum(abs(x + common + own * (j == i)) ** p for j, x in enumerate(point)) ** (1 / mpmath.mpf(p))

    function = norm(p)
    for order in range(1, highest_order + 1):
        function = gradient_of_sum(function)
        with mpmath.workdps(60):
            want = [mpmath.diff(lambda a, b, i=i: shifted(a, b, i), (0, 0), (1, order - 1)) for i in range(3)]
        assert_close(function(tensor(point, "float64")), np.array(want, float), "float64", 64, 1)


def test_order_zero_counts_the_smallest_numbers():
    for dtype, smallest in {"float16": 6e-8, "bfloat16": 1e-40, "float32": 1e-45, "float64": 5e-324}.items():
        assert_exact(norm(0)(tensor([smallest, -smallest, 0, -0.0], dtype)), 2, dtype)
