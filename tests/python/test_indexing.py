"""`x[key]` and `x[key] = value`, against NumPy."""

import itertools

import numpy as np
import pytest
from checking import DTYPES, INTEGERS, assert_exact, both_ways, limits, pull_back, special_values, tensor

import onefold as of

pytestmark = pytest.mark.usefixtures("cpu_path")

SHAPE = (4, 5, 19)
PARTS = [
    *(0, -1, None, ...),
    *(slice(None), slice(1, 3), slice(None, None, -2), slice(3, 1), slice(-99, 99, 3), slice(2, -99, -1)),
    *(np.array([1, -1, 1]), np.array([[0], [2]], np.int32), np.array(3), np.array([], np.int64)),
]


def valid_keys(count):
    keys = list(itertools.product(PARTS, repeat=3))
    for at in np.random.default_rng(0).permutation(len(keys))[:count]:
        try:
            np.empty(SHAPE)[keys[at]]
        except IndexError:
            continue
        yield keys[at]


def as_tensors(key):
    return tuple(of.asarray(part) if isinstance(part, np.ndarray) else part for part in key)


def numbered(shape):
    return np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)


def test_reading_and_its_gradient():
    x = numbered(SHAPE)
    for key in valid_keys(150):
        read = lambda x, key=key: x[as_tensors(key)]
        want = np.asarray(x[key])
        assert_exact(read(of.asarray(x)), want, "float32")
        by_x = np.zeros(SHAPE)
        np.add.at(by_x, key, numbered(want.shape))
        assert_exact(pull_back(read, of.asarray(numbered(want.shape)), of.asarray(x))[0], by_x, "float32")


def test_writing_and_its_gradient():
    x = numbered(SHAPE)
    for key in valid_keys(100):

        def written(x, value, key=key):
            result = of.copy(x)
            result[as_tensors(key)] = value
            return result

        want, value = x.copy(), np.asarray(-numbered(x[key].shape))
        want[key] = value
        assert_exact(written(of.asarray(x), of.asarray(value)), want, "float32")
        by_x, by_value = pull_back(written, of.asarray(want), of.asarray(x), of.asarray(value))
        assert_exact(by_x, np.maximum(want, 0), "float32")
        assert_exact(by_value, np.where(np.isin(value, want), value, 0), "float32")


