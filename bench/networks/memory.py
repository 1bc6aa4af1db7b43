"""The extra memory of convolution and pooling with large windows. Each call has a process of its own."""

import math
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import onefold as of

from ..cases import Array
from ..measure import OURS, check_results
from ..options import Options
from ..process import in_new_process
from ..results import Result
from .rows import LARGE_WINDOWS, LargeWindow

COMPARED_ELEMENTS = 10007
TOLERANCE = 1e-3  # a weight's gradient is a sum of two million terms


class Use(NamedTuple):
    extra_bytes: int
    """Beyond the operands and the results."""
    own_bytes: int
    """Of the operands and the results."""
    samples: list[Array]


def _resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])


def _in_onefold(case: LargeWindow, arrays: list[Array], threads: int) -> Callable[[], Sequence[Any]]:
    of.set_num_threads(threads)
    *operands, cotangent = map(of.from_dlpack, arrays)

    def function(*operands: of.Tensor) -> Any:
        return getattr(of, case.operator)(*operands, **case.settings)

    if not case.gradients:
        return lambda: [function(*operands)]

    def both(cotangent: of.Tensor, *operands: of.Tensor) -> tuple[of.Tensor, ...]:
        result, pull_back = of.vjp(function, *operands)
        return result, *pull_back(cotangent)

    return lambda: of.compile(both)(cotangent, *operands)


def _in_torch(case: LargeWindow, arrays: list[Array], threads: int) -> Callable[[], Sequence[Any]]:
    import torch

    torch.set_num_threads(threads)
    *operands, cotangent = map(torch.from_numpy, arrays)

    def call() -> Sequence[Any]:
        primals = [operand.requires_grad_(case.gradients) for operand in operands]
        result = getattr(torch.nn.functional, case.operator)(*primals, **case.settings)
        return result.detach(), *(torch.autograd.grad(result, primals, cotangent) if case.gradients else ())

    return call


def use_of(case: LargeWindow, library: str, threads: int) -> Use:
    generator = np.random.default_rng(0)
    shapes = (*case.operands, case.operands[0] if case.gradients else (0,))
    arrays = [generator.random(shape, np.float32) - np.float32(0.5) for shape in shapes]
    call = (_in_onefold if library == OURS else _in_torch)(case, arrays, threads)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _resident("VmRSS")
    results = list(map(np.from_dlpack, call()))
    growth, result_bytes = _resident("VmHWM") - before, sum(result.nbytes for result in results)
    samples = [result.flat[:: math.ceil(result.size / COMPARED_ELEMENTS)] for result in results]
    return Use(max(growth - result_bytes, 0), result_bytes + sum(array.nbytes for array in arrays), samples)


def measure(names: Sequence[str], options: Options, result: Result) -> None:
    """PyTorch runs only on the largest count of threads."""
    runs = [(OURS, threads) for threads in options.threads] + [("eager", max(options.threads))] * options.wants("eager")
    for name in names:
        samples: dict[str, list[Array]] = {}
        for library, threads in runs:
            heap = {"GLIBC_TUNABLES": ""}  # the one that a user has
            use = in_new_process(options.cpus[:threads], heap, use_of, LARGE_WINDOWS[name], library, threads)
            print(f"{name:16}{library:8} on {threads}: {use.extra_bytes / 1e6:.0f} MB", file=sys.stderr)
            result.figures |= {f"{name} {library} {threads}": use.extra_bytes, name: use.own_bytes}
            samples[f"{library} on {threads}" if samples else OURS] = use.samples
        check_results(name, samples, TOLERANCE)
