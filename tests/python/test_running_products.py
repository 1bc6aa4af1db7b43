"""The derivatives of running products are right whenever they fit."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import onefold as of


def test_a_gradient_whose_product_underflows():
    gradient = of.grad(lambda x: of.cumulative_prod(x)[1])
    for function in (gradient, of.compile(gradient)):
        assert function(of.asarray(np.full(3, 1e-200))).tolist() == [1e-200, 1e-200, 0]


def exact_derivative(x, last, directions):
    """Of the product of x[: last + 1]. Each direction replaces one factor."""
    total = Fraction()
    for places in itertools.permutations(range(last + 1), len(directions)):
        replaced = {place: direction[place] for place, direction in zip(places, directions, strict=True)}
        total += math.prod(Fraction(float(replaced.get(i, x[i]))) for i in range(last + 1))
    return total


def rounded(fractions, dtype):
    return np.array([math.inf if f > Fraction(np.finfo(float).max) else float(f) for f in fractions]).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_factors_weights_and_directions_of_any_size(dtype, cpu_path):
    info, rng = np.finfo(dtype), np.random.default_rng(0)

    def drawn():
        sizes = np.ldexp(rng.uniform(0.5, 1, 5), rng.integers(info.minexp - 9, info.maxexp, 5))
        return np.where(rng.random(5) < 0.15, 0, sizes).astype(info.dtype)

    def weighted(x, weights, directions):
        return sum(Fraction(float(w)) * exact_derivative(x, j, directions) for j, w in enumerate(weights))

    pull = lambda x, weights: of.vjp(of.cumulative_prod, x)[1](weights)[0]
    push = lambda x, direction: of.jvp(of.cumulative_prod, (x,), (direction,))[1]
    for _ in range(30):
        x, weights, direction = drawn(), drawn(), drawn()
        at, by, toward = (of.asarray(array.astype(dtype)) for array in (x, weights, direction))
        second = [weighted(x, weights, [direction, unit]) for unit in np.eye(5)]
        for got, want in [
            (pull(at, by), [weighted(x, weights, [unit]) for unit in np.eye(5)]),
            (push(at, toward), [exact_derivative(x, j, [direction]) for j in range(5)]),
            (of.vjp(lambda x, by=by: pull(x, by), at)[1](toward)[0], second),
        ]:
            assert_allclose(got, rounded(want, dtype), rtol=16 * info.eps, atol=info.smallest_subnormal)


def test_a_long_row_that_leaves_the_range_of_float64_and_returns():
    x = of.asarray([0.25] * 600 + [4.0] * 600)
    assert of.grad(lambda x: of.cumulative_prod(x)[-1])(x).tolist() == (1 / x).tolist()


def test_factors_past_the_used_products_do_not_count():
    x = of.asarray([2.0, 3, math.inf, math.nan])
    assert of.grad(lambda x: of.cumulative_prod(x)[1])(x).tolist() == [3, 2, 0, 0]


def test_a_scatter_keeps_the_gradients_of_its_products_apart():
    def total(x):
        return of.sum(of.scatter_reduce(of.ones(2, of.float64), 0, of.asarray([1, 0, 1, 0]), x, "prod"))

    x = of.asarray(np.array([1e-200, 1e250, 3e-200, 2e250]))
    assert of.grad(total)(x).tolist() == [3e-200, 2e250, 1e-200, 1e250]
