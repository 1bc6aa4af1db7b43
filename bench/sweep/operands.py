"""The sizes and dtypes of the sweep, and the arrays that its calls take."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np

from ..cases import Array

DTYPES = ("bool", "uint8", "int32", "int64", "float16", "float32", "float64", "complex64")
"""One of each kind. The others are timed only if they are asked for."""
OTHER_DTYPES = ("int8", "int16", "uint16", "uint32", "uint64", "bfloat16", "complex128")


class Size(NamedTuple):
    """Each of the first four shapes has about as many elements. Odd lengths leave every vector loop a tail."""

    matrix: tuple[int, int]
    signal: tuple[int, int, int]
    image: tuple[int, int, int, int]
    volume: tuple[int, int, int, int, int]
    side: int
    """Of a matrix to factorise. Products, whose work also grows faster than their operands, follow it."""


SIZES = {
    "small": Size((301, 517), (2, 16, 4863), (2, 16, 67, 73), (2, 8, 19, 21, 25), 67),
    "large": Size((2053, 2063), (8, 16, 33089), (8, 16, 181, 183), (4, 8, 49, 51, 53), 259),
}


class Operand(NamedTuple):
    """A tensor argument, uniform between its bounds as far as its dtype reaches. Complex ones have two such parts."""

    shape: tuple[int, ...]
    low: float = -4
    high: float = 4
    dtype: str | None = None
    """By default, that of the row."""
    integers: tuple[int, int] | None = None
    """Other bounds, for bools and integers."""
    then: Callable[[Array], Array] | None = None
    """Gives the values a structure, such as an order."""


def indices(shape: tuple[int, ...], count: int) -> Operand:
    return Operand(shape, 0, count - 1, "int64")


def distinct_indices(shape: tuple[int, ...], axis: int = 0) -> Operand:
    """A permutation along `axis`."""
    return Operand(shape, dtype="float32", then=lambda x: np.argsort(x, axis))


def numpy_dtype(name: str) -> np.dtype[np.generic]:
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def _uniform(operand: Operand, dtype: str, rng: np.random.Generator) -> Array:
    if dtype == "bool" or "int" in dtype:
        low, high = operand.integers or (math.ceil(operand.low), math.floor(operand.high))
        least, most = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        low, high = sorted(min(max(bound, least), most) for bound in (low, high))
        return rng.integers(low, high, operand.shape, endpoint=True).astype(dtype)
    largest = float(ml_dtypes.finfo(numpy_dtype(dtype)).max)
    parts = (2,) if "complex" in dtype else ()
    values = rng.uniform(max(operand.low, -largest), min(operand.high, largest), (*operand.shape, *parts))
    return (values.view(np.complex128)[..., 0] if parts else values).astype(numpy_dtype(dtype))


@functools.lru_cache(24)
def draw(operand: Operand, dtype: str, seed: int) -> Array:
    """All libraries read this one array, which starts on a cache line as their own tensors would."""
    values = _uniform(operand, operand.dtype or dtype, np.random.default_rng(seed))
    return aligned_copy(operand.then(values) if operand.then else values)


def aligned_copy(values: Array) -> Array:
    memory = np.empty(values.nbytes + 64, np.uint8)
    copy = memory[-memory.ctypes.data % 64 :][: values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy
