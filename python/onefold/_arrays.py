"""What stands for the state of another library's array or generator, so that a change to it shows."""

import ctypes
import math
import pickle
import sys
import weakref
from contextlib import suppress
from typing import Any, cast

from ._core import DTypeError, asarray
from ._core.tracing import Place, byte_count, holds, memory_of, shape_of

_FEW_BYTES = 64 << 10  # comparing them takes a few microseconds
_snapshots: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # traces share them


def is_framework_tensor(value: object) -> bool:
    return hasattr(type(value), "__dlpack__") and hasattr(type(value), "data_ptr")


def is_mutable_array(value: object) -> bool:
    return is_framework_tensor(value) or (
        not str(type(value).__module__).startswith("jax") and byte_count(value) is not None
    )


def objects_in(array: Any) -> list[object]:
    """The items of a NumPy array of objects."""
    is_numpy = isinstance(array, getattr(sys.modules.get("numpy"), "ndarray", ()))
    return list(array.flat) if is_numpy and array.dtype.kind == "O" else []


def is_shared_by_operators(array: Any) -> bool:
    """Whether an operator that is given it reads its memory on each call. A small one may be taken for a setting."""
    if is_framework_tensor(array):
        return bool(array.ndim > 0 and array.is_floating_point())
    try:
        return (byte_count(array) or 0) > _FEW_BYTES and asarray(array, copy=False) is not None
    except ValueError as error:
        return isinstance(error, DTypeError)  # no operator takes it


def placement(array: Any) -> object:
    """Where a tensor of PyTorch or Paddle keeps its elements, which `tensor.data = other` changes."""
    with suppress(RuntimeError):  # it has no memory
        strides = array.stride() if hasattr(array, "stride") else array.strides
        return f"{array.data_ptr()} {array.dtype} {array.shape} {strides}"
    return NotImplemented


def _elements(tensor: Any) -> object:
    with suppress(RuntimeError):
        dense = tensor.detach().cpu().contiguous()
        return ctypes.string_at(dense.data_ptr(), math.prod(dense.shape) * dense.element_size())
    return getattr(tensor, "_version", NotImplemented)  # of a sparse one, PyTorch's count of writes


def snapshot(array: object) -> tuple[Place, object, object, Any]:
    """The start of a fact that holds while the array has these values."""
    if is_framework_tensor(array):
        return Place.result, array, _elements, _elements(array)
    kept = _snapshots.get(id(array))
    if kept is None or not holds((Place.memory, array, None, kept)):
        kept = _snapshots[id(array)] = memoryview(memory_of(array))
    return Place.memory, array, None, kept


def without_values(array: Any) -> tuple[Place, object, object, Any]:
    """What is left to watch of an array that only operators read."""
    if is_framework_tensor(array):
        return Place.result, array, placement, placement(array)
    return Place.result, array, shape_of, shape_of(array)


def is_generator(value: object) -> bool:
    kinds = ("Generator", "RandomState", "BitGenerator", "SeedSequence")
    return isinstance(value, tuple(getattr(sys.modules.get("numpy.random"), kind, ()) for kind in kinds))


def generator_state(generator: object) -> bytes:
    """None stands for NumPy's global one."""
    if generator is None and hasattr(module := sys.modules.get("numpy.random"), "get_state"):
        generator = cast(Any, module).get_state(legacy=False)
    return pickle.dumps(generator)
