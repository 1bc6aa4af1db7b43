"""Leaves to PyTorch the calls in which a graph writes to memory that another of its inputs shares.

A functional graph takes its inputs to be apart, and Dynamo does not check that they stay so. If they overlap in the
first call, AOTAutograd rebuilds them from one base instead, at offsets that it does not check either.
"""

from collections.abc import Callable, Collection, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch._subclasses import FakeTensor
from torch.fx import GraphModule
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from ._fallbacks import note_fallback, refusal

NAME, REASON = "the whole graph", "it writes to an input that shares memory with another"
MOST_WORK = 100_000
"""Of NumPy's exact test. Inputs that need more are taken to overlap."""


def _has_memory(x: Any) -> bool:
    if not isinstance(x, torch.Tensor) or is_traceable_wrapper_subclass(x):
        return False
    return x.layout == torch.strided and not x.is_meta


def _extent(x: Any) -> int:
    if x.is_contiguous():
        return int(x.nbytes)
    return int(x.itemsize * (1 + sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))))


def _footprint(x: Any) -> Any:
    """An array on the tensor's addresses, which may be a device's, and so is never read."""
    layout = {"shape": tuple(x.shape), "strides": tuple(stride * x.itemsize for stride in x.stride())}
    interface = {"version": 3, "data": (x.data_ptr(), True), "typestr": f"|V{x.itemsize}", **layout}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _share_bytes(a: Any, b: Any) -> bool:
    try:
        return a.device == b.device and np.shares_memory(_footprint(a), _footprint(b), max_work=MOST_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _overlap(inputs: Sequence[Any], tensors: Sequence[int], written: Collection[int]) -> bool:
    """Goes through memory upward, with those inputs that reach the address at hand."""
    reaching: list[tuple[int, int]] = []
    for start, i in sorted([(inputs[i].data_ptr(), i) for i in tensors]):
        reaching = [(end, j) for end, j in reaching if end > start]
        for _, j in reaching:
            if (i in written or j in written) and _share_bytes(inputs[i], inputs[j]):
                return True
        reaching.append((start + _extent(inputs[i]), i))
    return False


def guarded(
    compiled: Callable[..., Any], module: GraphModule, examples: Sequence[Any], writes: Sequence[bool], strict: bool
) -> Callable[..., Any]:
    """`writes` has an item for each input of AOTAutograd's graph, which takes the module's own tensors first."""
    if not any(writes):
        return compiled
    named = (*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False))
    held = [tensor for _, tensor in named]

    def in_pytorch(*inputs: Any) -> Any:
        if strict:
            raise refusal(NAME, REASON)
        note_fallback(NAME, REASON)
        return module(*inputs)

    if len(writes) != len(held) + len(examples):
        if not any(map(is_traceable_wrapper_subclass, (*held, *examples))):
            return in_pytorch  # some were merged into one base
        writes = [True] * (len(held) + len(examples))  # they were taken apart, so the positions say nothing
    written = {i for i, is_written in enumerate(writes) if is_written}
    tensors: list[int] = []

    def run(*inputs: Any) -> Any:
        everything = (*held, *inputs)
        # Dynamo's guards keep the types the same, but DistributedDataParallel first calls with fake tensors.
        if not tensors and not any(isinstance(x, FakeTensor) for x in inputs):
            tensors[:] = [i for i, x in enumerate(everything) if _has_memory(x)]
        return (in_pytorch if _overlap(everything, tensors, written) else compiled)(*inputs)

    return run
