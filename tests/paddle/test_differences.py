"""The table of docs/paddle.md, in its order. If Paddle comes to agree in a case, its row must go."""

import math

import numpy as np
import paddle
import pytest
from comparing import tensor

import onefold.paddle as ours

INF, NAN = math.inf, math.nan


def gradient(fn, values):
    x = tensor(values, "float64", varies=True)
    fn(x).sum().backward()
    return x.grad


def ints(values):
    return tensor(values, "int32")


def norm(module, p):
    return lambda x: module.linalg.vector_norm(x, p)


SMALL = np.array([0.003, 0.004])

# Each call, and the right result: from the definition, Python's arithmetic or the Array API.
CASES = {
    "equal": (lambda m: m.equal(tensor([0.0]), tensor([1e-16])), np.array([False])),
    "not_equal": (lambda m: m.not_equal(tensor([1.0]), tensor([1 + 2**-52])), np.array([True])),
    "a fraction beside integers": (lambda m: m.equal(ints([1]), 1.5), np.array([False])),
    "a number out of range": (lambda m: m.equal(tensor([44], "uint8"), 300), np.array([False])),
    "a fractional divisor": (lambda m: m.remainder(ints([7]), 2.5), np.float32([2])),
    "a fractional exponent": (lambda m: m.pow(ints([4]), 0.5), np.float32([2])),
    "an integer divisor": (lambda m: m.floor_divide(ints([-7]), 2), np.int32([-4])),
    "0-D promotion": (lambda m: m.add(tensor([1], "float32"), tensor(0.1)), np.array([1.1])),
    "0-D compare": (lambda m: m.equal(ints([1]), tensor(2**32 + 1)), np.array([False])),
    "mixed dtypes": (lambda m: m.add(ints([1]), tensor([2])), np.int64([3])),
    "a number": (lambda m: m.less_than(tensor([1.0]), 1.5), np.array([True])),
    "a half type": (lambda m: norm(m, 2)(tensor([300, 400], "float16")), np.float16(500)),
    "complex order": (lambda m: m.less_than(tensor([1j]), tensor([1 + 0j])), TypeError),
    "a large power": (lambda m: m.pow(tensor([3]), tensor([39])), np.int64([3**39])),
    "a negative power": (lambda m: m.pow(ints([2]), ints([-1])), ValueError),
    "infinite floor_divide": (lambda m: m.floor_divide(tensor([INF, -1]), tensor([2, INF])), np.array([INF, -0.0])),
    "a remainder of 0": (lambda m: 1 / m.remainder(tensor([-4.0]), tensor([2.0])), np.array([INF])),
    "maximum of NaN": (lambda m: gradient(lambda x: m.maximum(x, tensor([1.0])), [NAN]), np.array([1.0])),
    "padding": (lambda m: m.diag(tensor([1]), 1, 2**24 + 1)[0, 0], np.int64(2**24 + 1)),
    "overflow": (lambda m: norm(m, 2)(tensor([3 * 2.0**70, 4 * 2.0**70], "float32")), np.float32(5 * 2.0**70)),
    "underflow": (lambda m: norm(m, 2)(tensor([3 * 2.0**-99, 4 * 2.0**-99], "float32")), np.float32(5 * 2.0**-99)),
    "the order's digits": (lambda m: norm(m, 2.1)(tensor([1.0, 2.0])), np.float64((1 + 2**2.1) ** (1 / 2.1))),
    "epsilon": (lambda m: gradient(norm(m, 6), SMALL), (SMALL / np.linalg.norm(SMALL, 6)) ** 5),
    "a zero element": (lambda m: gradient(norm(m, 0.5), [0, 4]), np.array([0.0, 1])),
    "a count": (lambda m: gradient(lambda x: m.linalg.vector_norm(x, 0, [0, 1]), [[4]]), np.array([[0.0]])),
    "ties": (lambda m: gradient(norm(m, INF), [3, -3, 1]), np.array([0.5, -0.5, 0])),
    "NaN": (lambda m: norm(m, INF)(tensor([1, NAN, 2])), np.float64(NAN)),
    "empty": (lambda m: norm(m, INF)(tensor([])), ValueError),
}


def gives(call, module, expected):
    try:
        found = call(module).numpy()
    except Exception as error:
        return isinstance(expected, type) and isinstance(error, expected)
    if isinstance(expected, type) or (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return False
    if found.dtype == "float64":
        return np.allclose(found, expected, 1e-13, 0, equal_nan=True)
    return np.array_equal(found, expected)


@pytest.mark.parametrize("name", CASES)
def test_onefold_is_right_where_paddle_differs(name):
    call, expected = CASES[name]
    assert gives(call, ours, expected)
    assert not gives(call, paddle, expected)


def test_what_would_end_the_process_in_paddle():
    smallest, minus_one = ints([-(2**31)]), ints([-1])
    assert (ours.floor_divide(smallest, minus_one).item(), ours.remainder(smallest, minus_one).item()) == (-(2**31), 0)
    with pytest.raises(ZeroDivisionError):
        ours.remainder(ints([7]), ints([[0]]))
    assert ours.add(paddle.ones([2, 3, 4]), paddle.ones([4, 1]), axis=2).shape == [2, 3, 4]
    for of_0d in (
        ours.p_norm,
        lambda x: ours.linalg.vector_norm(x, 3, -1),
        lambda x: ours.linalg.vector_norm(x, 1, [0]),
    ):
        assert (of_0d(tensor(-2.0)).item(), gradient(of_0d, -2).item()) == pytest.approx((2, -1))
