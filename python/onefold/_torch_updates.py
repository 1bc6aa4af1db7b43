"""Lets `torch_tensor -= tensor` write. Without this, Python would fall back on `-`, and only rebind the name."""

import re
from typing import Any

import torch

from ._core import Tensor, copy

_WRITES_OR_INDEXES = re.compile(r"[a-z]\w*_|__i(pow|floordiv|mod|and|or|xor|lshift|rshift)__|__[gs]etitem__")


def _converted(value: object) -> object:
    if type(value) is list or type(value) is tuple:
        return type(value)(map(_converted, value))
    return torch.from_dlpack(copy(value)) if isinstance(value, Tensor) else value


def call_method(function: Any, _types: object, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None) -> Any:
    """All else is declined, which leaves `torch_tensor - tensor` to Onefold."""
    if not (args and isinstance(args[0], torch.Tensor) and _WRITES_OR_INDEXES.fullmatch(function.__name__)):
        return NotImplemented
    return function(*map(_converted, args), **{key: _converted(value) for key, value in (kwargs or {}).items()})
