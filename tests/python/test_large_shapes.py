"""Sizes at which work is split into chunks, tiled, shared among threads or streamed past the cache."""

import functools

import numpy as np
import pytest
from checking import assert_close, assert_exact, pull_back
from records import RECORDS
from records.record import Call, Operand, Values

import onefold as of

pytestmark = pytest.mark.usefixtures("cpu_path")

SHAPES_AND_AXES = [
    ((70_001,), 0),
    ((100_003,), 0),
    ((557_063,), 0),
    ((3, 33_001), 1),
    ((4096, 2), 0),
    ((20_001, 5), 0),
    ((301, 259), 0),
    ((5, 9001), 0),
    ((20_001, 3), 1),
    ((3, 4099, 7), 1),
]
# Each with its gradient, from x, the result and the incoming gradient.
total = functools.partial(np.sum, axis=-1, keepdims=True)
centered = lambda x: x - x.mean(-1, keepdims=True)
ALONG_AN_AXIS = {
    "mean": lambda x, y, g: g / x.shape[-1] + 0 * x,
    "std": lambda x, y, g: g * centered(x) / y / x.shape[-1],
    "max": lambda x, y, g: g * (x == y) / total(x == y),
    "argmin": None,
    "logsumexp": lambda x, y, g: g * np.exp(x - y),
    "softmax": lambda x, y, g: y * (g - total(g * y)),
    "log_softmax": lambda x, y, g: g - np.exp(y) * total(g),
    "p_norm": lambda x, y, g: g * np.sign(x) * np.abs(x / y) ** 1.5,
}


@functools.cache
def draw(shape, dtype, seed=0):
    return Values().draw(np.random.default_rng(seed), shape, dtype)


@pytest.mark.parametrize("name", ALONG_AN_AXIS)
def test_along_an_axis(name):
    record, options = RECORDS[name], {"porder": 2.5} if name == "p_norm" else {}
    for shape, axis in SHAPES_AND_AXES:
        function = functools.partial(record.function, axis=axis, **options)
        x = draw(shape, "float32")
        want = np.asarray(record.reference(x.astype(float), axis=axis, **options))
        record.check(function(of.asarray(x)), want, "float32")
        if slope := ALONG_AN_AXIS[name]:
            cotangent = draw(want.shape, "float32", 1)
            as_rows = lambda a, x=x, axis=axis: np.moveaxis(a, axis, -1) if a.ndim == x.ndim else a[..., None]
            by_x = np.moveaxis(slope(*(as_rows(a.astype(float)) for a in (x, want, cotangent))), -1, axis)
            (gradient,) = pull_back(function, of.asarray(cotangent), of.asarray(x))
            assert_close(gradient, by_x, "float32", 32, np.abs(by_x).max(), [str(shape)])


@pytest.mark.parametrize("shape", [(1, 100_003), (3, 33_001), (301, 259), (20_001, 5)], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_layer_norm_and_all_its_gradients(shape, dtype):
    inputs = [draw(shape, dtype), draw(shape[1:], dtype, 1), draw(shape[1:], dtype, 2)]
    cotangent = draw(shape, dtype, 3)
    x, weight, bias, g = (a.astype(float) for a in (*inputs, cotangent))
    factor = (x.var(1, keepdims=True) + 1e-5) ** -0.5
    rows = centered(x) * factor
    by_x = factor * (centered(g * weight) - rows * total(g * weight * rows) / shape[1])
    wanted = [rows * weight + bias, by_x, (g * rows).sum(0), g.sum(0)]

    def forward_and_backward(cotangent, *inputs):
        result, pullback = of.vjp(of.layer_norm, *inputs)
        return result, *pullback(cotangent)

    for function in (forward_and_backward, of.compile(forward_and_backward)):
        for result, want in zip(function(*map(of.asarray, [cotangent, *inputs])), wanted, strict=True):
            assert_close(result, want, dtype, 64, np.abs(want).max())


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(523, 261), (131, 1099)], ids=str)
def test_transposed_operands(shape, dtype):
    x, y = draw(shape, dtype), draw(shape[::-1], dtype, 1)
    assert_exact(of.copy(of.asarray(x).T), x.T, dtype)
    assert_exact(of.asarray(x) + of.asarray(y).T, x + y.T, dtype)
    out = np.empty_like(y)
    of.add(of.asarray(x), of.asarray(x), out=of.asarray(out).T)
    assert_exact(out.T, x + x, dtype)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_an_unaligned_output_larger_than_the_cache(dtype):
    columns = 4099
    rows = 2**26 // np.dtype(dtype).itemsize // columns
    memory = np.full(rows * columns + 2, 9, dtype)
    out = memory[1:-1].reshape(rows, columns)
    column, row = draw((rows, 1), dtype), draw((columns,), dtype, 1)
    of.add(of.asarray(column), of.asarray(row), out=of.asarray(out))
    assert np.array_equal(out, column + row)
    assert memory[0] == memory[-1] == 9


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64", "int32"])
def test_products_of_large_matrices(dtype):
    record, rng = RECORDS["matmul"], np.random.default_rng(0)
    for rows in (1, 3, 67):
        call = Call(Operand(rows, 301), Operand(301, 259))
        x, y = call.draw(rng, dtype)
        want = record.expected(call, [x, y], dtype)
        record.check(of.asarray(x) @ of.asarray(y), want, dtype)
        weight = of.asarray(y.T.copy())
        record.check(of.linear(of.asarray(x), weight), want, dtype)
        # A weight that changes in place must not be served from a packed copy.
        weight *= 2
        record.check(of.linear(of.asarray(x), weight), 2 * want, dtype)
