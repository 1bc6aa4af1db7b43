"""What the forward graph of a training step saves for the backward one."""

import copy

import pytest
import torch
from torch import nn
from torch_checking import assert_same, compiled, fresh_compiler  # noqa: F401

pytestmark = pytest.mark.peers


def step(model, x, wrap):
    """The result, the gradients and the buffers of a copy of the model, and the images that were saved."""
    model, x, saved = copy.deepcopy(model), x.clone().requires_grad_(), []

    def note(tensor):
        saved.append(tensor)
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        result = wrap(model)(x)
    cotangent = torch.arange(result.numel(), dtype=result.dtype).cos().view(result.shape)
    gradients = torch.autograd.grad(result, [x, *model.parameters()], cotangent)
    images = [tensor for tensor in saved if tensor.shape[:1] == x.shape[:1] and tensor.ndim == x.ndim]
    return [result, gradients, list(model.buffers())], images


def block(rank, activation, affine=True):
    convolution, norm = getattr(nn, f"Conv{rank}d"), getattr(nn, f"BatchNorm{rank}d")
    model = nn.Sequential(convolution(3, 4, 3), norm(4, affine=affine), activation, convolution(4, 5, 1)).double()
    for parameter in model[1].parameters():
        nn.init.normal_(parameter, std=3)
    return model


@pytest.mark.parametrize(
    ("rank", "activation", "affine"),
    [(2, nn.ReLU6(inplace=True), True), (1, nn.SiLU(inplace=True), False), (3, nn.ReLU(), True)],
)
def test_the_result_of_a_batch_norm_is_not_saved(rank, activation, affine):
    model, x = block(rank, activation, affine), torch.randn(2, 3, *[6] * rank, dtype=torch.float64)
    ours, images = step(model, x, compiled)
    assert_same(ours, step(model, x, lambda model: model)[0])
    assert len(images) == 3  # the inputs of the two convolutions and of the norm


def test_a_batch_norm_with_symbolic_sizes():
    model, x = block(2, nn.Hardswish()), torch.randn(2, 3, 6, 7, dtype=torch.float64)
    assert_same(step(model, x, lambda model: compiled(model, dynamic=True))[0], step(model, x, lambda model: model)[0])
