"""What is timed: each case's name and inputs. Each library has a module that says how it computes them.

Norms and softmax run along the last axis. A gradient goes from the inputs and a given cotangent, which comes last, to
the gradient by every input, so it includes as much of the forward pass as the library needs.
"""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
Size = tuple[int, int]


class Call(NamedTuple):
    run: Callable[[], Any]
    """Runs one case to its end on inputs of its own, and returns an array or a tuple of them."""
    mode: Callable[[], AbstractContextManager[Any]] = nullcontext
    """Entered around many runs, and not timed."""


SIZES: dict[str, Size] = {"1x4096": (1, 4096), "64x1024": (64, 1024), "4096x4096": (4096, 4096)}

EPS = 1e-5
HEAD = 128
RATE, BETA1, BETA2, DECAY, ADAM_EPS = 1e-2, 0.9, 0.999, 1e-2, 1e-8


@functools.cache
def _normal(seed: int, *shape: int) -> Array:
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def _matrices(count: int, rows: int, columns: int) -> list[Array]:
    return [_normal(seed, rows, columns) for seed in range(count)]


def _rotary(rows: int, columns: int) -> list[Array]:
    """A row is a position, whose heads share one row of each table."""
    angles = _normal(1, rows, 1, HEAD // 2)
    return [_normal(0, rows, columns).reshape(rows, -1, HEAD), np.cos(angles), np.sin(angles)]


def _layer_norm(rows: int, columns: int) -> list[Array]:
    return [_normal(0, rows, columns), _normal(1, columns), _normal(2, columns)]


def _adamw(rows: int, columns: int) -> list[Array]:
    """The weight and its two moments, which are updated, then the gradient and the step's number."""
    weight, mean, deviation, gradient = _matrices(4, rows, columns)
    return [weight, mean, np.square(deviation) + np.float32(0.1), gradient, np.array(10, np.float32)]


INPUTS: dict[str, Callable[[int, int], list[Array]]] = {
    "divide": lambda rows, columns: [_normal(0, rows, columns), np.exp(_normal(1, columns))],
    "less": functools.partial(_matrices, 2),
    "diag_grad": lambda rows, columns: [_normal(0, rows, columns), _normal(1, min(rows, columns))],
    "norm2": functools.partial(_matrices, 1),
    "norm2.5": functools.partial(_matrices, 1),
    "norm2.5_grad": lambda rows, columns: [_normal(0, rows, columns), _normal(1, rows)],
    "rotary": _rotary,
    "rms_norm": lambda rows, columns: [_normal(0, rows, columns), _normal(1, columns)],
    "layer_norm": _layer_norm,
    "layer_norm_grad": lambda rows, columns: [*_layer_norm(rows, columns), _normal(3, rows, columns)],
    "softmax": functools.partial(_matrices, 1),
    "swiglu": functools.partial(_matrices, 2),
    "column_sum": functools.partial(_matrices, 1),
    "adamw": _adamw,
}


def with_cotangent(vjp: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
    """The gradients of function, by a library's vjp: (*inputs, cotangent) gives one gradient per input."""

    def gradients(*arguments: Any) -> Any:
        return vjp(function, *arguments[:-1])[1](arguments[-1])

    return gradients
