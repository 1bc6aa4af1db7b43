"""Calls libdiopi_impl.so on NumPy arrays, with the signatures in adaptors/diopi/functions.h."""

import ctypes
import functools
import re
from ctypes import POINTER, Structure, addressof, c_int32, c_int64, c_uint64, c_void_p, pointer
from pathlib import Path

import ml_dtypes
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
LIBRARY = ROOT / "build/diopi/libdiopi_impl.so"
HOST = ROOT / "build/tests/diopi/libdiopi_host.so"

ERROR, NOT_IMPLEMENTED, UNSUPPORTED_DTYPE = 1, 13, 1000
NONE, MEAN, SUM = range(3)
TRUNC, FLOOR = 1, 2
ON_HOST, ON_DEVICE = range(2)
CODES = {np.dtype(name): code for code, name in enumerate("bBhHiIlLefd?")}
CODES |= {np.dtype(ml_dtypes.bfloat16): 12, np.dtype("complex64"): 15, np.dtype("complex128"): 16}
LISTS = ("Inputs", "Outputs", "InOuts")


def declarations():
    """The parameter types of each operator after the context, by its name without the prefix."""
    text = (ROOT / "adaptors/diopi/functions.h").read_text()
    found = {}
    for name, parameters in re.findall(r"Status diopi(\w+)\(\s*Context,(.*?)\);", text, re.S):
        found[name] = [" ".join(parameter.split()[:-1]) for parameter in parameters.split(",")]
    for model, names in re.findall(r"decltype\(diopi(\w+)\)(.*?);", text, re.S):
        found |= dict.fromkeys(re.findall(r"diopi(\w+)", names), found[model])
    return found


SIGNATURES = declarations()


class Sizes(Structure):
    _fields_ = (("values", POINTER(c_int64)), ("count", c_int64))


def sizes(values):
    return Sizes((c_int64 * len(values))(*values) if len(values) else None, len(values))


class Handle(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("shape", Sizes),
        ("strides", Sizes),
        ("type", c_int32),
        ("place", c_int32),
        ("parts", POINTER(c_void_p)),
    )


def handle(x, place=ON_DEVICE):
    if x is None or isinstance(x, Handle):
        return x
    made = Handle(
        x.ctypes.data, sizes(x.shape), sizes([step // x.itemsize for step in x.strides]), CODES[x.dtype], place
    )
    made.array = x
    return made


def addresses(arrays):
    handles = [handle(x) for x in arrays]
    made = (c_void_p * len(handles))(*(None if x is None else addressof(x) for x in handles))
    made.handles = handles
    return made


def compressed(matrix):
    """A handle to the CSR form of a dense matrix."""
    rows, columns = matrix.nonzero()
    made = Handle(None, sizes(matrix.shape), sizes([0, 0]), CODES[matrix.dtype], ON_DEVICE)
    made.kept = addresses([np.searchsorted(rows, np.arange(len(matrix) + 1)), columns.copy(), matrix[rows, columns]])
    made.parts = made.kept
    return made


class Scalar(Structure):
    _fields_ = (("type", c_int32), ("bits", c_int64))


def scalar(value):
    x = np.array(value)
    return Scalar(CODES[x.dtype], int(x.view(np.int64) if x.dtype.kind == "f" else x))


class Generator(Structure):
    _fields_ = (("seed", c_uint64), ("offset", c_uint64))


Allocate = ctypes.CFUNCTYPE(c_void_p, POINTER(Sizes), c_int32)


class Context(Structure):
    _fields_ = (("stream", c_void_p), ("allocate", Allocate))


class Fresh(c_void_p):
    """Receives a result that the library allocates, which is then its `array`."""

    array = None


def optional(convert):
    return lambda value: None if value is None else pointer(convert(value))


CONVERSIONS = {
    **dict.fromkeys(["Input", "Output", "InOut"], optional(handle)),
    **dict.fromkeys(LISTS, lambda arrays: None if arrays is None else addresses(arrays)),
    **dict.fromkeys(["std::int32_t", "Total", "Rounding"], c_int32),
    **dict.fromkeys(["Fresh", "Generator"], optional(lambda value: value)),
    **dict.fromkeys(["bool*", "double*"], lambda x: None if x is None else c_void_p(x.ctypes.data)),
    "Scalar": optional(lambda value: value if isinstance(value, Scalar) else scalar(value)),
    "Sizes": lambda values: values if isinstance(values, Sizes) else sizes(values),
    "Text": lambda text: None if text is None else text.encode(),
    "Int": c_int64,
    "bool": ctypes.c_bool,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "const Sizes*": optional(sizes),
    "const Int*": optional(c_int64),
    "const bool*": optional(ctypes.c_bool),
    "const double*": optional(ctypes.c_double),
}


@functools.cache
def library():
    assert LIBRARY.exists(), "libdiopi_impl.so is not built: run ./dev test"
    ctypes.CDLL(str(HOST), ctypes.RTLD_GLOBAL)
    loaded = ctypes.CDLL(str(LIBRARY))
    for name in ("diopiGetVendorName", "diopiGetImplVersion", "diopiGetLastErrorString"):
        getattr(loaded, name).restype = ctypes.c_char_p
    return loaded


def last_error():
    return library().diopiGetLastErrorString().decode()


def status_of(name, *arguments, stream=None, has_memory=True):
    allocated = {}

    def allocate(shape, code):
        dtype = next(dtype for dtype in CODES if CODES[dtype] == code)
        made = handle(np.empty(shape.contents.values[: shape.contents.count] if shape.contents.count else (), dtype))
        allocated[addressof(made)] = made
        return addressof(made) if has_memory else None

    converted = [CONVERSIONS[kind](value) for kind, value in zip(SIGNATURES[name], arguments, strict=True)]
    status = getattr(library(), f"diopi{name}")(pointer(Context(stream, Allocate(allocate))), *converted)
    for argument in arguments:
        if isinstance(argument, Fresh) and argument.value:
            argument.array = allocated[argument.value].array
    return status


def call(name, *arguments, **options):
    assert status_of(name, *arguments, **options) == 0, last_error()
