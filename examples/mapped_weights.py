"""Reads a safetensors file by mapping it, so that weights are neither copied nor read before they are used.

The tensors go to Onefold by DLPack. NumPy would need ml_dtypes for bfloat16, and importing those two takes longer than
a small model takes to give its first token.
"""

import ctypes
import json
import math
import mmap
from pathlib import Path

import onefold as of

# From safetensors' names to DLPack's type codes and widths in bits.
TYPES = {
    "BOOL": (6, 8),
    "BF16": (4, 16),
    **{f"F{bits}": (2, bits) for bits in (16, 32, 64)},
    **{f"{kind}{bits}": (code, bits) for code, kind in enumerate("IU") for bits in (8, 16, 32, 64)},
}
READ_AHEAD_BYTES = 16 << 20
DLPACK_CPU = 1

_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class Exported(ctypes.Structure):
    """DLPack's DLManagedTensor, row-major and with no deleter: it and its memory last as long as the process."""

    _fields_ = (
        ("data", ctypes.POINTER(ctypes.c_char)),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
    )

    def __dlpack__(self, **_: object) -> object:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        return _new_capsule(ctypes.addressof(self), b"dltensor", None)


def _tensor(memory: mmap.mmap, start: int, end: int, dtype: str, shape: list[int]) -> of.Tensor:
    if dtype not in TYPES:
        raise ValueError(f"the dtype must be one of {', '.join(TYPES)}, got {dtype}")
    code, bits = TYPES[dtype]
    if min(shape, default=0) < 0 or math.prod(shape) * bits != (end - start) * 8:
        raise ValueError(f"a tensor of {dtype} and shape {shape} cannot have {end - start} bytes")
    data = (ctypes.c_char * (end - start)).from_buffer(memory, start)
    if start % (bits // 8):
        data = type(data).from_buffer_copy(data)
    return of.from_dlpack(
        Exported(data, DLPACK_CPU, 0, len(shape), code, bits, 1, (ctypes.c_int64 * len(shape))(*shape))
    )


def read_safetensors(path: Path, dtype: of.DType, device: str) -> dict[str, of.Tensor]:
    """Every tensor, in the dtype and on the device. A write to one does not reach the file."""
    weights = {}
    try:
        with path.open("rb") as file:
            memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        data = 8 + int.from_bytes(memory[:8], "little")
        if data > len(memory):
            raise ValueError(f"its header ends at byte {data}, but it has only {len(memory)}")
        for name, entry in json.loads(memory[8:data]).items():
            if name == "__metadata__":
                continue
            start, end = (data + offset for offset in entry["data_offsets"])
            if not data <= start <= end <= len(memory):
                raise ValueError(f"{name} lies at bytes {start} to {end}, outside {data} to {len(memory)}")
            # The disk reads on while this tensor is converted. An empty one may start at the very end of the file.
            memory.madvise(mmap.MADV_WILLNEED, (start - 1) // mmap.PAGESIZE * mmap.PAGESIZE, READ_AHEAD_BYTES)
            stored = _tensor(memory, start, end, entry["dtype"], entry["shape"])
            weights[name] = of.asarray(stored, dtype).to_device(device)  # the device may lack the stored dtype
            if (stored.dtype, stored.device) != (dtype, device):
                memory.madvise(mmap.MADV_DONTNEED)  # or the file would count as our memory, beside its copy
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"cannot read {path}: {error}") from error
    return weights
