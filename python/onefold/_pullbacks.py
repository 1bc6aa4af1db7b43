"""Gradients of a function on a flat list of tensors, in the form that another library's autograd asks for them."""

from collections.abc import Callable, Sequence
from typing import Any

from ._core import Tensor
from ._transforms import vjp
from ._trees import leaves_of, rebuilt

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


def split_leaves(tree: object, kind: Any) -> tuple[list[Any], Callable[[Sequence[object]], Any]]:
    """The leaves of this kind, and a function that gives the tree with others in their place."""
    leaves = list(leaves_of(tree))
    chosen = [isinstance(leaf, kind) for leaf in leaves]
    frame = rebuilt(tree, (None if is_chosen else leaf for leaf, is_chosen in zip(leaves, chosen, strict=True)))

    def joined(others: Sequence[object]) -> Any:
        following = iter(others)
        pairs = zip(leaves_of(frame), chosen, strict=True)
        return rebuilt(frame, (next(following) if is_chosen else leaf for leaf, is_chosen in pairs))

    return [leaf for leaf, is_chosen in zip(leaves, chosen, strict=True) if is_chosen], joined


def call_flat(
    fn: Callable[..., object], arguments: tuple[object, object], kind: Any, run: Callable[[Flat, list[Any]], Any]
) -> Any:
    """fn on (args, kwargs) that hold tensors of another kind. `run` applies a flat function to a list of those."""
    tensors, arguments_around = split_leaves(arguments, kind)
    results_around: Any = None

    def flat(*inputs: Tensor) -> list[Tensor]:
        nonlocal results_around
        positional, keywords = arguments_around(inputs)
        results, results_around = split_leaves(fn(*positional, **keywords), Tensor)
        return results

    outputs = run(flat, tensors)
    return results_around(outputs)
