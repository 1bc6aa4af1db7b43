"""Long sums neither stall nor drift, wherever they hide. Equal terms are the worst case, as roundings lean one way."""

import numpy as np
import pytest
from checking import FLOATS, WIDE, array, assert_close, assert_exact, gradient_of_sum, pull_back, tensor, wide

import onefold as of

pytestmark = pytest.mark.usefixtures("cpu_path")
each_float = pytest.mark.parametrize("dtype", FLOATS)

COUNT = 100_003
SHAPES_AND_AXES = [((COUNT,), 0), ((2, COUNT), 1), ((COUNT, 3), 0), ((COUNT // 5, 17), 0), ((317, 2, 317), (0, 2))]


def drift(dtype):
    """In units in the last place. A plain loop drifts by thousands; float64 has no wider accumulator to avoid that."""
    return COUNT / 8 if dtype == "float64" else 16


def filled(shape, value, dtype):
    return of.full(shape, value, getattr(of, dtype))


def stored(value, dtype):
    return wide(array(value, dtype))


@each_float
@pytest.mark.parametrize(("shape", "axis"), SHAPES_AND_AXES, ids=str)
def test_reductions(shape, axis, dtype):
    x, term = filled(shape, 0.3, dtype), stored(0.3, dtype)
    count = WIDE(np.prod(np.take(shape, axis)))
    norm = lambda p: of.linalg.vector_norm(x, axis=axis, ord=p)
    results = [
        (of.sum(x, axis), count * term),
        (of.mean(x, axis), term),
        (of.std(x, axis), 0),
        (norm(0), count),
        (norm(1), count * term),
        (norm(2), count**0.5 * term),
        (norm(2.5), count**0.4 * term),
        (of.logsumexp(x, axis), term + np.log(count)),
    ]
    for result, want in results:
        assert_close(result, np.full(np.delete(shape, axis), want, WIDE), dtype, drift(dtype))


@each_float
@pytest.mark.parametrize("length", [4096, COUNT])
@pytest.mark.parametrize("layout", ["rows", "columns", "transposed"])
def test_softmax(layout, length, dtype):
    rows = np.zeros((2, length), dtype)
    rows[:, 0] = 1.25
    axis, x = int(layout != "columns"), of.asarray(rows if layout == "rows" else rows.T.copy())
    x = x.T if layout == "transposed" else x
    total = 1 + (length - 1) * np.exp(WIDE(-1.25))
    first = lambda result: of.take(result, 0, axis)
    ulps = max(drift(dtype), 64)
    assert_close(first(of.softmax(x, axis)), [1 / total] * 2, dtype, ulps)
    assert_close(first(of.log_softmax(x, axis)), [-np.log(total)] * 2, dtype, ulps / 4)


@each_float
def test_normalization_of_a_long_row(dtype):
    x = array(np.resize([0.3, 0.7], COUNT), dtype)
    deviation = wide(x) - wide(x).mean()
    assert_close(of.rms_norm(of.asarray(x), eps=0.0), wide(x) / np.sqrt(np.mean(wide(x) ** 2)), dtype, drift(dtype))
    assert_close(of.layer_norm(of.asarray(x), eps=0.0), deviation / deviation.std(), dtype, drift(dtype))
    assert_close(of.var(of.asarray(x)), deviation.var(), dtype, drift(dtype))


def repeated_ids():
    return of.zeros((COUNT,), of.int64)


def like(x, shape, value):
    return of.full(shape, value, x.dtype)


def turned(x, cos, **options):
    return of.rotary_embedding(like(x, (COUNT, 2), 1), cos, of.zeros_like(cos), **options)


# Each uses one element COUNT times in each of the two columns of its result.
USES_MANY_TIMES = {
    "broadcast_to": lambda x: of.broadcast_to(x, (COUNT, 2)),
    "add": lambda x: like(x, (COUNT, 2), 1) + x,
    "multiply": lambda x: x * like(x, (COUNT, 2), 1),
    "divide": lambda x: x / like(x, (COUNT, 2), 1),
    "maximum": lambda x: of.maximum(x, like(x, (COUNT, 2), 0)),
    "where": lambda x: of.where(of.ones((COUNT, 2), of.bool), x, 0),
    "full": lambda x: of.full((COUNT, 2), x),
    "bias of linear": lambda x: of.linear(like(x, (COUNT, 1), 1), like(x, (2, 1), 1), x),
    "bias of layer_norm": lambda x: of.layer_norm(like(x, (COUNT, 2), 1), None, x),
    "weight of rms_norm": lambda x: of.rms_norm(like(x, (COUNT, 2), 1), x, 0.0),
    "embedding": lambda x: of.embedding(repeated_ids(), x[None]),
    "take": lambda x: of.take(x[None], repeated_ids(), 0),
    "index": lambda x: x[None][repeated_ids()],
    "take_along_axis": lambda x: of.take_along_axis(x[None], repeated_ids()[:, None], 0),
}


@each_float
@pytest.mark.parametrize("name", USES_MANY_TIMES)
def test_gradient_of_an_element_that_is_used_many_times(name, dtype):
    (gradient,) = pull_back(USES_MANY_TIMES[name], filled((COUNT, 2), 0.3, dtype), filled((2,), 1, dtype))
    assert_close(gradient, [COUNT * stored(0.3, dtype)] * 2, dtype, drift(dtype))


@each_float
@pytest.mark.parametrize("with_ids", [False, True])
def test_gradient_of_a_rotary_table(with_ids, dtype):
    function = lambda cos: turned(cos, cos, position_ids=repeated_ids() if with_ids else None)
    (gradient,) = pull_back(function, filled((COUNT, 2), 0.3, dtype), filled((1, 1), 1, dtype))
    assert_close(gradient, [[2 * COUNT * stored(0.3, dtype)]], dtype, drift(dtype))


@each_float
def test_gradients_that_divide_by_a_count_beyond_the_half_types(dtype):
    x = filled((COUNT,), 2, dtype)
    for function in (of.mean, of.max, of.min, of.logsumexp, lambda x: of.linalg.vector_norm(x, ord=np.inf)):
        (gradient,) = pull_back(function, filled((), 1024, dtype), x)
        assert_close(gradient, np.full(COUNT, 1024 / WIDE(COUNT)), dtype, drift(dtype))


@each_float
def test_dot_products(dtype):
    x, want = filled((2, COUNT), 0.25, dtype), COUNT / 16
    assert_exact(of.vecdot(x, x), [want] * 2, dtype)
    assert_exact(of.matmul(x, x.mT), np.full((2, 2), want), dtype)
    assert_exact(of.matmul(x[0], x[1]), want, dtype)
    assert_exact(gradient_of_sum(lambda w: of.linear(x.mT, w))(tensor([[1, 1]], dtype)), [[COUNT / 4] * 2], dtype)


def test_counts_and_positions_beyond_the_digits_of_float32():
    count = 2**24 + 3
    assert_exact(of.sum(of.broadcast_to(of.asarray(True), (count,))), count, "int64")
    assert_exact(of.linalg.vector_norm(of.broadcast_to(of.asarray(1.0), (count,)), ord=0), count, "float32")
    x = np.zeros(count, np.int8)
    x[-2] = 1
    assert_exact(of.argmax(of.asarray(x)), count - 2, "int64")


@each_float
def test_ranges_do_not_drift(dtype):
    assert_close(of.arange(0, 1000, 0.1, dtype=getattr(of, dtype)), np.arange(10000) * WIDE(0.1), dtype, 1)
    assert_close(of.linspace(1, 1000, 9991, dtype=getattr(of, dtype)), 1 + np.arange(9991) / WIDE(10), dtype, 2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sums_do_not_depend_on_the_number_of_threads(dtype):
    before, rng = of.get_num_threads(), np.random.default_rng(0)
    inputs = [(tensor(rng.normal(size=shape), dtype), axis) for shape, axis in SHAPES_AND_AXES]
    try:
        of.set_num_threads(1)
        serial = [of.sum(x, axis) for x, axis in inputs]
        of.set_num_threads(3)
        for (x, axis), want in zip(inputs, serial, strict=True):
            assert_exact(of.sum(x, axis), np.asarray(want), dtype)
    finally:
        of.set_num_threads(before)


@pytest.mark.parametrize("length", [2, 3, 13, 20])
@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "float16", "float32", "float64"])
def test_many_short_rows(length, dtype, cpu_path):
    """These take schedules of their own."""
    x = np.random.default_rng(0).integers(0, 4, (70, length)).astype(dtype)
    for name in ("sum", "max", "min", "argmax", "any", "all"):
        np.testing.assert_array_equal(getattr(of, name)(of.asarray(x), axis=1), getattr(np, name)(x, axis=1), name)
    if dtype in ("float32", "float64"):
        want, memory = np.exp(x) / np.exp(x).sum(1, keepdims=True), of.asarray(x)
        np.testing.assert_allclose(of.softmax(memory, out=memory), want, rtol=1e-6)
