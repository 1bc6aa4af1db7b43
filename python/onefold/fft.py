"""The Array API's extension for Fourier transforms. Any length takes O(n log n) time, on every device."""

from . import _core, _registry
from ._core.fft import *  # noqa: F403

globals()["__all__"] = _registry.names_in(_core.fft)
