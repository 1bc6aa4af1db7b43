"""A cast rounds once, and is never dropped."""

import itertools

import numpy as np
import pytest
from checking import (
    DTYPES,
    FLOATS,
    HALVES,
    INTEGERS,
    WIDE,
    array,
    assert_exact,
    both_ways,
    limits,
    spacing,
    special_values,
    wide,
)

import onefold as of

pytestmark = pytest.mark.usefixtures("cpu_path")


def near_ties(source, target):
    """Values of `source` on and right beside the midpoints of neighbours in `target`, at every magnitude."""
    info, rng = limits(target), np.random.default_rng(0)
    exponents = np.unique(np.linspace(info.minexp - info.nmant, info.maxexp - 1, 40).astype(int))
    exponents = np.concatenate([exponents, [info.minexp - 1, info.minexp]]) if source in FLOATS else np.arange(64)
    lower = wide(array(np.ldexp(rng.uniform(1, 2, (4, len(exponents))), exponents).ravel(), target))
    lower = np.append(lower[np.isfinite(lower)], [0, float(info.max)])
    ties = lower + spacing(lower, target) / 2
    step = spacing(ties, source) if source in FLOATS else 1
    values = np.concatenate([ties - step, ties, ties + step])
    values = np.concatenate([values, -values])
    if source in INTEGERS:
        values = values[(values >= limits(source).min) & (values <= limits(source).max)]
    return array(values, source)


def near_ends(source, target):
    ends = np.array([limits(target).min, limits(target).max, 2**31, 2**32, 2**63, 0], WIDE)
    steps = [0, 0.5, 0.99, 1, spacing(ends, source), spacing(ends, source) / 2]
    return array(np.concatenate([ends + sign * step for step in steps for sign in (-1, 1)]), source)


def samples(source, target):
    values = special_values(source)
    if target in FLOATS and source != "bool":
        return np.concatenate([values, near_ties(source, target)])
    if target in INTEGERS and source in FLOATS:
        return np.concatenate([values, near_ends(source, target)])
    return np.resize(values, 37)


def converted(x, target):
    if target in FLOATS:
        return array(x, target)
    if target == "bool":
        return x != 0
    if x.dtype.name not in FLOATS:
        return x.astype(target)
    saturated = np.clip(np.nan_to_num(wide(x)), limits(target).min, limits(target).max)
    return np.array([int(value) for value in saturated], target)


@pytest.mark.parametrize("source", DTYPES)
def test_every_pair_of_dtypes(source):
    for target in DTYPES:
        x = samples(source, target)
        assert_exact(of.astype(of.asarray(x), getattr(of, target)), converted(x, target), target, [x])


@pytest.mark.parametrize("source", ["float64", "float32", "int64", "uint64", "int32"])
@pytest.mark.parametrize("target", [*HALVES, "float32"])
def test_every_way_to_convert_rounds_once(source, target):
    x, dtype = samples(source, target), getattr(of, target)
    want = converted(x, target)
    assigned = of.empty(x.shape, dtype)
    assigned[...] = of.asarray(x)
    results = [
        assigned,
        of.asarray(x, dtype),
        of.asarray(x.tolist(), dtype),
        of.copy(of.asarray(x), out=of.empty(x.shape, dtype)),
        of.full(x.shape, of.asarray(x), dtype),
    ]
    for result in results:
        assert_exact(result, want, target, [x])
    for at in range(0, len(x), 23):
        for result in both_ways(of.full, (), x[at].item(), dtype):
            assert_exact(result, want[at], target, [x[at]])


@pytest.mark.parametrize("dtype", HALVES)
def test_every_half_value_widens_exactly_and_returns(dtype):
    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    for wider in ("float32", "float64"):
        result = of.astype(of.asarray(x), getattr(of, wider))
        assert_exact(result, x.astype(wider), wider)
        assert_exact(of.astype(result, getattr(of, dtype)), x, dtype)


def test_a_nan_with_any_payload_stays_nan():
    single = np.array([0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF, 0xFF800001, 0x7F808000] * 7, np.uint32).view(np.float32)
    double = np.array([0x7FF0000000000001, 2**63 - 1, 2**64 - 1] * 7, np.uint64).view(np.float64)
    for x, target in itertools.product([single, double], FLOATS):
        assert_exact(of.astype(of.asarray(x), getattr(of, target)), np.full(x.shape, np.nan), target)


@pytest.mark.parametrize("source", ["float64", "float32", "float16", "int64"])
def test_a_cast_there_and_back_is_kept(source):
    for between in DTYPES:
        x = samples(source, between)
        there_and_back = lambda x, between=between: of.astype(of.astype(x, getattr(of, between)), x.dtype)
        for transform in (of.compile, of.composite):
            assert_exact(
                transform(there_and_back)(of.asarray(x)), converted(converted(x, between), source), source, [x]
            )


def test_any_nonzero_byte_of_a_borrowed_bool_is_true():
    raw = np.resize(np.array([0, 1, 2, 128, 255], np.uint8), 131)
    x, truth = of.asarray(raw.view(bool)), raw != 0
    for dtype in DTYPES[1:]:
        assert_exact(of.astype(x, getattr(of, dtype)), truth, dtype)
    for result in (x == of.asarray(truth), x ^ ~x, of.where(x, x & True, True), x[of.arange(131)] == x):
        assert_exact(result, np.ones(131), "bool")
    assert_exact(of.sum(x), truth.sum(), "int64")
    assert_exact(of.argmax(x), 1, "int64")
