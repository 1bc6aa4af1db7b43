"""Where new tensors go."""

import contextlib
from collections.abc import Iterator

from ._core import tracing


@contextlib.contextmanager
def default_device(device: str) -> Iterator[None]:
    """Within a with statement, this thread makes tensors from numbers, lists or nothing on the device.

    Operators on tensors and arrays still run where those are.
    """
    tracing.enter_device(device)
    try:
        yield
    finally:
        tracing.leave_device()
