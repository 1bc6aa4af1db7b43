"""A scatter into a new tensor checks its own indices and copies its own base. One into `out` leaves both to kernels."""

import numpy as np
import pytest

import onefold as of

pytestmark = pytest.mark.usefixtures("cpu_path")

# The shape of the base, the axis, and how many updates lie along it.
CASES = [((5, 131), 1, 203), ((131, 37), 0, 203), ((3, 70, 17), 1, 9), ((301,), 0, 700), ((2, 300), 0, 203)]


def operands(shape, axis, count, dtype, same_in_every_column):
    rng = np.random.default_rng(0)
    updated = (*shape[:axis], count, *shape[axis + 1 :])
    base, updates = (rng.integers(-50, 50, size).astype(dtype) for size in (shape, updated))
    return base, rng.integers(-shape[axis], shape[axis], count if same_in_every_column else updated), updates


@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
@pytest.mark.parametrize("function", [of.scatter_add, of.index_add], ids=["scatter_add", "index_add"])
def test_sums_are_numpys_from_a_base_of_any_layout(function, dtype):
    for shape, axis, count in CASES:
        dense, index, updates = operands(shape, axis, count, dtype, function is of.index_add)
        places = list(np.indices(updates.shape))
        places[axis] = index[places[axis]] if function is of.index_add else index
        for base in (dense, np.asfortranarray(dense), dense[::-1], np.broadcast_to(dense[:1], shape)):
            before, want = base.copy(), base.copy()
            np.add.at(want, tuple(places), updates)
            arguments = of.asarray(base), axis, of.asarray(index), of.asarray(updates)
            assert np.array_equal(function(*arguments), want), shape
            assert np.array_equal(function(*arguments, out=of.asarray(np.empty_like(want))), want), shape
            assert np.array_equal(base, before)


@pytest.mark.parametrize("function", [of.scatter, of.scatter_add, of.index_add], ids=["set", "add", "rows"])
def test_a_bad_index_is_named_and_changes_nothing(function):
    for shape, axis, count in CASES:
        base, index, updates = operands(shape, axis, count, "float32", function is of.index_add)
        for position, bad in [(0, shape[axis]), (-1, -shape[axis] - 1), (index.size // 2, -(2**63))]:
            spoilt = index.copy()
            spoilt.flat[position] = bad
            x = of.asarray(base, copy=True)
            for out in (None, x):
                message = f"{function.__name__}: index {bad} is out of range for an axis of size {shape[axis]}"
                with pytest.raises(IndexError, match=message):
                    function(x, axis, of.asarray(spoilt), of.asarray(updates), out=out)
                assert np.array_equal(x, base)


def test_places_that_the_index_does_not_cover_keep_the_base():
    base = np.arange(6 * 80, dtype=np.float32).reshape(6, 80)
    index, want = np.tile(np.arange(80)[::-1], (4, 1)), base.copy()
    want[:4] += base[:4, ::-1]
    assert np.array_equal(of.scatter_add(of.asarray(base), 1, of.asarray(index), of.asarray(base[:4])), want)


def test_a_dense_scatter_is_one_step():
    x, index = of.ones((5, 131)), of.zeros((5, 131), of.int64)
    explanation = of.explain(lambda x, index: of.scatter_add(x, 1, index, x), x, index)
    assert [kernel.schedule for kernel in explanation.kernels] == ["scatter"]
