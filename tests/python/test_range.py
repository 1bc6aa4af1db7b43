"""No intermediate may overflow, underflow or cancel when the result fits. The references compute in a wider type."""

import functools

import numpy as np
import pytest
from checking import (
    FLOATS,
    HALVES,
    WIDE,
    array,
    assert_close,
    assert_exact,
    gradient_of_sum,
    limits,
    pull_back,
    spacing,
    tensor,
    wide,
)
from records.neural import attention
from records.reductions import vector_norm

import onefold as of

pytestmark = [pytest.mark.usefixtures("cpu_path"), pytest.mark.one_cpu_path, pytest.mark.parametrize("dtype", FLOATS)]


def extreme_rows(dtype, length=37):
    """Rows of every magnitude from subnormal to the largest, and rows that mix the two ends."""
    info, rng = limits(dtype), np.random.default_rng(0)
    tiny, top = WIDE(float(info.smallest_normal)), WIDE(float(info.max))
    sizes = np.array([tiny / 4, tiny * 4, tiny**0.75, tiny**0.5, tiny**0.25, 1, top**0.5, top**0.75, top / 64, top])
    rows = sizes[:, None] * rng.uniform(0.25, 1, (len(sizes), length)) * rng.choice([-1, 1], (len(sizes), length))
    first_large, last_large = (np.where(np.arange(length) == at, rows[-2], rows[1]) for at in (0, length - 1))
    return array([*rows, first_large, last_large, np.abs(rows[-1]), rows[-1] / 2 + top / 2], dtype)


def along_rows_and_columns(function, x, cotangent):
    """The result and gradient of function(x, axis), for rows that are contiguous and for rows that are columns."""
    for axis in (1, 0):
        turn = (lambda a: a) if axis else (lambda a: np.asarray(a).T.copy())
        result, pullback = of.vjp(lambda x, axis=axis: function(x, axis), of.asarray(turn(x)))
        yield turn(result), turn(pullback(of.asarray(turn(cotangent)))[0])


def largest(x):
    return np.abs(x).max(-1, keepdims=True)


def ones_for_rows(x):
    return np.ones(len(x), x.dtype)


@pytest.mark.parametrize("p", [1, 2, 3, 2.5, 1.5, 0.75, 0.5, 8, -0.5, -1, -2, -3.5])
def test_vector_norm(p, dtype):
    x = extreme_rows(dtype)
    want = vector_norm(wide(x), 1, True, p)
    slope = np.sign(wide(x)) * (np.abs(wide(x)) / want) ** WIDE(p - 1)
    function = lambda x, axis: of.linalg.vector_norm(x, axis=axis, ord=p)
    for result, gradient in along_rows_and_columns(function, x, ones_for_rows(x)):
        # An exponent such as 1 / p is rounded, and its error grows with the logarithm of the base.
        assert_close(result, want[:, 0], dtype, 16)
        assert_close(gradient, slope, dtype, 64, 0, [x])


@pytest.mark.parametrize("name", ["sum", "mean"])
def test_sum_and_mean(name, dtype):
    top = float(limits(dtype).max)
    x = np.concatenate([extreme_rows(dtype), array([[top] * 18 + [-top] * 18 + [top / 2]], dtype)])
    reference = getattr(np, name)
    for result, gradient in along_rows_and_columns(getattr(of, name), x, ones_for_rows(x)):
        assert_close(result, reference(wide(x), 1), dtype, 2, reference(np.abs(wide(x)), 1))
        assert_close(gradient, np.full(x.shape, 1 if name == "sum" else 1 / 37), dtype)


def offset_rows(dtype, length=37):
    """Rows whose spread is a few units in the last place of their mean, or nothing."""
    info = limits(dtype)
    means = wide(array([[1], [-1000], [float(info.max) * 0.7], [float(info.smallest_normal) * 3e3]], dtype))
    steps = np.random.default_rng(1).integers(-4, 5, length)
    return array(
        np.concatenate([means + spacing(means, dtype) * k for k in (steps, np.arange(length) == 0, 0 * steps)]), dtype
    )


def deviations(x):
    shifted = wide(x) - np.median(wide(x), 1, keepdims=True)
    return shifted - shifted.mean(1, keepdims=True)


@pytest.mark.parametrize("rows", [extreme_rows, offset_rows])
@pytest.mark.parametrize("name", ["var", "std"])
def test_variance(name, rows, dtype):
    x = rows(dtype)
    deviation = deviations(x)
    variance = (deviation**2).sum(1, keepdims=True) / 36
    want = variance if name == "var" else np.sqrt(variance)
    slope = deviation / 18 if name == "var" else np.nan_to_num(deviation / 36 / want)
    function = lambda x, axis: getattr(of, name)(x, axis, correction=1)
    for result, gradient in along_rows_and_columns(function, x, ones_for_rows(x)):
        assert_close(result, want[:, 0], dtype, 8)
        assert_close(gradient, slope, dtype, 8, largest(slope), [x])


