"""Every integer width in generated code: packed lanes, wide lanes and tails, against Python's own integers."""

import operator

import numpy as np
import pytest

import onefold as of

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
LENGTH = 4 * 64 + 64 + 16 + 7  # reaches each loop of a row, on each path


def samples(dtype, seed, length=LENGTH):
    """Of every magnitude, and with the ends of the range."""
    rng, info = np.random.default_rng(seed), np.iinfo(dtype)
    values = rng.integers(info.min, info.max, length, dtype, endpoint=True)
    values >>= rng.integers(0, info.bits, length).astype(dtype) * (rng.random(length) < 0.6)
    edges = np.array([info.min, info.min + 1, info.max, info.max - 1, 0, 1, 2, -1 if info.min else 3], dtype)
    return np.where(rng.random(length) < 0.25, rng.choice(edges, length), values)


def wrapped(values, dtype):
    return np.array([int(value) % 2**64 for value in values], np.uint64).astype(dtype)


def assert_same(got, wanted):
    np.testing.assert_array_equal(np.asarray(got), wanted, strict=True)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_arithmetic_and_comparisons(cpu_path, dtype):
    a, b = samples(dtype, 1), samples(dtype, 2)
    x, y = of.asarray(a), of.asarray(b)
    names = "add subtract multiply minimum maximum bitwise_and bitwise_or bitwise_xor equal not_equal less less_equal"
    for name in names.split():
        assert_same(getattr(of, name)(x, y), getattr(np, name)(a, b))
        assert_same(getattr(of, name)(x, 100), getattr(np, name)(a, a.dtype.type(100)))
    for name in ["negative", "abs", "bitwise_invert", "sign", "square"]:
        assert_same(getattr(of, name)(x), getattr(np, name)(a))
    assert_same(of.where(x < y, x, 7), np.where(a < b, a, a.dtype.type(7)))
    counts = (np.arange(LENGTH) % (a.itemsize * 8 + 3)).astype(dtype)
    assert_same(x << of.asarray(counts), a << counts)
    assert_same(x >> of.asarray(counts), a >> counts)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_division_is_exact(cpu_path, dtype):
    a, b = samples(dtype, 3, 4000), samples(dtype, 4, 4000)
    b[b == 0] = 7
    # Whole quotients and their neighbours are where an estimate would slip.
    a[::2] = a[::2] // b[::2] * b[::2] + (np.arange(2000) % 3 - 1).astype(dtype)
    for divide in operator.floordiv, operator.mod:
        assert_same(divide(of.asarray(a), of.asarray(b)), wrapped(map(divide, a.tolist(), b.tolist()), dtype))
        for divisor in b[:12].tolist():
            got = divide(of.asarray(a), of.asarray(np.array(divisor, dtype)))
            assert_same(got, wrapped((divide(value, divisor) for value in a.tolist()), dtype))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_every_pair_of_bytes(cpu_path, dtype):
    a = np.arange(256).astype(dtype)
    b = a[a != 0, None]
    for function in operator.floordiv, operator.mod, operator.mul, operator.lt, operator.le:
        assert_same(function(of.asarray(a), of.asarray(b)), function(a, b))


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS])
@pytest.mark.parametrize("axis", [0, 1])
def test_reductions(cpu_path, dtype, axis):
    # Each row has its one unusual element in another place.
    usual, unusual = (False, True) if dtype == "bool" else (5, np.iinfo(dtype).min or np.iinfo(dtype).max)
    lone = np.where(np.eye(LENGTH, dtype=bool), np.array(unusual, dtype), np.array(usual, dtype))
    mixed = samples("uint8" if dtype == "bool" else dtype, 5, 3 * LENGTH).astype(dtype).reshape(3, LENGTH)
    for a in lone, ~lone, mixed:
        for name in ["max", "min", "sum", "any", "all", "count_nonzero"]:
            assert_same(getattr(of, name)(of.asarray(a), axis=axis), getattr(np, name)(a, axis=axis))


def test_a_borrowed_bool_may_hold_any_byte(cpu_path):
    raw = samples("uint8", 6)
    x, truth = of.from_dlpack(raw.view(bool)), raw != 0
    assert_same(np.asarray(of.logical_not(x)).view(np.uint8), (~truth).view(np.uint8))
    assert_same(of.sum(x), truth.sum())
    for dtype in "int16", "float16":
        values = np.arange(LENGTH).astype(dtype)
        assert_same(of.where(x, of.asarray(values), of.asarray(-values)), np.where(truth, values, -values))


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("real", ["float16", "float32", "float64"])
def test_casts_to_and_from_floats(cpu_path, dtype, real):
    a, info = samples(dtype, 7), np.iinfo(dtype)
    if info.bits == 64:
        a[:6] = [2**60 + 2**36 + step for step in (-1, 0, 1)] + [2**54 + 2**30 + step for step in (-1, 0, 1)]  # ties
        a[6:12] = -a[:6]
    assert_same(of.astype(of.asarray(a), getattr(of, real)), a.astype(np.longdouble).astype(real))
    near = a.astype(real)
    floats = np.concatenate([near, near * 0.75, -near, np.nextafter(near, 0), [np.nan, np.inf, -np.inf]], dtype=real)
    wanted = [0 if np.isnan(value) else int(min(max(value, info.min), info.max)) for value in floats.tolist()]
    assert_same(of.astype(of.asarray(floats), getattr(of, dtype)), np.array(wanted, dtype))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_no_width_is_left_to_the_interpreter(cpu_path, dtype):
    x = of.asarray(samples(dtype, 8))
    (kernel,) = of.explain(lambda x: of.max(x * x // 3 >> 1), x).kernels
    assert kernel.path == cpu_path


@pytest.mark.parametrize("dtype", INTEGERS)
def test_powers_wrap(cpu_path, dtype):
    a, exponents = samples(dtype, 9), (np.arange(LENGTH) % 70).astype(dtype)
    exponents[-1] = np.iinfo(dtype).max
    wanted = wrapped((pow(x, n, 2**64) for x, n in zip(a.tolist(), exponents.tolist(), strict=True)), dtype)
    assert_same(of.asarray(a) ** of.asarray(exponents), wanted)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "float16"])
def test_rows_of_every_length_are_taken_whole(cpu_path, dtype):
    rows = np.array([4, 0, -1, 2])
    for length in [*range(1, 70, 3), LENGTH]:
        a = samples("uint8", length, 5 * length).astype(dtype).reshape(5, length)
        assert_same(of.take(of.asarray(a), of.asarray(rows), axis=0), a[rows])
