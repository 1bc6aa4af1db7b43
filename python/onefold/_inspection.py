"""The Array API's inspection interface."""

from typing import TypedDict

from ._core import DType, devices, support
from ._dtype_info import component_of, dtypes_of_kind

Capabilities = TypedDict(
    "Capabilities", {"boolean indexing": bool, "data-dependent shapes": bool, "max dimensions": int}
)

_STANDARD_DTYPES = [dtype for dtype in DType if dtype not in (DType.float16, DType.bfloat16)]


class NamespaceInfo:
    """What this library can do, and with which devices and dtypes."""

    def capabilities(self) -> Capabilities:
        """Masks and shapes that depend on data work everywhere but in a traced function."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": support.max_rank}

    def devices(self) -> tuple[str, ...]:
        """The devices that can run operators here."""
        return tuple(devices())

    def default_device(self) -> str:
        """Where this thread makes new tensors: the CPU, unless it is within `with default_device(device)`."""
        return support.current_device()

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        """The dtypes of Python's numbers and of positions. They are the same on every device."""
        support.native_dtypes(device)  # refuses a device that cannot be used
        return {
            "real floating": DType.float32,
            "complex floating": DType.complex64,
            "integral": DType.int64,
            "indexing": DType.int64,
        }

    def dtypes(self, *, device: str | None = None, kind: str | tuple[str, ...] | None = None) -> dict[str, DType]:
        """The standard's dtypes in which the device computes by itself, by name. kind is as for isdtype.

        float16 and bfloat16 are left out, since the standard does not have them.
        """
        wanted = frozenset(DType) if kind is None else dtypes_of_kind("dtypes", kind)
        native = support.native_dtypes(device)
        return {dtype.name: dtype for dtype in _STANDARD_DTYPES if dtype in wanted and component_of(dtype) in native}


def __array_namespace_info__() -> NamespaceInfo:
    """An object with capabilities(), devices(), default_device(), dtypes() and default_dtypes()."""
    return NamespaceInfo()
