"""Onefold functions in PyTorch's autograd."""

import pytest
import torch
from torch.nn import attention, functional
from torch_checking import assert_same, compiled, fresh_compiler  # noqa: F401

import onefold as of
import onefold.torch

pytestmark = pytest.mark.peers


def derivatives(function, operands, orders):
    """The value, and then each gradient of the squared norm of the one before."""
    found = [(function(*operands),)]
    for _ in range(orders):
        found.append(torch.autograd.grad(sum(x.square().sum() for x in found[-1]), operands, create_graph=True))
    return [x.contiguous() for order in found for x in order]


@pytest.mark.parametrize(("length", "orders"), [(5, 3), (260, 2)], ids=["whole", "in_blocks"])
def test_higher_derivatives_through_fused_attention(length, orders):
    def theirs(*operands):
        return functional.scaled_dot_product_attention(*operands, is_causal=True)

    ours = onefold.torch.function(lambda *operands: of.scaled_dot_product_attention(*operands, is_causal=True))
    operands = [torch.randn(1, 2, length, 4, dtype=torch.float64, requires_grad=True) for _ in range(3)]
    with pytest.raises(RuntimeError, match="not implemented"):
        derivatives(theirs, operands, 2)
    with attention.sdpa_kernel(attention.SDPBackend.MATH):
        assert_same(derivatives(ours, operands, orders), derivatives(theirs, operands, orders))


def test_nested_arguments_and_results():
    @onefold.torch.function
    @of.compile
    def layer(inputs, *, power):
        """Its help."""
        rows = of.take(inputs["table"], inputs["ids"], 0)
        return {"y": of.abs(rows * inputs["z"]) ** power, "best": of.argmax(rows), "label": "rows"}

    def y_of(table, z):
        return layer({"table": table, "ids": torch.tensor([2, 0, 2]), "z": z}, power=3)["y"]

    table = torch.randn(3, 2, dtype=torch.float64, requires_grad=True)
    z = torch.randn((), dtype=torch.complex128, requires_grad=True)
    assert torch.autograd.gradcheck(y_of, (table, z)) and torch.autograd.gradgradcheck(y_of, (table, z))
    result = layer({"table": table, "ids": torch.arange(3), "z": z}, power=1)
    assert (result["best"], result["label"], result["best"].requires_grad) == (table.argmax(), "rows", False)
    assert (layer.__name__, layer.__doc__) == ("layer", "Its help.")


def test_memory_is_shared_but_results_are_no_aliases():
    seen = []

    def views(x):
        doubled = x * 2
        seen.extend(torch.from_dlpack(y).data_ptr() for y in (x, doubled))
        return doubled, doubled[1:], x, of.flip(doubled), x[:0]

    x = torch.arange(3.0)
    results = onefold.torch.function(views)(x)
    assert seen == [x.data_ptr(), results[0].data_ptr()]
    results[0].zero_()
    x.zero_()
    assert [y.tolist() for y in results[1:]] == [[2, 4], [0, 1, 2], [4, 2, 0], []]


def test_misuse_is_named():
    x = torch.ones(2)
    with pytest.raises(ValueError, match="read-only"):
        onefold.torch.function(lambda x: of.add(x, 1, out=x))(x)
    assert x.tolist() == [1, 1]
    with pytest.raises(TypeError, match="exp: .*float8_e5m2"):
        onefold.torch.function(of.exp)(x.to(torch.float8_e5m2))
    with pytest.raises(TypeError, match="expected a function"):
        onefold.torch.function(x)


def test_it_works_under_torch_compile_and_torch_func():
    sine, x = onefold.torch.function(of.sin), torch.randn(())
    assert_same(compiled(lambda x: sine(x + 1) * 2, fullgraph=False)(x), (x + 1).sin() * 2)
    assert_same(torch.func.grad(torch.func.grad(sine))(x), -x.sin())
