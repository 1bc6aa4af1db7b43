"""Sorting, searching, and running sums and products, on special values and long lines."""

import numpy as np
import pytest
from checking import DTYPES, FLOATS, array, assert_close, assert_exact, fetched, limits, special_values, wide
from records.ordering import argsort

import onefold as of


@pytest.mark.parametrize("dtype", DTYPES)
def test_special_values_sort_stably(dtype, device):
    x = np.random.default_rng(0).permutation(np.tile(special_values(dtype), 3))
    for descending in (False, True):
        order = argsort(x.astype(np.float64) if dtype in FLOATS else x, 0, descending)
        tensor = of.asarray(x, device=device)
        assert_exact(fetched(of.argsort(tensor, descending=descending), device), order, "int64")
        assert_exact(fetched(of.sort(tensor, descending=descending), device), x[order], dtype)


@pytest.mark.parametrize(("shape", "axis"), [((20_011,), 0), ((3, 2500), 1), ((2500, 3), 0)])
def test_long_lines(shape, axis, device):
    x = np.random.default_rng(0).integers(-999, 999, shape, np.int32)
    tensor = of.asarray(x, device=device)
    assert_exact(fetched(of.argsort(tensor, axis), device), np.argsort(x, axis, stable=True), "int64")
    assert_exact(fetched(of.cumulative_sum(tensor, axis), device), np.cumsum(x, axis), "int64")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_running_sums_and_their_gradients_do_not_drift(dtype, device):
    x = np.full(100_003, array(0.3, dtype))
    tensor, want = of.asarray(x, device=device), np.cumsum(wide(x))
    sums, pullback = of.vjp(of.cumulative_sum, tensor)
    assert_close(fetched(sums, device), want, dtype, ulps=1)
    assert_close(fetched(pullback(tensor)[0], device), want[::-1], dtype, ulps=1)


@pytest.mark.parametrize("dtype", FLOATS)
def test_running_sums_come_back_from_beyond_the_range(dtype, device):
    top = float(limits(dtype).max)
    x = of.asarray(array([top, top, -top, -top, np.inf, 1, -np.inf], dtype), device=device)
    assert_exact(fetched(of.cumulative_sum(x), device), [top, np.inf, top, 0, np.inf, np.inf, np.nan], dtype)


def test_a_dtype_converts_first_and_wraps():
    assert of.cumulative_sum(of.asarray([100.9, 100.9]), dtype=of.int8).tolist() == [100, -56]
    assert of.cumulative_sum(of.asarray(3), include_initial=True).tolist() == [0, 3]


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("largest", [True, False])
def test_topk_is_the_start_of_a_stable_sort(dtype, largest, device):
    rng = np.random.default_rng(0)
    x = rng.choice(special_values(dtype), (4, 1003))
    x[1] = rng.permutation(1003).astype(dtype)
    if dtype == "float32":
        x[2], x[3] = np.nan, 0
        x[2, [500, 900]], x[3, -1] = np.inf, 1 if largest else -1
    for k in (1, 5, 62, 63) if device == "cpu" else [5]:
        order = argsort(x, 1, largest)[:, :k]
        top = of.topk(of.asarray(x, device=device), k, largest=largest)
        assert_exact(fetched(top.indices, device), order, "int64")
        assert_exact(fetched(top.values, device), np.take_along_axis(x, order, 1), dtype)


def test_topk_stays_a_named_tuple_under_compile():
    assert of.compile(of.topk)(of.asarray([1, 3, 2]), 2).indices.tolist() == [1, 2]


@pytest.mark.parametrize(
    "factors",
    [
        [1e-300, 1e300, 1e300, 1e-300],
        [1e300, 1e300, 1e-300, 1e-300, 1e-300, 1e-300, 5e-324, 1e308, 1e308, 1e308],
        [0, 1e300, 1e300, -1e300, 1e300, np.inf, 1],
        [-0.0, *[2] * 2100],
        [2, -np.inf, 1e-300, 1e-300, np.nan, 1],
        [1.4] * 2000 + [1 / 1.4] * 4000 + [1.4] * 2000,
    ],
    ids=len,
)
def test_running_products_are_right_whenever_they_fit(factors, device):
    got = fetched(of.cumulative_prod(of.asarray(factors, dtype=of.float64, device=device)), device)
    want = np.cumprod(wide(factors))
    assert_close(got, want, "float64", ulps=len(factors))
    assert (np.signbit(got) == np.signbit(want))[want == 0].all()


@pytest.mark.parametrize("dtype", ["int8", "uint64", "bfloat16", "float32"])
def test_searching_agrees_with_sorting_on_special_values(dtype, cpu_path):
    queries = special_values(dtype)
    x = np.random.default_rng(0).permutation(np.tile(queries, 3))
    exact = (lambda values: values.astype(np.float64)) if dtype in FLOATS else np.asarray
    tensor = of.asarray(x)
    for side in ("left", "right"):
        got = of.searchsorted(tensor, of.asarray(queries), side=side, sorter=of.argsort(tensor))
        assert_exact(got, np.searchsorted(np.sort(exact(x)), exact(queries), side), "int64")
    for some in (x[:9], x[:40]):
        assert_exact(of.isin(of.asarray(queries), of.asarray(some)), np.isin(exact(queries), exact(some)), "bool")


def test_searches_compare_integers_exactly():
    x = of.arange(0, 200, 2, dtype=of.uint8)
    assert [int(of.searchsorted(x, value)) for value in (-1, 3, 258, 2.5)] == [0, 2, 100, 2]
    assert [bool(of.isin(value, x)) for value in (-254, 2, 3, 258)] == [False, True, False, False]
    assert not of.any(of.isin(x, 258))
    huge = of.asarray([2**64 - 1, 7], dtype=of.uint64)
    assert of.isin(huge, of.arange(-40, 40)).tolist() == [False, True]


def test_a_search_of_a_long_line(device):
    rng = np.random.default_rng(0)
    x, queries = np.sort(rng.integers(0, 10**5, 100_003)), rng.integers(-9, 10**5 + 9, 1000)
    got = of.searchsorted(of.asarray(x, device=device), of.asarray(queries, device=device))
    assert_exact(fetched(got, device), np.searchsorted(x, queries), "int64")
