"""The loops of plain.cpp, which show what the machine itself can do."""

import ctypes
import functools
import timeit
from pathlib import Path

import numpy as np

from .cases import Call

BUILD = Path(__file__).resolve().parent.parent / "build"


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str((BUILD / "bench" / "libplain.so").resolve(strict=True)))


def traffic(read: int, written: int, threads: int) -> Call:
    """Reads and writes so many bytes: a copy as far as both go, and then a read or a fill."""
    source, target = np.ones(read, np.uint8), np.ones(written, np.uint8)
    arguments = source.ctypes, ctypes.c_size_t(read), target.ctypes, ctypes.c_size_t(written), threads
    return Call(functools.partial(_library().plain_traffic, *arguments))


def arithmetic_speed_up(threads: int) -> float:
    """What threads gain on arithmetic that touches no memory. It is far below their number if they share a core."""

    def seconds(count: int) -> float:
        return timeit.timeit(lambda: _library().plain_arithmetic(count), number=1)

    turns = [(seconds(1), seconds(threads)) for _ in range(9)]
    return threads * min(alone for alone, _ in turns) / min(together for _, together in turns)
