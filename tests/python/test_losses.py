"""The edges and kernels of the losses. Their records cover ordinary values and gradients."""

import re

import numpy as np
import pytest
from checking import FLOATS, assert_close, fetched, tensor
from scipy import special

import onefold as of

INF, NAN = np.inf, np.nan


def value_and_gradient(loss, x, *args, **options):
    both = of.value_and_grad(lambda x: loss(x, *args, **options))(of.asarray(x, dtype=of.float64))
    return [np.asarray(part) for part in both]


def assert_both(found, value, gradient):
    np.testing.assert_allclose(found[0], value, 1e-14)
    np.testing.assert_allclose(found[1], gradient, 1e-14, 1e-16)


def test_a_class_that_is_ruled_out_adds_nothing(cpu_path):
    logits, want = [[0, -INF, 0]], (np.log(2), [[-0.5, 0, 0.5]])
    assert_both(value_and_gradient(of.cross_entropy, logits, [0]), *want)
    assert_both(value_and_gradient(of.cross_entropy, logits, [[1.0, 0.0, 0.0]]), *want)
    assert_both(value_and_gradient(of.cross_entropy, logits, [0], label_smoothing=of.asarray(0.0)), *want)
    assert_both(value_and_gradient(of.cross_entropy, logits, [1]), INF, [[0.5, -1, 0.5]])
    assert of.cross_entropy(logits, [0], label_smoothing=0.1).item() == INF
    assert of.cross_entropy(logits, [0], [1.0, 0.0, 1.0], label_smoothing=0.3).item() == pytest.approx(0.9 * np.log(2))


@pytest.mark.parametrize("row", [[-INF, -INF], [NAN, INF]])
def test_an_ignored_position_adds_nothing_whatever_it_holds(row, cpu_path):
    scores, target = [row, [0, 0]], [-100, 1]
    assert_both(value_and_gradient(of.cross_entropy, scores, target), np.log(2), [[0, 0], [0.5, -0.5]])
    found = value_and_gradient(of.cross_entropy, scores, target, label_smoothing=0.5)
    assert_both(found, np.log(2), [[0, 0], [0.25, -0.25]])
    assert_both(value_and_gradient(of.nll_loss, scores, target), 0, [[0, 0], [0, -1]])


def test_with_every_position_ignored_the_mean_is_nan_and_the_gradient_is_zero():
    assert_both(value_and_gradient(of.cross_entropy, [[1, 2]], [7], ignore_index=7), NAN, [[0, 0]])


@pytest.mark.parametrize("classes", [1, 3])
@pytest.mark.parametrize("wrong", [-1, 3, 2**32])
def test_a_target_out_of_range_is_an_error_for_the_gradient_alone_too(wrong, classes):
    gradient = of.compile(of.grad(lambda x, target: of.cross_entropy(x, target, reduction="sum")))
    with pytest.raises(IndexError, match=f"cross_entropy.*{wrong}"):
        gradient(of.zeros((2, classes)), of.asarray([0, wrong]))


def test_a_large_vocabulary_with_large_logits(device):
    logits = np.random.default_rng(0).normal(1000, 1, (3, 50_257)).astype(np.float32)
    target = np.array([0, 31_000, 50_256])
    want = -special.log_softmax(logits.astype(np.float64), 1)[range(3), target].mean()
    got = of.cross_entropy(of.asarray(logits, device=device), of.asarray(target, device=device))
    assert_close(fetched(got, device), want, "float32")


def test_binary_cross_entropy_at_its_ends_is_pytorchs():
    found = value_and_gradient(of.binary_cross_entropy, [0, 1, 0, 1], [0, 1, 1, 0], reduction="sum")
    assert_both(found, 200, [0, 0, -1e12, 1e12])
    assert np.isnan(of.binary_cross_entropy([NAN, 0.5], [1.0, NAN], reduction="none")).all()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(
    ("loss", "wrong", "rule"),
    [
        (of.binary_cross_entropy, 2, r"target must lie in \[0, 1\], got 2"),
        (of.binary_cross_entropy, -1, r"target must lie in \[0, 1\], got -1"),
        (lambda x, y: of.binary_cross_entropy(y, x), 1.5, "input must lie in .*with_logits.*got 1.5"),
        (lambda x, y: of.sigmoid_focal_loss(x, y, reduction="sum"), 255, "target must lie in .*got 255"),
        (lambda x, y: of.gaussian_nll_loss(x, 0, y), -0.5, "var must not be negative, got -0.5"),
        (lambda x, y: of.cosine_embedding_loss(of.stack([x, y], 1), 1, y), 0.75, "target must be 1, -1.*got 0.75"),
    ],
)
def test_an_operand_outside_the_domain_of_a_loss_is_an_error(loss, wrong, rule, dtype, cpu_path):
    x, y = tensor([0.5] * 19, dtype), tensor([1] * 18 + [wrong], dtype)
    for function in (loss, of.compile(of.grad(loss))):
        with pytest.raises(ValueError, match=rule):
            function(x, y)


