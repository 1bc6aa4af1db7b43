"""The rows and the columns of one matrix are reduced in a single pass over it."""

import re

import numpy as np
import pytest
from checking import assert_close

import onefold as of

pytestmark = pytest.mark.usefixtures("cpu_path")


def whole_numbers(shape, dtype):
    """Their sums are exact in any order."""
    return np.random.default_rng(0).integers(-50, 50, shape).astype(dtype)


def shares(function, *arrays):
    kernels = of.explain(function, *map(of.asarray, arrays)).kernels
    return any(kernel.schedule == "row" and re.search(r"\] (add|min)= ", kernel.code) for kernel in kernels)


def both_ways(xp, x, row):
    shifted = x - xp.max(x, axis=1, keepdims=True)
    return shifted, xp.sum(shifted * x, axis=0) + row, xp.min(shifted, axis=0)


def columns_in_two_rounds(xp, x, _row):
    shifted = x - xp.max(x, axis=1, keepdims=True)
    return shifted, xp.sum(shifted - xp.min(shifted, axis=0), axis=0)


def columns_of_other_rows(xp, x, _row):
    shifted = x - xp.max(x, axis=1, keepdims=True)
    return shifted, xp.sum(shifted[::-1] * x, axis=0)


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
@pytest.mark.parametrize("formula", [both_ways, columns_in_two_rounds, columns_of_other_rows])
def test_results_are_numpys(formula, dtype):
    for shape in [(64, 64), (99, 131), (131, 77), (1088, 259)]:
        x, row = whole_numbers(shape, dtype), whole_numbers(shape[1:], dtype)
        results = of.compile(lambda x, row: formula(of, x, row))(of.asarray(x), of.asarray(row))
        for result, want in zip(results, formula(np, x, row), strict=True):
            assert np.array_equal(result, want), shape


def test_only_one_round_of_columns_over_the_row_in_hand_is_shared():
    x, row = whole_numbers((99, 131), "float32"), whole_numbers(131, "float32")
    assert shares(lambda x, row: both_ways(of, x, row), x, row)
    assert not shares(lambda x, row: columns_in_two_rounds(of, x, row), x, row)
    assert not shares(lambda x, row: columns_of_other_rows(of, x, row), x, row)


def test_a_nan_reaches_its_row_and_its_column():
    x = whole_numbers((96, 70), "float32")
    x[40, 69] = np.nan
    extremes = lambda x: (of.max(x, axis=1), of.min(x, axis=0))
    assert shares(extremes, x)
    by_row, by_column = of.compile(extremes)(of.asarray(x))
    assert np.array_equal(by_row, x.max(1), equal_nan=True)
    assert np.array_equal(by_column, x.min(0), equal_nan=True)


def test_the_matrix_may_be_updated_in_place():
    def update(x):
        shifted = x - of.max(x, axis=1, keepdims=True)
        totals = of.sum(shifted * x, axis=0)
        x[...] = shifted
        return totals

    before = whole_numbers((96, 131), "float32")
    x, shifted = of.asarray(before, copy=True), before - before.max(1, keepdims=True)
    assert np.array_equal(of.compile(update)(x), (shifted * before).sum(0))
    assert np.array_equal(x, shifted)


def test_layer_norm_has_all_its_gradients_in_one_pass_with_the_same_bits_on_any_threads():
    x, g = np.random.default_rng(0).standard_normal((2, 320, 259), np.float32)
    weight, bias = x[0] + 2, g[0]
    gradients = lambda g, *inputs: of.vjp(of.layer_norm, *inputs)[1](g)
    assert shares(gradients, g, x, weight, bias)

    wide, by_rows = x.astype(float), g.astype(float) * weight
    factor = (wide.var(1, keepdims=True) + 1e-5) ** -0.5
    rows = (wide - wide.mean(1, keepdims=True)) * factor
    by_x = factor * (by_rows - by_rows.mean(1, keepdims=True) - rows * (by_rows * rows).mean(1, keepdims=True))
    before, runs = of.get_num_threads(), []
    for threads in (1, 3):
        of.set_num_threads(threads)
        runs.append(of.compile(gradients)(*map(of.asarray, [g, x, weight, bias])))
    of.set_num_threads(before)
    for alone, shared, want in zip(*runs, [by_x, (g * rows).sum(0), g.sum(0, float)], strict=True):
        assert_close(alone, want, "float32", 64, np.abs(want).max())
        assert np.array_equal(alone, shared)
