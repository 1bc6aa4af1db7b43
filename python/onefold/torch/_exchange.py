"""Tensors and dtypes between the two libraries, by DLPack."""

from contextlib import suppress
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


def _is_in_private_file_mapping(address: int) -> bool:
    with suppress(OSError), open("/proc/self/maps", "rb") as mappings:
        for span, permissions, _, _, inode, *_ in map(bytes.split, mappings):
            start, end = (int(bound, 16) for bound in span.split(b"-"))
            if start <= address < end:
                return permissions.endswith(b"p") and inode != b"0"
    return False


def _align_checkpoint(storage: Any) -> None:
    """Weights that are mapped from a file may lie at any byte, and are too large to copy on every call.

    Their storage moves, and all its tensors follow. Any other memory stays, since an array or a process may share it.
    """
    if not hasattr(storage, "_swap_data_ptr_") or hasattr(storage, "must_stay"):
        return
    if _is_in_private_file_mapping(storage.data_ptr()):
        other = storage.clone()
        storage._swap_data_ptr_(other)
        storage.before_alignment = other  # another library may point at it
    else:
        storage.must_stay = True


def to_onefold(tensor: Any) -> of.Tensor:
    """On the same memory, where it can be shared."""
    if not can_share(tensor):
        if isinstance(tensor, torch.nn.Parameter) and not tensor.is_conj() and not tensor.is_neg():
            _align_checkpoint(tensor.untyped_storage())
        tensor = tensor if can_share(tensor) else tensor.detach().clone()
    return support.from_capsule(to_dlpack(tensor)) if tensor.is_cpu else of.from_dlpack(tensor.detach())


def all_to_onefold(tensors: list[Any]) -> list[of.Tensor]:
    """With no Python code for each. They must be on the CPU, with nothing put off. Misalignment is a ValueError."""
    return list(map(support.from_capsule, map(to_dlpack, tensors)))


def to_torch(tensor: of.Tensor) -> Any:
    """On the same memory, whose strides must not be negative."""
    return torch.from_dlpack(tensor.__dlpack__() if tensor.device == "cpu" else tensor)
