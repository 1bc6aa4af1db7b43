"""A function that reports success and gives wrong values is not used."""

import numpy as np
import pytest
from hosting import (
    DOES_NOTHING,
    FLIPS_A_BIT,
    IGNORES_STRIDES,
    LOSES_DIGITS,
    LOSES_NAN,
    OVERFLOWS,
    VENDORS,
    Mock,
    isolated,
)
from short_suite import short_on
from test_vendor_operators import draw, expect, fetched, rotated, softmax

import onefold as of


def copied(x):
    return of.asarray(x, copy=True)


@pytest.mark.parametrize("vendor", short_on(VENDORS, "ascend"))
@isolated
def test_a_copy_that_ignores_strides_gets_only_contiguous_tensors(vendor):
    mock, x = Mock(vendor), draw(4, 6)
    mock.answer("diopiCopyInp", IGNORES_STRIDES)
    for view in (lambda a: a.T, lambda a: a[:, ::2], lambda a: a[1:, :3], lambda a: a[::-1, ::2], lambda a: a[:, 1]):
        expect(mock, lambda a: copied(view(a)), [x], view(x))  # noqa: B023
        (entry,) = of.host_fallbacks()
        assert entry.reason.startswith("diopiCopyInp gave ")
    expect(mock, lambda a: copied(of.broadcast_to(a, (4, 6))), [x[0]], np.broadcast_to(x[0], (4, 6)))
    expect(mock, lambda a: of.concat([a, a], axis=1), [x], np.concatenate([x, x], 1))
    expect(mock, copied, [x], x, "diopiCopyInp")


def calls():
    """For each function of the mocks, a call that it does, with its arguments and its result."""
    x, y, w, positive = draw(3, 4), draw(1, 3, 4)[0], draw(4), np.abs(draw(3, 4)) + 0.5
    i, j, p, at = (x * 9).astype(np.int32), (y * 9).astype(np.int32), x > 1, np.array([[2, 0, 1, 2]])
    cos, sin, summed = draw(3, 2), draw(1, 3, 2)[0], x.copy()
    np.add.at(summed, (at[0], range(4)), w)
    unary = {
        "Abs": "abs",
        "Neg": "negative",
        "Floor": "floor",
        "Exp": "exp",
        "Sin": "sin",
        "Cos": "cos",
        "Tanh": "tanh",
    }
    binary = {"Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide", "Maximum": "maximum"}
    binary |= {"Minimum": "minimum", "Eq": "equal", "Ne": "not_equal", "Lt": "less", "Le": "less_equal"}
    binary |= {"Gt": "greater", "Ge": "greater_equal"}
    bitwise = {"BitwiseAnd": "bitwise_and", "BitwiseOr": "bitwise_or", "BitwiseNot": "bitwise_xor"}
    for names, arrays in (
        (unary, [x]),
        (binary, [x, y]),
        (bitwise, [i, j]),
        ({"Sqrt": "sqrt", "Log": "log"}, [positive]),
        ({"PowTensor": "pow"}, [positive, y]),
        ({"Where": "where"}, [p, x, y]),
        ({"Bmm": "matmul"}, [x, y.T.copy()]),
    ):
        for function, name in names.items():
            yield function, getattr(of, name), arrays, getattr(np, name)(*arrays)
    for function, array in (("Sum", x), ("Prod", i), ("Max", x), ("Min", x), ("Any", p), ("All", p)):
        name = function.lower()
        yield function, lambda a, name=name: getattr(of, name)(a, axis=0), [array], getattr(np, name)(array, axis=0)
    yield "CopyInp", lambda a: copied(a.T), [x], x.T
    yield "Flip", lambda a: copied(a[::-1]), [x], x[::-1]
    yield "Fill", lambda a: of.full_like(a, 3), [x], np.full_like(x, 3)
    yield "Arange", lambda a: of.arange(5, device=a.device), [x], np.arange(5)
    yield "Cumsum", lambda a: of.cumulative_sum(a, axis=1), [x], x.cumsum(1)
    yield "Sort", of.argsort, [x], x.argsort()
    yield "Gather", lambda a, b: of.take_along_axis(a, b, axis=0), [x, at], np.take_along_axis(x, at, 0)
    yield "ScatterInp", lambda a, b, c: of.scatter_add(a, 0, b, c), [x, at, w[None]], summed
    yield "Erf", of.erf, [np.float32([0, 1, 9])], np.float32([0, 0.8427008, 1])
    yield "Relu", of.relu, [x], x.clip(0)
    yield "Sigmoid", of.sigmoid, [x], 1 / (1 + np.exp(-x))
    yield "Silu", of.silu, [x], x / (1 + np.exp(-x))
    yield "Softmax", of.softmax, [x], softmax(x)
    yield "LogSoftmax", of.log_softmax, [x], np.log(softmax(x))
    yield "Norm", lambda a: of.linalg.vector_norm(a, axis=0), [x], np.linalg.vector_norm(x, axis=0)
    yield "RotaryEmbedding", of.rotary_embedding, [x, cos, sin], rotated(x, cos, sin)
    yield "Linear", of.linear, [x, y, x[:, 0].copy()], x @ y.T + x[:, 0]
    yield "RMSNorm", lambda a, b: of.rms_norm(a, b, 1), [x, w], x / np.sqrt((x * x).mean(1, keepdims=True) + 1) * w
    layers = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1) * w
    yield "LayerNorm", lambda a, b: of.layer_norm(a, b, None, 1), [x, w], layers


