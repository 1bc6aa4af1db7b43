"""Times a GPU, and prints each row in Markdown as it comes. The exit status is 1 if a row is wrong or fails."""

import argparse
import importlib.util
import multiprocessing
import os
import re
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor, wait

from ..cases import HEAD
from ..rows import Workload
from . import report, rows, worker


def size(text: str) -> str:
    if not (match := re.fullmatch(r"[1-9]\d*x([1-9]\d*)", text)) or int(match[1]) % HEAD:
        raise argparse.ArgumentTypeError(f"a size must be ROWSxCOLUMNS, with a multiple of {HEAD} columns, got {text}")
    return text


def new_worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def measure(workloads: list[Workload], device: str, processes: int) -> list[report.Timed]:
    """In rounds: every worker prepares a row, and then each in turn times its own while the others sleep."""
    workers = [new_worker() for _ in range(processes)]
    timed = []
    for start in range(0, len(workloads), processes):
        batch = workloads[start : start + processes]
        preparing = [workers[i].submit(worker.prepare, workload, device) for i, workload in enumerate(batch)]
        wait(preparing)
        for i, workload in enumerate(batch):
            try:
                preparing[i].result()
                timed.append(report.Timed(workload, workers[i].submit(worker.seconds_per_call).result()))
                print(timed[-1].line(), flush=True)
            except Exception:
                print(f"| {workload.name()} | {workload.size} | FAILED | | | | |", flush=True)
                traceback.print_exc()
                workers[i].shutdown()
                workers[i] = new_worker()  # an error on the device may have ruined its context
    return timed


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("device")
    parser.add_argument("sizes", nargs="*", type=size, help="time only the basic operators, at these sizes")
    parser.add_argument("--only", metavar="PATTERN", default="", help="time only the cases whose name has a match")
    arguments = parser.parse_args()

    workloads = rows.operators(arguments.sizes)
    if not worker.has_peers(arguments.device):
        print(f"Skipped the peers and the models: there is no PyTorch for {arguments.device}.\n")
    elif importlib.util.find_spec("transformers") is None:
        print("Skipped the models: transformers is not installed.\n")
    elif not arguments.sizes:
        workloads = rows.MODELS + workloads
    workloads = [workload for workload in workloads if re.search(arguments.only, workload.case)]

    # Each worker would start a pool as large as the machine.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    print(report.HEADER, flush=True)
    timed = measure(workloads, arguments.device, min(len(os.sched_getaffinity(0)), 16))
    print("", *report.summary(timed), sep="\n")
    sys.exit(len(timed) < len(workloads))


if __name__ == "__main__":
    main()
