"""Loops and branches that stay in a graph, on tensors in nested lists, tuples, dicts and dataclasses."""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from ._core import DTypeError, Tensor, tracing
from ._equality import interchangeable
from ._transforms import _name_of
from ._trees import form_of, named_parts, static_fields

P = ParamSpec("P")
R = TypeVar("R")


class _Leaf:
    def __repr__(self) -> str:
        return "a tensor"


_LEAF = _Leaf()


def _nesting(nest: tracing.Nest) -> object:
    return nest.rebuild([_LEAF] * len(nest.leaves))


def _is_same(a: object, b: object) -> bool:
    """Of values that are carried over as they are. Arrays must be one object, since their == gives no bool."""
    has_array = any(isinstance(x, Tensor) or getattr(x, "shape", ()) != () for x in (a, b))
    return interchangeable(a, b) or (not has_array and bool(a == b))


def _mismatch(wanted: Any, found: Any, path: str) -> str | None:
    """The first difference of two nestings. A dataclass's own __eq__ and __repr__ may skip fields, or read tensors."""
    parts, others = named_parts(wanted), named_parts(found)
    if parts is None or others is None:
        is_alike = parts is others and _is_same(wanted, found)
    else:
        has_plain_tuple = (
            tuple in (type(wanted), type(found)) and isinstance(wanted, tuple) and isinstance(found, tuple)
        )
        has_same_fields = getattr(wanted, "_fields", False) == getattr(found, "_fields", True)
        is_alike = (type(wanted) is type(found) or has_plain_tuple or has_same_fields) and parts.keys() == others.keys()
    if not is_alike:
        return f"{path} must be {_described(wanted)}, got {_described(found)}"
    if parts is None or others is None:
        return None
    kind: Any = type(wanted)
    for name in sorted(static_fields(kind)) if dataclasses.is_dataclass(wanted) else ():
        own, other = getattr(wanted, name, None), getattr(found, name, None)
        if not _is_same(own, other):
            return f"{path}[{name!r}] is static, so it must stay {own!r}, got {other!r}"
    return next(filter(None, (_mismatch(parts[key], others[key], f"{path}[{key!r}]") for key in parts)), None)


def _described(part: object) -> str:
    return repr(part) if named_parts(part) is None else form_of(part)


def _leaves_as(model: tracing.Nest, value: object, rule: str) -> list[Tensor]:
    """The tensors of value in the order of those of model, since equal dicts may list their keys in any order."""
    nest = tracing.Nest.of_results(value)
    if mismatch := _mismatch(_nesting(model), _nesting(nest), "result"):
        raise DTypeError(f"{rule}: {mismatch}")
    return cast(list[Tensor], model.gather(nest.rebuild(nest.leaves)))


def _predicate(caller: str, value: object) -> Tensor:
    nest = tracing.Nest.of_results(value)
    if _nesting(nest) is not _LEAF:
        raise DTypeError(f"{caller} must be a 0-D tensor or a bool, got {_described(_nesting(nest))}")
    return nest.leaves[0]


def scan(
    fn: Callable[[Any, Any], tuple[Any, Any]],
    init: object,
    xs: object = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Calls carry, y = fn(carry, x) for each x along the first axis of xs. Returns the last carry, and the ys stacked.

    The carry starts as init, and keeps its nesting, shapes and dtypes. A Python number there takes the dtype that fn
    promotes it to. Without xs, x is None and length gives the count of steps. With reverse, the steps go from the last
    x to the first, and each y stays at the position of its x.

    fn is traced, not called for each step, so it cannot read data. The gradient keeps the carry of each step.
    """
    _name_of(fn)
    carry, sliced = tracing.Nest.of_results(init), tracing.Nest.of_results(xs)
    count = len(carry.leaves)
    stacked = tracing.Nest.of_results(None)

    def step(leaves: list[Tensor]) -> list[Tensor]:
        nonlocal stacked
        pair: object = fn(carry.rebuild(leaves[:count]), sliced.rebuild(leaves[count:]))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            found = _described(_nesting(tracing.Nest.of_results(pair)))
            raise DTypeError(f"scan: fn must return (carry, y), got {found}")
        stacked = tracing.Nest.of_results(pair[1])
        return _leaves_as(carry, pair[0], "scan: the carry must nest as init does") + stacked.leaves

    steps = None if length is None else operator.index(length)
    last, ys = tracing.scan(step, carry.leaves, sliced.leaves, steps, bool(reverse))
    return carry.rebuild(last), stacked.rebuild(ys)


def while_loop(cond: Callable[[Any], object], body: Callable[[Any], Any], init: object) -> Any:
    """Replaces the carry by body(carry) while cond(carry), a 0-D bool, is true. Returns the last carry.

    The carry starts as init, and is as in scan. Both functions are traced, so they cannot read data. The loop has a
    derivative by jvp alone.
    """
    _name_of(cond)
    _name_of(body)
    carry = tracing.Nest.of_results(init)

    def holds(leaves: list[Tensor]) -> list[Tensor]:
        return [_predicate("while_loop: the condition", cond(carry.rebuild(leaves)))]

    def step(leaves: list[Tensor]) -> list[Tensor]:
        return _leaves_as(carry, body(carry.rebuild(leaves)), "while_loop: the carry must nest as init does")

    return carry.rebuild(tracing.while_loop(holds, step, carry.leaves))


def cond(pred: object, true_fn: Callable[..., R], false_fn: Callable[..., R], /, *operands: object) -> R:
    """true_fn(*operands) if the 0-D pred is not zero, and otherwise false_fn(*operands).

    Both are traced, and must give the same nesting, shapes and dtypes, but only one runs. They cannot read data, or
    write to the operands.
    """
    _name_of(true_fn)
    _name_of(false_fn)
    given = tracing.Nest(operands, floats=False)
    results = tracing.Nest.of_results(None)

    def if_true(leaves: list[Tensor]) -> list[Tensor]:
        nonlocal results
        results = tracing.Nest.of_results(true_fn(*given.rebuild(leaves)))
        return results.leaves

    def if_false(leaves: list[Tensor]) -> list[Tensor]:
        return _leaves_as(results, false_fn(*given.rebuild(leaves)), "cond: false_fn must nest its results as true_fn")

    leaves = tracing.cond(_predicate("cond: the predicate", pred), if_true, if_false, given.leaves)
    return cast(R, results.rebuild(leaves))


def checkpoint(fn: Callable[P, R]) -> Callable[P, R]:
    """fn, for a gradient that keeps only its arguments and results, and computes the rest again.

    fn is traced on each call, so it cannot read data or write to its arguments.
    """
    _name_of(fn)

    @functools.wraps(fn, updated=())
    def recomputed(*args: P.args, **kwargs: P.kwargs) -> R:
        given = tracing.Nest((args, kwargs), floats=False)
        results = tracing.Nest.of_results(None)

        def run(leaves: list[Tensor]) -> list[Tensor]:
            nonlocal results
            positional, named = given.rebuild(leaves)
            results = tracing.Nest.of_results(fn(*positional, **named))
            return results.leaves

        leaves = tracing.checkpoint(run, given.leaves)
        return cast(R, results.rebuild(leaves))

    return recomputed
