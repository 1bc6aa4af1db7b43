"""Operators whose results have shapes that depend on data, against NumPy."""

import numpy as np
import pytest
from checking import FLOATS, assert_exact, fetched, pull_back, special_values

import onefold as of

UNIQUE = ["unique_all", "unique_counts", "unique_inverse"]


def assert_unique(x, device="cpu"):
    """Of equal elements the first is kept, which shows in the sign of a zero."""
    exact = x.astype(np.float64) if x.dtype.name in FLOATS else x
    _, indices, inverse, counts = np.unique(exact, True, True, True, equal_nan=False)
    want = {"values": x.reshape(-1)[indices], "indices": indices, "inverse_indices": inverse, "counts": counts}
    tensor = of.asarray(x, device=device)
    assert_exact(fetched(of.unique_values(tensor), device), want["values"], x.dtype.name)
    for name in UNIQUE:
        result = getattr(of, name)(tensor)
        assert result._fields == getattr(np, name)(0)._fields
        for field, got in result._asdict().items():
            assert_exact(fetched(got, device), want[field], want[field].dtype.name)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "bfloat16", "float64"])
def test_unique_special_values(dtype, cpu_path):
    assert_unique(np.random.default_rng(0).choice(special_values(dtype), (9, 11)).T)


def test_unique_complex_values(cpu_path):
    parts = np.random.default_rng(0).choice([0, -0.0, 1, -np.inf, 2], (40, 2))
    x = parts.view(np.complex128)[:, 0]
    assert_unique(x)
    nans = [complex(1, np.nan), complex(1, np.nan), complex(np.nan, 0)]
    values, counts = map(np.asarray, of.unique_counts(of.asarray(np.insert(x, [3, 9, 20], nans))))
    assert counts[np.isnan(values)].tolist() == [1, 1, 1]
    assert counts[~np.isnan(values)].tolist() == np.unique_counts(x).counts.tolist()


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (1,), (3, 700)], ids=str)
def test_unique_shapes(shape, device):
    assert_unique(np.random.default_rng(0).integers(-99, 99, shape).astype(np.float32), device)


def test_a_unique_value_passes_its_gradient_to_its_first_occurrence():
    x, out = of.asarray([3.0, 1, 3, 2, 1]), of.zeros((3,))
    assert pull_back(of.unique_values, of.asarray([10.0, 20, 30]), x)[0].tolist() == [30, 10, 0, 20, 0]
    assert of.unique_values(x, out=out) is out
    assert out.tolist() == [1, 2, 3]


@pytest.mark.parametrize("shape", [(0,), (3, 0), (1,), (5, 7, 300)], ids=str)
def test_nonzero_and_masks(shape, device):
    x = np.random.default_rng(0).choice(np.array([0, -0.0, 1, -2, np.nan], np.float32), shape)
    tensor = of.asarray(x.copy(), device=device)
    assert_exact(fetched(of.stack(of.nonzero(tensor)), device), np.nonzero(x), "int64")
    assert_exact(fetched(tensor[tensor < 0], device), x[x < 0], "float32")
    assert_exact(fetched(tensor[True], device), x[True], "float32")
    tensor[tensor < 0] *= 3
    assert_exact(fetched(tensor, device), np.where(x < 0, 3 * x, x), "float32")


@pytest.mark.parametrize(
    ("shape", "counts", "axis"),
    [
        ((2, 3), [0, 2, 0, 0, 3, 0], None),
        ((3, 4), [1, 0, 40], 0),
        ((2, 2), [0, 0], 1),
        ((2, 3), [2], -1),
        ((0,), [], 0),
    ],
)
def test_repeat_by_counts(shape, counts, axis, device):
    x, counts = np.arange(np.prod(shape), dtype=np.float32).reshape(shape), np.array(counts, np.uint8)
    want, repeats = np.repeat(x, counts, axis), of.asarray(counts, device=device)
    got, pullback = of.vjp(lambda x: of.repeat(x, repeats, axis), of.asarray(x, device=device))
    assert_exact(fetched(got, device), want, "float32")
    assert_exact(fetched(pullback(of.ones_like(got))[0], device), (want.reshape(-1) == x[..., None]).sum(-1), "float32")


@pytest.mark.parametrize(
    ("counts", "words"),
    [([1, -1, 2], "got -1"), ([1, 2], r"3 elements, got shape \[2\]"), ([[1]], "1 axis"), ([2**56] * 3, "sum")],
)
def test_bad_counts(counts, words):
    with pytest.raises(ValueError, match=f"^repeat: .*{words}"):
        of.repeat(of.ones((3,)), of.asarray(counts))


def test_a_numpy_integer_is_a_count_that_a_trace_knows():
    assert of.compile(lambda x: of.repeat(x, np.int32(2)))(of.arange(2)).tolist() == [0, 0, 1, 1]


def test_one_hot_ends_at_the_largest_class():
    assert of.one_hot(of.asarray([2, 0])).tolist() == [[0, 0, 1], [1, 0, 0]]


def assign_each(x):
    x = of.copy(x)
    x[x > 0] = x
    return x


@pytest.mark.parametrize(
    ("name", "function"),
    [
        *((name, getattr(of, name)) for name in [*UNIQUE, "unique_values", "nonzero", "one_hot"]),
        ("repeat", lambda x: of.repeat(x, x)),
        ("index", lambda x: x[x > 0]),
        ("assign", assign_each),
    ],
)
def test_a_trace_is_refused(name, function):
    x = of.asarray([1, 2])
    function(x)
    for work in (lambda: of.compile(function)(x), lambda: of.vmap(function)(x[None])):
        with pytest.raises(RuntimeError, match=f"^{name}: the shape of the result depends on data"):
            work()


def test_a_captured_mask_does_not_go_stale_in_a_trace():
    mask = of.asarray([True, False])
    with pytest.raises(RuntimeError, match="depends on data"):
        of.compile(lambda x: x[mask])(of.ones((2,)))
