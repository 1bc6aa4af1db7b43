"""Tells whether two Python values would give the same trace."""

from collections.abc import Collection
from itertools import chain
from types import BuiltinMethodType, MethodType
from typing import Any, cast


def contents(collection: Collection[object]) -> tuple[object, ...]:
    return tuple(chain.from_iterable(collection.items()) if isinstance(collection, dict) else collection)


def interchangeable(a: object, b: object, depth: int = 20) -> bool:
    """Whether the two hold the same throughout. Equality is not enough: 2 == 2.0, and __eq__ may skip a field."""
    if a is b:
        return True
    kind = cast(Any, type(a))
    if type(a) is not type(b) or kind.__hash__ is None or kind.__eq__ is object.__eq__ or depth == 0:
        return False
    if kind in (int, str, bytes, MethodType, BuiltinMethodType):
        return a == b
    if kind in (float, complex, range) or (kind.__module__ == "numpy" and isinstance(a, float | complex)):
        return repr(a) == repr(b)
    if not isinstance(a, tuple | frozenset) and kind.__new__ is not object.__new__:
        return False  # it may have state that is not in its attributes
    left, right = _all_parts(a), _all_parts(b)
    return len(left) == len(right) and all(interchangeable(x, y, depth - 1) for x, y in zip(left, right, strict=True))


def _all_parts(value: object) -> list[object]:
    state: Any = object.__getstate__(value)  # its dict, or that and its slots
    attributes = [part for table in (state if isinstance(state, tuple) else (state,)) for part in contents(table or {})]
    return [len(attributes), *attributes, *(value if isinstance(value, tuple | frozenset) else ())]
