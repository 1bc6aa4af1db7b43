"""Questions about dtypes: their kinds, their limits, and which promote to which."""

import math
from dataclasses import dataclass
from typing import Any, cast

from ._core import DType, DTypeError, Tensor, result_type, support
from ._typing import DTypeLike

_FRACTION_BITS = {DType.float16: 10, DType.bfloat16: 7, DType.float32: 23, DType.float64: 52}
_COMPONENTS = {DType.complex64: DType.float32, DType.complex128: DType.float64}
_SIGNED = frozenset({DType.int8, DType.int16, DType.int32, DType.int64})
_UNSIGNED = frozenset({DType.uint8, DType.uint16, DType.uint32, DType.uint64})
_KINDS = {
    "bool": frozenset({DType.bool}),
    "signed integer": _SIGNED,
    "unsigned integer": _UNSIGNED,
    "integral": _SIGNED | _UNSIGNED,
    "real floating": frozenset(_FRACTION_BITS),
    "complex floating": frozenset(_COMPONENTS),
    "numeric": frozenset(DType) - {DType.bool},
}


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    def __reduce__(self) -> tuple[Any, ...]:
        return finfo, (self.dtype,)


@dataclass(frozen=True)
class IntegerInfo:
    bits: int
    max: int
    min: int
    dtype: DType

    def __reduce__(self) -> tuple[Any, ...]:
        return iinfo, (self.dtype,)


def component_of(dtype: DType) -> DType:
    """The dtype of a complex number's parts. Any other dtype is its own."""
    return _COMPONENTS.get(dtype, dtype)


def dtypes_of_kind(caller: str, kind: Any) -> frozenset[DType]:
    """The dtypes that a dtype, the name of a kind, or a tuple of these stands for."""
    found: frozenset[DType] = frozenset()
    for item in kind if isinstance(kind, tuple) else (kind,):
        if isinstance(item, str) and item not in _KINDS and item not in DType.__members__:
            kinds = ", ".join(map(repr, _KINDS))
            raise ValueError(f"{caller}: a kind must be a dtype or one of {kinds}, got {item!r}")
        found |= _KINDS[item] if isinstance(item, str) and item in _KINDS else {support.as_dtype(caller, item)}
    return found


def _dtype_of(caller: str, holder: DTypeLike | Tensor) -> DType:
    try:
        return result_type(holder)
    except DTypeError:
        return support.as_dtype(caller, cast(DTypeLike, holder))


def finfo(type: DTypeLike | Tensor, /) -> FloatInfo:
    """The limits of a floating-point dtype, or of the parts of a complex one.

    They are bits, eps, max, min, smallest_normal and dtype.
    """
    dtype = component_of(_dtype_of("finfo", type))
    if dtype not in _FRACTION_BITS:
        raise DTypeError(f"finfo: the dtype must be floating-point, got {dtype}")
    bits = 8 * dtype.itemsize
    eps = math.ldexp(1, -_FRACTION_BITS[dtype])
    max_exponent = (1 << (bits - _FRACTION_BITS[dtype] - 2)) - 1
    largest = math.ldexp(2 - eps, max_exponent)
    return FloatInfo(bits, eps, largest, -largest, math.ldexp(1, 1 - max_exponent), dtype)


def iinfo(type: DTypeLike | Tensor, /) -> IntegerInfo:
    """The limits of an integer dtype: bits, max, min and dtype."""
    dtype = _dtype_of("iinfo", type)
    if dtype not in _KINDS["integral"]:
        raise DTypeError(f"iinfo: the dtype must be an integer, got {dtype}")
    bits = 8 * dtype.itemsize
    smallest = 0 if dtype in _UNSIGNED else -(1 << (bits - 1))
    return IntegerInfo(bits, smallest + (1 << bits) - 1, smallest, dtype)


# Pickles name these two, so they go by their public names.
finfo.__module__ = iinfo.__module__ = "onefold"


def isdtype(dtype: DTypeLike, kind: DTypeLike | tuple[DTypeLike, ...]) -> bool:
    """Whether dtype is the given dtype, is of the named kind, or matches any item of a tuple of these.

    The kinds are 'bool', 'signed integer', 'unsigned integer', 'integral', 'real floating', 'complex floating' and
    'numeric'. float16 and bfloat16 are real floating.
    """
    return support.as_dtype("isdtype", dtype) in dtypes_of_kind("isdtype", kind)


def can_cast(from_: DTypeLike | Tensor, to: DTypeLike, /) -> bool:
    """Whether from_ promotes to the dtype `to`: that is, whether result_type(from_, to) is `to`.

    So bool promotes to every dtype, and an integer to every floating-point one, although that may round.
    """
    dtypes = _dtype_of("can_cast", from_), support.as_dtype("can_cast", to)
    try:
        return result_type(*dtypes) is dtypes[1]
    except DTypeError:  # uint64 and a signed integer have no common dtype
        return False
