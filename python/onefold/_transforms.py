"""Functions of functions. They take and return tensors in nested lists, tuples, dicts and dataclasses."""

import functools
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, ParamSpec, TypeVar, cast, overload

from ._core import DTypeError, Explanation, Graph, Tensor, asarray, support, tracing
from ._trees import first_tensor, leaves_of

P = ParamSpec("P")
R = TypeVar("R")


def _name_of(fn: object) -> str:
    if not callable(fn):
        raise DTypeError(f"expected a function, got {type(fn).__name__}")
    return str(getattr(fn, "__name__", type(fn).__name__))


def _check_primals(caller: str, primals: object) -> None:
    for leaf in leaves_of(primals):
        if not (leaf is None or isinstance(leaf, Tensor | float | complex) or hasattr(leaf, "__array_interface__")):
            raise DTypeError(
                f"{caller}: can only differentiate by floating-point tensors and floats, got {leaf!r}. To leave out a "
                'field of a dataclass, give it metadata={"static": True}'
            )


def _record(caller: str, fn: Callable[..., object], primals: tuple[object, ...], arguments: object) -> tracing.Pullback:
    _check_primals(caller, primals)
    return tracing.Pullback(fn, primals, first_tensor(arguments))


def vjp(fn: Callable[..., R], /, *primals: object) -> tuple[R, Callable[[Any], tuple[Any, ...]]]:
    """Runs fn(*primals), and returns its output and a pullback.

    The pullback takes a gradient nested as the output is, with None for zero, and returns a tuple with one gradient
    per primal. It may be called many times.
    """
    pullback = _record("vjp", fn, primals, primals)
    return pullback.output(), pullback


def _varying(
    caller: str,
    fn: Callable[..., object],
    argnums: int | Sequence[int],
    args: tuple[object, ...],
    kwargs: dict[str, object],
) -> tuple[tuple[object, ...], Callable[..., object]]:
    """The arguments that argnums names, and fn as a function of those alone."""
    numbers = tuple(argnums) if isinstance(argnums, Sequence) else (argnums,)
    positions = [number % len(args) for number in numbers if -len(args) <= number < len(args)]
    if len(set(positions)) != len(numbers):
        raise ValueError(f"{caller}: argnums must name distinct positional arguments, got {argnums} of {len(args)}")

    def call(*varied: object) -> object:
        replaced = dict(zip(positions, varied, strict=True))
        return fn(*(replaced.get(i, arg) for i, arg in enumerate(args)), **kwargs)

    return tuple(args[i] for i in positions), call


def _differentiated(
    caller: str, fn: Callable[..., object], argnums: int | Sequence[int], has_aux: bool
) -> Callable[..., tuple[Any, Any]]:
    _name_of(fn)

    def both(*args: object, **kwargs: object) -> tuple[Any, Any]:
        primals, call = _varying(caller, fn, argnums, args, kwargs)

        def of_varied(*varied: object) -> tuple[Tensor, object]:
            result = call(*varied)
            pair = result if has_aux else (result, None)
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise DTypeError(f"{caller}: with has_aux the function must return (value, aux), got {result!r}")
            return _scalar(caller, pair[0]), pair[1]

        pullback = _record(caller, of_varied, primals, (args, kwargs))
        value, aux = pullback.output()
        gradients = pullback((1.0, None))
        return (value, aux) if has_aux else value, gradients if isinstance(argnums, Sequence) else gradients[0]

    return both


def _scalar(caller: str, value: object) -> Tensor:
    if not isinstance(value, Tensor | float | complex):
        raise DTypeError(f"{caller}: the function must return a 0-D tensor, got {type(value).__name__}")
    tensor = asarray(value)
    if tensor.ndim != 0:
        raise ValueError(f"{caller}: the function must return a 0-D tensor, got shape {tensor.shape}")
    if "float" not in tensor.dtype.name:
        raise DTypeError(f"{caller}: the function must return a real floating-point tensor, got {tensor.dtype}")
    return tensor


