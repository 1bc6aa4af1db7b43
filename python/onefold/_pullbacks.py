"""Gradients of a function on a flat list of tensors, in the form that another library's autograd asks for them."""

from collections.abc import Callable, Sequence
from typing import Any

from ._core import Tensor
from ._transforms import vjp

Flat = Callable[..., Sequence[Tensor]]


def vjp_by(
    flat: Flat, inputs: Sequence[Tensor], varied: Sequence[int]
) -> tuple[list[Tensor], Callable[[Any], tuple[Tensor, ...]]]:
    """vjp, by the inputs at the varied places alone."""

    def of_varied(*values: Tensor) -> list[Tensor]:
        replaced = dict(zip(varied, values, strict=True))
        return list(flat(*(replaced.get(i, x) for i, x in enumerate(inputs))))

    return vjp(of_varied, *(inputs[i] for i in varied))


def backward_of(flat: Flat, count: int, varied: Sequence[int], seeded: Sequence[int]) -> Flat:
    """From the `count` inputs and the gradients of the seeded outputs, to the gradients of the varied inputs.

    It runs `flat` again. Since it is a function like `flat`, it has a backward in turn, which gives every order.
    """

    def gradients(*tensors: Tensor) -> Sequence[Tensor]:
        outputs, pullback = vjp_by(flat, tensors[:count], varied)
        seeds = dict(zip(seeded, tensors[count:], strict=True))
        return pullback([seeds.get(i) for i in range(len(outputs))])

    return gradients
