"""Tensors and dtypes between the two libraries, by DLPack."""

from typing import Any

import torch
from torch.utils.dlpack import to_dlpack

import onefold as of

from .._core import support

DTYPES: dict[Any, of.DType] = {getattr(torch, dtype.name): dtype for dtype in of.DType}
DEVICE_TYPES = ("cpu", "cuda")


def can_share(tensor: Any) -> bool:
    """Not if it is misaligned, or if PyTorch has put off a conjugation or a negation."""
    return tensor.data_ptr() % tensor.dtype.to_real().itemsize == 0 and not tensor.is_conj() and not tensor.is_neg()


def _align(storage: Any) -> None:
    """Moves a storage, which all its tensors follow. The old memory stays, since another library may point at it."""
    other = storage.clone()
    storage._swap_data_ptr_(other)
    storage.before_alignment = other


def to_onefold(tensor: Any) -> of.Tensor:
    """On the same memory, where it can be shared."""
    if not can_share(tensor):
        # Weights that are mapped from a file may lie at any byte, and are too large to copy on every call.
        is_weight = isinstance(tensor, torch.nn.Parameter) and not tensor.is_conj() and not tensor.is_neg()
        if is_weight and hasattr(torch.UntypedStorage, "_swap_data_ptr_"):
            _align(tensor.untyped_storage())
        else:
            tensor = tensor.detach().clone()
    return support.from_capsule(to_dlpack(tensor)) if tensor.is_cpu else of.from_dlpack(tensor.detach())


def all_to_onefold(tensors: list[Any]) -> list[of.Tensor]:
    """With no Python code for each. They must be on the CPU, with nothing put off. Misalignment is a ValueError."""
    return list(map(support.from_capsule, map(to_dlpack, tensors)))


def to_torch(tensor: of.Tensor) -> Any:
    """On the same memory, whose strides must not be negative."""
    return torch.from_dlpack(tensor.__dlpack__() if tensor.device == "cpu" else tensor)
