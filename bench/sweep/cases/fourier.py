"""Fourier transforms. The sweep's odd lengths have large prime factors, so each also gets powers of two."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from ..case import EACH_AXIS, Case, Stand, along, case
from ..operands import Operand, Size


def _frequencies(name: str, count: int) -> Case:
    theirs: Callable[..., Any] = getattr(np.fft, name)
    return case(
        f"fft.{name}",
        count,
        keywords={"dtype": Stand.DTYPE},
        numpy=lambda n, dtype: theirs(n).astype(dtype, copy=False),
        torch=getattr(torch.fft, name),
    )


def cases(size: Size) -> Iterator[Case]:
    rows, columns = (1 << round(math.log2(side)) for side in size.matrix)
    for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft", "fftn", "ifftn", "rfftn", "irfftn"):
        takes_half = name.startswith(("irfft", "hfft"))
        line, matrix = rows * columns, (rows, columns // 2 + 1 if takes_half else columns)
        yield case(f"fft.{name}", Operand(matrix), variant="powers of two")
        if name.endswith("n"):
            yield case(f"fft.{name}", Operand(size.matrix))
        else:
            yield case(f"fft.{name}", Operand((line // 2 + 1 if takes_half else line,)), variant="one line")
            yield from along(EACH_AXIS, f"fft.{name}", Operand(size.matrix))
    for name in ("fftfreq", "rfftfreq"):
        yield _frequencies(name, math.prod(size.matrix))