def value_and_grad(
    fn: Callable[..., object], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """Like grad, but the function returns (value, gradient), or ((value, aux), gradient) with has_aux."""
    both = _differentiated("value_and_grad", fn, argnums, has_aux)
    both.__name__ = f"value_and_grad({_name_of(fn)})"
    return both


def grad(fn: Callable[..., object], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Callable[..., Any]:
    """A function that returns the gradient of fn, whose result must be 0-D. It can be differentiated again.

    The gradient is by argument argnums, and nests as that does. A tuple of argnums gives a tuple of gradients. With
    has_aux, fn returns (value, aux) and the function returns (gradient, aux).
    """
    both = _differentiated("grad", fn, argnums, has_aux)

    def gradient(*args: object, **kwargs: object) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    gradient.__name__ = f"grad({_name_of(fn)})"
    return gradient


class Compiled(tracing.Compiled):
    """What compile, composite and custom_vjp return. Calls go straight to the base class."""

    def __init__(
        self, fn: Callable[..., Any], name: str | None, composite: bool, rule: Callable[..., Any] | None = None
    ) -> None:
        own_name = _name_of(fn)
        super().__init__(fn, own_name if name is None else name, composite, rule)
        functools.update_wrapper(cast(Callable[..., Any], self), fn, updated=())
        self._parts = (fn, rule)
        self._is_composite = composite

    def __get__(self, instance: object, owner: type | None = None) -> object:
        return self if instance is None else MethodType(cast(Callable[..., Any], self), instance)

    def __repr__(self) -> str:
        return f"<{'composite' if self._is_composite else 'compiled'} {_name_of(self._parts[0])}>"


def compile(fn: Callable[P, R]) -> Callable[P, R]:
    """fn, traced once for each signature and then run as fused kernels.

    A signature is the nesting of the arguments, the shapes, dtypes and device of their tensors, and their other leaves.
    Python floats reach fn as 0-D tensors that promote as floats do, so a new value needs no new trace. If fn needs the
    value of one, or asks for its type, it is traced again with the floats themselves, once for each value. That is an
    error if it has by then changed state that it reads.

    fn may write to its tensor arguments in place, and return views of them. It may not read data, or change the lists,
    dicts and dataclasses among them. Its other side effects happen only while it is traced.

    Captured tensors are read afresh on each call. fn is traced again when anything else that it reads has changed: a
    closure variable, a default, a global, an attribute, an item of a collection, or the values in another library's
    array. If it reads what cannot be watched, such as a random generator, a clock or a file, or changes state that it
    also reads, it is traced on every call, and a RuntimeWarning says so once.
    """
    return cast(Callable[P, R], Compiled(fn, None, composite=False))


@overload
def composite(fn: Callable[P, R], name: str | None = None) -> Callable[P, R]: ...
@overload
def composite(*, name: str | None = None) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def composite(fn: Callable[..., Any] | None = None, name: str | None = None) -> object:
    """Makes fn an operator: fused, differentiable, and one named node in the graphs that call it.

    It is traced and cached as by compile. Half types compute in float32 inside it and round once, and it may not
    write to its arguments.
    """
    return functools.partial(composite, name=name) if fn is None else Compiled(fn, name, composite=True)


def custom_vjp(fn: Callable[P, R], rule: Callable[..., Any], name: str | None = None) -> Callable[P, R]:
    """A composite with its own derivative.

    rule(gradient, output, *args, **kwargs) returns a tuple with one gradient, or None, for each positional argument.
    With one argument that is not a tuple, it may return that gradient alone. The rule is written in operators, so it
    differentiates again. It is traced when a gradient first needs it, and raises if Python state that it reads has
    changed since the call, or cannot be watched.
    """
    _name_of(rule)
    label = _name_of(fn) if name is None else name

    def per_argument(gradient: object, output: object, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        for key, value in kwargs.items():
            if any(isinstance(leaf, Tensor) and not support.is_number(leaf) for leaf in leaves_of(value)):
                raise ValueError(f"{label}: tensors must be passed by position to get a gradient, got keyword {key!r}")
        found = rule(gradient, output, *args, **kwargs)
        gradients = found if isinstance(found, tuple) else (found,)
        if isinstance(found, list) and not (len(args) == 1 and isinstance(args[0], list)):
            gradients = tuple(found)
        if len(gradients) < len(args):
            raise ValueError(f"{label}: the rule must return {len(args)} gradients, got {len(gradients)}")
        return gradients[: len(args)]  # the rest belong to parameters that kept their defaults

    return cast(Callable[P, R], Compiled(fn, name, composite=True, rule=per_argument))


def graph_of(fn: Callable[..., object], /, *args: object, **kwargs: object) -> Graph:
    """The graph of fn(*args, **kwargs): to print, decompose, draw or call."""
    while isinstance(fn, Compiled) and not fn._is_composite:
        fn = fn._parts[0]
    return tracing.trace(fn, _name_of(fn), *args, **kwargs)


def explain(fn: Callable[..., object], /, *args: object, **kwargs: object) -> Explanation:
    """How compile(fn)(*args, **kwargs) runs: its primitives, its kernels, and the path that runs each."""
    return graph_of(fn, *args, **kwargs).explain(*args, **kwargs)
