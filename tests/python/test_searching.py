"""The CPU's routines for argmax, nonzero, isin and the unique functions, against NumPy."""

import numpy as np
import pytest
from checking import DTYPES, FLOATS
from orderings import bits, exact, fetched_bits, generator, random_elements, random_view

import onefold as of


def assert_finds_extremes(x, tensor, axis):
    for name in ("argmax", "argmin"):
        assert np.array_equal(getattr(of, name)(tensor, axis), getattr(np, name)(exact(x), axis)), (name, x.shape, axis)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_first_extreme_or_nan(dtype, cpu_path):
    rng = generator(dtype, cpu_path)
    for shape in [(7, 128), (3, 2, 131), (40, 517), (5, 4100), (70_001,)] * 2:
        x = random_elements(rng, shape, dtype)
        if dtype in FLOATS and rng.integers(3):
            x = np.where(np.isnan(exact(x)) & (rng.random(shape) < 0.999), x.dtype.type(0), x)
        assert_finds_extremes(x, of.asarray(x), -1)
    assert_finds_extremes(*random_view(rng, (6, 200), dtype), None)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "float32", "float64"])
def test_a_lone_extreme_in_every_place(dtype, cpu_path):
    places = np.r_[:70, 500:530, 1015:1035, 2040:2060, 4030:4165, 8060:8070]
    x = (places[:, None] == np.arange(8070)).astype(dtype)
    for rows in (x, x == 0) + ((np.where(x, np.nan, x),) if dtype in FLOATS else ()):
        assert_finds_extremes(rows.astype(dtype), of.asarray(rows.astype(dtype)), 1)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float32"])
def test_only_a_plain_argmax_of_dense_rows_takes_the_routine(dtype):
    x = of.ones((200, 200), getattr(of, dtype))

    def schedules(function):
        return [kernel.schedule for kernel in of.explain(function, x).kernels]

    assert schedules(lambda a: of.argmax(a, 1)) == schedules(of.argmin) == ["extreme"]
    assert "extreme" not in schedules(lambda a: of.argmax(a, 0))
    assert "extreme" not in schedules(lambda a: of.argmax(a * 2, 1))
    assert "extreme" not in schedules(lambda a: (of.argmax(a, 1), of.max(a, 1)))


@pytest.mark.parametrize("count", [1, 3])
def test_threads_share_a_long_search(count, set_threads):
    set_threads(count)
    rng = generator(count)
    for dtype in ("bool", "uint8", "float32"):
        x = np.zeros(1_000_003, dtype)
        x[rng.integers(400_000, len(x), 5)] = 1
        assert_finds_extremes(x, of.asarray(x), 0)
    for share in (0, 0.001, 0.5, 1):
        mask = rng.random(200_003) < share
        want = np.flatnonzero(mask)
        assert np.array_equal(of.nonzero(of.asarray(mask))[0], want)
        for size in (len(want) // 2, len(want) + 70):
            assert np.array_equal(of.nonzero(of.asarray(mask), size=size)[0], np.r_[want, [-1] * 70][:size])
    x = rng.integers(-999, 999, 200_003)
    assert np.array_equal(of.isin(of.asarray(x), of.asarray(x[:99])), np.isin(x, x[:99]))


def test_any_byte_but_zero_is_true(cpu_path):
    raw = generator().choice(np.array([0, 1, 2, 128, 255], np.uint8), (9, 300))
    x, truth = of.asarray(raw.view(bool)), raw != 0
    assert_finds_extremes(truth, x, 1)
    assert np.array_equal(of.argsort(x), np.argsort(truth, stable=True))
    assert np.array_equal(of.nonzero(x), np.nonzero(truth))
    assert of.unique_counts(x).counts.tolist() == [(~truth).sum(), truth.sum()]


@pytest.mark.parametrize("dtype", DTYPES)
def test_sets_of_random_views(dtype):
    rng = generator(dtype)
    for shape in [(1,), (64,), (1500,), (31, 47)] * 2:
        (x, tensor), (members, among) = random_view(rng, shape, dtype), random_view(rng, (70,), dtype)
        line = x.reshape(-1)
        assert np.array_equal(of.isin(tensor, among), np.isin(exact(x), exact(members)))
        assert np.array_equal(of.isin(among, tensor), np.isin(exact(members), exact(x)))
        assert np.array_equal(of.isin(tensor, tensor), exact(x) == exact(x))
        assert np.array_equal(of.nonzero(tensor), np.nonzero(exact(x)))
        _, *want = np.unique(exact(x), True, True, True, equal_nan=False)
        values, *rest = of.unique_all(tensor)
        assert all(map(np.array_equal, rest, want))
        assert np.array_equal(of.unique_counts(tensor).counts, want[2])
        for got in (values, of.unique_values(tensor)):
            assert np.array_equal(fetched_bits(got), bits(line[want[0]]))


@pytest.mark.parametrize("shape", [(256,), (3, 517), (2, 3, 300), (4 * 65536 + 1,), (2, 7 * 65536)])
def test_any_and_all_find_the_one_element_that_decides(shape, cpu_path):
    length = shape[-1]
    assert [kernel.schedule for kernel in of.explain(of.any, of.zeros(shape, dtype=of.bool)).kernels] == ["search"]
    for place in [None, *{0, 1, 65535 % length, 65536 % length, length // 2, length - 1}]:
        for name, usual, rare in [("any", 0, 2), ("all", 2, 0)]:
            raw = np.full((*shape[:-1], length + 1), usual, np.uint8)
            raw[..., -1] = rare  # just past each row
            if place is not None:
                raw.reshape(-1, length + 1)[-1, place] = rare
            x = of.asarray(raw.view(bool))[..., :-1]
            for axis in (-1, None):
                expected = getattr(np, name)(raw[..., :-1] != 0, axis=axis)
                np.testing.assert_array_equal(np.asarray(getattr(of, name)(x, axis=axis)).view(np.uint8), expected)
