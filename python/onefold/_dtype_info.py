"""The limits of each dtype."""

import math
from dataclasses import dataclass

from ._core import DType, DTypeError, Tensor, result_type

_FRACTION_BITS = {DType.float16: 10, DType.bfloat16: 7, DType.float32: 23, DType.float64: 52}


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


@dataclass(frozen=True)
class IntegerInfo:
    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: DType | Tensor, /) -> FloatInfo:
    """The limits of a floating-point dtype."""
    dtype = result_type(type)
    if dtype not in _FRACTION_BITS:
        raise DTypeError(f"finfo: the dtype must be floating-point, got {dtype}")
    bits = 8 * dtype.itemsize
    eps = math.ldexp(1, -_FRACTION_BITS[dtype])
    max_exponent = (1 << (bits - _FRACTION_BITS[dtype] - 2)) - 1
    largest = math.ldexp(2 - eps, max_exponent)
    return FloatInfo(bits, eps, largest, -largest, math.ldexp(1, 1 - max_exponent), dtype)


def iinfo(type: DType | Tensor, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    dtype = result_type(type)
    if "int" not in dtype.name:
        raise DTypeError(f"iinfo: the dtype must be an integer, got {dtype}")
    bits = 8 * dtype.itemsize
    smallest = 0 if dtype.name.startswith("u") else -(1 << (bits - 1))
    return IntegerInfo(bits, smallest + (1 << bits) - 1, smallest, dtype)
