"""Forms of data movement that only larger or particular operands reach."""

import itertools

import numpy as np
import pytest

import onefold as of

RNG = np.random.default_rng(0)


def same_bits(actual, expected):
    actual = np.asarray(actual)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def complex_matrix(offset):
    """Any bits at all, `offset` bytes past a multiple of 8."""
    words = RNG.integers(0, 2**32, 2 * 19 * 37 + 2, np.uint32)
    start = (offset - words.ctypes.data) % 8 // 4
    return words[start : start + 2 * 19 * 37].view(np.complex64).reshape(19, 37)


def with_rows(x, rows, values):
    x = x.copy()
    x[rows] = values
    return x


ROWS = RNG.permutation(19)
MOVES = {
    "transpose": (lambda x: of.copy(x.T), lambda x: x.T.copy()),
    "concat": (lambda x: of.concat([x, x[:, ::-2]], 1), lambda x: np.concatenate([x, x[:, ::-2]], 1)),
    "take": (lambda x: of.take(x, of.asarray(ROWS), 1), lambda x: x.take(ROWS, 1)),
    "index_copy": (lambda x: of.index_copy(x, 0, of.asarray(ROWS), x), lambda x: with_rows(x, ROWS, x)),
    "index_fill": (lambda x: of.index_fill(x, 0, of.asarray(ROWS[:9]), -1.5), lambda x: with_rows(x, ROWS[:9], -1.5)),
    "complex fill": (lambda x: of.index_fill(x, 0, of.asarray(ROWS[:9]), 2j), lambda x: with_rows(x, ROWS[:9], 2j)),
    "pad": (lambda x: of.pad(x, (1, 2), value=-3), lambda x: np.pad(x, ((0, 0), (1, 2)), constant_values=-3)),
    "triu": (of.triu, np.triu),
}


@pytest.mark.parametrize("offset", [0, 4])
@pytest.mark.parametrize("name", MOVES)
def test_moving_complex_numbers_keeps_their_bits(name, offset):
    ours, theirs = MOVES[name]
    x = complex_matrix(offset)
    same_bits(ours(of.asarray(x, copy=False)), theirs(x))


def test_moved_complex_numbers_can_be_widened_or_computed_on():
    x = (RNG.normal(size=(5, 7)) + 1j * RNG.normal(size=(5, 7))).astype(np.complex64)
    same_bits(of.tril(of.asarray(x), out=of.empty((5, 7), of.complex128)), np.tril(x).astype(np.complex128))
    moved, doubled = of.compile(lambda x: (of.tril(x), of.tril(x) + x))(of.asarray(x))
    same_bits(moved, np.tril(x))
    same_bits(doubled, np.tril(x) + x)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
@pytest.mark.parametrize("width", [2, 517, 9001])
def test_filling_rows(dtype, width):
    x = RNG.integers(0, 100, (4, width)).astype(dtype)
    same_bits(of.index_fill(of.asarray(x), 0, of.asarray([3, 1]), 107), with_rows(x, [3, 1], 107))


@pytest.mark.parametrize("shape", [(7, 300), (3001, 75)])
def test_scattering_down_many_columns(shape):
    x, source = RNG.integers(-9, 9, (2, *shape))
    index, expected = RNG.integers(0, shape[0], shape), x.copy()
    np.add.at(expected, (index, np.arange(shape[1])), source)
    same_bits(of.scatter_add(of.asarray(x), 0, of.asarray(index), of.asarray(source)), expected)


def test_positions_that_all_rows_share_are_checked_once_and_before_any_write():
    x, index = RNG.normal(size=(100, 131)), RNG.integers(-131, 131, 200)
    out = of.zeros((100, 200), of.float64)
    same_bits(of.take(of.asarray(x), of.asarray(index), 1), x.take(index, 1))
    index[-1] = 131
    with pytest.raises(IndexError, match="take.*131"):
        of.take(of.asarray(x), of.asarray(index), 1, out=out)
    assert not np.asarray(out).any()


