"""The parts of the benchmark. Each is measured in processes of its own, and kept as one JSON file."""

import statistics
import subprocess
import timeit
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import onefold as of

from . import models, networks, plain, pytorch, sweep
from .measure import PEERS, measure
from .networks.rows import CASES
from .options import Options
from .plain import BUILD
from .process import HELD_TO_AVX2, describe_machine, in_new_process
from .results import Result
from .rows import BASIC, EVERY_ROW, FUSED_ROWS, GRAPH_STEPS, GRAPHS, SAMPLE, VARIED, Workload
from .sweep.selection import Selection
from .threads import measure_gains

PROCESSES = 7
GAIN_ROUNDS_FACTOR = 5  # a shared core can change its speed by half between turns, and these turns are cheap


class Suite(NamedTuple):
    workloads: Sequence[Workload]
    peers: Sequence[str]
    environment: dict[str, str]


SUITES = {
    "basic": Suite(BASIC, PEERS, {}),
    "varied": Suite(VARIED, PEERS, {}),
    "fused": Suite(FUSED_ROWS, [name for name in PEERS if name != "paddle"], {}),
    "avx2": Suite(SAMPLE, [name for name in PEERS if name != "paddle"], HELD_TO_AVX2),
    "portable": Suite(SAMPLE, ["eager"], {"ONEFOLD_CPU": "portable"}),
}
SECTIONS = [*SUITES, "threads", "latency", "growth", "models", "pytorch", *CASES, *sweep.SECTIONS]


def _measure_suite(suite: Suite, options: Options, result: Result) -> None:
    if suite.environment.get("ONEFOLD_CPU", "portable") not in of.cpu_paths():
        return
    workloads = list(filter(options.admits, suite.workloads))
    peers = [name for name in suite.peers if name in options.peers]
    for threads in options.threads if workloads else ():
        cpus = options.cpus[:threads]
        result.versions, rows = in_new_process(
            cpus, suite.environment, measure, workloads, threads, peers, options.rounds
        )
        result.rows += rows


def _measure_gains(options: Options, result: Result) -> None:
    workloads = [workload for workload in EVERY_ROW if workload.is_compute_bound() and options.admits(workload)]
    if workloads and max(options.threads) >= 2:
        cpus = options.cpus[:2]
        result.rows = in_new_process(cpus, {}, measure_gains, workloads, GAIN_ROUNDS_FACTOR * options.rounds)
        result.figures["two threads"] = in_new_process(cpus, {}, plain.arithmetic_speed_up, 2)


def _output_of(program: str, *arguments: str) -> str:
    return subprocess.check_output([BUILD / "bench" / program, *arguments], text=True)


def _python_calls() -> dict[str, float]:
    """Seconds for `add` on one element."""
    operands = {"onefold": (of.add, of.ones(1, dtype=of.float32)), "numpy": (np.add, np.ones(1, np.float32))}
    timers = {name: timeit.Timer("add(x, x)", globals={"add": add, "x": x}) for name, (add, x) in operands.items()}
    calls = 20000
    turns = [{name: timer.timeit(calls) / calls for name, timer in timers.items()} for _ in range(15)]
    return {f"{name} add": statistics.median(turn[name] for turn in turns) for name in timers}


def _latency() -> dict[str, float]:
    """Seconds by label. A kernel is new only once in a process, so each is the median over several processes."""
    samples = defaultdict(list)
    for _ in range(PROCESSES):
        for line in _output_of("latency").splitlines():
            microseconds, _, label = line.split(maxsplit=2)
            samples[label].append(float(microseconds) * 1e-6)
    return {label: statistics.median(times) for label, times in samples.items()}


def _growth(rounds: int) -> dict[str, float]:
    samples = defaultdict(list)
    for _ in range(rounds):
        for graph in GRAPHS:
            for steps in GRAPH_STEPS:
                seconds, peak = map(float, _output_of("growth", graph, str(steps)).split())
                samples[f"{graph} {steps} seconds"].append(seconds)
                samples[f"{graph} {steps} bytes"].append(peak)
    return {label: statistics.median(values) for label, values in samples.items()}


def run(section: str, options: Options) -> Result:
    result = Result(describe_machine(options.cpus))
    if section in SUITES:
        _measure_suite(SUITES[section], options, result)
    elif section == "threads":
        _measure_gains(options, result)
    elif section == "latency":
        result.figures = _latency() | in_new_process(options.cpus, {}, _python_calls)
    elif section == "growth":
        result.figures = _growth(options.rounds)
    elif section in CASES:
        result = networks.run(section, options, result)
    elif section in sweep.SECTIONS:
        peers = [name for name in Selection().peers if name in options.peers]
        if not (options.only or options.sizes):  # its own filters are those of `python -m bench.sweep`
            result = sweep.run(section, Selection(peers=peers, rounds=options.rounds), options.cpus, result)
    elif section == "pytorch":
        pytorch.measure(options, result)
    else:
        result.markdown = models.run(options.cpus, options.threads)
    return result
