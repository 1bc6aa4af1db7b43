"""The types that annotations name."""

from typing import Any, Protocol, TypeAlias

from ._core import Tensor


class SupportsArray(Protocol):
    """NumPy's arrays and scalars."""

    def __array__(self) -> Any: ...


class SupportsDLPack(Protocol):
    """The arrays of other libraries."""

    def __dlpack__(self) -> Any: ...


#: What an operator takes in the place of a tensor.
TensorLike: TypeAlias = (
    Tensor | bool | int | float | complex | list[Any] | tuple[Any, ...] | range | SupportsArray | SupportsDLPack
)