@pytest.mark.parametrize(
    ("kernel", "dilation", "padding"),
    [((3, 3), (1, 1), (0, 0)), ((2, 5), (3, 1), (1, 2)), ((1, 2), (1, 4), (9, 0)), ((2, 1), (1, 1), (0, 30))],
)
def test_folding_dense_windows(kernel, dilation, padding):
    size = (21, 24)
    counts = [n + 2 * p - d * (k - 1) for n, k, d, p in zip(size, kernel, dilation, padding, strict=True)]
    planes = RNG.integers(-9, 9, (2, 3, *kernel, *counts)).astype(np.float32)
    expected = np.zeros((2, 3, size[0] + 2 * padding[0], size[1] + 2 * padding[1]), np.float32)
    for i, j in np.ndindex(kernel):
        expected[..., i * dilation[0] :, j * dilation[1] :][..., : counts[0], : counts[1]] += planes[:, :, i, j]
    folded = of.fold(of.asarray(planes.reshape(2, -1, counts[0] * counts[1])), size, kernel, dilation, padding)
    np.testing.assert_array_equal(folded, expected[..., padding[0] :, padding[1] :][..., : size[0], : size[1]])


@pytest.mark.parametrize("shape", [(30, 1, 250), (3, 19, 331)])
def test_adaptive_pooling_of_long_uneven_windows(shape):
    x, counts = RNG.integers(-9, 9, shape).astype(np.float64), (min(shape[1], 2), 7)
    means, (maxima, positions) = (
        pool(of.asarray(x), counts) for pool in (of.adaptive_avg_pool2d, of.adaptive_max_pool2d_with_indices)
    )
    numbers = np.arange(shape[1] * shape[2]).reshape(shape[1:])
    for channel, *place in np.ndindex(shape[0], *counts):
        window = tuple(
            slice(i * n // c, -(-(i + 1) * n // c)) for i, n, c in zip(place, shape[1:], counts, strict=True)
        )
        values, at = x[channel][window], (channel, *place)
        assert float(means[at]) == pytest.approx(values.mean(), abs=1e-14)
        assert (float(maxima[at]), int(positions[at])) == (values.max(), numbers[window].flat[values.argmax()])


@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_nll_loss_has_the_same_bits_plain_and_compiled(reduction):
    scores, target = RNG.normal(size=(9, 37, 3)).astype(np.float32), RNG.integers(0, 37, (9, 3))
    scores[0], target[1, 1], scores[1, :, 1] = -0.0, -100, np.nan

    def loss(scores, target):
        return of.nll_loss(scores, target, reduction=reduction)

    operands = of.asarray(scores), of.asarray(target)
    same_bits(loss(*operands), np.asarray(of.compile(loss)(*operands)))


def test_views_of_strided_tensors_share_the_memory_that_numpys_do():
    base = np.arange(120).reshape(2, 1, 5, 12)
    for x, order in itertools.product((base, base[..., ::-3], base[:, :, :1]), itertools.permutations(range(-2, 2))):
        ours, theirs = of.permute_dims(of.asarray(x), order), x.transpose(order)
        pairs = [(ours, theirs), (ours.mT, theirs.mT), (of.squeeze(ours), theirs.squeeze())]
        pairs += zip(of.unstack(ours, -2), np.moveaxis(theirs, -2, 0), strict=True)
        pairs += [(of.expand_dims(ours, (0, -2)), np.expand_dims(theirs, (0, -2)))]
        for view, expected in pairs:
            same_bits(view, expected)
            assert np.asarray(view).ctypes.data == expected.ctypes.data
        same_bits(of.flatten(ours, 1, 2), theirs.reshape(theirs.shape[0], -1, theirs.shape[3]))


@pytest.mark.parametrize("dtype", ["float32", "int16", "complex64", "complex128"])
@pytest.mark.parametrize("width", [2, 3, 4, 5])
def test_adding_many_short_rows(dtype, width):
    x, source = (RNG.integers(-9, 9, (n, width)).astype(dtype) for n in (11, 200))
    source *= 1 + 2j if "complex" in dtype else 1
    index, expected = RNG.integers(-11, 11, 200), x.copy()
    np.add.at(expected, index, source)
    x, index, source = map(of.asarray, (x, index, source))
    same_bits(of.index_add(x, 0, index, source), expected)
    same_bits(of.index_add(x.T, 1, index, source.T), expected.T)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int32", "uint32", "int64", "uint64", "float16", "float64"]
)
@pytest.mark.parametrize(("reduce", "ufunc"), [("amax", np.maximum), ("amin", np.minimum)])
@pytest.mark.parametrize("axis", [0, 1])
def test_scattered_extremes_span_the_dtype(dtype, reduce, ufunc, axis):
    def any_values(shape):
        values = RNG.integers(0, 2 if dtype == "bool" else 256, (*shape, np.dtype(dtype).itemsize), np.uint8)
        values = values.view(dtype)[..., 0]
        if "float" in dtype:
            values.flat[:4] = np.nan, -np.nan, np.inf, -np.inf
        return values

    x, source, index = any_values((23, 37)), any_values((23, 37)), RNG.integers(-23, 23, (23, 37))
    at = list(np.indices(index.shape))
    at[axis] = index
    for include_self in (True, False):
        expected = x.copy()
        if not include_self:
            expected[tuple(at)] = source
        with np.errstate(invalid="ignore"):
            ufunc.at(expected, tuple(at), source)
        operands = of.asarray(x), axis, of.asarray(index), of.asarray(source), reduce
        np.testing.assert_array_equal(of.scatter_reduce(*operands, include_self=include_self), expected, strict=True)


