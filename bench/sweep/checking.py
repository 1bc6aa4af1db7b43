"""Whether two libraries gave the same results."""

import numpy as np

from ..cases import Array
from ..measure import TOLERANCES

SAMPLE = 10_007
"""Of a larger result, about so many evenly spaced elements are compared, and the last."""
PARTS = {"complex64": "float32", "complex128": "float64"}


def _sample(x: Array) -> Array:
    return np.asarray(x.flat[np.linspace(0, x.size - 1, min(x.size, SAMPLE)).astype(np.int64)])


def _tolerance(dtype: str) -> float:
    return TOLERANCES.get(PARTS.get(dtype, dtype), 0)


def _close(ours: Array, theirs: Array, least_tolerance: float) -> bool:
    if ours.shape != theirs.shape:
        return False
    ours, theirs = _sample(ours), _sample(theirs)
    tolerance = max(_tolerance(ours.dtype.name), _tolerance(theirs.dtype.name))
    if not tolerance:
        return bool(np.array_equal(ours, theirs))
    tolerance = max(tolerance, least_tolerance)
    ours, theirs = ours.astype(np.complex128), theirs.astype(np.complex128)
    # Where terms cancel, rounding errors follow the typical size and not the element's own.
    sizes = np.abs(theirs[np.isfinite(theirs)])
    floor = tolerance * float(sizes.mean()) if sizes.size else 0
    return bool(np.allclose(ours, theirs, rtol=tolerance, atol=floor, equal_nan=True))


def agree(ours: list[Array], theirs: list[Array], dtype: str, tolerance: float = 0) -> bool:
    """Integers must be equal. Floats must agree in the coarsest of their dtypes and the operands' `dtype`."""
    tolerance = max(tolerance, _tolerance(dtype))
    return len(ours) == len(theirs) and all(_close(a, b, tolerance) for a, b in zip(ours, theirs, strict=True))
