"""Finding where a NaN comes from."""

import contextlib
from collections.abc import Iterator

from ._core import support


def debug_nans(enabled: bool = True) -> contextlib.AbstractContextManager[None]:
    """Inside a with block, the first operator that makes a NaN on this thread raises FloatingPointError.

    The error names the operator and your source line, in a compiled function and in a gradient too. An operator that
    only passes on a NaN that it was given does not raise. debug_nans(False) turns it off for an inner block.
    """
    return _seeking(enabled)


@contextlib.contextmanager
def _seeking(enabled: bool) -> Iterator[None]:
    before = support.set_debug_nans(enabled)
    try:
        yield
    finally:
        support.set_debug_nans(before)