@pytest.mark.parametrize("bad", [5, -6])
def test_scattered_extremes_check_their_positions_before_any_write(bad):
    out = of.zeros(5, of.int32)
    with pytest.raises(IndexError, match=f"scatter_reduce.*{bad}"):
        of.scatter_reduce(out + 1, 0, of.asarray([0, bad, 1]), out[:3] + 2, "amax", out=out)
    assert not np.asarray(out).any()


ROW_COPIES = {
    "copy": lambda xp, x, index: xp.asarray(x[::-1, 1:, 3:], copy=True),
    "concat": lambda xp, x, index: xp.concat([x, x[::-1], x[..., :200]], axis=-1),
    "stack": lambda xp, x, index: xp.stack([x, x[::-1]], axis=0),
    "tile": lambda xp, x, index: xp.tile(x, (2, 1, 3)),
    "roll": lambda xp, x, index: xp.roll(x, 1001),
    "take": lambda xp, x, index: xp.take(x, index, axis=1),
    "take_along_axis": lambda xp, x, index: xp.take_along_axis(x, xp.reshape(index, (3, -1, 1)), axis=1),
}


@pytest.mark.parametrize("dtype", ["uint8", "float64"])
@pytest.mark.parametrize("name", ROW_COPIES)
def test_copies_of_whole_rows(name, dtype):
    x, index = RNG.integers(0, 255, (3, 701, 259)).astype(dtype), RNG.integers(-701, 701, 903)
    ours, operands = lambda *operands: ROW_COPIES[name](of, *operands), (of.asarray(x), of.asarray(index))
    same_bits(ours(*operands), ROW_COPIES[name](np, x, index))
    assert "copy" in [kernel.schedule for kernel in of.explain(ours, *operands).kernels]


def test_copied_rows_are_checked_and_can_change_places():
    x = RNG.normal(size=(400, 300))
    out = of.asarray(x, copy=True)
    with pytest.raises(IndexError, match="take.*400"):
        of.take(of.asarray(x), of.arange(400, 0, -1), 0, out=out)
    same_bits(of.roll(out, 200, 0, out=out), np.roll(x, 200, 0))


def test_large_copies_of_borrowed_bools_hold_only_zeros_and_ones():
    raw = RNG.integers(0, 4, (200, 300), np.uint8)
    same_bits(of.copy(of.asarray(raw.view(bool), copy=False)), raw != 0)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "float64", "complex64"])
@pytest.mark.parametrize("offset", [0, 7, -140, 500])
def test_large_diagonal_matrices(dtype, offset):
    same_bits(of.eye(150, 333, k=offset, dtype=getattr(of, dtype)), np.eye(150, 333, offset, dtype))
    x = RNG.integers(0, 9, 130).astype(dtype)
    expected = np.where(np.eye(130 + abs(offset), k=offset, dtype=bool), np.diag(x, offset), np.ones((), dtype))
    same_bits(of.diag(of.asarray(x), offset, True), expected)


def test_a_large_diagonal_can_overwrite_its_own_vector():
    x = RNG.normal(size=(130, 130))
    out = of.asarray(x, copy=True)
    same_bits(of.diag(out[0], out=out), np.diag(x[0]))


def test_large_padded_means_of_huge_numbers():
    x = RNG.uniform(1, 1.7, (3, 250, 251)) * 1e308
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x / 9, ((0, 0), (1, 1), (1, 1))), (3, 3), (1, 2))
    np.testing.assert_allclose(of.avg_pool2d(of.asarray(x), 3, 2, 1), windows[:, ::2, ::2].sum((-2, -1)), 1e-14)
