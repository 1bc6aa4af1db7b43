"""Values nested in lists, tuples, named tuples and dicts."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

from ._core import Tensor


def parts_of(tree: object) -> Iterable[object] | None:
    """None for a leaf."""
    if type(tree) in (list, tuple, dict) or (isinstance(tree, tuple) and hasattr(tree, "_make")):
        return tree.values() if isinstance(tree, dict) else cast(Sequence[object], tree)
    return None


def leaves_of(tree: object) -> Iterator[object]:
    if (parts := parts_of(tree)) is None:
        yield tree
    else:
        for part in parts:
            yield from leaves_of(part)


def rebuilt(tree: Any, leaves: Iterator[object]) -> Any:
    """The inverse of leaves_of."""
    if (parts := parts_of(tree)) is None:
        return next(leaves)
    items = [rebuilt(part, leaves) for part in parts]
    return dict(zip(tree, items, strict=True)) if type(tree) is dict else getattr(tree, "_make", type(tree))(items)


def first_tensor(tree: object) -> Tensor | None:
    return next((leaf for leaf in leaves_of(tree) if isinstance(leaf, Tensor)), None)
