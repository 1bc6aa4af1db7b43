"""What frameworks save, at the edges that the records do not reach."""

import numpy as np
import pytest

import onefold as of


@pytest.mark.parametrize(
    ("dtype", "size"), [("float32", 1e30), ("float32", 1e-30), ("float64", 1e200), ("float64", 1e-200)]
)
def test_statistics_fit_though_the_squares_do_not(dtype, size):
    x = of.asarray(np.array([1, 7], dtype) * size)  # a mean of 4, a deviation of 3, and a root mean square of 5
    results = [*of.norm_statistics(x, eps=0), of.inverse_rms(x, eps=0)]
    np.testing.assert_allclose(list(map(float, results)), [4 * size, 1 / (3 * size), 1 / (5 * size)], 1e-6)


def test_a_query_that_sees_no_key():
    mask = of.asarray([[False, False], [True, False]])
    assert of.attention_logsumexp(of.ones((2, 4)), of.ones((2, 4)), mask).tolist() == [-np.inf, 2]


def test_the_scores_of_a_long_sequence_are_never_whole():
    x = of.ones((2048, 4))
    assert "float32[2048, 2048]" not in of.explain(of.attention_logsumexp, x, x).primitives


def test_statistics_take_no_kernel_beside_their_norm():
    x = of.ones((64, 1024))
    assert len(of.explain(lambda x: (of.layer_norm(x), *of.norm_statistics(x)), x).kernels) == 1
    assert len(of.explain(lambda x: (of.rms_norm(x, eps=1e-5), of.inverse_rms(x)), x).kernels) == 1
