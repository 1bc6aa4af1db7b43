"""NumPy's arrays and scalars on the left of a tensor, and its functions on tensors."""

import operator

import numpy as np
import pytest

import onefold as of

NAMES = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor", "lshift", "rshift"]


def operands(name):
    dtype = "float32" if name == "truediv" else "int32"
    return np.array([[7, 12], [9, 30]], dtype), np.array([[1, 2], [4, 3]], dtype)


def test_an_update_in_a_loop_reaches_the_arrays():
    params = [np.ones(2, np.float32)]
    for p in params:
        p -= of.ones(2) * 0.5
    assert params[0].tolist() == [0.5, 0.5]


@pytest.mark.parametrize("name", NAMES)
def test_an_operator_in_place_writes_to_the_array(name):
    update = getattr(operator, f"__i{name}__")
    left, right = operands(name)
    want = update(left.copy(), right)
    assert update(left, of.asarray(right)) is left
    np.testing.assert_array_equal(left, want, strict=True)


def test_an_update_that_cannot_be_made_is_an_error():
    counts = np.ones(2, np.int64)
    with pytest.raises(TypeError, match="cast"):
        counts += of.ones(2)
    with pytest.raises(RuntimeError, match="data cannot be read"):
        of.compile(lambda x: operator.iadd(np.zeros(2), x))(of.ones(2))
    assert counts.tolist() == [1, 1]


@pytest.mark.parametrize("name", [*NAMES, "eq", "ne", "lt", "le", "gt", "ge"])
def test_other_operators_give_a_tensor(name):
    apply = getattr(operator, f"__{name}__")
    left, right = operands(name)
    for first in [left, left % 5 + 1] + [left[0, 0], left[0, 0, ...]] * (name != "matmul"):
        got = apply(first, of.asarray(right))
        assert type(got) is of.Tensor
        np.testing.assert_array_equal(np.asarray(got), apply(first, right), strict=True)


def test_divmod_gives_tensors():
    assert [x.tolist() for x in divmod(np.array([7]), of.asarray([2]))] == [[3], [1]]


def test_a_float64_scalar_on_the_left_is_a_number_and_an_array_is_not():
    x = of.asarray([0.1])
    assert ((np.float64(2) * x).dtype, (np.array(2.0) * x).dtype) == (of.float32, of.float64)
    assert ((np.float64(0.1) == x).item(), (np.array([0.1]) == x).item()) == (True, False)


def test_numpys_functions_give_arrays():
    x, out = of.asarray([1.0, 4.0]), np.zeros(2)
    for got, want in [
        (np.sqrt(x), [1, 2]),
        (np.add(x, x), [2, 8]),
        (np.add.accumulate(x), [1, 5]),
        (np.concatenate([x, x]), [1, 4, 1, 4]),
        (np.negative(x, out=out, where=x > 2), [0, -4]),
    ]:
        assert (type(got), got.tolist()) == (np.ndarray, want)
    assert np.add(np.ma.array([1, 2], mask=[0, 1]), x).tolist() == [2, None]
    assert np.array_equal(x, a2=x) and np.mean(x) == 2.5
    with pytest.raises(TypeError, match="out must be an array"):
        np.sqrt(out, out=x)
