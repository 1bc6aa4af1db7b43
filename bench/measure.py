"""Checks and times rows. It runs in a process that is already held to its CPUs."""

import importlib
import math
import os
import resource
import statistics
import sys
import time
import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from . import plain
from .cases import Array, Call
from .rows import Workload

OURS = "onefold"
# A module, and its function that prepares a Call, or gives None if it lacks the operator. Only those asked for are
# imported.
LIBRARIES = {
    OURS: ("with_onefold", "onefold"),
    "eager": ("with_torch", "eager"),
    "inductor": ("with_torch", "inductor"),
    "jax": ("with_jax", "jit"),
    "paddle": ("with_paddle", "eager"),
}
PEERS = [name for name in LIBRARIES if name != OURS]
EAGER_CHANNELS_LAST = "eager, channels last"
NETWORK_PEERS = ["numpy", "onnxruntime", "openvino"]
EVERY_PEER = [*PEERS, EAGER_CHANNELS_LAST, *NETWORK_PEERS]
PLAIN = "plain"
"""Takes turns beside the libraries in a memory-bound row: a plain copy or read of as many bytes."""
TURN_SECONDS = 0.02
SLOW_CALL_SECONDS = 0.2
"""A call that takes so long gains nothing from a warm-up."""
TOLERANCES = {"float64": 1e-10, "float32": 1e-4, "bfloat16": 2**-5, "float16": 2**-8}
LONG_ROW, LONG_ROW_TOLERANCE = 2**20, 1e-2  # peers that add in sequence lose digits in so many terms
HEAP_MATRICES = 48
# A peer whose best turn of the first few is so many times the fastest peer's worst takes no more.
TRIAL_ROUNDS, HOPELESS = 2, 2


@dataclass
class Row:
    workload: Workload
    threads: int
    turns: dict[str, list[float]] = field(default_factory=dict)
    """For each library, the seconds per call in each of its turns."""
    page_faults: dict[str, float] = field(default_factory=dict)
    """For each library, the median per call. A warm heap has next to none."""
    disturbance: float = 0
    """How many of the row's CPUs other work kept busy, on average."""
    traffic: int = 0
    """In a memory-bound row, the bytes that a call must read and write."""

    def seconds(self, library: str) -> float:
        return statistics.median(self.turns[library])

    def peers(self) -> list[str]:
        return [name for name in EVERY_PEER if name in self.turns]

    def fastest_peer(self) -> str:
        return min(self.peers(), key=self.seconds)

    def ratio(self) -> float:
        """How many times faster Onefold is than the fastest peer."""
        return self.seconds(self.fastest_peer()) / self.seconds(OURS)

    def label(self) -> str:
        return f"{self.workload.name()}, {self.workload.size}, {self.threads} thread{'s' * (self.threads > 1)}"


def format_time(seconds: float) -> str:
    value, unit = (seconds * 1e3, "ms") if seconds >= 1e-3 else (seconds * 1e6, "us")
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def tolerance_of(workload: Workload) -> float:
    return max(TOLERANCES[workload.dtype], LONG_ROW_TOLERANCE if workload.shape()[-1] > LONG_ROW else 0)


def check_results(label: str, results: dict[str, list[Array]], tolerance: float) -> None:
    """Raises unless each peer's results have the shapes, dtypes and values of ours."""
    for peer in (name for name in results if name != OURS):
        for index, (actual, expected) in enumerate(zip(results[OURS], results[peer], strict=True)):
            alike = actual.shape == expected.shape and actual.dtype == expected.dtype
            wide = np.float64 if expected.dtype == np.float64 else np.float32
            ours, theirs = actual.astype(wide, copy=False), expected.astype(wide, copy=False)
            # Where terms cancel, rounding errors follow the typical size and not the element's own.
            floor = tolerance * float(np.abs(theirs).mean())
            if not (alike and math.isfinite(floor) and np.allclose(ours, theirs, rtol=tolerance, atol=floor)):
                raise RuntimeError(f"{label}: result {index} differs\n{OURS}: {actual!r}\n{peer}: {expected!r}")


def wait_until_idle() -> None:
    """A library's threads spin for a while after its last call, and would take CPUs from the next library."""
    pause = 0.01  # at least one tick of the clock that accounts for other threads
    for _ in range(200):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return
    raise RuntimeError("idle threads keep spinning; unset GOMP_SPINCOUNT and KMP_BLOCKTIME")


