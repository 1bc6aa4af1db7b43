"""Checks and times rows. It runs in a process that is already held to its CPUs."""

import importlib
import math
import os
import resource
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .cases import INPUTS, SIZES, Call

OURS = "onefold"
# A module, and its function that prepares a Call. Only those asked for are imported.
LIBRARIES = {
    OURS: ("with_onefold", "onefold"),
    "eager": ("with_torch", "eager"),
    "inductor": ("with_torch", "inductor"),
    "jax": ("with_jax", "jit"),
}
TURN_SECONDS = 0.02
TOLERANCE = 1e-4
HEAP_MATRICES = 48


@dataclass
class Row:
    case: str
    size: str
    threads: int
    turns: dict[str, list[float]]
    """For each library, the seconds per call in each of its turns."""
    page_faults: dict[str, float]
    """For each library, the median per call. A warm heap has next to none."""
    disturbance: float = 0
    """How many of the row's CPUs other work kept busy, on average."""

    def seconds(self, library: str) -> float:
        return statistics.median(self.turns[library])

    def ratio(self) -> float:
        """How many times faster Onefold is than the fastest peer."""
        return min(self.seconds(library) for library in self.turns if library != OURS) / self.seconds(OURS)

    def label(self) -> str:
        return f"{self.case}, {self.size}, {self.threads} thread{'s' * (self.threads > 1)}"


def format_time(seconds: float) -> str:
    value, unit = (seconds * 1e3, "ms") if seconds >= 1e-3 else (seconds * 1e6, "us")
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def check_results(label: str, results: dict[str, Any]) -> None:
    """Raises unless each peer's results have the shapes, dtypes and values of ours."""
    arrays = {
        library: [np.from_dlpack(part) for part in (result if isinstance(result, tuple) else (result,))]
        for library, result in results.items()
    }
    ours = arrays.pop(OURS)
    for peer, theirs in arrays.items():
        for index, (actual, expected) in enumerate(zip(ours, theirs, strict=True)):
            # Where terms cancel, rounding errors follow the typical size and not the element's own.
            floor = TOLERANCE * float(np.abs(expected).mean())
            alike = actual.shape == expected.shape and actual.dtype == expected.dtype
            if not (alike and math.isfinite(floor) and np.allclose(actual, expected, rtol=TOLERANCE, atol=floor)):
                raise RuntimeError(f"{label}: result {index} differs\n{OURS}: {actual!r}\n{peer}: {expected!r}")


def wait_until_idle() -> None:
    """A library's threads spin for a while after its last call, and would take CPUs from the next library."""
    pause = 0.01  # at least one tick of the clock that accounts for other threads
    for _ in range(200):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return
    raise RuntimeError("idle threads keep spinning; unset OMP_WAIT_POLICY and GOMP_SPINCOUNT")


def _seconds_of_other_work() -> float:
    """A running total over this process's CPUs, which includes what a hypervisor took."""
    names = {f"cpu{cpu}" for cpu in os.sched_getaffinity(0)}
    ticks = 0
    for name, *counts in map(str.split, Path("/proc/stat").read_text().splitlines()):
        if name in names:
            user, nice, system, _idle, _waiting, interrupt, soft_interrupt, stolen = map(int, counts[:8])
            ticks += user + nice + system + interrupt + soft_interrupt + stolen
    return ticks / os.sysconf("SC_CLK_TCK") - time.process_time()


def _turn(run: Callable[[], Any]) -> tuple[float, float]:
    """Seconds and page faults per call, after a warm-up that wakes the threads and refills the caches."""
    wait_until_idle()
    start, warm_up_calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < TURN_SECONDS / 2:
        run()
        warm_up_calls += 1
    calls = math.ceil(TURN_SECONDS / elapsed * max(warm_up_calls, 1))
    faults_before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    seconds = timeit.timeit(run, number=calls)
    return seconds / calls, (resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults_before) / calls


def _time_row(row: Row, calls: dict[str, Call], rounds: int) -> None:
    samples: dict[str, list[tuple[float, float]]] = {library: [] for library in calls}
    order = list(calls)
    start, other_work = time.perf_counter(), _seconds_of_other_work()
    for _ in range(rounds):
        for library in order:
            with calls[library].mode():
                samples[library].append(_turn(calls[library].run))
        order.append(order.pop(0))
    row.disturbance = (_seconds_of_other_work() - other_work) / (time.perf_counter() - start)
    for library, turns in samples.items():
        row.turns[library] = [seconds for seconds, _ in turns]
        row.page_faults[library] = statistics.median(faults for _, faults in turns)


def measure(
    cases: list[str], sizes: list[str], threads: int, peers: list[str], rounds: int
) -> tuple[list[str], list[Row]]:
    """The libraries' versions, and a row for each case and size."""
    libraries = {name: LIBRARIES[name] for name in (OURS, *peers)}
    modules = {module: importlib.import_module(f".{module}", __package__) for module, _ in libraries.values()}
    versions = [module.start(threads) for module in modules.values()]
    # Large aligned blocks fragment the heap, which then grows for many calls. Here it grows once, in advance.
    np.ones(HEAP_MATRICES * max(math.prod(SIZES[size]) for size in sizes), np.float32)
    rows = []
    for case in cases:
        for size in sizes:
            row = Row(case, size, threads, {}, {})
            print(f"{row.label():40}", end="", file=sys.stderr, flush=True)
            inputs = INPUTS[case](*SIZES[size])
            calls = {name: getattr(modules[module], maker)(case, inputs) for name, (module, maker) in libraries.items()}
            check_results(row.label(), {name: call.run() for name, call in calls.items()})
            _time_row(row, calls, rounds)
            print(*(f"{name} {format_time(row.seconds(name)):>8}" for name in calls), sep="   ", file=sys.stderr)
            rows.append(row)
    return versions, rows