@pytest.mark.parametrize("eps", [1e-5, 1e-30, 0.0])
@pytest.mark.parametrize("rows", [extreme_rows, offset_rows])
@pytest.mark.parametrize("name", ["rms_norm", "layer_norm"])
def test_normalization(name, rows, eps, dtype):
    x = rows(dtype)
    deviation = deviations(x) if name == "layer_norm" else wide(x)
    if eps == 0:
        x, deviation = x[deviation.any(1)], deviation[deviation.any(1)]
    rng = np.random.default_rng(2)
    weight, cotangent = array(rng.uniform(0.5, 1, 37), dtype), array(rng.uniform(-1, 1, x.shape), dtype)

    factor = ((deviation**2).mean(1, keepdims=True) + eps) ** -0.5
    standard, incoming = deviation * factor, wide(cotangent) * wide(weight)
    slope = incoming - standard * (incoming * standard).mean(1, keepdims=True)
    slope = factor * (slope - incoming.mean(1, keepdims=True) if name == "layer_norm" else slope)

    result, pullback = of.vjp(lambda x, w: getattr(of, name)(x, w, eps=eps), of.asarray(x), of.asarray(weight))
    by_x, by_weight = pullback(of.asarray(cotangent))
    assert_close(result, standard * wide(weight), dtype, 8, largest(standard), [x])
    assert_close(by_x, slope, dtype, 16, factor, [x])
    assert_close(by_weight, (standard * wide(cotangent)).sum(0), dtype, 8, len(x))


def logits(dtype):
    rows = np.random.default_rng(3).normal(size=(4, 37)) * [[1], [20], [1], [1]] + [[0], [0], [3000], [-800]]
    return np.concatenate([extreme_rows(dtype), offset_rows(dtype), array(rows, dtype)])


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
def test_softmax_family(name, dtype):
    x = logits(dtype)
    peak = wide(x).max(1, keepdims=True)
    total = np.exp(wide(x) - peak).sum(1, keepdims=True)
    share = np.exp(wide(x) - peak) / total
    cotangent = array(np.random.default_rng(4).uniform(-1, 1, x.shape), dtype)
    g = wide(cotangent)
    want, floor, slope = {
        # The difference from the peak is rounded, which the exponential magnifies.
        "softmax": (share, share * np.minimum(peak - wide(x), 1e3), share * (g - (g * share).sum(1, keepdims=True))),
        "log_softmax": (wide(x) - peak - np.log(total), 1, g - share * g.sum(1, keepdims=True)),
        "logsumexp": ((peak + np.log(total))[:, 0], 1, share * g[:, :1]),
    }[name]
    incoming = cotangent[:, 0] if name == "logsumexp" else cotangent
    rounded_output = float(limits(dtype).eps) * 2**22 if dtype in HALVES and name == "softmax" else 0
    for result, gradient in along_rows_and_columns(getattr(of, name), x, incoming):
        assert_close(result, want, dtype, 4, floor, [x] if result.ndim == 2 else [])
        assert_close(gradient, slope, dtype, 16 + rounded_output, largest(share) + (name == "log_softmax"), [x])


@pytest.mark.parametrize("count", [3, 40])
def test_product_of_factors_that_cancel(count, dtype):
    large = 2.0 ** (limits(dtype).maxexp - 3)
    grouped, alternating = np.repeat([large, 1 / large], count), np.tile([large, 1 / large], count)
    x = array([[*factors, 3] for factors in (grouped, grouped[::-1], alternating)], dtype)
    for result, gradient in along_rows_and_columns(of.prod, x, ones_for_rows(x)):
        assert_exact(result, [3, 3, 3], dtype)
        assert_close(gradient, 3 / wide(x), dtype, 4, 0, [x])


@pytest.mark.parametrize("place", [0, 3000, -1])
def test_a_zero_outweighs_factors_that_overflow(place, dtype):
    x = np.full((2, 6001), 5.0)
    x[:, place], x[1, 7] = 0, -5
    result = np.asarray(of.prod(tensor(x, dtype), axis=1)).astype(np.float64)
    assert (result.tolist(), np.signbit(result).tolist()) == ([0, 0], [False, True])


def test_gradients_of_products_whose_factors_overflow_past_a_zero(dtype):
    growing = [16] * 300
    x = tensor([[2, 3, 0, 5, 0, *growing], [2, 3, 0, 5, 1, *growing]], dtype)
    slopes = gradient_of_sum(lambda x: of.cumulative_prod(x, axis=1))(x)
    assert_exact(slopes, [[4, 2, 36] + [0] * 302, [4, 2, np.inf] + [0] * 302], dtype)
    assert_exact(gradient_of_sum(lambda x: of.prod(x, axis=1))(x), [[0] * 305, [0, 0, np.inf] + [0] * 302], dtype)


