"""Values nested in lists, tuples, named tuples, dicts and dataclasses."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

from ._core import Tensor, support


@functools.lru_cache(maxsize=256)
def static_fields(kind: Any) -> frozenset[str]:
    """Those of a dataclass that are no part of the nesting."""
    return frozenset(field.name for field in dataclasses.fields(kind) if field.metadata.get("static"))


def named_parts(tree: object) -> Mapping[Any, object] | None:
    """By key, position or attribute. None for a leaf."""
    if type(tree) is dict:
        return tree
    if type(tree) in (list, tuple) or (isinstance(tree, tuple) and hasattr(tree, "_make")):
        return dict(enumerate(cast(Sequence[object], tree)))
    return support.nested_attributes(tree)


def parts_of(tree: object) -> Iterable[object] | None:
    """None for a leaf."""
    if type(tree) is tuple or type(tree) is list:
        return tree
    parts = None if type(tree) is Tensor else named_parts(tree)
    return None if parts is None else parts.values()


def with_parts(tree: Any, parts: Iterable[object]) -> Any:
    """A value like this one, with others in the place of its parts."""
    if isinstance(tree, list | tuple):
        return getattr(tree, "_make", type(tree))(parts)
    named = dict(zip(named_parts(tree) or (), parts, strict=True))
    return named if type(tree) is dict else support.with_attributes(tree, named)


def leaves_of(tree: object) -> Iterator[object]:
    if (parts := parts_of(tree)) is None:
        yield tree
    else:
        for part in parts:
            yield from leaves_of(part)


def rebuilt(tree: object, leaves: Iterator[object]) -> Any:
    """The inverse of leaves_of. A dataclass whose leaves stay is kept, since compile may know it by its identity."""
    if (parts := parts_of(tree)) is None:
        return next(leaves)
    result = with_parts(tree, [rebuilt(part, leaves) for part in parts])
    is_kept = dataclasses.is_dataclass(tree) and all(map(operator.is_, leaves_of(tree), leaves_of(result)))
    return tree if is_kept else result


def first_tensor(tree: object) -> Tensor | None:
    return next((leaf for leaf in leaves_of(tree) if isinstance(leaf, Tensor)), None)


def tree_map(fn: Callable[..., object], tree: object, /, *others: object) -> Any:
    """A value that nests as tree does, with fn(leaf, *what the others hold in its place) for each leaf.

    Lists, tuples, named tuples, dicts and dataclasses nest, and all else is a leaf. None in tree stays None. The others
    must nest as tree does, down to its leaves. Dicts match by key.
    """

    def mapped(path: str, tree: object, *others: object) -> object:
        if (parts := named_parts(tree)) is None:
            return None if tree is None else fn(tree, *others)
        branches = [parts]
        for other in others:
            if (branch := named_parts(other)) is None or branch.keys() != parts.keys():
                raise ValueError(
                    f"tree_map: the values must nest alike, got {form_of(other)} where {path} is {form_of(tree)}"
                )
            branches.append(branch)
        return with_parts(tree, [mapped(f"{path}[{key!r}]", *(each[key] for each in branches)) for key in parts])

    return mapped("tree", tree, *others)


def form_of(tree: object) -> str:
    """For an error."""
    parts = named_parts(tree)
    names = getattr(tree, "_fields", None) if isinstance(tree, list | tuple) else parts
    contents = "" if parts is None else f" of {len(parts) if names is None else list(names)}"
    return "None" if tree is None else f"a {type(tree).__name__}{contents}"