def _seconds_of_other_work() -> float:
    """A running total over this process's CPUs, which includes what a hypervisor took."""
    names = {f"cpu{cpu}" for cpu in os.sched_getaffinity(0)}
    ticks = 0
    for name, *counts in map(str.split, Path("/proc/stat").read_text().splitlines()):
        if name in names:
            user, nice, system, _idle, _waiting, interrupt, soft_interrupt, stolen = map(int, counts[:8])
            ticks += user + nice + system + interrupt + soft_interrupt + stolen
    return ticks / os.sysconf("SC_CLK_TCK") - time.process_time()


def _page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def _turn(run: Callable[[], Any]) -> tuple[float, float]:
    """Seconds and page faults per call, after a warm-up that wakes the threads and refills the caches."""
    wait_until_idle()
    faults_before = _page_faults()
    start, warm_up_calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < TURN_SECONDS / 2:
        run()
        warm_up_calls += 1
    if warm_up_calls == 1 and elapsed >= SLOW_CALL_SECONDS:
        return elapsed, _page_faults() - faults_before
    calls = math.ceil(TURN_SECONDS / elapsed * max(warm_up_calls, 1))
    faults_before = _page_faults()
    seconds = timeit.timeit(run, number=calls)
    return seconds / calls, (_page_faults() - faults_before) / calls


def hopeless_peers(turns: dict[str, list[float]]) -> set[str]:
    peers = {name: times for name, times in turns.items() if name in EVERY_PEER}
    bar = HOPELESS * min(map(max, peers.values()), default=0)
    return {name for name, times in peers.items() if min(times) > bar}


def time_row(row: Row, calls: dict[str, Call], rounds: int) -> None:
    row.turns = {name: [] for name in calls}
    faults: dict[str, list[float]] = {name: [] for name in calls}
    order = list(calls)
    start, other_work = time.perf_counter(), _seconds_of_other_work()
    for finished in range(rounds):
        if finished == TRIAL_ROUNDS:
            order = [name for name in order if name not in hopeless_peers(row.turns)]
        for name in order:
            with calls[name].mode():
                seconds, page_faults = _turn(calls[name].run)
            row.turns[name].append(seconds)
            faults[name].append(page_faults)
        order.append(order.pop(0))
    row.disturbance = (_seconds_of_other_work() - other_work) / (time.perf_counter() - start)
    row.page_faults = {name: statistics.median(counts) for name, counts in faults.items()}


def _measure_row(row: Row, modules: dict[str, Any], rounds: int) -> None:
    case, inputs = row.workload.case, row.workload.inputs()
    calls, results = {}, {}
    for name, module in modules.items():
        if call := getattr(module, LIBRARIES[name][1])(case, inputs):
            calls[name], result = call, call.run()
            results[name] = [module.to_numpy(part) for part in (result if isinstance(result, tuple) else (result,))]
    check_results(row.label(), results, tolerance_of(row.workload))
    if row.workload.is_memory_bound():
        read, written = row.workload.traffic(inputs, results[OURS])
        calls[PLAIN], row.traffic = plain.traffic(read, written, row.threads), read + written
    results.clear()
    time_row(row, calls, rounds)


def measure(
    workloads: Sequence[Workload], threads: int, peers: Sequence[str], rounds: int
) -> tuple[list[str], list[Row]]:
    """The libraries' versions, and a row for each workload."""
    modules = {name: importlib.import_module(f".{LIBRARIES[name][0]}", __package__) for name in (OURS, *peers)}
    versions = [module.start(threads) for module in dict.fromkeys(modules.values())]
    # Large aligned blocks fragment the heap, which then grows for many calls. Here it grows once, in advance.
    np.ones(HEAP_MATRICES * max(math.prod(workload.shape()) for workload in workloads), np.float32)
    rows = [Row(workload, threads) for workload in workloads]
    for row in rows:
        print(f"{row.label():48}", end="", file=sys.stderr, flush=True)
        _measure_row(row, modules, rounds)
        print(*(f"{name} {format_time(row.seconds(name)):>8}" for name in row.turns), sep="   ", file=sys.stderr)
    return versions, rows