@pytest.mark.parametrize("dtype", DTYPES)
def test_moves_keep_every_bit(dtype):
    x = np.resize(special_values(dtype), 131)
    order = np.random.default_rng(0).permutation(131)
    for result in both_ways(lambda x, order: x[order], of.asarray(x), of.asarray(order)):
        assert_exact(result, x[order], dtype)
        result[of.asarray(order)] = result
        assert_exact(result, x, dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_one_index_out_of_range_is_an_error_that_changes_nothing(dtype):
    info, x = limits(dtype), of.ones((100,))
    # The third would be in range if it were cut to 32 bits.
    wrong = [
        value for value in (100, -101, 2**32 + 1, info.max, info.min - (info.min == 0)) if info.min <= value <= info.max
    ]
    for value, at in itertools.product(wrong, [0, 36]):
        ids = tensor([value if i == at else 1 for i in range(37)], dtype)
        for read in (of.take, of.take_along_axis, lambda x, ids: of.embedding(ids, x[:, None]), lambda x, ids: x[ids]):
            with pytest.raises(IndexError, match=f"{value} .*100"):
                read(x, ids)
        with pytest.raises(IndexError, match=f"{value} .*100"):
            x[ids] = 0
    assert x.tolist() == [1] * 100


def test_an_index_is_checked_against_its_own_axis():
    x = of.ones((3, 4))
    with pytest.raises(IndexError, match="index 4 .*size 4"):
        x[of.asarray([0]), of.asarray([4])]
    with pytest.raises(IndexError, match="index 7 .*size 3"):
        of.grad(lambda x: of.sum(of.take(x, of.asarray([7]), 0)))(x)


def mask_of(*shape):
    return np.random.default_rng(len(shape)).random(shape) < 0.6


MASK_KEYS = [
    (mask_of(*SHAPE),),
    (mask_of(4),),
    (mask_of(4, 5), slice(None, None, -2)),
    (..., mask_of(5, 19)),
    (None, 1, mask_of(5)),
    (1, slice(1, 3), mask_of(19)),
    (np.array([[0], [-1]]), mask_of(5)),
    (np.array([[0], [-1]]), None, mask_of(5, 19)),
    (np.arange(4) % 2 == 0, slice(None), np.arange(19) % 10 == 3),
    (np.zeros((4, 5), bool),),
    (np.zeros((4, 0), bool),),
    ([True, False, True, True],),
    (np.array(True),),
    (slice(1, 3), np.array(False)),
    (True,),
    (..., False),
    (np.True_, 2, slice(None), True),
    (np.array([3, 1]), True),
]


@pytest.mark.parametrize("key", MASK_KEYS, ids=map(str, itertools.count()))
def test_masks_and_their_gradients(key):
    x = numbered(SHAPE)
    read, picked = lambda x: x[as_tensors(key)], x[key]
    assert_exact(read(of.asarray(x)), picked, "float32")
    assert_exact(pull_back(read, of.asarray(picked), of.asarray(x))[0], np.where(np.isin(x, picked), x, 0), "float32")

    def written(x, value):
        result = of.copy(x)
        result[as_tensors(key)] = value
        return result

    # A value for each element, and then values that broadcast along each axis in turn.
    shapes = [picked.shape, (), *((*picked.shape[:i], 1, *picked.shape[i + 1 :]) for i in range(picked.ndim))]
    for value in (np.asarray(-numbered(shape)).reshape(shape) for shape in shapes):
        want = x.copy()
        want[key] = value
        assert_exact(written(of.asarray(x), of.asarray(value)), want, "float32")
        by_x, by_value = pull_back(written, of.ones(SHAPE), of.asarray(x), of.asarray(value))
        assert_exact(by_x, want > 0, "float32")
        assert_exact(by_value, (want.reshape(-1) == value[..., None]).sum(-1), "float32")


@pytest.mark.parametrize(
    "key", [mask_of(5), mask_of(4, 4), mask_of(*SHAPE, 1), (0, 0, mask_of(19, 1))], ids=list("abcd")
)
def test_a_mask_must_match_its_axes(key):
    x = of.ones(SHAPE)
    with pytest.raises(IndexError, match=r"^index: .*\[4, 5, 19\]"):
        x[key]
    with pytest.raises(IndexError, match=r"^assign: .*\[4, 5, 19\]"):
        x[key] = 0


def test_values_that_do_not_match_a_mask_change_nothing():
    x = of.arange(4)
    with pytest.raises(ValueError, match=r"\[2\].*\[3\]"):
        x[x > 0] = of.asarray([7, 8])
    assert x.tolist() == [0, 1, 2, 3]


def test_a_mask_may_be_what_it_writes_to():
    x = of.asarray([True, False, True, True])
    x[x[::-1]] = False
    assert x.tolist() == [False, False, True, False]


def test_one_value_through_a_mask_is_one_kernel():
    def rectified(x):
        x = x + 1
        x[x < 0] = 0
        x[x[:, 0] > 2] = -x[0]
        return x[True]

    x = np.array([[-3, 4], [5, -6]], np.float32)
    for result in both_ways(rectified, of.asarray(x)):
        assert_exact(result, rectified(x), "float32")

    def zeroed(x):
        x = x + 1
        x[x < 0] = 0
        return x

    assert of.vmap(zeroed)(of.asarray(x)).tolist() == [[0, 5], [6, 0]]
    for function in (zeroed, lambda x: of.masked_fill(x, x < 0, -np.inf), of.count_nonzero, of.diff):
        assert len(of.explain(function, of.ones((64, 64))).kernels) == 1


@pytest.mark.parametrize(("reduce", "sign"), [("amax", 1), ("amin", -1)])
def test_scattered_extremes_propagate_nan_and_share_ties(reduce, sign):
    index = of.asarray([0, 0, 0, 1, 1, 2])
    x, src = sign * of.asarray([2.0, 0, 5, 7]), sign * of.asarray([2, 1, 2, np.nan, 3, 4])
    for include_self, want, by_x, by_src in [
        (True, [2, np.nan, 5, 7], [2, 0, 6, 6], [2, 0, 2, 6, 0, 0]),
        (False, [2, np.nan, 4, 7], [0, 0, 0, 6], [3, 0, 3, 6, 0, 6]),
    ]:
        function = lambda x, src, own=include_self: of.scatter_reduce(x, 0, index, src, reduce, include_self=own)
        assert_exact(sign * function(x, src), want, "float32")
        assert [g.tolist() for g in pull_back(function, of.full((4,), 6.0), x, src)] == [by_x, by_src]


def test_scattered_means_and_products_do_not_overflow_on_the_way():
    reduced = lambda values, dtype, reduce: of.scatter_reduce(
        tensor([1, 1], dtype), 0, of.asarray([0, 1, 0, 0]), tensor(values, dtype), reduce, include_self=False
    ).tolist()
    assert reduced([2.0**1023, 3, 2.0**1023, 2.0**1023], "float64", "mean") == [2.0**1023, 3]
    assert reduced([-100, 3, -100, -101], "int8", "mean") == [-101, 3]
    assert reduced([2.0**-900, 2.0**999, 2.0**900, 2.0**900], "float64", "prod") == [2.0**900, 2.0**999]


def test_complex_values_through_masks_and_reductions():
    x, index = of.asarray([1j, 2, 3 - 1j]), of.asarray([0, 0, 2])
    assert of.scatter_reduce(x, 0, index, x, "prod").tolist() == [-2, 2, 8 - 6j]
    assert of.scatter_reduce(x, 0, index, x, "mean", include_self=False).tolist() == [1 + 0.5j, 2, 3 - 1j]
    with pytest.raises(of.DTypeError, match="^scatter_reduce: .*complex64"):
        of.scatter_reduce(x, 0, index, x, "amax")
    x[x != 2] *= 1j
    x[x == 2] = 5j
    assert x.tolist() == [-1, 5j, 1 + 3j]


def updated_in_place(x):
    y = x * 1
    y[0] += 1
    y[:, ::-2] *= x[:, :2]
    y[1][None, 1:] -= y[0, :2]
    y[1][0] = 5
    row = y[0]
    row *= row
    row += x[1]
    return y


def test_writes_through_an_index_reach_the_tensor_under_every_transform():
    x = numbered((2, 3)).astype(np.float64)
    want = updated_in_place(x)
    for got in both_ways(updated_in_place, of.asarray(x)):
        assert_exact(got, want, "float64")
    assert_exact(of.vmap(updated_in_place)(of.asarray(x[None])), want[None], "float64")
    slopes = [updated_in_place(x + 1e-20j * unit).imag.sum() * 1e20 for unit in np.eye(6).reshape(6, 2, 3)]
    for got in both_ways(of.grad(lambda x: of.sum(updated_in_place(x))), of.asarray(x)):
        np.testing.assert_allclose(np.ravel(got), slopes, 1e-14)


@pytest.mark.parametrize(
    "start", [lambda x: of.zeros(4), lambda x: of.reshape(0 * of.stack([x, x]), 4), lambda x: of.zeros((2, 4))[0]]
)
def test_accumulating_into_elements(start):
    def total(x):
        sums = start(x)
        for i in range(3):
            sums[i // 2] += x[i % 2]
        return of.sum(sums * sums)

    for got in both_ways(of.grad(total), of.asarray([1.0, 2.0])):
        assert got.tolist() == [8, 6]


def test_a_compiled_function_writes_through_an_index_of_its_argument():
    def bump(counts):
        counts[1:] += 1

    counts = of.zeros(3)
    of.compile(bump)(counts)
    assert counts.tolist() == [0, 1, 1]
    assert len(of.explain(bump, counts).kernels) <= 2


def test_a_write_that_could_not_be_seen_everywhere_is_refused():
    def through_transpose(x):
        y = x * 1
        y.T[0] += 1
        return of.sum(y)

    def through_old_view(x):
        y = x * 1
        first, second = y
        first += 1
        second += 1
        return of.sum(y)

    def through_shared_memory(x):
        outside[0] += x[0, 0]
        return of.sum(x)

    memory = np.zeros(2, np.float32)
    outside = of.asarray(memory)
    for function in (through_transpose, through_old_view, through_shared_memory):
        for transform in (of.grad, of.compile):
            with pytest.raises(RuntimeError, match="write|written"):
                transform(function)(of.ones((2, 2)))
    assert outside.tolist() == memory.tolist() == [0, 0]


def test_a_long_chain_of_views_is_freed():
    def last(x):
        for _ in range(50_000):
            x = x[...]
        return of.sum(x)

    assert of.grad(lambda x: of.sum(x) + last(of.ones(2)))(of.ones(1)).tolist() == [1]


@pytest.mark.parametrize("padding_idx", [1, -2])
def test_no_gradient_reaches_the_padding_row(padding_idx):
    ids, weight = of.asarray([[1, 2], [2, 1]]), of.asarray(numbered((3, 2)))
    assert of.embedding(ids, weight, padding_idx).tolist() == weight[ids].tolist()
    for got in both_ways(of.grad(lambda weight: of.sum(of.embedding(ids, weight, padding_idx))), weight):
        assert got.tolist() == [[0, 0], [0, 0], [2, 2]]
    with pytest.raises(IndexError, match=r"embedding: padding_idx .*\[-3, 3\), got"):
        of.embedding(ids, weight, 3 * padding_idx)