def is_used(mock, function, work, arrays, want):
    """Whether the function runs beyond its trials. The result is right either way."""
    expect(mock, work, arrays, want)
    before = mock.calls(function)
    work(*(mock.put(x) for x in arrays))
    return mock.calls(function) > before


@isolated
def test_every_function_that_is_right_is_used():
    mock = Mock("ascend")
    assert [name for name, *call in calls() if not is_used(mock, f"diopi{name}", *call)] == []


@pytest.mark.parametrize("fault", short_on([DOES_NOTHING, FLIPS_A_BIT], FLIPS_A_BIT))
@isolated
def test_no_function_that_is_wrong_is_used(fault):
    mock = Mock("ascend")
    for name in ["Addmm", *(name for name, *_ in calls() if name != "CopyInp")]:
        mock.answer(f"diopi{name}", fault)
    # A flip is between two copies, so those go wrong last.
    used = [name for name, *call in calls() if name != "CopyInp" and is_used(mock, f"diopi{name}", *call)]
    assert used == []
    mock.answer("diopiCopyInp", fault)
    x = draw(2, 3, 4).astype(np.float16)
    assert not is_used(mock, "diopiCopyInp", lambda a: copied(a[..., ::2]), [x], x[..., ::2])
    assert not is_used(mock, "diopiCopyInp", lambda a: of.astype(a, of.float32), [x], x.astype(np.float32))


@isolated
def test_a_function_that_loses_range_digits_or_nan_is_not_used():
    mock, large = Mock("ascend"), np.float32([3e25, 4e25])
    mock.answer("diopiNorm", OVERFLOWS)
    assert not is_used(mock, "diopiNorm", of.linalg.vector_norm, [large], np.array(5e25, np.float32))
    mock.answer("diopiBmm", LOSES_DIGITS)
    assert not is_used(mock, "diopiBmm", of.matmul, [draw(3, 3)] * 2, draw(3, 3) @ draw(3, 3))
    mock.answer("diopiRelu", LOSES_NAN)
    assert not is_used(mock, "diopiRelu", of.relu, [np.float32([-1, np.nan])], np.float32([0, np.nan]))
    mock.answer("diopiExp", LOSES_NAN)
    assert np.isnan(fetched(of.exp(mock.put(np.array(np.nan, np.float32)))))


@isolated
def test_strict_mode_names_the_wrong_value():
    mock = Mock("xpu")
    mock.answer("diopiAddmm", FLIPS_A_BIT)
    of.set_strict_mode(True)
    x = mock.put(draw(3, 3))
    with pytest.raises(RuntimeError, match=r"diopiAddmm gave \S+ in a trial, where \S+ is right"):
        x @ x
