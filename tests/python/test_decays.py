"""`exp` has a shorter form where the compiler knows that its operand is never positive."""

import numpy as np
import pytest

import onefold as of


def largest(xp, x, axis=-1):
    return xp.max(x, axis=axis, keepdims=True)


def largest_unless(xp, x, value):
    return xp.where(largest(xp, x) == value, 0, largest(xp, x))


NEVER_POSITIVE = {
    "magnitude": lambda xp, x, y: -xp.abs(x),
    "chosen_sign": lambda xp, x, y: xp.where(x < 0, x, -x),
    "square": lambda xp, x, y: -0.5 * (x * x),
    "two_magnitudes": lambda xp, x, y: -(xp.abs(x) + xp.abs(y)),
    "rows": lambda xp, x, y: x - largest(xp, x),
    "columns": lambda xp, x, y: x - largest(xp, x, 0),
    "masked_rows": lambda xp, x, y: x - largest_unless(xp, x, -np.inf),
}
LOOKALIKES = {
    "magnitude": lambda xp, x, y: xp.abs(x),
    "product": lambda xp, x, y: -(x * y),
    "two_negatives": lambda xp, x, y: -2 * -xp.abs(x),
    "one_negative_term": lambda xp, x, y: -xp.abs(x) + xp.abs(y),
    "other_threshold": lambda xp, x, y: xp.where(x < 80, x, -x),
    "other_condition": lambda xp, x, y: xp.where(y < 0, x, -x),
    "other_negation": lambda xp, x, y: xp.where(x < 0, x, -y),
    "swapped": lambda xp, x, y: largest(xp, x) - x,
    "smallest": lambda xp, x, y: x - xp.min(x, axis=-1, keepdims=True),
    "others_largest": lambda xp, x, y: x - largest(xp, y),
    "largest_across": lambda xp, x, y: x - largest(xp, x).T,
    "other_exception": lambda xp, x, y: x - largest_unless(xp, x, 64),
}


def operands(dtype):
    """Their rows grow from small to past the ends of exp's range."""
    reach = -1.6 * np.log(np.finfo(dtype).smallest_subnormal)
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 150, 150)) * np.linspace(0, reach, 150)[:, None]
    x[0, :5], x[1, 0], x[2], x[3, 0] = [np.nan, 0, -0.0, 1e30, -1e30], np.inf, -np.inf, -np.inf
    x[4, 0], x[5, 0] = 64, 1e3
    return x.astype(dtype), y.astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "formula", [*NEVER_POSITIVE.values(), *LOOKALIKES.values()], ids=[*NEVER_POSITIVE, *LOOKALIKES]
)
def test_the_whole_range(formula, dtype, cpu_path):
    x, y = operands(dtype)
    got = of.compile(lambda x, y: of.exp(formula(of, x, y)))(of.asarray(x), of.asarray(y))
    want = np.exp(formula(np, x, y).astype(np.longdouble)).astype(dtype)
    np.testing.assert_allclose(got, want, rtol=2 * np.finfo(dtype).eps, atol=np.finfo(dtype).smallest_subnormal)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", NEVER_POSITIVE)
def test_the_bits_are_those_of_the_general_form(name, dtype, cpu_path):
    x, y = map(of.asarray, operands(dtype))
    fused = of.compile(lambda x, y: of.exp(NEVER_POSITIVE[name](of, x, y)))
    assert "decaying" in str(of.explain(fused, x, y))
    np.testing.assert_array_equal(fused(x, y), of.exp(NEVER_POSITIVE[name](of, x, y)))
