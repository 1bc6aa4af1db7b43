"""What NumPy's operators, ufuncs and functions do with a tensor."""

import functools
from typing import Any

import numpy as np

from ._core import Tensor

# NumPy turns `array + tensor` into add(array, tensor), and `array += tensor` into the same with an out.
_REFLECTED: dict[np.ufunc, str] = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.divide: "__rtruediv__",
    np.floor_divide: "__rfloordiv__",
    np.remainder: "__rmod__",
    np.divmod: "__rdivmod__",
    np.power: "__rpow__",
    np.matmul: "__rmatmul__",
    np.bitwise_and: "__rand__",
    np.bitwise_or: "__ror__",
    np.bitwise_xor: "__rxor__",
    np.left_shift: "__rlshift__",
    np.right_shift: "__rrshift__",
}
_MIRRORED: dict[np.ufunc, str] = {
    np.equal: "__eq__",
    np.not_equal: "__ne__",
    np.less: "__gt__",
    np.less_equal: "__ge__",
    np.greater: "__lt__",
    np.greater_equal: "__le__",
}
# NumPy's code for these would call a tensor's method or property, as it does for the functions of their own names.
_CALLING_METHODS = {np.amax, np.amin, np.around, np.moveaxis}
_READING_NO_DATA = {np.shape, np.ndim, np.size}


@functools.lru_cache(maxsize=256)
def name_of_dtype(dtype: Any) -> str:
    """Of one of NumPy's dtypes or scalar types. Empty if it is abstract, or in the other byte order."""
    if isinstance(dtype, type) and dtype not in np.sctypeDict.values():
        return ""
    return str(np.dtype(dtype).name) if np.dtype(dtype).isnative else ""


def _as_array(value: object) -> object:
    return np.asarray(value) if isinstance(value, Tensor) else value


def call_ufunc(ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
    """An operator with an array on its left is Onefold's, which keeps the gradient. All else is NumPy's, on arrays."""
    left = inputs[0]
    # A masked array's operators do not come this way, and a tensor would lose its mask.
    is_plain = isinstance(left, np.ndarray | np.generic) and not hasattr(left, "mask")
    if method == "__call__" and not kwargs and is_plain:
        if ufunc in _REFLECTED:
            return getattr(inputs[1], _REFLECTED[ufunc])(left)
        if ufunc in _MIRRORED:  # NumPy has turned a scalar on the left of a compare into a 0-D array
            return getattr(inputs[1], _MIRRORED[ufunc])(left[()] if left.ndim == 0 else left)
    if any(isinstance(out, Tensor) for out in kwargs.get("out", ())):
        raise TypeError(f"numpy.{ufunc.__name__}: out must be an array: numpy.asarray(x) shares a tensor's memory")
    return getattr(ufunc, method)(*map(_as_array, inputs), **{key: _as_array(value) for key, value in kwargs.items()})


def call_function(function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """NumPy's own code, unless another library's array is among the arguments."""
    if not all(issubclass(kind, Tensor | np.ndarray) for kind in types):
        return NotImplemented
    if function is np.result_type:  # it would take a tensor for a description of a dtype
        return function(*(np.dtype(x.dtype) if isinstance(x, Tensor) else x for x in args))
    calls_method = function in _CALLING_METHODS or hasattr(Tensor, function.__name__)
    if calls_method and function not in _READING_NO_DATA:
        args = (*map(_as_array, args[:1]), *args[1:])
        kwargs = {key: _as_array(value) if key in ("a", "val") else value for key, value in kwargs.items()}
    if function in (np.array_equal, np.array_equiv):  # these answer False if a conversion raises
        return function(*map(_as_array, args), **{key: _as_array(value) for key, value in kwargs.items()})
    return np.ndarray.__array_function__(np.empty(0), function, (), args, kwargs)
