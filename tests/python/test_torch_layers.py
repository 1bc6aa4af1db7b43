"""Layers and utilities that PyTorch runs as single operators. Strict mode holds each to have no fallback."""

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch_checking import assert_same, check, check_with_gradients, compiled, fresh_compiler  # noqa: F401

import onefold.torch

pytestmark = pytest.mark.peers

CLOSE = {"rtol": 1e-4, "atol": 1e-5}
PADDING = torch.tensor([[False] * 5, [False] * 3 + [True] * 2])
CAUSAL = torch.ones(5, 5, dtype=torch.bool).triu(1)


def randomized(layer):
    """Biases start as 0 and the norms' weights as 1, which would hide a mix-up."""
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=0.5)
    return layer.eval()


@pytest.mark.parametrize(("activation", "norm_first"), [("relu", False), ("gelu", True)])
def test_encoder_layer_in_inference(activation, norm_first):
    layer = nn.TransformerEncoderLayer(8, 2, 12, activation=activation, batch_first=True, norm_first=norm_first)
    layer, x = randomized(layer), torch.randn(2, 5, 8)

    def function(x):
        return layer(x), layer(x, None, PADDING), layer(x, CAUSAL, PADDING), layer(x, CAUSAL * -0.5)

    with torch.no_grad():
        assert_same(compiled(function)(x), function(x), **CLOSE)


def test_multihead_attention_in_inference():
    layer, x = randomized(nn.MultiheadAttention(8, 2, batch_first=True)), torch.randn(2, 5, 8)

    def function(x):
        by_head = layer(x, x, x, attn_mask=CAUSAL, average_attn_weights=False)
        return layer(x, x, x, PADDING), by_head, layer(x, x, x, PADDING, need_weights=False)

    with torch.inference_mode():
        assert_same(compiled(function)(x), function(x), **CLOSE)


@pytest.mark.parametrize("order", [2.0, float("inf")])
def test_clipping_gradients(order):
    outcomes = []
    for wrap in (lambda function: compiled(function, fullgraph=False), lambda function: function):
        torch.manual_seed(0)
        parameters = [nn.Parameter(torch.zeros(shape)) for shape in ((3, 4), (5,), ())]
        for parameter in parameters:
            parameter.grad = torch.randn_like(parameter)
        norm = wrap(lambda parameters: nn.utils.clip_grad_norm_(parameters, 0.5, order))(parameters)
        outcomes.append((norm, [parameter.grad for parameter in parameters]))
    assert_same(*outcomes)


def test_grouped_products():
    ends = torch.tensor([8, 8, 24], dtype=torch.int32)

    def function(x, weights):
        return functional.grouped_mm(x, weights.mT, offs=ends), functional.grouped_mm(weights, x.T, offs=ends)

    x, weights = torch.randint(-2, 3, (24, 16)), torch.randint(-2, 3, (3, 8, 16))
    check_with_gradients(function, x.bfloat16(), weights.bfloat16())


def test_fractional_pooling():
    planes, volumes = torch.rand(2, 3, 2), torch.rand(1, 2, 3)

    def function(image, volume):
        return (
            functional.fractional_max_pool2d(image, (2, 3), (5, 4), return_indices=True, _random_samples=planes),
            functional.fractional_max_pool3d(
                volume, (2, 1, 3), (3, 1, 4), return_indices=True, _random_samples=volumes
            ),
        )

    check_with_gradients(function, torch.randn(2, 3, 9, 11), torch.randn(2, 6, 4, 9))


def test_exponents_are_exact():
    x = torch.tensor([0, -0.0, 1e-45, -3e-39, 0.99999994, 1, 16777215, -3.4e38, torch.inf, torch.nan])
    powers = torch.tensor([-1000, -270, -149, -130, 0, 127, 270, 1000])

    def function(x, powers):
        return (
            torch.frexp(x),
            torch.frexp(x.double() * 2.0**-925),
            torch.frexp(x.half()),
            torch.ldexp(x[:, None], powers),
        )

    assert_same(compiled(function)(x, powers), function(x, powers), rtol=0, atol=0)


def test_distinct_elements_and_slices():
    def function(x):
        everything = {"return_inverse": True, "return_counts": True}
        runs = x.unique_consecutive(**everything), x.unique_consecutive(**everything, dim=0)
        return x.unique(**everything), x.unique(), x.unique(**everything, dim=0), runs

    check(function, torch.tensor([[2, 1, 1], [2, 1, 1], [0, 3, 3], [2, 0, 4], [0, 3, 3]]))


def test_distributions():
    def function(x):
        others = (
            x.clone().cauchy_(1, 2),
            x.clone().exponential_(2),
            x.clone().geometric_(0.2),
            x.clone().log_normal_(1, 0.5),
        )
        normals = (
            torch.normal(x, 2.0),
            torch.normal(3.0, x * 4),
            torch.normal(x, x * 3),
            torch.normal(1.0, 2.0, x.shape),
        )
        return torch.stack([*others, *normals, torch.randint_like(x, 3, 6), functional.rrelu(-x, 0.1, 0.5, True)])

    x, levels = torch.ones(20000), torch.tensor([0.15, 0.4, 0.8])
    ours, theirs = (run(x).quantile(levels, 1, interpolation="lower") for run in (compiled(function), function))
    torch.testing.assert_close(ours, theirs, rtol=0.08, atol=0.08 * theirs.abs().mean().item() / 2)


@torch.library.custom_op("onefold_tests::noisy", mutates_args=())
def noisy(x: torch.Tensor) -> torch.Tensor:
    return x + 1


@torch.library.custom_op("onefold_tests::doubling", mutates_args=["x"])
def doubling(x: torch.Tensor) -> None:
    x.mul_(2)


noisy.register_fake(torch.empty_like)
noisy.register_effect(torch.library.EffectType.ORDERED)


def test_fallbacks_name_the_operator_inside_a_wrapper():
    def function(x):
        y = noisy(x * 3)
        doubling(y)
        return y - 1

    check(function, torch.ones(2), options={})
    assert {(case.operator_name, case.reason) for case in onefold.torch.fallbacks()} == {
        ("onefold_tests.noisy.default", "it has side effects"),
        ("onefold_tests.doubling.default", "it writes to its arguments"),
    }
