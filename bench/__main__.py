"""Times Onefold against PyTorch eager, Inductor and jax.jit. Progress goes to stderr, and Markdown to stdout."""

import argparse
import dataclasses
import json
import multiprocessing
import os
import platform
import re
import statistics
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from . import report
from .cases import INPUTS, SIZES
from .measure import LIBRARIES, OURS, Row, measure

BUILD = Path(__file__).resolve().parent.parent / "build"
LATENCY = "latency"
LATENCY_RUNS = 7
# Freed memory stays in one heap, so that no library pays for page faults on each large result.
WARM_HEAP = ":".join(
    f"glibc.malloc.{setting}" for setting in ("mmap_max=0", f"trim_threshold={2**36}", "arena_max=1", "hugetlb=1")
)


def parse_arguments(cpus: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    names = [*INPUTS, LATENCY]
    peers = [name for name in LIBRARIES if name != OURS]
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--threads", nargs="+", type=int, default=sorted({1, cpus}), help="default: one, and all")
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers, help="name none to time Onefold alone")
    parser.add_argument("--rounds", type=int, default=7, help="turns for each library in each row (default: 7)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every measurement there")
    arguments = parser.parse_args()
    if not all(1 <= threads <= cpus for threads in arguments.threads):
        parser.error(f"--threads must lie between 1 and the {cpus} CPUs available, got {arguments.threads}")
    if arguments.rounds < 1:
        parser.error(f"--rounds must be at least 1, got {arguments.rounds}")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"--json needs a folder that exists, got {arguments.json.parent}")
    return arguments


def processor() -> str:
    found = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else platform.machine()


def measure_latency() -> dict[str, float]:
    """Seconds by label. A kernel is new only once in a process, so each is the median over several processes."""
    samples = defaultdict(list)
    for _ in range(LATENCY_RUNS):
        for line in subprocess.check_output([BUILD / "bench" / LATENCY], text=True).splitlines():
            microseconds, _, label = line.split(maxsplit=2)
            samples[label].append(float(microseconds) * 1e-6)
    return {label: statistics.median(times) for label, times in samples.items()}


def measure_on(cpus: list[int], cases: list[str], arguments: argparse.Namespace) -> tuple[list[str], list[Row]]:
    """Measures in a new process, which is held to these CPUs before any library counts them."""
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    os.environ.update(
        GLIBC_TUNABLES=WARM_HEAP,
        OMP_NUM_THREADS=str(len(cpus)),
        TORCHINDUCTOR_CACHE_DIR=str(BUILD / "inductor"),
        TORCHINDUCTOR_COMPILE_THREADS="1",  # a pool of compilers would start up while rows are timed
    )
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os.sched_setaffinity, (0, cpus)) as child:
        return child.submit(measure, cases, arguments.sizes, len(cpus), arguments.peers, arguments.rounds).result()


def main() -> None:
    cpus = sorted(os.sched_getaffinity(0))
    arguments = parse_arguments(len(cpus))
    cases = [name for name in arguments.only if name != LATENCY]
    latency = measure_latency() if LATENCY in arguments.only else {}
    versions: list[str] = []
    rows: list[Row] = []
    for threads in arguments.threads if cases else ():
        versions, new_rows = measure_on(cpus[:threads], cases, arguments)
        rows += new_rows

    print(", ".join([processor(), f"{len(cpus)} CPUs", f"Python {platform.python_version()}", *versions]))
    if rows:
        print("\n" + report.throughput(rows))
    if latency:
        print("\n" + report.latency(latency))
    if arguments.json:
        record = {"processor": processor(), "versions": versions, "latency": latency, "rows": rows}
        arguments.json.write_text(json.dumps(record, indent=1, default=dataclasses.asdict) + "\n")


if __name__ == "__main__":
    try:
        main()
    except (FileNotFoundError, ModuleNotFoundError) as error:
        sys.exit(f"bench: {error}. `./dev bench` builds and installs what is needed.")
    except RuntimeError as error:
        sys.exit(f"\nbench: {error}")
