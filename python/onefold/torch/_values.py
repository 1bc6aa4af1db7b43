"""What tracing has recorded of a node's value: a fake tensor, a symbolic number, or a sequence of those.

Nothing here compares a symbolic size, since that would add a guard to the graph.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

NUMBERS = (int, float, complex, torch.SymInt, torch.SymFloat, torch.SymBool)
ORDINARY_SIZE = 4096
CHANNELS_LAST = "onefold_channels_last"
"""In a node's meta, it says that the tensor is channels-last although it is recorded as row-major."""


def value_of(node: Node) -> Any:
    return node.meta.get("val")


def parts_of(node: Node) -> list[Any]:
    value = value_of(node)
    return list(value) if isinstance(value, list | tuple) else [value]


def tensors_of(node: Node) -> list[Any]:
    return [part for part in parts_of(node) if isinstance(part, torch.Tensor)]


def static_shape(tensor: Any) -> tuple[int | None, ...]:
    """With None for each symbolic size."""
    return tuple(size if isinstance(size, int) else None for size in tensor.shape)


def symbols_in(number: Any) -> set[Any]:
    return set(number.node.expr.free_symbols) if hasattr(number, "node") else set()


def symbols_of(node: Node) -> Iterator[Any]:
    for part in parts_of(node):
        for number in part.shape if isinstance(part, torch.Tensor) else (part,):
            yield from symbols_in(number)


def example_layout(tensor: Any) -> tuple[list[int], list[int], int]:
    """The sizes, strides and offset that it had in the first call, or could have had if they depend on data."""
    numbers = [*tensor.shape, *tensor.stride(), tensor.storage_offset()]
    examples = [number if isinstance(number, int) else number.node.hint for number in numbers]
    if None in examples:
        ordinary = {symbol: ORDINARY_SIZE for number in numbers for symbol in symbols_in(number)}
        examples = [n if isinstance(n, int) else int(n.node.expr.subs(ordinary)) for n in numbers]
    return examples[: tensor.ndim], examples[tensor.ndim : -1], examples[-1]


def memory_order(tensor: Any) -> tuple[int, ...]:
    """Its axes, from the outermost in memory to the innermost."""
    sizes, strides, _ = example_layout(tensor)
    return tuple(sorted(range(tensor.ndim), key=lambda axis: (-strides[axis], sizes[axis] <= 1)))


def output_order(node: Node) -> tuple[int, ...]:
    """The memory order in which a segment returns it."""
    value = value_of(node)
    if not isinstance(value, torch.Tensor):
        return ()
    return (0, *range(2, value.ndim), 1) if CHANNELS_LAST in node.meta else memory_order(value)


def is_row_major(sizes: Sequence[Any], strides: Sequence[Any]) -> bool:
    """For all values of the symbols."""
    return all(
        statically_known_true(size == 1) or statically_known_true(stride == math.prod(sizes[axis + 1 :]))
        for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True))
    )


def is_dense(tensor: Any) -> bool:
    """Whether it is a row-major tensor with its axes in some order, as Onefold's results are."""
    sizes, strides, offset = example_layout(tensor)
    if 0 in sizes:
        return True
    expected = 1
    for axis in reversed(memory_order(tensor)):
        if sizes[axis] > 1 and strides[axis] != expected:
            return False
        expected *= sizes[axis]
    return offset == 0 and not tensor.is_conj() and not tensor.is_neg()
