"""Special values give on a GPU what they give on the CPU, where other tests check them.

Operators with the same operands fuse, so each test costs few kernels.
"""

import numpy as np
import pytest
from checking import (
    DTYPES,
    FLOATS,
    GPU,
    INTEGERS,
    NUMBERS,
    all_pairs,
    array,
    assert_close,
    assert_exact,
    fetched,
    special_values,
)
from records import elementwise
from sampling import noting
from test_casts import samples

import onefold as of

pytestmark = pytest.mark.opencl

# These refuse some second operands among the integers.
MADE_VALID = {
    "floor_divide": lambda y: of.where(y == 0, 1, y),
    "remainder": lambda y: of.where(y == 0, 1, y),
    "pow": lambda y: of.maximum(y, 0),
}
EITHER_ZERO = ("maximum", "minimum")


def results_on(device, function, arrays):
    return [fetched(result, device) for result in of.compile(function)(*(of.asarray(x, device=device) for x in arrays))]


def elementwise_case(dtype, count):
    """The records with this count of operands, one function that calls them all, and its operands."""
    records = [r for r in elementwise.RECORDS if dtype in r.dtypes and len(r.calls[0].operands) == count]
    values = special_values(dtype)
    arrays = [values] if count == 1 else all_pairs(values, values)

    def function_of(record):
        function, made_valid = record.function, MADE_VALID.get(record.name)
        return (lambda x, y: function(x, made_valid(y))) if dtype in INTEGERS and made_valid else function

    functions = list(map(function_of, records))
    return records, lambda *operands: [function(*operands) for function in functions], arrays


@pytest.mark.parametrize("count", [1, 2], ids=["unary", "binary"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_elementwise_operators(dtype, count):
    records, function, arrays = elementwise_case(dtype, count)
    results = (results_on(device, function, arrays) for device in (GPU, "cpu"))
    for record, got, want in zip(records, *results, strict=True):
        result = record.result(dtype)
        with noting(record.name):
            if result in FLOATS and record.ulps:
                precise = record.function(*(x.astype(result).astype(np.float64) for x in arrays))
                assert_close(got, precise, result, record.ulps, int(record.cancels), arrays)
                assert (np.signbit(got) == np.signbit(want))[want == 0].all()
            elif record.name in EITHER_ZERO:
                assert_exact(*(np.where(x == 0, np.zeros_like(x), x) for x in (got, want)), result, arrays)
            else:
                assert_exact(got, want, result, arrays)


@pytest.mark.parametrize("dtype", DTYPES)
def test_casts(dtype):
    """The ends of every dtype, as near as this one holds them, and the values near each target's ties and limits."""
    ends = [of.astype(special_values(other), getattr(of, dtype)) for other in DTYPES]
    arrays = [np.concatenate([*ends, *(samples(dtype, target) for target in DTYPES)])]
    function = lambda x: [of.astype(x, getattr(of, target)) for target in DTYPES]
    for target, got, want in zip(
        DTYPES, *(results_on(device, function, arrays) for device in (GPU, "cpu")), strict=True
    ):
        assert_exact(got, want, target, arrays)


def along_axes(special, small, index):
    """`small` holds whole numbers, whose sums and products are exact in any order."""
    ordered = [function(special, axis=1) for function in (of.max, of.min, of.argmax, of.argsort)]
    summed = [function(small, axis=1) for function in (of.sum, of.prod, of.cumulative_sum)]
    return [*ordered, *summed, of.take(special, index, axis=1), of.index_add(small, 1, index, small)]


@pytest.mark.parametrize("dtype", NUMBERS)
def test_reductions_scans_sorts_and_indexing(dtype):
    rng, values = np.random.default_rng(0), special_values(dtype)
    special = np.stack([rng.permutation(values), rng.choice(values[values == values], len(values))])
    arrays = [special, array(rng.integers(1, 3, (3, 7)), dtype), rng.integers(0, 7, 7)]
    results = (results_on(device, along_axes, arrays) for device in (GPU, "cpu"))
    for number, (got, want) in enumerate(zip(*results, strict=True)):
        with noting("result", number):
            assert_exact(got, want, want.dtype.name)
