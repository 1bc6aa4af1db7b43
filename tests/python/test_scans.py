"""Scans in fused kernels: along rows, down columns, and in chunks."""

import numpy as np
import pytest

import onefold as of

SHAPES = [
    ((3, 133), 1),
    ((133, 37), 0),
    ((5, 1100), 0),
    ((2, 19, 21), 1),
    ((700, 3), 1),
    ((700, 3), 0),
    ((300_001,), 0),
    ((2, 294_912), 1),
]


def small_integers(shape, dtype):
    return np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "uint8"])
def test_sums_of_whole_numbers_are_exact(cpu_path, shape, axis, dtype):
    a = small_integers(shape, dtype)
    for view in a, np.asfortranarray(a), np.flip(a, axis):
        got = of.cumulative_sum(of.from_dlpack(view), axis=axis)
        np.testing.assert_array_equal(np.asarray(got), np.cumsum(view, axis), strict=True)


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_integer_products_wrap(cpu_path, shape, axis):
    a = small_integers(shape, "int64") | 1
    np.testing.assert_array_equal(np.asarray(of.cumulative_prod(of.asarray(a), axis=axis)), np.cumprod(a, axis))


@pytest.mark.parametrize(("shape", "axis"), [((3, 133), 1), ((1920, 5), 0), ((2, 2000, 9), 1), ((40_001,), 0)])
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_products_leave_the_range_and_come_back(device, shape, axis, dtype):
    rng, info = np.random.default_rng(1), np.finfo(dtype)
    # The running exponent is a wave, three times as high as the range.
    length, period = shape[axis], 97
    wave = np.round(3 * info.maxexp * np.sin(np.arange(length + 1) * 2 * np.pi / period))
    scales = np.exp2(np.diff(wave)).reshape([length if i == axis else 1 for i in range(len(shape))])
    a = (np.exp(rng.normal(0, 0.01, shape)) * rng.choice([1, 1j if "complex" in dtype else -1], shape) * scales).astype(
        dtype
    )
    wanted = np.cumprod(a.astype(np.clongdouble if "complex" in dtype else np.longdouble), axis)
    fits = (abs(wanted) < info.max) & (abs(wanted) > info.tiny)
    x = of.asarray(a, device=device)
    got = np.asarray(of.cumulative_prod(x, axis=axis).to_device("cpu"))
    np.testing.assert_allclose(got[fits], wanted[fits], rtol=max(info.eps, 1e-13))
    assert np.isinf(got[abs(wanted) > 2 * np.longdouble(info.max)]).all()
    whole = length // period * period
    total = of.prod(x[(slice(None),) * axis + (slice(whole),)], axis=axis)
    np.testing.assert_allclose(
        np.asarray(total.to_device("cpu")), wanted.take(whole - 1, axis), rtol=max(info.eps, 1e-13)
    )


@pytest.mark.parametrize(("shape", "axis"), [((300_001,), 0), ((3000, 40), 0)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sums_of_weights_never_fall_and_do_not_drift(cpu_path, shape, axis, dtype):
    rng = np.random.default_rng(2)
    a = (rng.random(shape) * (rng.random(shape) < 0.5)).astype(dtype)
    got = np.asarray(of.cumulative_sum(of.asarray(a), axis=axis))
    steps = np.diff(got, axis=axis, prepend=0)
    assert (steps >= 0).all()
    assert (steps[a == 0] == 0).all()
    np.testing.assert_allclose(got, np.cumsum(a.astype(np.longdouble), axis), rtol=2 * np.finfo(dtype).eps)


@pytest.mark.parametrize("axis", [0, 1])
def test_infinities_and_nan_reach_only_later_sums(cpu_path, axis):
    a = np.ones((70, 70))
    a[np.arange(70), np.arange(70)] = np.inf
    a[40, 60] = a[60, 40] = -np.inf
    np.testing.assert_array_equal(np.asarray(of.cumulative_sum(of.asarray(a), axis=axis)), np.cumsum(a, axis))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_scan_shares_a_kernel_with_its_neighbours(cpu_path, axis):
    def transmittance(xp, x):
        return xp.exp(-xp.cumulative_sum(xp.abs(x) * 0.01, axis=axis)) * x

    a = small_integers((40, 50), "float32")
    function = of.compile(lambda x: transmittance(of, x))
    assert len(of.explain(function, of.asarray(a)).kernels) == 1
    np.testing.assert_allclose(np.asarray(function(of.asarray(a))), transmittance(np, a), rtol=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda xp, x: xp.cumulative_sum(xp.cumulative_sum(x, axis=1), axis=1),
        lambda xp, x: xp.cumulative_sum(xp.cumulative_sum(x, axis=1), axis=0),
        lambda xp, x: xp.cumulative_sum(x, axis=1) + xp.cumulative_sum(x, axis=0),
        lambda xp, x: xp.cumulative_sum(x - xp.max(x, axis=1, keepdims=True), axis=1),
        lambda xp, x: xp.sum(xp.cumulative_sum(x, axis=1), axis=1),
        lambda xp, x: xp.cumulative_sum(xp.reshape(x.T, (-1,))),
        lambda xp, x: xp.reshape(xp.cumulative_sum(xp.reshape(x, (-1,))), (24, 24)) + x[0],
        lambda xp, x: xp.cumulative_sum(xp.reshape(x + x[0], (-1,))),
        lambda xp, x: xp.cumulative_sum(xp.broadcast_to(x[:, :1], x.shape), axis=1),
        lambda xp, x: xp.cumulative_sum(xp.ones_like(x), axis=0) * x,
        lambda xp, x: xp.cumulative_sum(x @ x, axis=0) @ x,
    ],
)
def test_neighbours_that_need_other_loops(cpu_path, function):
    a = small_integers((24, 24), "float32")
    np.testing.assert_array_equal(np.asarray(of.compile(lambda x: function(of, x))(of.asarray(a))), function(np, a))


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_in_place_and_on_any_number_of_threads(shape, axis):
    a = np.random.default_rng(3).normal(size=shape).astype("float32")
    before, results = of.get_num_threads(), []
    try:
        for threads in 1, 3:
            of.set_num_threads(threads)
            x = of.asarray(a.copy())
            results.append(np.asarray(of.cumulative_sum(x, axis=axis, out=x)))
    finally:
        of.set_num_threads(before)
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(results[0], np.cumsum(a, axis, "float64"), rtol=1e-7, atol=1e-9)


def test_a_complex_factor_keeps_its_smaller_part(cpu_path):
    a = np.array([1e30 + 1e-30j, 1], np.complex64)
    np.testing.assert_array_equal(np.asarray(of.cumulative_prod(of.asarray(a))), [a[0], a[0]])
    assert of.prod(of.asarray(a)).item() == a[0]
