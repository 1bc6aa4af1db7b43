"""What the forward graph of a training step saves for the backward one."""

import copy

import pytest
import torch
from torch import nn
from torch_checking import assert_same, compiled, fresh_compiler  # noqa: F401

import onefold as of
import onefold.torch
from onefold.torch._aten import LOWERINGS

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


class Network(nn.Module):
    """It uses an image again after a convolution has taken it, through views that only its recorded layout allows."""

    def __init__(self, rank, ending):
        super().__init__()
        convolution = getattr(nn, f"Conv{rank}d")
        self.first, self.second, self.ending = convolution(3, 8, 3), convolution(8, 8, 3, padding=1), ending

    def forward(self, x):
        image = self.first(x).tanh()
        return self.ending(image, self.second(image))


def are_channels_last(images):
    return [image.movedim(1, -1).is_contiguous() for image in images if image.shape[1] == 8]


def run_both(ending, rank=2, **settings):
    model, x = Network(rank, ending).double(), torch.randn(2, 3, *[6] * rank, dtype=torch.float64)
    ours, images = step(model, x, lambda model: compiled(model, **settings))
    assert_same(ours, step(model, x, lambda model: model)[0])
    return are_channels_last(images)


chooses_layouts = pytest.mark.skipif(of.cpu_path() == "portable", reason="the portable path keeps images row-major")


@chooses_layouts
@pytest.mark.parametrize(("rank", "dynamic"), [(2, False), (3, False), (2, True)])
def test_saved_images_are_channels_last(rank, dynamic):
    assert run_both(lambda image, y: image.view(-1) * y.view(-1), rank, dynamic=dynamic) == [True, True]


@pytest.mark.parametrize("shown", [lambda image: image, lambda image: image.view(2, -1)], ids=["itself", "a view"])
def test_a_saved_image_that_is_returned_has_eagers_strides(shown):
    convolution, x = nn.Conv2d(8, 8, 3), torch.randn(2, 8, 7, 7, requires_grad=True)

    def forward(x):
        image = convolution(x).tanh()
        return shown(image), convolution(image)

    assert_same(compiled(forward)(x), forward(x))


@chooses_layouts
def test_pytorch_gets_a_saved_image_in_its_recorded_layout():
    def ending(image, y):
        return y.sum() + image.detach().as_strided((5,), (3,), 1) + torch.special.airy_ai(image.detach().view(-1)[:5])

    assert run_both(ending, options={}) == [True]


@chooses_layouts
def test_a_backward_graph_may_fall_back_after_its_layouts_were_chosen(monkeypatch):
    def refuse(*args):
        raise NotImplementedError("refused")

    name = "aten.sin.default"  # only the gradient has it
    monkeypatch.setitem(LOWERINGS, name, LOWERINGS[name]._replace(function=refuse))
    assert run_both(lambda image, y: image.view(-1).cos() + y.view(-1), options={}) == [True]
    assert [fallback.operator_name for fallback in onefold.torch.fallbacks()] == [name]


@chooses_layouts
def test_compiled_autograd_takes_channels_last_images():
    model = Network(2, lambda image, y: image.view(-1).cos() + y.view(-1)).double()
    x = torch.randn(2, 3, 6, 6, dtype=torch.float64)
    expected = torch.autograd.grad(model(x).sum(), list(model.parameters()))
    loss = compiled(model)(x).sum()
    with torch._dynamo.compiled_autograd._enable(lambda graph: torch.compile(graph, backend="onefold")):
        loss.backward()
    assert_same([parameter.grad for parameter in model.parameters()], expected)
