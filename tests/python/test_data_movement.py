"""Transposed tiles and scatters, at sizes that cross the edges of their blocks."""

import numpy as np
import pytest

import onefold as of

pytestmark = pytest.mark.usefixtures("cpu_path")


def random_array(shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).integers(-1000, 1000, shape).astype(dtype)


def same(got, want):
    np.testing.assert_array_equal(np.asarray(got), want)


@pytest.fixture(params=[1, 3])
def threads(request):
    before = of.get_num_threads()
    of.set_num_threads(request.param)
    yield
    of.set_num_threads(before)


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("dtype", ["float32", "int64", "int16", "complex64"])
@pytest.mark.parametrize("shape", [(8, 8), (9, 2100), (2100, 9), (263, 517), (3, 131, 70)])
def test_transposed_operands_and_results(shape, dtype):
    dense = random_array(shape, dtype)
    first, second, third = (random_array(dense.mT.shape, dtype, seed).mT for seed in (1, 2, 3))
    same(of.add(dense, first), dense + first)
    same(of.add(dense, first[..., ::-1]), dense + first[..., ::-1])
    same(of.compile(lambda a, b, c: a + b - c)(*map(of.asarray, (first, second, third))), first + second - third)

    frame = np.zeros((*shape[:-2], shape[-1] + 2, shape[-2] + 2), dtype)
    want = frame.copy()
    want[..., 1:-1, 1:-1] = (dense + dense).mT
    of.add(dense, dense, out=of.asarray(frame)[..., 1:-1, 1:-1].mT)
    same(frame, want)

    want = first + dense
    target = of.asarray(first)
    target += of.asarray(dense)
    same(first, want)


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("dtype", ["int32", "float64"])
@pytest.mark.parametrize("length", [3, 4, 5, 8, 13, 16])
@pytest.mark.parametrize("padding", [0, 2])
def test_short_rows(padding, length, dtype):
    frame = random_array((2, 2203, length + padding), dtype)
    want = frame.copy()
    rows = want[:, 1:, :length]
    rows -= rows.max(-1, keepdims=True)

    def lower(x):
        x -= of.max(x, -1, keepdims=True)
        return of.sum(x, -1)

    same(of.compile(lower)(of.asarray(frame)[:, 1:, :length]), rows.sum(-1))
    same(frame, want)


@pytest.mark.parametrize("shape", [(9, 70), (300, 301), (20, 9000)])
def test_rows_that_are_reduced_beside_a_transposed_operand(shape):
    dense, across = random_array(shape), random_array(shape[::-1], seed=1).T
    shifted = of.compile(lambda a, b: a + b - of.max(a + b, -1, keepdims=True))
    same(shifted(of.asarray(dense), of.asarray(across)), dense + across - (dense + across).max(-1, keepdims=True))


def test_a_square_may_be_added_to_its_own_transpose():
    x = random_array((300, 300))
    want = x + x.T
    tensor = of.asarray(x)
    tensor += tensor.T
    same(x, want)


def test_transposing_keeps_every_bit():
    bits = np.arange(0x7F800000, 0x7F800000 + 40 * 50, dtype=np.uint32).reshape(40, 50)  # signalling NaNs
    out = np.empty((50, 40), np.float32)
    of.asarray(out)[...] = of.asarray(bits.view(np.float32)).T
    same(out.view(np.uint32), bits.T)


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("count", [5, 300])
def test_scatters_along_each_axis(count, axis, dtype):
    x = random_array((7, 11, 49), dtype)
    shape = tuple(count if i == axis else size for i, size in enumerate(x.shape))
    updates = random_array(shape[::-1], dtype, 1).T
    # Half of them meet in one place, and the rest are spread.
    index = np.random.default_rng(2).integers(-x.shape[axis], x.shape[axis], shape) * (updates > 0)
    shared = np.moveaxis(index, axis, -1)[0, 0]
    places = tuple(index if i == axis else grid for i, grid in enumerate(np.indices(shape)))

    want = x.copy()
    np.add.at(want, places, updates)
    same(of.scatter_add(x, axis, index, updates), want)

    want = x.copy()
    np.add.at(want, (slice(None),) * axis + (shared,), updates)
    same(of.index_add(x, axis, shared, updates), want)

    want = x.copy()
    want[places] = updates
    same(of.scatter(x, axis, index, updates), want)


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("width", [1, 17, 40])
def test_many_updates_to_one_place_do_not_drift(width):
    count = 20000
    x = np.full((3, width), 2.0**24, np.float32)  # in float32, adding 1 to this changes nothing
    updates = np.ones((count, width), np.float32)
    index = np.ones(count, np.int64)
    want = x + np.float32([[0], [count], [0]])
    same(of.index_add(x, 0, index, updates), want)
    same(of.index_add(x.T, 1, index, updates.T), want.T)
    same(of.scatter_add(x, 0, np.repeat(index[:, None], width, 1), updates), want)
