"""Sorting and running sums, on special values and long lines."""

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
