"""How tensors and dtypes are pickled. docs/pickling.md defines the format.

Pickles that users have saved name this module and its load functions, so those can never be renamed, and each must go
on reading every format that has been released.
"""

import array
import math
import pickle
import sys
import warnings
import zlib
from typing import Any

from ._core import DType, Tensor, positive, support
from ._dtype_info import component_of

FORMAT = 1


def _little_endian(data: bytes, dtype: DType) -> bytes:
    """Converts between this machine's byte order and the format's, either way."""
    if sys.byteorder == "little":
        return data
    words = array.array({1: "B", 2: "H", 4: "I", 8: "Q"}[component_of(dtype).itemsize], data)
    words.byteswap()
    return words.tobytes()


def _checksum(dtype: str, shape: tuple[int, ...], data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(",".join([dtype, *map(str, shape)]).encode()))


def reduce_tensor(x: Tensor) -> tuple[Any, ...]:
    if support.is_number(x):  # as a float64 tensor, it would promote whatever it met
        return load_number, (x.item(),)
    data = _little_endian(support.to_bytes(x), x.dtype)
    return load_tensor, (FORMAT, x.dtype.name, x.shape, x.device, data, _checksum(x.dtype.name, x.shape, data))


def reduce_dtype(dtype: DType) -> tuple[Any, ...]:
    return load_dtype, (dtype.name,)


def load_dtype(name: object) -> DType:
    if not isinstance(name, str) or name not in DType.__members__:
        raise pickle.UnpicklingError(
            f"the pickle is damaged, or comes from a newer Onefold: this one has no dtype {name!r}"
        )
    return DType[name]


def _damaged(fault: str) -> pickle.UnpicklingError:
    return pickle.UnpicklingError(f"the pickled tensor is damaged: {fault}")


def load_number(value: object) -> Tensor:
    if not isinstance(value, float | complex):
        raise _damaged(f"its number must be a float or a complex, got {value!r}")
    return positive(value)


def _is_shape(shape: object) -> bool:
    return isinstance(shape, tuple) and all(type(size) is int and size >= 0 for size in shape)


def load_tensor(version: object = None, *fields: Any) -> Tensor:
    if type(version) is not int or version < 1:
        raise _damaged(f"its format must be a positive integer, got {version!r}")
    if version > FORMAT:
        raise pickle.UnpicklingError(
            f"the pickled tensor has format {version}, and this Onefold reads formats up to {FORMAT}: upgrade Onefold"
        )
    if len(fields) != 5:
        raise _damaged(f"format 1 has 5 fields, got {len(fields)}")
    name, shape, device, data, checksum = fields
    dtype = load_dtype(name)
    if not _is_shape(shape):
        raise _damaged(f"its shape must be a tuple of sizes, got {shape!r}")
    if not isinstance(device, str) or not isinstance(data, bytes):
        raise _damaged(f"its device and data must be str and bytes, got {type(device)} and {type(data)}")
    if len(data) != (length := math.prod(shape) * dtype.itemsize):
        raise _damaged(f"{dtype} of shape {shape} takes {length} bytes, got {len(data)}")
    if checksum != _checksum(name, shape, data):
        raise _damaged("its checksum does not match its contents")
    return _placed(support.from_bytes(_little_endian(data, dtype), shape, dtype), device)


def _placed(x: Tensor, device: str) -> Tensor:
    try:
        support.native_dtypes(device)
    except (ValueError, RuntimeError) as error:
        message = f"a tensor that was pickled on {device!r} is loaded on the CPU, since that device cannot be used"
        warnings.warn(f"{message}: {error}", RuntimeWarning, stacklevel=3)
        return x
    return x.to_device(device)
