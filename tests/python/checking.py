"""Dtypes by name, and comparison of Onefold's results with values from elsewhere."""

import os

import ml_dtypes
import numpy as np

import onefold as of

# Where the tests of the GPU back ends run. With an NVIDIA GPU, set it to "cuda".
GPU = os.environ.get("ONEFOLD_TEST_GPU", "opencl")

SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = SIGNED + UNSIGNED
HALVES = ("float16", "bfloat16")
FLOATS = (*HALVES, "float32", "float64")
NUMBERS = INTEGERS + FLOATS
DTYPES = ("bool", *NUMBERS)  # the real ones
PARTS = {"complex64": "float32", "complex128": "float64"}
COMPLEXES = tuple(PARTS)

# Has more digits than float64, and room for the square of any float64.
WIDE = np.longdouble

# One element, part of a vector, vectors and a tail, and unrolled vectors and a tail.
LENGTHS = (1, 7, 37, 131)


def limits(dtype):
    return ml_dtypes.finfo(dtype) if dtype in FLOATS else np.iinfo(dtype)


def spacing(values, dtype):
    """The gap between neighbouring floats of the dtype, around these values."""
    info = limits(dtype)
    exponent = np.where(values == 0, info.minexp, np.maximum(np.frexp(values)[1] - 1, info.minexp))
    return np.ldexp(values.dtype.type(1), exponent - info.nmant)


def from_parts(real, imag, dtype):
    """Exact, where real + 1j * imag would spoil infinities and zeros."""
    result = np.empty(np.broadcast(real, imag).shape, dtype)
    result.real, result.imag = real, imag
    return result


def array(values, dtype):
    """The values in this dtype. Floats are rounded once, which ml_dtypes does not promise."""
    if dtype not in FLOATS:
        return np.array(values, dtype)
    wide = np.asarray(values).astype(WIDE)
    if dtype in HALVES:
        gap = spacing(wide, dtype)
        wide = np.asarray(np.rint(wide / gap) * gap).astype(np.float64)
    return wide.astype(dtype)


def tensor(values, dtype):
    return of.asarray(array(values, dtype))


def fetched(x, device):
    """The values of a tensor, which must be on the device."""
    assert x.device == device
    return np.asarray(x.to_device("cpu"))


def wide(values):
    if np.iscomplexobj(np.asarray(values)):
        return np.asarray(values).astype(np.clongdouble)
    return np.asarray(values).astype(np.float64).astype(WIDE)


def both_ways(function, *args, **kwargs):
    """The eager result and the compiled one."""
    return function(*args, **kwargs), of.compile(function)(*args, **kwargs)


def pull_back(function, cotangent, *primals):
    return of.vjp(function, *primals)[1](cotangent)


def gradient_of_sum(function, argnums=0):
    return of.grad(lambda *args: of.sum(function(*args)), argnums)


def _require(right, result, want, inputs):
    if not right.all():
        at = tuple(np.argwhere(~right)[0].tolist())
        given = [np.broadcast_to(np.asarray(x), right.shape)[at] for x in inputs]
        raise AssertionError(
            f"{(~right).sum()} of {right.size} wrong in {result.dtype}. "
            f"At {at}: got {result[at]}, want {want[at]}" + (f", given {given}" if given else "")
        )


def _as_arrays(result, want, dtype):
    result, want = np.asarray(result), np.asarray(want)
    assert (result.dtype.name, result.shape) == (dtype, want.shape)
    return result, want


def assert_exact(result, want, dtype, inputs=()):
    """The result is `want` rounded to the dtype, with its NaNs and its signs of zero. A failure shows `inputs`."""
    result, want = _as_arrays(result, array(want, dtype), dtype)
    if dtype in COMPLEXES:
        for part in (np.real, np.imag):
            assert_exact(part(result), part(want), PARTS[dtype], inputs)
        return
    bits = f"u{result.itemsize}"
    _require((result.view(bits) == want.view(bits)) | ((result != result) & (want != want)), result, want, inputs)


def assert_close(result, want, dtype, ulps=4, floor=0, inputs=()):
    """The result is one rounding away from a value that errs by `ulps` of the precision that the dtype computes in.

    The error is relative to |want| + floor. Where terms cancel, `floor` is their size. Each part of a complex
    result may also err relative to the other.
    """
    result, want = _as_arrays(result, want, dtype)
    if dtype in COMPLEXES:
        for part, other in ((np.real, np.imag), (np.imag, np.real)):
            beside = np.where(np.isfinite(other(want)), np.abs(other(want)), 0)
            assert_close(part(result), part(want), PARTS[dtype], ulps, floor + beside, inputs)
        return
    got, want = wide(result), want.astype(WIDE)
    working = limits("float64" if dtype == "float64" else "float32")
    error = ulps * (WIDE(working.eps) * (np.abs(want) + floor) + WIDE(working.smallest_subnormal))
    # Rounding is monotonic, so this also says where overflow is allowed.
    low, high = (wide(array(want + side, dtype)) for side in (-error, error))
    right = ((low <= got) & (got <= high)) | (got == want) | (np.isnan(got) & np.isnan(want))
    _require(right, result, want, inputs)


def special_values(dtype):
    """The ends of the dtype's range, the values that have rules of their own, and a few plain ones."""
    if dtype == "bool":
        return np.array([False, True])
    if dtype in COMPLEXES:
        return from_parts(*all_pairs(*[special_values(PARTS[dtype])] * 2), dtype)
    info = limits(dtype)
    if dtype in INTEGERS:
        half = 1 << (info.bits // 2)
        values = {info.min, info.min + 1, info.max, info.max - 1, info.max // 2, info.max // 2 + 1, half, half + 1}
        values |= {-half, 2**24 + 1, 2**53 + 1, -(2**53) - 1, -7, -3, -2, -1, 0, 1, 2, 3, 7}
        return np.array(sorted(value for value in values if info.min <= value <= info.max), dtype)
    ends = [float(end) for end in (info.smallest_subnormal, info.smallest_normal, info.max)]
    sizes = np.array([0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7, 1000, *ends, np.inf])
    return array([*sizes, *-sizes, np.nan], dtype)


def all_pairs(first, second):
    return np.repeat(first, len(second)), np.tile(second, len(first))
