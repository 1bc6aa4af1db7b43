"""Optimiser steps: functions for one tensor, and the state for many in nested lists, tuples, dicts and dataclasses.

The states are named tuples of tensors, so a compiled function takes one as an argument and updates it in place.
"""

import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from . import _core, _registry, _trees
from ._core import Tensor
from ._core.optim import *  # noqa: F403

globals()["__all__"] = _registry.names_in(_core.optim, "SGD", "Adam", "AdamW")


def _tensors(tree: object) -> list[Any]:
    return [leaf for (leaf,) in _matched(tree)]


def _branches(tree: object) -> Mapping[Any, object] | None:
    """None for a leaf. Here a subclass of dict, list or tuple nests too."""
    if isinstance(tree, Tensor):
        return None
    if isinstance(tree, list | tuple):
        return dict(enumerate(tree))
    return tree if isinstance(tree, dict) else _trees.named_parts(tree)


def _places(params: object, branches: Mapping[Any, object]) -> list[Any]:
    """The order of a dict's keys changes nothing."""
    return list(branches) if isinstance(params, list | tuple) else sorted(branches, key=repr)


def _check_alike(subject: str, found: Mapping[Any, object] | None, wanted: Mapping[Any, object] | None) -> None:
    if found is None or wanted is None or found.keys() != wanted.keys():
        shown = ["one value" if branches is None else list(branches) for branches in (found, wanted)]
        raise ValueError(f"step: {subject} must nest alike, got {shown[0]} where params has {shown[1]}")


def _matched(params: object, *others: object) -> Iterator[tuple[Any, ...]]:
    """Each parameter, with what the other trees hold in its place, or None if they end in None above it."""
    if type(params) is Tensor or (own := _branches(params)) is None:
        if params is not None:
            yield (params, *others)
        return
    branches = [_branches(other) for other in others]
    for other, found in zip(others, branches, strict=True):
        if other is not None:
            _check_alike("params, grads and the state", found, own)
    for place in _places(params, own):
        yield from _matched(own[place], *[None if found is None else found[place] for found in branches])


def _for_each(name: str, setting: object, params: object) -> Iterator[object]:
    """The setting of each parameter. A value stands for all the parameters in its part."""
    if (found := _branches(setting)) is None or params is None:
        yield from (setting for _ in _matched(params))
        return
    own = _branches(params)
    _check_alike(f"params and {name}", found, own)
    for place in _places(params, found):
        yield from _for_each(name, found[place], (own or {})[place])


def _zeros(params: object) -> object:
    if isinstance(params, dict):
        return {name: _zeros(item) for name, item in params.items()}
    if isinstance(params, list | tuple):
        return [_zeros(item) for item in params]
    if (attributes := _trees.named_parts(params)) is not None:
        return _trees.with_parts(params, map(_zeros, attributes.values()))
    if params is None:
        return None
    if not isinstance(params, Tensor):
        raise _core.DTypeError(f"init: each parameter must be a Tensor, got {type(params).__name__}")
    # An average in a half type would round small gradients away.
    return _core.zeros_like(params, dtype=_core.result_type(params, _core.DType.float32))


def _counters(params: object) -> dict[str, Tensor]:
    """The count of all steps, and for each parameter the count of those in which it had no gradient."""
    tensors = _tensors(params)
    device = next((x.device for x in tensors), None)
    return {
        "steps": _core.zeros((), dtype=_core.DType.int64, device=device),
        "skipped": _core.zeros(len(tensors), dtype=_core.DType.int64, device=device),
    }


def _advance(
    update: Callable[..., None], owner: "SGD | Adam", trees: tuple[object, ...], settings: dict[str, Any]
) -> None:
    matched = list(_matched(*trees))
    varying = {
        name: list(_for_each(name, setting, trees[0]))
        for name, setting in settings.items()
        if _branches(setting) is not None
    }
    following = owner.steps + 1
    counts = following - owner.skipped
    for place, (param, grad, *state) in enumerate(matched):
        if grad is not None:
            for name, values in varying.items():
                settings[name] = values[place]
            update(param, grad, *state, counts[place], **settings)
    skips = [grad is None for _, grad, *_ in matched]
    if any(skips):
        _core.add(owner.skipped, skips, out=owner.skipped)
    owner.steps[...] = following


class SGD(typing.NamedTuple):
    """The state of sgd with momentum."""

    steps: Tensor
    skipped: Tensor
    momentum_buffer: Any

    @classmethod
    def init(cls, params: object) -> typing.Self:
        """Zeros that nest as params do, in float32 for half types."""
        return cls(momentum_buffer=_zeros(params), **_counters(params))

    def step(self, params: object, grads: object, **settings: object) -> None:
        """Counts a step, and calls sgd with the settings for each parameter whose gradient is not None.

        A setting is one value for all, or nests as params does.
        """
        _advance(_core.optim.sgd, self, (params, grads, self.momentum_buffer), settings)


class Adam(typing.NamedTuple):
    """The state of adam."""

    steps: Tensor
    skipped: Tensor
    exp_avg: Any
    exp_avg_sq: Any

    @classmethod
    def init(cls, params: object) -> typing.Self:
        """Zeros that nest as params do, in float32 for half types."""
        return cls(exp_avg=_zeros(params), exp_avg_sq=_zeros(params), **_counters(params))

    def step(self, params: object, grads: object, **settings: object) -> None:
        """Counts a step, and calls adam with the settings for each parameter whose gradient is not None.

        A setting is one value for all, or nests as params does.
        """
        _advance(_core.optim.adam, self, (params, grads, self.exp_avg, self.exp_avg_sq), settings)


class AdamW(Adam):
    """The state of adamw."""

    __slots__ = ()

    def step(self, params: object, grads: object, **settings: object) -> None:
        """Counts a step, and calls adamw with the settings for each parameter whose gradient is not None.

        A setting is one value for all, or nests as params does.
        """
        _advance(_core.optim.adamw, self, (params, grads, self.exp_avg, self.exp_avg_sq), settings)


def clip_grad_norm(grads: object, max_norm: Tensor | float, norm_type: float = 2.0) -> Tensor:  # type: ignore[no-redef]
    """Multiplies each gradient in place by min(1, max_norm / (norm + 1e-6)), and returns the norm.

    grads is a tensor, or tensors nested as for tree_map. The norm is that of all their elements together,
    as float32, or float64 if any of them is. norm_type is positive, and may be inf.
    """
    return _core.optim.clip_grad_norm(_tensors(grads), max_norm, norm_type)
