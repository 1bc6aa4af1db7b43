"""The one broadcasting path: the `axis` form, the plain form, Python's operators, in place, and gradients."""

import itertools
import operator

import numpy as np
import pytest
from checking import assert_close, assert_exact, both_ways, pull_back

import onefold as of

pytestmark = pytest.mark.usefixtures("cpu_path")

# Each with its partial derivatives.
ARITHMETIC = {
    "add": lambda x, y: (1, 1),
    "subtract": lambda x, y: (1, -1),
    "multiply": lambda x, y: (y, x),
    "divide": lambda x, y: (1 / y, -x / y**2),
    "floor_divide": lambda x, y: (0, 0),
    "remainder": lambda x, y: (1, -(x // y)),
    "maximum": lambda x, y: (np.heaviside(x - y, 0.5), np.heaviside(y - x, 0.5)),
    "minimum": lambda x, y: (np.heaviside(y - x, 0.5), np.heaviside(x - y, 0.5)),
    "pow": lambda x, y: (y * x ** (y - 1), x**y * np.log(x)),
}
COMPARES = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
PYTHON_NAMES = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "truediv",
    "floor_divide": "floordiv",
    "remainder": "mod",
    "pow": "pow",
    **dict(zip(COMPARES, ["eq", "ne", "lt", "le", "gt", "ge"], strict=True)),
}

# The shape of higher rank, the other, the axis, and the shape that the other acts as.
ALIGNMENTS = [
    ((2, 3, 4, 5), (3, 4), 1, (1, 3, 4, 1)),
    ((2, 3, 4, 5), (2, 1), 0, (2, 1, 1, 1)),
    ((2, 3, 4, 5), (4, 5), -1, (1, 1, 4, 5)),
    ((2, 3, 4), (3,), 1, (1, 3, 1)),
    ((3, 3, 3), (3,), 0, (3, 1, 1)),
    ((2, 1, 37), (3,), 1, (1, 3, 1)),  # both stretch
    ((2, 3, 4), (4, 1), 2, (1, 1, 4)),  # sizes of 1 may overhang
    ((2, 3), (1, 3), 0, (1, 3)),
    ((2, 3), (2, 3), 9, (2, 3)),  # equal shapes ignore the axis
    ((2, 3), (), 1, (1, 1)),
    ((1,), (), -1, (1,)),
    ((2, 0, 3), (1,), 1, (1, 1, 1)),
    ((2, 1, 3), (0,), 1, (1, 0, 1)),
]
MISALIGNMENTS = [
    ((2, 3, 4, 5), (3, 4), -1, ValueError, r"\[3, 4\]"),
    ((2, 3, 4, 5), (3, 4), 2, ValueError, r"\[3, 4\] at axis 2"),
    ((2, 3), (3, 1), 1, of.AxisError, "axis 1"),
    ((2, 3, 4), (3,), -2, of.AxisError, "-2"),
    ((2, 3, 4), (1,), 3, of.AxisError, "3"),
    ((2, 3, 4), (4, 2), 2, ValueError, r"\[4, 2\]"),
    ((2, 0), (3,), -1, ValueError, r"\[2, 0\]"),
]


def quarters(shape, seed):
    """Few distinct values, so that there are ties."""
    return np.asarray(np.random.default_rng(seed).integers(1, 9, shape) / 4)


def summed_to(x, shape):
    return x.sum(tuple(axis for axis, size in enumerate(shape) if size == 1))


@pytest.mark.parametrize("name", [*ARITHMETIC, *COMPARES])
def test_axis_aligns_whichever_operand_has_the_lower_rank(name):
    for (longer, shorter, axis, acts_as), order in itertools.product(ALIGNMENTS, [slice(None), slice(None, None, -1)]):
        operands = [quarters(longer, 0), quarters(shorter, 1)]
        aligned = [operands[0], operands[1].reshape(acts_as)][order]
        tensors = [of.asarray(x) for x in operands[order]]
        function = lambda x, y, axis=axis: getattr(of, name)(x, y, axis=axis)
        want = getattr(np, name)(*aligned)
        if name in COMPARES:
            assert_exact(function(*tensors), want, "bool")
            continue
        assert_close(function(*tensors), want, "float64")
        cotangent = quarters(want.shape, 2)
        gradients = pull_back(function, of.asarray(cotangent), *tensors)
        for gradient, x, slope in zip(gradients, aligned, ARITHMETIC[name](*aligned), strict=True):
            total, size = (summed_to(f(cotangent * slope), x.shape).reshape(gradient.shape) for f in (np.array, abs))
            assert_close(gradient, total, "float64", 16, size)
        assert [g.shape for g in gradients] == [x.shape for x in tensors]


@pytest.mark.parametrize("name", [*ARITHMETIC, *COMPARES])
def test_misaligned_shapes_are_refused(name):
    for longer, shorter, axis, error, words in MISALIGNMENTS:
        for shapes in [(longer, shorter), (shorter, longer)]:
            with pytest.raises(error, match=f"^{name}: .*{words}"):
                getattr(of, name)(*map(of.ones, shapes), axis=axis)


@pytest.mark.parametrize("name", PYTHON_NAMES)
def test_python_operators(name):
    symbol = getattr(operator, PYTHON_NAMES[name])
    x, y = quarters((3, 1, 37), 0), quarters((2, 1), 1)
    for left, right in [(x, y), (x, 1.5), (2, y)]:
        operands = [of.asarray(side) if isinstance(side, np.ndarray) else side for side in (left, right)]
        for result in both_ways(symbol, *operands):
            if name in COMPARES:
                assert_exact(result, symbol(left, right), "bool")
            else:
                assert_close(result, symbol(left, right), "float64")


@pytest.mark.parametrize("name", [name for name in PYTHON_NAMES if name in ARITHMETIC])
def test_in_place(name):
    symbol = getattr(operator, "i" + PYTHON_NAMES[name])
    for other in (lambda x: x[1], lambda x: x[:, 2:3], lambda x: x[0, 0], lambda x: x.T, lambda x: x[::-1], abs):
        memory = quarters((37, 37), 0)
        want = getattr(np, name)(memory, other(memory))
        x = of.asarray(memory)
        assert symbol(x, other(x)) is x
        assert_close(memory, want, "float64")

    row = of.full((3,), 2.0)
    with pytest.raises(ValueError, match=rf"^{name}: .*\[2, 3\].*\[3\]"):
        symbol(row, of.ones((2, 3)))
    counts = of.asarray([2, 2, 2])
    with pytest.raises(of.DTypeError, match=f"^{name}: .*float32.*int64"):
        symbol(counts, row)
    assert row.tolist() == counts.tolist() == [2, 2, 2]


def test_broadcast_shapes():
    for shapes in itertools.product([(), (0,), (1,), (3,), (2, 1), (1, 3), (2, 0, 1)], repeat=3):
        try:
            want = np.broadcast_shapes(*shapes)
        except ValueError:
            with pytest.raises(ValueError, match="^broadcast_shapes: "):
                of.broadcast_shapes(*shapes)
        else:
            assert of.broadcast_shapes(*shapes) == want
