"""Turns a case into a call of each library."""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

import onefold as of
from onefold._registry import operators

from ..cases import Array
from ..measure import OURS
from .case import NAMESAKE, Case, Peer, Stand
from .operands import Operand, aligned_copy, draw, numpy_dtype


class Library(NamedTuple):
    function: Callable[[Case], Callable[..., Any] | None]
    tensor: Callable[[Array], Any]
    """Shares the array's memory."""
    array: Callable[[Any], Array]
    dtype: Callable[[str], Any]
    key: Callable[[], Any]
    axis: str = "axis"


def _find(peer: Peer, name: str, *modules: Any) -> Callable[..., Any] | None:
    if not isinstance(peer, str):
        return peer
    path = name if peer == NAMESAKE else peer
    for attribute, module in itertools.product((path, path.rpartition(".")[2]), modules):
        try:
            function: Callable[..., Any] = operator.attrgetter(attribute)(module)
        except AttributeError:
            continue
        return function
    return None


def _to_torch(x: Array) -> Any:
    return (
        torch.from_numpy(x.view(np.int16)).view(torch.bfloat16) if x.dtype.name == "bfloat16" else torch.from_numpy(x)
    )


def _from_torch(x: Any) -> Array:
    if x.dtype == torch.bfloat16:
        return np.asarray(x.view(torch.int16)).view(numpy_dtype("bfloat16"))
    return np.asarray(x.resolve_conj())


LIBRARIES = {
    OURS: Library(
        lambda case: operators()[case.operator].function,
        of.asarray,
        np.asarray,
        functools.partial(getattr, of),
        lambda: of.random.key(0),
    ),
    "numpy": Library(
        lambda case: _find(case.numpy, case.operator, np),
        np.asarray,
        np.asarray,
        numpy_dtype,
        lambda: np.random.default_rng(0),
    ),
    "eager": Library(
        lambda case: _find(case.torch, case.operator, torch.nn.functional, torch, torch.linalg, torch.special),
        _to_torch,
        _from_torch,
        functools.partial(getattr, torch),
        torch.Generator,
        axis="dim",
    ),
}


def start() -> list[str]:
    """Holds each library to one thread, and gives their versions."""
    of.set_num_threads(1)
    torch.set_num_threads(1)
    found = np.show_config("dicts")["SIMD Extensions"].get("found", ["baseline"])
    return [
        f"Onefold {of.__version__} ({of.cpu_path()})",
        f"NumPy {np.__version__} ({found[-1]})",
        f"PyTorch {torch.__version__} ({torch.backends.cpu.get_cpu_capability()})",
    ]


def bind(library: Library, case: Case, dtype: str, widened: bool = False) -> functools.partial[Any] | None:
    """The call, or None if the library has no such function. `widened` converts the values to double precision."""
    function, seeds = library.function(case), itertools.count()

    def made(argument: Any) -> Any:
        if isinstance(argument, Operand):
            array = draw(argument, dtype, next(seeds))
            if widened and argument.dtype is None:
                array = array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)
            return library.tensor(aligned_copy(array) if case.writes else array)
        if isinstance(argument, Stand):
            return library.dtype(dtype) if argument is Stand.DTYPE else library.key()
        return list(map(made, argument)) if isinstance(argument, list) else argument

    if function is None:
        return None
    arguments = list(map(made, case.arguments))
    keywords = {library.axis if name == "axis" else name: made(value) for name, value in case.keywords.items()}
    return functools.partial(function, *arguments, **keywords)


def in_our_precision(call: functools.partial[Any], ours: Array) -> functools.partial[Any]:
    """Left to itself, a ufunc would turn integers into float16 or float64, where we and PyTorch give float32."""
    if isinstance(call.func, np.ufunc) and ours.dtype.kind == "f" and call.args[0].dtype.kind in "biu":
        return functools.partial(call, dtype=ours.dtype)
    return call
