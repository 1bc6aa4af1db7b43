import numpy as np
import pytest
from checking import DTYPES, FLOATS, array, assert_exact, both_ways, pull_back, special_values, tensor

import onefold as of

pytestmark = pytest.mark.usefixtures("cpu_path")

MATRICES = [(1, 1), (2, 5), (5, 2), (4, 4), (1, 6), (6, 1), (0, 3), (3, 0), (19, 37)]


def offsets_around(rows, columns):
    return sorted({0, 1, -1, *range(columns - 1, columns + 2), *range(-rows - 1, -rows + 2)})


def test_known_values():
    assert of.diag(of.asarray([1, 2]), 1, 9).tolist() == [[9, 1, 9], [9, 9, 2], [9, 9, 9]]
    matrix = of.asarray([[0, 1, 2], [3, 4, 5]])
    assert [of.diag(matrix, k).tolist() for k in (1, -1, 3, 5, -2, -5)] == [[1, 5], [3], [], [], [], []]
    assert of.diag(of.asarray(7), -1).tolist() == [[0, 0], [7, 0]]
    assert of.diag(of.zeros((0,)), -2, 4).tolist() == [[4, 4], [4, 4]]
    assert of.diag(of.zeros((0,))).shape == (0, 0)


@pytest.mark.parametrize("shape", MATRICES)
def test_matrix_to_vector_and_its_gradient_at_every_offset(shape):
    x = np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)
    for offset in offsets_around(*shape):
        want = np.diagonal(x, offset)
        for result in both_ways(of.diag, of.asarray(x), offset, 9):
            assert_exact(result, want, "float32")
        (gradient,) = pull_back(lambda m, k=offset: of.diag(m, k, 9), of.asarray(want), of.asarray(x))
        assert_exact(gradient, x * np.eye(*shape, offset), "float32")


@pytest.mark.parametrize("offset", [2**31, -(2**31) - 1, 2**63 - 1, -(2**63)])
def test_offsets_far_beyond_the_matrix(offset):
    x = of.ones((3, 4))
    assert of.diag(x, offset).shape == (0,)
    assert_exact(of.grad(lambda m: of.sum(of.diag(m, offset)))(x), np.zeros((3, 4)), "float32")
    assert_exact(of.tril(x, offset), np.full((3, 4), offset > 0), "float32")
    assert_exact(of.triu(x, offset), np.full((3, 4), offset < 0), "float32")
    assert_exact(of.eye(3, 4, k=offset), np.zeros((3, 4)), "float32")


@pytest.mark.parametrize("length", [1, 5, 37])
@pytest.mark.parametrize("offset", [0, 1, -1, 20, -20])
def test_vector_to_matrix_and_its_gradient(length, offset):
    x = np.arange(1, length + 1, dtype=np.float32)
    want = np.diag(x, offset)
    for result in both_ways(of.diag, of.asarray(x), offset, -2.5):
        assert_exact(result, np.where(want == 0, -2.5, want), "float32")
    cotangent = np.arange(want.size, dtype=np.float32).reshape(want.shape)
    (gradient,) = pull_back(lambda v: of.diag(v, offset, -2.5), of.asarray(cotangent), of.asarray(x))
    assert_exact(gradient, np.diagonal(cotangent, offset), "float32")


@pytest.mark.parametrize("dtype", DTYPES)
def test_elements_and_padding_keep_every_bit(dtype):
    x = special_values(dtype)
    for padding in (x[0], x[-1], x[-2], x[len(x) // 2]):
        want = np.full((len(x) + 1,) * 2, padding)
        np.fill_diagonal(want[1:], x)
        for result in both_ways(of.diag, of.asarray(x), -1, padding.item()):
            assert_exact(result, want, dtype)
            assert_exact(of.diag(result, -1), x, dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_special_values_stay_in_their_own_cells_of_a_gradient(dtype):
    cotangent = array([np.inf, np.nan, -0.0], dtype)
    (gradient,) = pull_back(of.diag, of.asarray(cotangent), tensor(np.full((3, 3), np.nan), dtype))
    assert_exact(gradient, np.diag(cotangent), dtype)


def test_the_diagonal_is_a_copy():
    x = of.ones((3, 3))
    diagonal = of.diag(x)
    x += 1
    assert diagonal.tolist() == [1, 1, 1]
