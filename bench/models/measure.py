"""Checks and times workloads. It runs in a process that is already held to its CPUs."""

import importlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..cases import Call
from ..measure import OURS, Row, format_time, time_row
from . import llama_cpp
from .workloads import Workload

# A module, and the options of its functions. Only those asked for are imported.
LIBRARIES: dict[str, tuple[str, dict[str, bool]]] = {
    OURS: ("with_onefold", {}),
    "eager": ("with_torch", {}),
    "inductor": ("with_torch", {"compile": True}),
    "onnxruntime": ("with_onnxruntime", {}),
    "jax": ("with_jax", {}),
}
PEERS = (*(name for name in LIBRARIES if name != OURS), llama_cpp.NAME)
# Of the norm of the difference, over that of the peer's result.
TOLERANCES = {"float64": 1e-9, "float32": 1e-4, "bfloat16": 0.05}
# A training step returns its loss, so it takes later steps to show a wrong gradient or update.
CHECKED_STEPS = 5


def check_results(label: str, results: dict[str, Any], dtype: str, tolerance: float | None = None) -> None:
    ours = results[OURS]
    for peer, theirs in results.items():
        if ours.shape != theirs.shape:
            raise RuntimeError(f"{label}: {OURS} gives the shape {ours.shape}, and {peer} gives {theirs.shape}")
        error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
        if not error <= (tolerance or TOLERANCES[dtype]):
            raise RuntimeError(f"{label}: results differ by {error:.2g}\n{OURS}: {ours!r}\n{peer}: {theirs!r}")


def _first_results(call: Call, module: Any, workload: Workload) -> Any:
    """More than one, which also shows that a call that should repeat itself does."""
    count = CHECKED_STEPS if workload.kind == "train" else 2
    with call.mode():
        return np.array([module.as_numpy(call.run()) for _ in range(count)], np.float64)


def measure(
    workloads: Sequence[Workload], threads: int, peers: Sequence[str], rounds: int
) -> tuple[list[str], list[Row]]:
    """The libraries' versions, and a row for each workload."""
    wanted = {OURS} | {peer for workload in workloads for peer in workload.targets if peer in peers}
    modules = {
        name: importlib.import_module(f".{module}", __package__)
        for name, (module, _) in LIBRARIES.items()
        if name in wanted
    }
    versions = [module.start(threads) for module in dict.fromkeys(modules.values())]
    rows = []
    for workload in workloads:
        row = Row(workload.key(), threads)
        print(f"{row.label():44}", end="", file=sys.stderr, flush=True)
        calls = {
            name: getattr(module, workload.kind)(workload, **LIBRARIES[name][1])
            for name, module in modules.items()
            if name == OURS or name in workload.targets
        }
        results = {name: _first_results(call, modules[name], workload) for name, call in calls.items()}
        check_results(row.label(), results, workload.dtype)
        time_row(row, calls, rounds)
        if llama_cpp.NAME in wanted & workload.targets.keys() and not llama_cpp.obstacle():
            version, row.turns[llama_cpp.NAME] = llama_cpp.time_workload(workload, threads, rounds)
            versions.append(version)
        print(*(f"{name} {format_time(row.seconds(name)):>8}" for name in row.turns), sep="   ", file=sys.stderr)
        rows.append(row)
    return versions, rows
