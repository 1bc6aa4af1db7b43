"""The types that annotations name."""

from typing import Any, Protocol, TypeAlias

from ._core import DType, Tensor


class SupportsArray(Protocol):
    """NumPy's arrays and scalars."""

    def __array__(self) -> Any: ...


class SupportsDLPack(Protocol):
    """The arrays of other libraries."""

    def __dlpack__(self) -> Any: ...


class NumpyDType(Protocol):
    """An instance of numpy.dtype."""

    @property
    def isnative(self) -> bool: ...


#: What an operator takes in the place of a dtype: also its name, NumPy's dtype or scalar type, or a type of Python's.
DTypeLike: TypeAlias = DType | str | type | NumpyDType

#: What an operator takes in the place of a tensor.
TensorLike: TypeAlias = (
    Tensor | bool | int | float | complex | list[Any] | tuple[Any, ...] | range | SupportsArray | SupportsDLPack
)
