"""Integer operators are exact, wrap, and never trap. The references are Python's integers."""

import itertools
import math
import operator

import numpy as np
import pytest
from checking import (
    INTEGERS,
    SIGNED,
    all_pairs,
    array,
    assert_close,
    assert_exact,
    both_ways,
    limits,
    special_values,
    tensor,
    wide,
)

import onefold as of

pytestmark = [pytest.mark.usefixtures("cpu_path"), pytest.mark.parametrize("dtype", INTEGERS)]

BINARY = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "maximum": max,
    "minimum": min,
    "pow": lambda a, b: pow(a, b, 2**64),
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "bitwise_left_shift": lambda a, b: a << b if 0 <= b < 64 else 0,
    "bitwise_right_shift": lambda a, b: a >> (b if 0 <= b < 64 else 64),
}
UNARY = {
    "negative": operator.neg,
    "abs": abs,
    "square": lambda a: a * a,
    "sign": lambda a: (a > 0) - (a < 0),
    "relu": lambda a: max(a, 0),
    "bitwise_invert": operator.invert,
    **dict.fromkeys(["floor", "ceil", "trunc", "round", "positive"], int),
}


def wrapped(values, dtype):
    return np.array(np.asarray(values, object) % 2**64, np.uint64).astype(dtype)


def right_operands(name, dtype):
    values = special_values(dtype)
    if "shift" in name:
        return np.concatenate([values, array([8, 15, 16, 31, 32, 33, 63, 64, 65], dtype)])
    return (
        values[values >= 0]
        if name == "pow"
        else values[values != 0]
        if name in ("floor_divide", "remainder")
        else values
    )


@pytest.mark.parametrize("name", BINARY)
def test_binary_operators(name, dtype):
    function, reference = getattr(of, name), np.frompyfunc(BINARY[name], 2, 1)
    left, right = special_values(dtype), right_operands(name, dtype)
    x, y = all_pairs(left, right)
    assert_exact(
        function(of.asarray(x), of.asarray(y)),
        wrapped(reference(x.astype(object), y.astype(object)), dtype),
        dtype,
        (x, y),
    )
    for number in right.tolist():
        assert_exact(
            function(of.asarray(left), number),
            wrapped(reference(left.astype(object), number), dtype),
            dtype,
            (left, number),
        )


@pytest.mark.parametrize("name", ["add", "multiply", "subtract", "bitwise_left_shift"])
def test_a_wrapped_value_stays_wrapped_in_the_next_operator_of_its_kernel(name, dtype):
    x, y = all_pairs(special_values(dtype), special_values(dtype))
    first = wrapped([BINARY[name](a, b) for a, b in zip(x.tolist(), y.tolist(), strict=True)], dtype)

    def chain(x, y):
        z = getattr(of, name)(x, y)
        return (
            z // 3,
            z >> 1,
            of.maximum(z, y),
            abs(z),
            -z % 5,
            z < y,
            of.astype(z, of.float64),
            of.astype(~z, of.int64),
        )

    wanted = (
        first // 3,
        first >> 1,
        np.maximum(first, y),
        abs(first),
        -first % 5,
        first < y,
        first.astype(float),
        (~first).astype(np.int64),
    )
    for result, want in zip(of.compile(chain)(of.asarray(x), of.asarray(y)), wanted, strict=True):
        assert_exact(result, want, want.dtype.name, (x, y))


def test_unary_operators(dtype):
    x = special_values(dtype)
    for name, reference in UNARY.items():
        assert_exact(getattr(of, name)(of.asarray(x)), wrapped(list(map(reference, x.tolist())), dtype), dtype, [x])


@pytest.mark.parametrize("name", ["floor_divide", "remainder"])
def test_division_by_zero_is_an_error_wherever_the_zero_is(name, dtype):
    function, x = getattr(of, name), tensor(np.full(131, 7), dtype)
    divisors = [tensor(np.arange(131) != at, dtype) for at in (0, 64, 130)]
    operands = [*((x, y) for y in [*divisors, 0, tensor(0, dtype)]), (7, divisors[2]), (x[0], divisors[1][None])]
    for (a, b), run in itertools.product(operands, [function, of.compile(function)]):
        with pytest.raises(ZeroDivisionError, match=f"^{name}: .*zero"):
            run(a, b)
    assert function(x[:0], tensor(0, dtype)).shape == (0,)
    assert_exact(function(x, divisors[2] + 1)[-1], BINARY[name](7, 1), dtype)


def test_a_failed_operator_in_place_loses_nothing(dtype):
    x = tensor(np.full(131, 7), dtype)
    with pytest.raises(ZeroDivisionError):
        x //= tensor([2] * 130 + [0], dtype)
    assert_exact(x, np.full(131, 7), dtype)


def test_true_division_follows_floats(dtype):
    x, y = all_pairs(special_values(dtype), special_values(dtype))
    assert_close(of.divide(of.asarray(x), of.asarray(y)), x.astype(float) / y.astype(float), "float32", 2, 0, (x, y))


def test_reductions(dtype):
    info, accumulated = limits(dtype), "int64" if dtype in SIGNED else "uint64"
    rows = array(
        [[end + step * (i % 3) for i in range(1, 132)] for end, step in [(info.max, -1), (info.min, 1)]], dtype
    )
    exact = rows.astype(object)
    for x, axis in [(of.asarray(rows), 1), (of.asarray(rows.T.copy()), 0)]:
        assert_exact(of.sum(x, axis), wrapped(exact.sum(1), accumulated), accumulated)
        assert_exact(of.sum(x, axis, dtype=x.dtype), wrapped(exact.sum(1), dtype), dtype)
        assert_exact(of.prod(x | 1, axis), wrapped([math.prod(row | 1) for row in exact], accumulated), accumulated)
        assert_exact(of.max(x, axis), exact.max(1), dtype)
        assert_exact(of.min(x, axis), exact.min(1), dtype)
        assert_exact(of.argmax(x, axis), rows.argmax(1), "int64")
        assert_exact(of.argmin(x, axis), rows.argmin(1), "int64")
        assert_close(of.mean(x, axis), (exact.sum(1) / 131).astype(float), "float32")
        assert_close(of.linalg.vector_norm(x, axis=axis), np.linalg.norm(wide(rows), axis=1), "float32")


def test_products_of_matrices(dtype):
    x = np.resize(special_values(dtype), (5, 37))
    want = wrapped(x.astype(object) @ x.T.astype(object), dtype)
    for result in both_ways(of.matmul, of.asarray(x), of.asarray(x.T)):
        assert_exact(result, want, dtype)
    assert_exact(of.vecdot(of.asarray(x), of.asarray(x)), want.diagonal(), dtype)


def test_clip_with_bounds_beyond_the_dtype(dtype):
    x = special_values(dtype)
    for low, high in [(-(2**63), 2**64 - 1), (-300, 300), (-1, 2**40 + 1), (1, 2**53 + 1)]:
        for result in both_ways(of.clip, of.asarray(x), low, high):
            assert_exact(result, [min(max(value, low), high) for value in x.tolist()], dtype)


def test_ranges_at_the_ends_of_the_dtype(dtype):
    low, high = limits(dtype).min, min(limits(dtype).max, 2**63 - 1)
    for bounds in [(high - 37, high, 1), (low + 37, low, -2), (low, high, high // 3), (0, 100, 7)]:
        assert_exact(of.arange(*bounds, dtype=getattr(of, dtype)), list(range(*bounds)), dtype)
