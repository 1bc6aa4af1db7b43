"""vmap, forward-mode derivatives and whole Jacobians, on tensors in nested lists, tuples, dicts and dataclasses."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from numbers import Integral, Number
from typing import Any, TypeVar, cast

from ._core import DTypeError, Tensor, asarray, moveaxis, support, tracing
from ._transforms import _check_primals, _name_of, _varying
from ._trees import first_tensor, leaves_of, named_parts, parts_of

R = TypeVar("R")


class _Flat:
    """fn(*args), as a function from a list of tensors to another."""

    outputs: tracing.Nest

    def __init__(self, fn: Callable[..., object], args: tuple[object, ...], floats: bool) -> None:
        self.fn = fn
        self.inputs = tracing.Nest(args, floats)

    def __call__(self, leaves: Sequence[Tensor]) -> list[Tensor]:
        self.outputs = tracing.Nest.of_results(self.fn(*self.inputs.rebuild(leaves)))
        return self.outputs.leaves

    def primals(self, arguments: object) -> list[Tensor]:
        """Python floats become tensors on the device of the other arguments."""
        neighbour = first_tensor(arguments)
        device = None if neighbour is None else neighbour.device
        return [asarray(x, device=device) if support.is_number(x) else x for x in self.inputs.leaves]


def _is_array(value: object) -> bool:
    return hasattr(type(value), "__dlpack__")


def _holds_tensors(leaf: object) -> bool:
    fields = [getattr(leaf, name, None) for name in getattr(leaf, "__slots__", ())]
    fields += (leaf if isinstance(leaf, Mapping) else getattr(leaf, "__dict__", {})).values()
    return any(map(_is_array, leaves_of(fields)))


def _check_mappable(value: object) -> None:
    """Refuses what looks like a batch, but would reach each item whole."""
    if type(value) is list and value and all(isinstance(leaf, Number) for leaf in leaves_of(value)):
        raise DTypeError("vmap: a list of numbers cannot be mapped: use asarray, or give it an axis of None")
    is_static = is_dataclass(value) and first_tensor(value) is None
    if not is_static and (parts := parts_of(value)) is not None:
        for part in parts:
            _check_mappable(part)
    elif not _is_array(value) and _holds_tensors(value):
        raise DTypeError(
            f"vmap: the tensors in a {type(value).__name__} cannot be mapped: put them in a list, tuple or dict, or "
            "as Onefold's tensors in a dataclass, or give it an axis of None"
        )


def _axis_of_each(name: str, axes: object, value: object) -> Iterator[int | None]:
    """An axis, or None, stands for all the tensors in its part of the value."""
    if axes is None:
        yield from (None for _ in tracing.Nest(value, floats=False).leaves)
    elif isinstance(axes, Integral) and not isinstance(axes, bool):
        _check_mappable(value)
        yield from (int(axes) for _ in tracing.Nest(value, floats=False).leaves)
    elif isinstance(axes, dict) and isinstance(value, dict) and axes.keys() == value.keys():
        for key, part in value.items():
            yield from _axis_of_each(name, axes[key], part)
    elif is_dataclass(value) and type(axes) is type(value) and first_tensor(value) is not None:
        yield from _axis_of_each(name, named_parts(axes), named_parts(value))
    elif isinstance(axes, list | tuple) and isinstance(value, list | tuple) and len(axes) == len(value):
        for axis, part in zip(axes, value, strict=True):
            yield from _axis_of_each(name, axis, part)
    else:
        kind = type(value).__name__ + (f" of {len(value)}" if isinstance(value, list | tuple | dict) else "")
        raise ValueError(f"vmap: {name} must be an integer, or nest as the values do, got {axes!r} for a {kind}")


def _stacked_on(axis: int | None, x: Tensor) -> Tensor:
    if axis is None or not -x.ndim <= axis < x.ndim:
        raise ValueError(f"vmap: out_axes must be in [{-x.ndim}, {x.ndim}) for a result of shape {x.shape}, got {axis}")
    return x if axis == 0 else moveaxis(x, 0, axis)


def vmap(fn: Callable[..., R], in_axes: object = 0, out_axes: object = 0) -> Callable[..., R]:
    """A function that gives the results of fn on each item of a batch, stacked, without a loop.

    in_axes is the axis to map over: one for all the positional arguments, or one for each, nested as deeply as needed.
    None gives each item the whole of that argument, as keyword arguments and Python numbers always are. out_axes says
    in the same way where the batch's axis goes in the results.

    fn is traced on each call, so it cannot read data or write to its arguments. Put compile around it to fuse it.
    """
    name = _name_of(fn)

    def mapped(*args: object, **kwargs: object) -> R:
        flat = _Flat(lambda *items: fn(*items, **kwargs), args, floats=False)
        axes = zip(_axis_of_each("in_axes", in_axes, args), flat.inputs.leaves, strict=True)
        results = tracing.vmap(flat, flat.inputs.leaves, [None if support.is_number(x) else axis for axis, x in axes])
        places = _axis_of_each("out_axes", out_axes, flat.outputs.rebuild(results))
        return cast(R, flat.outputs.rebuild([_stacked_on(*pair) for pair in zip(places, results, strict=True)]))

    mapped.__name__ = f"vmap({name})"
    return mapped


def jvp(fn: Callable[..., R], primals: Sequence[object], tangents: Sequence[object]) -> tuple[R, R]:
    """fn(*primals), and its derivative along the tangents, which nest as the primals do, with None for zero."""
    _name_of(fn)
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        kinds = f"{type(primals).__name__} and {type(tangents).__name__}"
        raise DTypeError(f"jvp: the primals and the tangents must be tuples or lists, got {kinds}")
    _check_primals("jvp", primals)
    flat = _Flat(fn, tuple(primals), floats=True)
    outputs, slopes = tracing.jvp(flat, flat.primals(primals), flat.inputs.gather(tangents))
    return flat.outputs.rebuild(outputs), flat.outputs.rebuild(slopes)


def jacobian(fn: Callable[..., object], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """A function that returns the derivative of each element of fn's result by each of argument argnums.

    It has the axes of the result and then those of the argument, which must both be real. It nests as the result
    does, and within that as the argument does. A tuple of argnums gives tuples there.
    """
    name = _name_of(fn)

    def derivative(*args: object, **kwargs: object) -> Any:
        primals, call = _varying("jacobian", fn, argnums, args, kwargs)
        _check_primals("jacobian", primals)
        flat = _Flat(call, primals, floats=True)
        rows = [flat.inputs.rebuild(row) for row in tracing.jacobian(flat, flat.primals((args, kwargs)))]
        return flat.outputs.rebuild(rows if isinstance(argnums, Sequence) else [row[0] for row in rows])

    derivative.__name__ = f"jacobian({name})"
    return derivative


def hessian(fn: Callable[..., object], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """A function that returns the second derivatives of fn: jacobian(jacobian(fn, argnums), argnums)."""
    second = jacobian(jacobian(fn, argnums), argnums)
    second.__name__ = f"hessian({_name_of(fn)})"
    return second
