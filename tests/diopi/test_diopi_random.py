"""Distributions, and the generator's part in them."""

import numpy as np
import pytest
from diopi_host import ERROR, SIGNATURES, Fresh, Generator, call, last_error, status_of
from scipy import stats

COUNT = 4000
NORMAL = stats.norm(2, 3)
# The arguments between the output and the generator, and the distribution.
DRAWS = {
    "UniformInp": ([-1, 3], stats.uniform(-1, 4)),
    "Normal": ([2, 3], NORMAL),
    "NormalInp": ([2, 3], NORMAL),
    "NormalTensorScalar": ([np.full(COUNT, 2.0), 3], NORMAL),
    "NormalScalarTensor": ([2, np.full(COUNT, 3.0)], NORMAL),
    "NormalTensor": ([np.array(2.0), np.full(COUNT, 3.0)], NORMAL),
    "RandomInp": ([-2, 3], stats.randint(-2, 3)),
    "Bernoulli": ([np.full(COUNT, 0.3)], stats.bernoulli(0.3)),
    "BernoulliInp": ([], stats.bernoulli(0.3)),
    "BernoulliScalar": ([0.3], stats.bernoulli(0.3)),
    "Randperm": ([COUNT], stats.randint(0, COUNT)),
    "Multinomial": ([np.array([1.0, 2, 1]), COUNT, True], stats.binom(2, 0.5)),
}


def drawn(name, generator):
    out = np.full(2 * COUNT, 0.3)[::2]
    call(name, out, *DRAWS[name][0], generator)
    return out


def test_each_random_function_is_tested_here():
    random = {name for name, kinds in SIGNATURES.items() if "Generator" in kinds and "Attention" not in name}
    assert random == {*DRAWS, "Dropout", "DropoutInp"}


@pytest.mark.parametrize("name", DRAWS)
def test_distribution(name):
    values = drawn(name, Generator(5, 0))
    assert np.abs(stats.ecdf(values).cdf.evaluate(values) - DRAWS[name][1].cdf(values)).max() < 0.035
    assert (values.base[1::2] == 0.3).all()


@pytest.mark.parametrize("name", DRAWS)
def test_the_generator_alone_decides_and_moves_on(name):
    generator = Generator(2**64 - 1, 8)
    first, second = drawn(name, generator), drawn(name, generator)
    assert (generator.seed, generator.offset) == (2**64 - 1, 16)
    assert (first != second).any()
    assert (drawn(name, Generator(2**64 - 1, 12)) == second).all()
    assert (drawn(name, Generator(1, 12)) != second).any()
    assert (drawn(name, None) != drawn(name, None)).any()


@pytest.mark.parametrize(("dtype", "end"), [("bool", 2), ("int8", 128), ("uint8", 256), ("float16", 2049)])
def test_integers_without_an_end_fill_the_dtype(dtype, end):
    out = np.empty(50_000, dtype)
    call("RandomInp", out, 0, None, Generator())
    assert np.unique(out).tolist() == list(range(end))


def test_draws_without_replacement_are_distinct_and_weighted():
    out = np.empty((COUNT, 3), np.int64)
    call("Multinomial", out, np.tile([1.0, 0, 2, 5], (COUNT, 1)), 3, False, Generator())
    assert (np.sort(out) == [0, 2, 3]).all()
    np.testing.assert_allclose(np.bincount(out[:, 0]) / COUNT, [1 / 8, 0, 2 / 8, 5 / 8], atol=0.03)


@pytest.mark.parametrize("mask_shape", [(COUNT, 2), (COUNT, 1)])
def test_dropout_scales_what_its_mask_keeps(mask_shape):
    x = np.arange(1.0, 2 * COUNT + 1).reshape(COUNT, 2)
    out, mask = np.empty_like(x), np.empty(mask_shape, np.uint8)
    call("Dropout", out, mask, x, 0.25, True, Generator())
    assert mask.mean() == pytest.approx(0.75, abs=0.03)
    np.testing.assert_allclose(out, x * mask / 0.75)
    call("DropoutInp", x, mask, 0.25, True, Generator())
    assert (x == out).all()
    call("Dropout", out, mask, x + 1, 0.25, False, Generator())
    assert (out == x + 1).all()
    assert mask.all()


def test_attention_drops_the_same_weights_going_back():
    q, k, v, gradient = np.random.default_rng(0).normal(size=(4, 1, 6, 2, 3))
    out, plain, key, of_v = np.empty_like(q), np.empty_like(q), Fresh(), np.empty_like(v)
    rest = [0.5, False, -1, -1, 2, "BSND"]
    for result, p in ((plain, 0), (out, 0.5)):
        call("CustomizedFlashAttention", result, key, *[None] * 3, Generator(), q, k, v, None, None, p, *rest)
    saved = [None, out, None, key.array, None, None, None]
    call("CustomizedFlashAttentionBackward", None, None, of_v, gradient, q, k, v, *saved, 0.5, *rest)
    assert not np.allclose(out, plain)
    assert (of_v * v).sum() == pytest.approx((gradient * out).sum())  # since the result is linear in v


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("Normal", [0, -1], "-1"),
        ("UniformInp", [2, 1], "low"),
        ("BernoulliScalar", [1.5], "1.5"),
        ("RandomInp", [3, 3], "3"),
        ("RandomInp", [0, 2**30], "float32"),
        ("Randperm", [5], "[5]"),
        ("Multinomial", [np.array([1.0, -1]), 4, True], "negative"),
        ("Multinomial", [np.ones(3), 4, False], "4"),
        ("Dropout", [None, np.ones(4), 1.5, True], "1.5"),
    ],
)
def test_a_refused_call_leaves_the_generator(name, arguments, words):
    out, generator = np.ones(4, np.float32), Generator(1, 8)
    assert status_of(name, out, *arguments, generator) == ERROR
    assert words in last_error()
    assert (generator.offset, out.tolist()) == (8, [1] * 4)
