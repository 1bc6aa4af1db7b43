"""Activations at their kinks and in their tails, and their parameters."""

import functools

import mpmath
import numpy as np
import pytest
from checking import FLOATS, assert_close, gradient_of_sum, limits, tensor, wide

import onefold as of

INF, NAN = np.inf, np.nan
SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772

# The arguments after x, the kinks, and the gradient at each.
KINKS = {
    "relu6": ((), [0, 6], [0, 0]),
    "leaky_relu": ((0.25,), [0, -0.0], [0.25, 0.25]),
    "elu": ((0.5,), [0], [0.5]),
    "celu": ((0.5,), [0], [1]),
    "selu": ((), [0], [SELU_SCALE * SELU_ALPHA]),
    "hardtanh": ((-1.0, 2.0), [-1, 2], [0, 0]),
    "hardsigmoid": ((), [-3, 3], [0, 0]),
    "hardswish": ((), [-3, 3], [0, 1]),
    "hardshrink": ((0.5,), [-0.5, 0.5], [0, 0]),
    "softshrink": ((0.5,), [-0.5, 0.5], [0, 0]),
    "threshold": ((1.0, 5.0), [1], [0]),
    "softplus": ((2.0, 4.0), [2], [1 / (1 + np.exp(-4))]),
    "softsign": ((), [0], [1]),
    "logsigmoid": ((), [0], [0.5]),
}
# The values and the slopes at -inf and inf.
LIMITS = {
    "relu6": ([0, 6], [0, 0]),
    "leaky_relu": ([-INF, INF], [0.01, 1]),
    "elu": ([-1, INF], [0, 1]),
    "celu": ([-1, INF], [0, 1]),
    "selu": ([-SELU_SCALE * SELU_ALPHA, INF], [0, SELU_SCALE]),
    "hardtanh": ([-1, 1], [0, 0]),
    "hardsigmoid": ([0, 1], [0, 0]),
    "hardswish": ([0, INF], [0, 1]),
    "hardshrink": ([-INF, INF], [1, 1]),
    "softshrink": ([-INF, INF], [1, 1]),
    "softsign": ([-1, 1], [0, 0]),
    "logsigmoid": ([-INF, 0], [1, 0]),
    "tanhshrink": ([-INF, INF], [1, 1]),
    "mish": ([0, INF], [0, 1]),
}
SMOOTH = {
    "logsigmoid": lambda x: -mpmath.log1p(mpmath.exp(-x)),
    "tanhshrink": lambda x: x - mpmath.tanh(x),
    "mish": lambda x: x * mpmath.tanh(mpmath.log1p(mpmath.exp(x))),
}
POINTS = [0, *(sign * size for size in (2**-14, 2**-4, 0.5, 1.9375, 2, 3, 9, 20, 40) for sign in (1, -1))]


@pytest.mark.parametrize("name", KINKS)
def test_gradients_at_kinks(name, cpu_path):
    parameters, x, want = KINKS[name]
    assert_close(gradient_of_sum(getattr(of, name))(tensor(x, "float32"), *parameters), want, "float32")


@pytest.mark.peers
@pytest.mark.parametrize("name", KINKS)
def test_pytorch_has_the_same_gradients_at_kinks(name):
    import torch

    parameters, x, want = KINKS[name]
    x = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    getattr(torch.nn.functional, name)(x, *parameters).sum().backward()
    np.testing.assert_allclose(x.grad, want, rtol=1e-12)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", LIMITS)
def test_limits_and_nan(name, dtype, cpu_path):
    function = getattr(of, name)
    assert np.isnan(wide(function(tensor([NAN], dtype)))).all()
    for order, want in enumerate([*LIMITS[name], [0, 0]]):
        assert_close(function(tensor([-INF, INF], dtype)), want, dtype, 2, 0, [order])
        function = gradient_of_sum(function)


@functools.cache
def derivatives(name):
    with mpmath.workdps(80):
        return np.array([[float(d) for d in mpmath.diffs(SMOOTH[name], x, 2)] for x in POINTS]).T


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", SMOOTH)
def test_smooth_activations_keep_their_digits(name, dtype, cpu_path):
    function, x = getattr(of, name), tensor(POINTS, dtype)
    for order, want in enumerate(derivatives(name)):
        floor = max(1e-60, float(limits(dtype).smallest_normal)) + (order == 2) * (np.abs(POINTS) < 3)
        assert_close(function(x), want, dtype, 16 if order else 4, floor, [POINTS, order])
        function = gradient_of_sum(function)


@pytest.mark.parametrize("name", ["softplus", "leaky_relu", "elu", "celu", "softshrink"])
def test_a_parameter_may_be_a_tensor_and_gets_a_gradient(name):
    function, x, step = getattr(of, name), of.linspace(-3.0, 3.0, 8, dtype=of.float64), 1e-6
    want = (wide(function(x, 0.7 + step)) - wide(function(x, 0.7 - step))) / (2 * step)
    got = gradient_of_sum(function, 1)(x, of.full((8,), 0.7, dtype=of.float64))
    np.testing.assert_allclose(got, want.astype(float), atol=1e-8)


def test_a_half_type_does_not_round_a_parameter():
    x = tensor([-60000], "float16")
    assert_close(of.leaky_relu(x, 1e-8), wide(x) * 1e-8, "float16")


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("softplus", [0], "beta must not be 0"),
        ("celu", [0.0], "alpha must not be 0"),
        ("hardtanh", [2, 1], "min_val must not be over max_val, got 2 and 1"),
        ("softshrink", [-0.5], "lambd must not be negative, got -0.5"),
    ],
)
def test_a_parameter_out_of_range_is_refused(name, parameters, message):
    with pytest.raises(ValueError, match=f"^{name}: {message}"):
        getattr(of, name)(of.ones(3), *parameters)


def test_each_activation_and_its_gradient_is_one_kernel():
    x = of.ones((4, 6, 38))
    calls = [(name, ()) for name in [*LIMITS, "softplus", "glu"]]
    for name, parameters in [*calls, ("threshold", (0.5, 2.0)), ("prelu", (of.ones(6),))]:
        assert len(of.explain(getattr(of, name), x, *parameters).kernels) == 1, name
        assert len(of.explain(gradient_of_sum(getattr(of, name)), x, *parameters).kernels) == 1, name


@pytest.mark.parametrize(
    ("name", "wrong", "rule"),
    [("softplus", 0.0, "beta"), ("celu", 0.0, "alpha"), ("hardtanh", 2.0, "min_val"), ("softshrink", -1.0, "lambd")],
)
def test_a_compiled_call_checks_the_range_of_a_parameter(name, wrong, rule):
    function = of.compile(getattr(of, name))
    function(of.ones(2), 0.5)
    with pytest.raises(ValueError, match=f"{name}: {rule} must"):
        function(of.ones(2), wrong)
