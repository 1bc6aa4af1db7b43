"""Key operators are one kernel on contiguous rows."""

import functools
import itertools

import numpy as np
import pytest
from checking import FLOATS

import onefold as of

pytestmark = [pytest.mark.usefixtures("cpu_path"), pytest.mark.parametrize("dtype", FLOATS)]

ROWS, WIDTH = 64, 1024


def ones(dtype, *shape):
    return of.ones(shape, getattr(of, dtype))


def assert_one_kernel(function, *args, **kwargs):
    explanation = of.explain(functools.partial(function, **kwargs), *args)
    assert len(explanation.kernels) == 1, f"{function.__name__} with {kwargs}: {explanation.kernels}"


def test_rotary_embedding(dtype):
    x, ids = ones(dtype, 2, ROWS, 4, 128), of.zeros((2, ROWS, 1), of.int64)
    for conj, interleaved, width in itertools.product([False, True], [False, True], [128, 64]):
        options = {"conj": conj, "interleaved": interleaved, "rotary_dim": width}
        table = ones(dtype, ROWS, 1, width // 2)
        assert_one_kernel(of.rotary_embedding, x, table, table + 1, **options)
        assert_one_kernel(of.rotary_embedding, x, table[:, 0], table[:, 0] + 1, position_ids=ids, **options)


def test_diag(dtype):
    for offset in (0, 3, -3):
        assert_one_kernel(of.diag, ones(dtype, ROWS), offset=offset, padding_value=2)
        for shape in [(ROWS, WIDTH), (WIDTH, ROWS)]:
            assert_one_kernel(of.diag, ones(dtype, *shape), offset=offset)


def test_arithmetic_and_compares(dtype):
    arithmetic = ["add", "subtract", "multiply", "divide", "floor_divide", "remainder", "maximum", "minimum", "pow"]
    x = ones(dtype, ROWS, WIDTH)
    for name in [*arithmetic, "equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]:
        for other in (x + 1, ones(dtype, WIDTH), ones("int32", ROWS, 1), 2.5):
            assert_one_kernel(getattr(of, name), x, other)
        assert_one_kernel(getattr(of, name), x, ones(dtype, ROWS), axis=0)


def test_vector_norms(dtype):
    x = ones(dtype, ROWS, WIDTH)
    for p in (0, 1, 2, 3, 2.5, 0.5, 0.1, -1, -2.5, np.inf, -np.inf):
        assert_one_kernel(of.linalg.vector_norm, x, axis=-1, ord=p)
        assert_one_kernel(of.p_norm, x, porder=p, keepdim=True)
        assert_one_kernel(of.p_norm, ones(dtype, 4, WIDTH), porder=p, asvector=True)


@pytest.mark.parametrize("shape", [(1, 4096), (ROWS, WIDTH), (2, 3, 37)], ids=str)
def test_softmax_and_normalization(dtype, shape):
    x, weight = ones(dtype, *shape), ones(dtype, shape[-1])
    for function in (of.softmax, of.log_softmax, of.logsumexp, of.mean, of.var, of.std):
        assert_one_kernel(function, x, axis=-1)
    for function in (of.rms_norm, of.layer_norm):
        assert_one_kernel(function, x)
        assert_one_kernel(function, x, weight, eps=1e-6)
    assert_one_kernel(of.layer_norm, x, weight, weight + 1)
