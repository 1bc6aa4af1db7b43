"""NaN, infinities, signed zeros and the ends of the range."""

import itertools

import numpy as np
import pytest
from checking import (
    FLOATS,
    LENGTHS,
    all_pairs,
    array,
    assert_close,
    assert_exact,
    both_ways,
    gradient_of_sum,
    limits,
    special_values,
    tensor,
    wide,
)
from records import RECORDS
from records.neural import attention
from scipy import special

import onefold as of

pytestmark = [pytest.mark.usefixtures("cpu_path"), pytest.mark.parametrize("dtype", FLOATS)]

INF, NAN = np.inf, np.nan
UNARY = [
    *("negative", "positive", "abs", "sign", "square", "reciprocal", "floor", "ceil", "trunc", "round", "copy"),
    *("exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "rsqrt", "erf", "erfc", "sigmoid", "softplus"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("isnan", "isinf", "isfinite", "signbit", "logical_not"),
]
BINARY = [
    *("add", "subtract", "multiply", "divide", "remainder", "pow"),
    *("atan2", "hypot", "copysign", "logical_and", "logical_xor"),
]


def assert_ieee(name, result, dtype, *operands):
    """As the record asks, and with the right sign on every zero."""
    record, want = RECORDS[name], RECORDS[name].reference(*(np.asarray(x, np.float64) for x in operands))
    if record.ulps == 0:
        assert_exact(result, want, record.result(dtype), operands)
    else:
        assert_close(result, want, dtype, record.ulps, 0, operands)
        assert_exact(np.asarray(result)[want == 0], want[want == 0], dtype)


@pytest.mark.parametrize("name", UNARY)
def test_unary_operators(name, dtype):
    info = limits(dtype)
    last_fraction = 2.0**info.nmant - 0.5
    near_whole = np.array([0.5 - float(info.eps) / 4, last_fraction, last_fraction + 1.5, 2.0**31, 2.0**63])
    x = np.concatenate([special_values(dtype), array([*near_whole, *-near_whole], dtype)])
    assert_ieee(name, getattr(of, name)(of.asarray(x)), dtype, x)


@pytest.mark.parametrize("name", BINARY)
def test_binary_operators(name, dtype):
    x, y = all_pairs(special_values(dtype), special_values(dtype))
    assert_ieee(name, getattr(of, name)(of.asarray(x), of.asarray(y)), dtype, x, y)


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide", "remainder", "pow"])
def test_no_constant_operand_invites_a_rewrite(name, dtype):
    x, function = special_values(dtype), getattr(of, name)
    for number in (0.0, -0.0, 1.0, -1.0, 2.0, 3.0, 0.5, -0.5, -2.0, 0, 1, 2, INF, NAN):
        both_sides = lambda x, number=number: (function(x, number), function(number, x))
        for on_right, on_left in both_ways(both_sides, of.asarray(x)):
            assert_ieee(name, on_right, dtype, x, np.full(x.shape, float(number)))
            assert_ieee(name, on_left, dtype, np.full(x.shape, float(number)), x)


def test_the_first_power_of_the_largest_number_does_not_overflow(dtype):
    x = tensor([limits(dtype).max, limits(dtype).min] * 9, dtype)
    assert_exact(x ** of.ones_like(x), np.asarray(x), dtype)


def test_no_pattern_invites_a_rewrite(dtype):
    def patterns(x):
        return (
            x - x,
            x / x,
            x * 0 + 1,
            -(x - x),
            0 - x,
            (x + 1) - 1,
            x * 2 / 2,
            1 / (1 / x),
            x / 3,
            abs(x) ** 0.5,
            -x + x,
        )

    x = special_values(dtype)
    wanted = [array(want, dtype) for want in patterns(x)]
    for result, want in zip(of.compile(patterns)(of.asarray(x)), wanted, strict=True):
        assert_close(result, wide(want), dtype, 1, 0, [x])
        assert_exact(np.asarray(result)[want == 0], want[want == 0], dtype)
    same, ordered = of.compile(lambda x: (x == x, ~(x < 1)))(of.asarray(x))
    assert_exact(same, x == x, "bool")
    assert_exact(ordered, ~(x < 1), "bool")


def spread_pairs(dtype):
    """Quotients of every size, and quotients that are all but whole."""
    info, rng = limits(dtype), np.random.default_rng(0)
    draw = lambda low, high: array(np.ldexp(rng.uniform(-1, 1, 500), rng.integers(low, high, 500)), dtype)
    x, y = draw(info.minexp - 3, info.maxexp), draw(info.minexp - 3, info.maxexp)
    divisor = draw(-4, 0)
    multiple = array(wide(divisor) * np.rint(2 ** rng.uniform(0, info.nmant + 3, 500)), dtype)
    extremes = all_pairs(special_values(dtype), special_values(dtype))
    return np.concatenate([x, multiple, extremes[0]]), np.concatenate([y, divisor, extremes[1]])


def test_remainder_is_exact_for_any_quotient(dtype):
    x, y = spread_pairs(dtype)
    assert_ieee("remainder", of.remainder(of.asarray(x), of.asarray(y)), dtype, x, y)


def test_floor_divide_is_the_floor_of_the_exact_quotient(dtype):
    x, y = spread_pairs(dtype)
    result, want = np.asarray(of.floor_divide(of.asarray(x), of.asarray(y))), np.floor_divide(wide(x), wide(y))
    # NumPy follows Python here, and the standard prefers the floor of the quotient.
    want = np.where(np.isinf(wide(x)) | np.isinf(wide(y)), np.floor(wide(x) / wide(y)), want)
    assert_close(result, want, dtype, 1, 0, (x, y))
    whole = np.abs(want) <= 2 ** (limits(dtype).nmant + 1)
    assert_exact(result[whole], want[whole], dtype, (x[whole], y[whole]))


def test_nan_wins_in_maximum_minimum_clip_and_relu(dtype):
    x, y = all_pairs(special_values(dtype), special_values(dtype))
    a, b = of.asarray(x), of.asarray(y)
    larger, smaller = np.maximum(wide(x), wide(y)), np.minimum(wide(x), wide(y))
    results = [
        (of.maximum(a, b), larger),
        (of.minimum(a, b), smaller),
        (of.clip(a, min=b), larger),
        (of.clip(a, max=b), smaller),
        (of.relu(a), np.maximum(wide(x), 0)),
    ]
    for result, want in results:
        assert_close(result, want, dtype, 0, 0, (x, y))


def test_selection_moves_special_values_and_never_mixes_them(dtype):
    x, y = all_pairs(special_values(dtype), special_values(dtype))
    condition = np.arange(len(x)) % 2 == 0
    assert_exact(of.where(of.asarray(condition), of.asarray(x), of.asarray(y)), np.where(condition, x, y), dtype)
    assert_exact(of.where(of.asarray(x), of.asarray(y), of.asarray(x)), np.where(x != 0, y, x), dtype)
    matrix = x.reshape(len(special_values(dtype)), -1)
    assert_exact(of.tril(of.asarray(matrix)), np.tril(matrix), dtype)
    assert_exact(of.triu(of.asarray(matrix)), np.triu(matrix), dtype)


REDUCTIONS = ["sum", "prod", "mean", "var", "std", "max", "min", "argmax", "argmin", "any", "all", "logsumexp"]


@pytest.mark.parametrize("name", [*REDUCTIONS, "linalg.vector_norm", "softmax", "log_softmax"])
def test_a_special_value_at_any_place_of_a_row_affects_that_row_alone(name, dtype):
    record = RECORDS[name]
    for length, value in itertools.product([7, 67], [NAN, INF, -INF]):
        rows = np.where(np.eye(length + 1, length, dtype=bool), value, np.resize([1, -1, -1], length))
        rows[length // 3, -1] = -value
        want = record.reference(rows, axis=1)
        if name == "log_softmax":
            want[(rows == INF).any(1)] = NAN
        record.check(record.function(tensor(rows, dtype), axis=1), want, dtype)
        record.check(record.function(tensor(rows.T.copy(), dtype), axis=0), want.T, dtype)


def test_nan_at_any_place_of_a_very_long_row(dtype):
    for at in (0, 70_001, 199_999):
        x = of.ones((200_000,), getattr(of, dtype))
        x[at] = NAN
        x[-1] = NAN
        assert_exact(of.stack([of.max(x), of.min(x), of.sum(x), of.linalg.vector_norm(x)]), [NAN] * 4, dtype)
        assert_exact(of.stack([of.argmax(x), of.argmin(x)]), [at, at], "int64")


def test_padding_of_a_tail_never_shows_in_a_reduction(dtype):
    for length, value in itertools.product(LENGTHS, [-INF, INF, -2.0, 2.0, -0.0]):
        x = tensor(np.full(length, value), dtype)
        assert_exact(of.stack([of.max(x), of.min(x)]), [value] * 2, dtype)
        assert_exact(of.stack([of.argmax(x), of.argmin(x)]), [0, 0], "int64")
        assert_exact(of.prod(x), np.prod(np.full(length, value)), dtype)
        assert_exact(of.stack([of.all(x), of.any(x)]), [value != 0] * 2, "bool")


@pytest.mark.parametrize("name", ["rms_norm", "layer_norm"])
def test_normalization_keeps_nan_and_infinity_to_their_rows(name, dtype):
    rows = np.tile(np.resize([1.0, -2, 4], 37), (5, 1))
    rows[[0, 1, 2, 3], [0, 36, 0, 20]] = [NAN, NAN, INF, -INF]
    want = RECORDS[name].reference(rows, None, eps=1e-5)
    assert_close(getattr(of, name)(tensor(rows, dtype), eps=1e-5), want, dtype, 8, 1)


def test_zero_times_infinity_is_nan_in_a_product_of_matrices(dtype):
    for rows in (1, 19):
        x, y = np.zeros((rows, 37)), np.ones((37, 3))
        y[36, 0], y[0, 1] = INF, NAN
        assert_exact(of.matmul(tensor(x, dtype), tensor(y, dtype)), np.tile([NAN, NAN, 0], (rows, 1)), dtype)


def masked_rows(dtype, fill=-INF):
    """Each row keeps fewer entries than the one before, at its end. The last row keeps none."""
    values = np.random.default_rng(0).normal(size=(68, 67))
    return array(np.where(np.tri(68, 67, -1, dtype=bool), fill, values), dtype)


def test_masked_entries_drop_out_of_softmax_and_its_gradients(dtype):
    x = masked_rows(dtype)
    share = special.softmax(x.astype(float), 1)
    assert_close(of.softmax(of.asarray(x)), share, dtype, 16)
    assert_close(of.log_softmax(of.asarray(x)), np.log(share), dtype, 8, 1)
    assert_close(of.logsumexp(of.asarray(x), 1), special.logsumexp(x.astype(float), 1), dtype, 8, 1)
    assert_close(gradient_of_sum(lambda x: of.logsumexp(x, 1))(of.asarray(x[:-1])), share[:-1], dtype, 16)
    for function in (of.softmax, of.log_softmax):
        first = gradient_of_sum(lambda x, function=function: function(x)[:, -1])
        for gradient in (first, gradient_of_sum(lambda x, first=first: first(x)[:, -1])):
            result = wide(gradient(of.asarray(x[:-1])))
            assert np.isfinite(result).all()
            assert not result[share[:-1] == 0].any()


@pytest.mark.parametrize("kind", ["bool", "-inf"])
def test_attention_gives_zeros_where_a_query_sees_no_key(kind, dtype):
    rng = np.random.default_rng(1)
    inputs = [array(rng.normal(size=(length, 4)), dtype) for length in (68, 67, 67)]
    mask = masked_rows(dtype)
    mask = mask > -INF if kind == "bool" else mask
    function = lambda *inputs: of.scaled_dot_product_attention(*inputs, of.asarray(mask))
    want = attention(*(x.astype(float) for x in inputs), mask if kind == "bool" else mask.astype(float))
    assert_close(function(*map(of.asarray, inputs)), want, dtype, 16, 1)
    gradients = gradient_of_sum(function, (0, 1, 2))(*map(of.asarray, inputs))
    assert all(np.isfinite(wide(gradient)).all() for gradient in gradients)
    assert not wide(gradients[0])[-1].any()


def test_one_large_angle_among_small_ones(dtype):
    top = float(limits(dtype).max)
    for angle in (top, -(top**0.5), 355, 52174, top**0.2):
        x = array(np.where(np.eye(19, 37, 18, dtype=bool), angle, 0.5), dtype)
        for name in ("sin", "cos", "tan"):
            assert_ieee(name, getattr(of, name)(of.asarray(x)), dtype, x)