def weighted(function):
    return lambda x: function(x) * of.asarray([1, -2, 0.5, 3, 1], x.dtype)


# Each with the power of the scale of x that its second gradient follows.
HOMOGENEOUS = {
    **{
        f"{p}-norm": (functools.partial(of.linalg.vector_norm, ord=p), -1)
        for p in (2, 3, 1.5, 1.1, 0.75, 0.5, -0.5, -1)
    },
    "std": (of.std, -1),
    "var": (of.var, 0),
    "rms_norm": (weighted(functools.partial(of.rms_norm, eps=0.0)), -2),
    "layer_norm": (weighted(functools.partial(of.layer_norm, eps=0.0)), -2),
}


@pytest.mark.parametrize("name", HOMOGENEOUS)
def test_second_gradients_follow_the_scale_of_x(name, dtype):
    """test_gradients.py vouches for the result at scale 1."""
    function, degree = HOMOGENEOUS[name]
    second, x = gradient_of_sum(weighted(gradient_of_sum(function))), np.array([0.5, -1.25, 2, 3.5, -0.75])
    for sign in (1, -1):
        scale = WIDE(2) ** (sign * int(0.85 * limits(dtype).maxexp / max(-degree, 1)))
        want = wide(second(tensor(x, dtype))) * scale**degree
        assert_close(second(tensor(x * scale, dtype)), want, dtype, 64, largest(want), [scale])


def test_gradients_of_powers_that_leave_the_range(dtype):
    info = limits(dtype)
    top, tiny = float(info.max), float(info.smallest_normal)
    x = array([top**0.75, tiny**0.75, top**0.4, tiny**0.4, tiny, top], dtype)
    exponent = array([2, 2, 3, 3, 0.5, 0.5], dtype)
    want = wide(exponent) * wide(x) ** (wide(exponent) - 1)
    assert_close(gradient_of_sum(of.pow)(of.asarray(x), of.asarray(exponent)), want, dtype, 8, 0, [x])


@pytest.mark.parametrize("name", ["matmul", "vecdot", "linear"])
def test_half_products_overflow_only_in_the_result(name, dtype):
    x, y = tensor([[300, 300, -300, -300, 2] * 7], dtype), tensor([[256, 256, 256, 256, 1] * 7], dtype)
    result = getattr(of, name)(x, y.mT if name == "matmul" else y)
    assert_exact(of.reshape(result, ()), 14, dtype)


def test_linear_adds_its_bias_before_rounding(dtype):
    result = of.linear(tensor([[256, 256, 1]], dtype), tensor([[128, 128, 3]], dtype), tensor([-32768], dtype))
    assert_exact(result, [[32771]], dtype)


@pytest.mark.parametrize("size", [30, 300])
def test_attention_with_scores_beyond_the_half_types(size, dtype):
    rng = np.random.default_rng(5)
    query, key = (array(rng.integers(-1, 2, (2, length, 8)) * size, dtype) for length in (5, 37))
    key[..., 0], query[..., 0] = array(rng.integers(-4, 5, (2, 37)), dtype), 1
    value = array(rng.uniform(-1, 1, (2, 37, 3)) * 6e4, dtype)
    result = of.scaled_dot_product_attention(*map(of.asarray, (query, key, value)), scale=0.25)
    assert_close(result, attention(wide(query), wide(key), wide(value), scale=0.25), dtype, 16, 6e4)


def test_attention_whose_scores_fit_only_after_scaling(dtype):
    size = np.sqrt(float(limits(dtype).max)) / 4
    query, key = tensor(np.full((1, 64), size), dtype), tensor(np.outer([1, 0.5, 1], np.full(64, size)), dtype)
    assert_exact(of.scaled_dot_product_attention(query, key, tensor([[1], [8], [3]], dtype)), [[2]], dtype)


def test_gradients_of_quotients_and_angles_at_every_magnitude(dtype):
    x, y = extreme_rows(dtype)[1:10, :18], extreme_rows(dtype)[1:10, 18:36]
    a, b, ones = wide(x), wide(y), of.asarray(np.ones_like(x))
    slopes = {of.divide: (1 / b, -a / b / b), of.atan2: (b / (a * a + b * b), -a / (a * a + b * b))}
    for function, wanted in slopes.items():
        for gradient, want in zip(pull_back(function, ones, of.asarray(x), of.asarray(y)), wanted, strict=True):
            assert_close(gradient, want, dtype, 8, 0, [x, y])


def test_linspace_across_the_whole_range(dtype):
    top = float(limits(dtype).max)
    assert_close(of.linspace(-top, top, 5, dtype=getattr(of, dtype)), top * np.linspace(-1, 1, 5), dtype, 1)
