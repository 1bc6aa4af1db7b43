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
