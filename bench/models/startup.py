"""Times examples/generate.py from the start of its process to its first token, and finds its peak memory."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from .workloads import EXAMPLES, LLAMA, example

NAME = "startup"
DTYPES = ("float32", "bfloat16")
PROMPT = "Why is the sky blue?"
TOKENS = 32
RUNS = 3


class Startup(NamedTuple):
    dtype: str
    threads: int
    cached_seconds: float
    """With the weights in the page cache."""
    evicted_seconds: float
    peak_bytes: int
    weight_bytes: int
    """In the dtype, which need not be that of the file."""


def run_until_output(command: list[str]) -> tuple[float, int]:
    """The seconds to its first byte of output, and the most bytes that it ever had resident."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        assert child.stdout and child.stderr
        first = child.stdout.read(1)
        seconds = time.perf_counter() - start
        child.stdout.read()
        messages = child.stderr.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0 or not first:
        raise RuntimeError(f"{' '.join(command)} failed: {messages.strip()}")
    return seconds, usage.ru_maxrss * 1024


def _evict(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())  # pages that are not yet written would stay
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(dtypes: list[str], threads: int) -> list[Startup]:
    """It needs a small process of its own, since a child's peak starts from that of its parent."""
    checkpoint = example("checkpoint")
    file = checkpoint.download(LLAMA, ["model.safetensors"]) / "model.safetensors"
    stored = checkpoint.Checkpoint(LLAMA, "cpu", checkpoint.DTYPES["bfloat16"]).weights()  # mapped, and never read
    count = sum(weight.size for weight in stored.values())
    rows = []
    for dtype in dtypes:
        command = [sys.executable, str(EXAMPLES / "generate.py"), PROMPT, "--model", LLAMA, "--dtype", dtype]
        evicted, cached = [], []
        for _ in range(RUNS):
            _evict(file)
            evicted.append(run_until_output([*command, "--max-tokens", "1"]))
            cached.append(run_until_output([*command, "--max-tokens", str(TOKENS)]))
        medians = (statistics.median(seconds for seconds, _ in runs) for runs in (cached, evicted))
        peak = max(peak for _, peak in cached + evicted)
        rows.append(
            Startup(dtype, threads, next(medians), next(medians), peak, count * (4 if dtype == "float32" else 2))
        )
    return rows
