"""Onefold functions in PyTorch's autograd."""

import functools
from collections.abc import Callable
from typing import Any

import torch

import onefold as of

from .._core import support
from .._pullbacks import Flat, backward_of, call_flat
from .._transforms import _name_of
from ._exchange import DEVICE_TYPES, DTYPES, to_onefold, to_torch


def _is_inexact(tensor: Any) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def _overlap(a: Any, b: Any) -> bool:
    first, second = sorted((a.untyped_storage(), b.untyped_storage()), key=lambda storage: storage.data_ptr())
    return bool(second.data_ptr() < first.data_ptr() + first.nbytes())


class OnefoldFunction(torch.autograd.Function):  # type: ignore[misc]
    """Its backward is another call of itself, which gives every order."""

    @staticmethod
    def forward(flat: Flat, *tensors: Any) -> tuple[Any, ...]:
        outputs: list[Any] = []
        for result in flat(*(support.read_only(to_onefold(tensor)) for tensor in tensors)):
            # PyTorch has no negative strides or read-only tensors, and must not get an alias that it knows nothing of.
            output = to_torch(result if support.is_writable_block(result) else of.copy(result))
            outputs.append(output.clone() if any(_overlap(output, other) for other in outputs) else output)
        return tuple(outputs)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        context.flat = inputs[0]
        context.save_for_backward(*inputs[1:])
        context.set_materialize_grads(False)
        context.mark_non_differentiable(*(output for output in outputs if not _is_inexact(output)))

    @staticmethod
    def backward(context: Any, *seeds: Any) -> tuple[Any, ...]:
        inputs = context.saved_tensors
        varied = [i for i, is_needed in enumerate(context.needs_input_grad[1:]) if is_needed]
        seeded = [i for i, seed in enumerate(seeds) if seed is not None]
        gradients = {}
        if seeded:
            pullback = backward_of(context.flat, len(inputs), varied, seeded)
            found = OnefoldFunction.apply(pullback, *inputs, *(seeds[i] for i in seeded))
            gradients = dict(zip(varied, found, strict=True))
        return None, *map(gradients.get, range(len(inputs)))


def _check(name: str, tensor: Any) -> None:
    if tensor.dtype not in DTYPES or tensor.layout != torch.strided or tensor.device.type not in DEVICE_TYPES:
        raise of.DTypeError(
            f"{name}: a tensor must be strided, on the CPU or a CUDA device, and of one of Onefold's dtypes, "
            f"got {tensor.layout}, {tensor.device} and {tensor.dtype}"
        )


def function(fn: Callable[..., Any]) -> Callable[..., Any]:
    """fn, which takes and returns Onefold's tensors, as a function of PyTorch's that differentiates to any order.

    Tensors may be nested in lists, tuples and dicts, and other values pass through. fn may not write to its arguments.
    Each backward pass calls it again, so it must give the same results then.
    """
    name = _name_of(fn)

    def run(flat: Flat, tensors: list[torch.Tensor]) -> Any:
        for tensor in tensors:
            _check(name, tensor)
        return OnefoldFunction.apply(flat, *tensors)

    def call(*args: Any, **kwargs: Any) -> Any:
        return call_flat(fn, (args, kwargs), torch.Tensor, run)

    opaque: Callable[..., Any] = torch.compiler.disable(call)
    return functools.update_wrapper(opaque, fn, updated=())
