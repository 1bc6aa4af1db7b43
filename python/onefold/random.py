"""Random numbers from a counter-based generator. There is no hidden state: each function takes a key."""

from . import _core, _registry
from ._core.random import *  # noqa: F403

globals()["__all__"] = _registry.names_in(_core.random)
