"""Holds torch.compile's Onefold back end to eager."""

import pytest
import torch
from torch.utils._pytree import tree_leaves

import onefold.torch

STRICT = {"strict": True}


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)
    onefold.torch.reset_fallbacks()


def compiled(function, options=STRICT, **settings):
    return torch.compile(function, backend="onefold", options=options, **{"fullgraph": True, **settings})


def layout(x):
    return [stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1 and x.numel()]


def assert_same(actual, expected, label="", **tolerances):
    """In nesting, dtypes, shapes, strides and values."""
    for ours, theirs in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        torch.testing.assert_close(ours, theirs, equal_nan=True, msg=lambda text: f"{label}: {text}", **tolerances)
        if isinstance(theirs, torch.Tensor):
            assert layout(ours) == layout(theirs), label


def check(function, *args, **settings):
    result = compiled(function, **settings)(*args)
    assert_same(result, function(*args))
    return result


def check_with_gradients(function, *operands, **tolerances):
    """The function gives a list of tensors, and each that can gets a gradient."""
    outcomes = []
    for run in (compiled(function, dynamic=False), function):
        inputs = [x.detach().requires_grad_() for x in operands]
        results = tree_leaves(run(*inputs))
        outputs = [y for y in results if y.requires_grad]
        weights = [torch.linspace(-1, 2, y.numel()).view(y.shape).to(y.dtype) for y in outputs]
        outcomes.append((results, torch.autograd.grad(outputs, inputs, weights)))
    assert_same(outcomes[0][0], outcomes[1][0], **tolerances)
    torch.testing.assert_close(outcomes[0][1], outcomes[1][1], **tolerances)
