"""The dtype rules of docs/numerics.md, on bounded arrays."""

import functools

import numpy as np
from checking import COMPLEXES, FLOATS, HALVES, INTEGERS, PARTS

from .bounded import EPSILON, INEXACT, Bounded, compared, exactly, nearest, rounded, same, stepwise

KINDS = {"bool": 0} | dict.fromkeys(INTEGERS, 1) | dict.fromkeys(FLOATS, 2) | dict.fromkeys(COMPLEXES, 3)
DEFAULTS = {bool: "bool", int: "int64", float: "float32", complex: "complex64"}


def require(condition):
    """The reference refuses, with a ValueError, the programs that Onefold need not run."""
    if not condition:
        raise ValueError("the step does not suit its operands")


@functools.cache
def _promoted(tensors, numbers):
    kind = max(KINDS[dtype] for dtype in tensors + numbers)
    if kind == 3:
        return "complex128" if {"float64", "complex128"} & set(tensors) else "complex64"
    highest = {dtype for dtype in tensors if KINDS[dtype] == kind}
    if not highest:
        return list(DEFAULTS.values())[kind]
    if len(highest) == 1:
        return highest.pop()
    if kind == 2:
        return "float64" if "float64" in highest else "float32"
    dtype = np.result_type(*highest).name
    require(dtype in INTEGERS)
    return dtype


def promoted(*operands):
    tensors = tuple(x.dtype for x in operands if isinstance(x, Bounded))
    require(tensors)
    return _promoted(tensors, tuple(DEFAULTS[type(x)] for x in operands if not isinstance(x, Bounded)))


def saturated(values, dtype):
    info = np.iinfo(dtype)
    inside = (values > info.min) & (values < float(info.max))
    result = np.where(inside, values, 0).astype(dtype)
    result[values <= info.min], result[values >= float(info.max)] = info.min, info.max
    return result


def converted(x, dtype):
    if not isinstance(x, Bounded):
        require(dtype not in INTEGERS or np.iinfo(dtype).min <= x <= np.iinfo(dtype).max)
        return exactly(nearest(float(x), dtype) if dtype in FLOATS else np.array(x, dtype), dtype)
    if x.dtype == dtype:
        return x
    if dtype == "bool":
        return compared(np.not_equal, x, x.like(0))
    if dtype in COMPLEXES:
        if x.dtype not in COMPLEXES:
            x = converted(x, PARTS[dtype])
            return Bounded(dtype, x.value + 0j, np.where(np.isfinite(x.value), x.error, np.inf), (x, same))
        value = x.value.astype(dtype).astype(np.complex128)
        error = np.where((x.error == 0) & np.isfinite(value), 0.0, rounded(dtype, value, x.error, 2))
        return Bounded(dtype, value, error, (x, same))
    require(x.dtype not in COMPLEXES)
    if x.dtype not in FLOATS:
        return Bounded(dtype, nearest(x.value, dtype) if dtype in FLOATS else x.value.astype(dtype), x.error)
    if dtype in INTEGERS:
        return stepwise(lambda values: saturated(values, dtype), x, dtype)
    if dtype not in HALVES and EPSILON[dtype] < EPSILON[x.dtype]:
        return Bounded(dtype, x.value, x.error, (x, same))
    # Rounding the interval's ends mostly leaves one value, so a rounding that is skipped or repeated shows.
    low, high = nearest(x.value - x.error, dtype), nearest(x.value + x.error, dtype)
    error = np.where((low == high) | np.isnan(x.value), 0.0, (high - low) / 2)
    return Bounded(dtype, (low + high) / 2, np.where(x.known(), error, np.inf), (x, same))


def working(x, dtype):
    """An operand of an operator whose result has this dtype. Half types compute in float32."""
    wide = "float32" if dtype in HALVES else dtype
    return converted(converted(x, dtype) if isinstance(x, Bounded) else x, wide)


def comparable(x, dtype):
    """A compare rounds a number to a half type too, unless that would make it 0 or infinite."""
    if isinstance(x, Bounded) or dtype not in HALVES:
        return x
    short = converted(x, dtype)
    return short if 0 < abs(short.value) < np.inf else x


def floating(dtype):
    return dtype if dtype in INEXACT else "float32"


def widest(dtype):
    """That of a sum."""
    return dtype if dtype in INEXACT else "uint64" if dtype[0] == "u" else "int64"
