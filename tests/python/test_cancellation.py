"""Terms that are equal cancel exactly, and small ones are not lost beside large ones."""

import math

import numpy as np
import pytest
from checking import COMPLEXES, PARTS, assert_close, assert_exact, both_ways, fetched, gradient_of_sum, tensor

import onefold as of

WORKING = ("float32", "float64")


def test_a_difference_of_equal_squares(device):
    x = of.asarray(np.linspace(0.1, 9, 64, dtype=np.float32), device=device)
    assert_exact(fetched(of.compile(lambda x, y: of.sqrt(x * x - y * y))(x, of.copy(x)), device), [0] * 64, "float32")


# Each takes x twice, and then its square.
ZEROS = {
    "powers": lambda x, y, square: x**2 - of.square(y),
    "opposite signs": lambda x, y, square: x * y + (-y) * x,
    "negated": lambda x, y, square: -(x * x) + y * y,
    "discriminant": lambda x, y, square: (2 * x) * (2 * x) - 4 * y * y,
    "three terms": lambda x, y, square: x * x + y * y - 2 * x * y,
    "after a sum": lambda x, y, square: x * x + 0 * y - y * y,
    "given": lambda x, y, square: x * x - square,
    "given and negated": lambda x, y, square: x * x + -square,
    "viewed": lambda x, y, square: x * x - of.flip(of.flip(y) * of.flip(y)),
    "selected": lambda x, y, square: x * x - of.where(y > 0, y * y, 1),
    "reduced": lambda x, y, square: of.max(of.stack([y * y, y * 0]), 0) - x * x,
    "both rounded and fused": lambda x, y, square: (x * x - y * y) * (x * x),
    "gradient": lambda x, y, square: gradient_of_sum(lambda t: (t * x) * x - (t * y) * y)(x),
    "composite": of.composite(lambda x, y, square: x * x - y * y),
    "cross": lambda x, y, square: of.linalg.cross(of.stack([x, x * x, x + 1], 1), of.stack([y, y * y, y + 1], 1)),
}


@pytest.mark.parametrize("dtype", WORKING)
@pytest.mark.parametrize("name", ZEROS)
def test_equal_products_cancel(name, dtype, cpu_path):
    x = tensor(np.linspace(0.1, 9, 64), dtype)
    for result in both_ways(ZEROS[name], x, of.copy(x), x * x):
        assert not np.asarray(result).any()


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_a_complex_number_times_its_conjugate_is_real(dtype, cpu_path):
    real, imag = (tensor(part, PARTS[dtype]) for part in np.random.default_rng(0).normal(size=(2, 64)))
    z = of.complex(real, imag)
    for function in (lambda z, w: z * of.conj(w), of.vecdot):
        for result in both_ways(function, z, of.copy(z)):
            assert not np.asarray(result).imag.any()
    assert not np.asarray(of.square(of.complex(real, real))).real.any()


@pytest.mark.skipif(of.cpu_path() == "portable", reason="it has no fused multiply-add")
def test_a_product_still_fuses_with_a_bias_or_a_constant():
    x = of.ones(64)
    for function in (lambda x, y, z: x * y + z, lambda x, y, z: 1 - x * y):
        assert "fma" in of.explain(function, x, x + 1, x + 2).kernels[0].code


def test_the_loss_at_a_confident_logit(device):
    loss = of.cross_entropy(of.asarray([[15.0, 0]], device=device), of.asarray([0], device=device))
    assert_close(fetched(loss, device), np.float64(math.log1p(math.exp(-15))), "float32")


@pytest.mark.parametrize("dtype", ["bfloat16", *WORKING])
@pytest.mark.parametrize("classes", [2, 37])
def test_confident_logits_keep_their_digits(classes, dtype, cpu_path):
    gaps = np.array([0, 0.5, 4, 15, 40, 80], np.longdouble)[:, None]
    target = np.arange(len(gaps)) % classes
    one_hot = np.eye(classes)[target]
    x, hot = tensor(np.where(one_hot, 0, -gaps), dtype), tensor(one_hot, dtype)
    others = (classes - 1) * np.exp(-gaps)
    loss = np.log1p(others)[:, 0]
    slope = np.where(one_hot, -others, np.exp(-gaps)) / (1 + others)
    for function in (
        lambda x: of.cross_entropy(x, target, reduction="none"),
        lambda x: of.cross_entropy(x, target, reduction="none", label_smoothing=of.asarray(0.0)),
        lambda x: of.cross_entropy(x, hot, reduction="none"),
        lambda x: of.nll_loss(of.log_softmax(x), target, reduction="none"),
    ):
        assert_close(function(x), loss, dtype, 8)
        assert_close(gradient_of_sum(function)(x), slope, dtype, 8)
    assert_close(of.logsumexp(x, 1), loss, dtype, 8)
    if dtype in WORKING:
        assert_close(gradient_of_sum(lambda x: of.softmax(x) * hot)(x), -slope / (1 + others), dtype, 16)
