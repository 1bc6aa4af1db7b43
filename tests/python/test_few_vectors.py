"""Up to four rows times a large matrix is one kernel of reductions. The right values are NumPy's."""

import numpy as np
import pytest

import onefold as of

RANDOM = np.random.default_rng(0)


def whole_numbers(shape, dtype):
    """Their sums are exact in any order."""
    return of.astype(of.asarray(RANDOM.integers(-3, 4, shape)), dtype)


def exactly(x):
    return np.asarray(of.astype(x, of.float64))


@pytest.mark.parametrize("dtype", [of.float32, of.float64, of.bfloat16, of.int32], ids=str)
@pytest.mark.parametrize("count", [2, 3, 4, 5])
@pytest.mark.parametrize("batch", [(), (2, 3)])
def test_values(cpu_path, batch, count, dtype):
    vectors = whole_numbers((*batch, count, 130), dtype)
    for matrix in whole_numbers((*batch[1:], 130, 141), dtype), whole_numbers((141, 130), dtype).T:
        want = exactly(of.astype(of.asarray(exactly(vectors) @ exactly(matrix)), dtype))
        np.testing.assert_array_equal(exactly(vectors @ matrix), want)
        np.testing.assert_array_equal(exactly((matrix.mT @ vectors.mT).mT), want)


def test_the_result_may_replace_the_vectors(cpu_path):
    vectors, matrix = whole_numbers((3, 128), of.float32), whole_numbers((128, 128), of.float32)
    want = exactly(vectors) @ exactly(matrix)
    of.matmul(vectors, matrix, out=vectors)
    np.testing.assert_array_equal(vectors, want)


def test_the_matrix_is_read_once(cpu_path):
    schedules = lambda rows: [
        x.schedule for x in of.explain(of.linear, of.ones((rows, 256)), of.ones((512, 256))).kernels
    ]
    assert schedules(4) == (["matmul"] if cpu_path == "portable" else ["row"])
    assert schedules(5) == ["matmul"]
