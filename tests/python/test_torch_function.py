"""Onefold functions in PyTorch's autograd."""

import operator
import weakref

import numpy as np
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


def test_the_gradient_is_that_of_the_dropout_mask_that_ran():
    keys = iter(of.random.split(of.random.key(0), 9))
    x = torch.ones(8, requires_grad=True)
    y = onefold.torch.function(lambda x: of.dropout(x, 0.5, key=next(keys)))(x)
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == y.tolist()


@pytest.mark.parametrize("wrap", [lambda fn: fn, of.compile])
def test_derivatives_of_every_order_are_those_of_one_run(wrap):
    factors = [3.0, 2.0]
    scaled = wrap(lambda x, factor: of.exp(x * factor))
    x = torch.tensor([0.5, -1.0], dtype=torch.float64, requires_grad=True)
    ours = onefold.torch.function(lambda x: scaled(x, factors.pop()))
    assert_same(derivatives(ours, [x], 3), derivatives(lambda x: (2 * x).exp(), [x], 3))
    assert factors == [3.0]


def test_writes_never_give_a_wrong_gradient():
    x = torch.tensor([0.0, 1.0], requires_grad=True)
    for fn in (of.exp, lambda x: (y := of.exp(x), y * y)[0], of.custom_vjp(of.exp, lambda g, y, x: g * y)):
        assert_same(torch.autograd.grad(onefold.torch.function(fn)(x).mul_(2).sum(), x)[0], 2 * x.exp())

    scale = torch.ones(2)
    y = onefold.torch.function(lambda x: x * scale)(x)
    scale += 1
    with pytest.raises(RuntimeError, match="multiply: .*written to"):
        y.sum().backward()

    between = x * 1
    y = onefold.torch.function(of.square)(between)
    between.untyped_storage().resize_(4096)
    with pytest.raises(RuntimeError, match="square: .*resized"):
        y.sum().backward()


def test_a_gradient_does_not_leave_through_pytorch():
    with pytest.raises(RuntimeError, match="stop_gradient"):
        onefold.torch.function(lambda x: x * torch.from_dlpack(x))(torch.ones(2, requires_grad=True))


@pytest.mark.parametrize("retains", [False, True])
def test_a_backward_pass_frees_what_the_call_kept(retains):
    weights = [np.ones(2)]
    alive = weakref.ref(weights[0])
    y = onefold.torch.function(lambda x: of.sum(x * weights.pop()))(torch.ones(2, requires_grad=True))
    y.backward(retain_graph=retains)
    assert (alive() is not None) == retains


def test_nested_torch_func_transforms_vary_different_arguments():
    product = onefold.torch.function(lambda a, b: of.sin(a * b))
    a, b = torch.tensor(0.3), torch.tensor(0.7)
    mixed = lambda fn: torch.func.grad(lambda a: torch.func.grad(lambda b: fn(a * 2, b))(b))(a)
    assert_same(mixed(product), mixed(lambda a, b: (a * b).sin()))


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift"]
)
def test_an_operator_in_place_writes_to_pytorchs_tensor(name):
    update, plain = getattr(operator, f"__i{name}__"), getattr(operator, f"__{name}__")
    left, right = torch.tensor([7, 12]), torch.tensor([2, 3])
    left = left.double() if name == "truediv" else left
    want, ours = plain(left, right), of.flip(of.asarray([3, 2]))
    assert type(plain(left, ours)) is of.Tensor
    assert update(left, ours) is left and left.tolist() == want.tolist()


def test_pytorch_still_converts_and_indexes_by_a_tensor():
    ours, theirs = of.asarray([1, 0]), torch.tensor([5, 6])
    assert (torch.tensor(ours).tolist(), torch.as_tensor(ours).tolist()) == ([1, 0], [1, 0])
    assert (theirs[ours[0]].item(), (theirs == ours).tolist()) == (6, [False, False])