def test_a_binary_target_out_of_range_is_an_error_on_each_device(device):
    with pytest.raises(ValueError, match="binary_cross_entropy: target"):
        of.binary_cross_entropy(of.asarray([0.5], device=device), of.asarray([2.0], device=device)).item()


def test_binary_cross_entropy_with_logits_keeps_its_tails(cpu_path):
    loss = of.binary_cross_entropy_with_logits
    logits = np.array([-INF, -1000, -50, 0, 50, 1000, INF])
    for target, sign in [(0, 1), (1, -1)]:
        np.testing.assert_allclose(loss(logits, target, reduction="none"), np.logaddexp(0, sign * logits), 1e-14)
        gradient = value_and_gradient(loss, logits, target, reduction="sum")[1]
        np.testing.assert_allclose(gradient, sign * special.expit(sign * logits), 1e-14)
    assert of.grad(of.grad(loss))(0.0, 1.0).item() == 0.25


def test_kl_div_leaves_out_what_the_target_rules_out():
    for target, is_log in [([0.0, 0.0, 1.0], False), ([-INF, -INF, 0.0], True)]:
        found = value_and_gradient(of.kl_div, [-INF, -1, -2], target, reduction="sum", log_target=is_log)
        assert_both(found, 2, [0, 0, -1])


def test_thresholds_at_their_limits():
    assert_both(value_and_gradient(of.smooth_l1_loss, [-2, 0, 3], 0, reduction="sum", beta=0.0), 5, [-1, 0, 1])
    assert_both(value_and_gradient(of.huber_loss, [-2, 0, 3], 0, reduction="sum", delta=INF), 6.5, [-2, 0, 3])
    assert_both(value_and_gradient(of.huber_loss, [-INF, 0.5], 0, reduction="sum"), INF, [-1, 0.5])


def test_a_variance_below_eps_keeps_its_gradient():
    by_variance = lambda var: of.gaussian_nll_loss(of.ones_like(var), 0, var, eps=0.5, reduction="sum")
    assert_both(value_and_gradient(by_variance, [0, 0.25]), np.log(0.5) + 2, [-1, -1])


def test_a_tie_at_the_margin_is_pushed_apart():
    assert_both(value_and_gradient(of.margin_ranking_loss, [1], [1], [1]), 0, [-1])


def test_a_mean_may_fit_where_a_term_does_not(cpu_path):
    assert_close(of.mse_loss(tensor([300, 0, 0, 0], "float16"), 0), np.float64(22_500), "float16")
    assert_close(of.mse_loss(tensor([2**64, 0, 0, 0], "float32"), 0), np.float64(2**126), "float32")
    far = tensor([2**127, 0, 0, 0], "float32")
    assert_close(of.l1_loss(far, -far), np.float64(2**126), "float32")


@pytest.mark.parametrize("dtype", FLOATS)
def test_cross_entropy_and_its_gradient_are_a_few_row_kernels(dtype, cpu_path):
    x, target = of.ones((64, 1000), dtype=getattr(of, dtype)), of.zeros(64, dtype=of.int64)
    for function, count in [
        (of.cross_entropy, 2),
        (of.grad(of.cross_entropy), 2),
        (of.value_and_grad(of.cross_entropy), 3),
    ]:
        assert [kernel.schedule for kernel in of.explain(function, x, target).kernels] == ["row"] * count
        # The other kernels are small: they go over the positions or over the classes.
        kernels = of.explain(function, x, target, of.ones(1000), label_smoothing=0.1).kernels
        assert [kernel.schedule for kernel in kernels if re.search(r"over \[(64|32), 1000", kernel.code)] == ["row"]
        assert {kernel.schedule for kernel in kernels} <= {"row", "map"}


@pytest.mark.parametrize(
    "name", ["mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "binary_cross_entropy_with_logits", "kl_div"]
)
def test_the_other_losses_and_their_gradients_are_one_kernel(name):
    x, target = of.ones((64, 1000)), of.ones((64, 1000))
    for function in (getattr(of, name), of.grad(getattr(of, name))):
        assert len(of.explain(function, x, target).kernels) == 1
