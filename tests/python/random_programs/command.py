"""Runs many random programs. Each batch has a process of its own, so a crash or a hang costs one program."""

import argparse
import collections
import multiprocessing
import signal
import time
import warnings

import numpy as np

import onefold as of

from .generator import generate
from .runners import check, is_threaded, routes_through, script
from .shrinker import report

BATCH = 5000
SECONDS_FOR_A_PROGRAM = 300


def traits(program, expected):
    yield "programs"
    if program.by:
        yield "with gradients"
    if any(step.into is not None for step in program.steps):
        yield "with writes"
    if is_threaded(expected):
        yield "large"


def run_batch(seeds, options, current, failures):
    """Leaves the seed that it is at in `current`."""
    np.seterr(all="ignore")
    warnings.simplefilter("ignore", RuntimeWarning)  # of the plug-in's fallbacks
    routes, counts = routes_through(*options.on), collections.Counter()
    for current.value in seeds:
        signal.alarm(SECONDS_FOR_A_PROGRAM)
        program, arrays, expected = generate(current.value)
        if options.show:
            print(script(program, routes[0]), flush=True)
        failure = check(program, arrays, expected, routes)
        counts.update(traits(program, expected))
        if failure:
            failures.value += 1
            print(f"seed {current.value}, {failure.route}: {failure.kind}: {failure.detail}", flush=True)
            if options.shrink:
                print(report(program, failure), flush=True)
    tally = ", ".join(f"{count} {what}" for what, count in counts.items())
    print(f"seeds {seeds.start} to {seeds[-1]}: {tally}, {time.process_time():.0f} s of CPU", flush=True)


def main():
    parser = argparse.ArgumentParser("python -m random_programs", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", default=1, help="how many programs to run")
    parser.add_argument(
        "--on", nargs="+", choices=[*of.cpu_paths(), "sample", "opencl", "cuda"], default=[*of.cpu_paths(), "sample"]
    )
    parser.add_argument(
        "--shrink", action=argparse.BooleanOptionalAction, default=True, help="print a small case of each failure"
    )
    parser.add_argument("--show", action="store_true", help="print each program before it runs")
    options = parser.parse_args()

    processes = multiprocessing.get_context("spawn")  # a forked child would run on one thread
    current, failures = processes.Value("q"), processes.Value("q")
    current.value, end = options.first, options.first + options.count
    while current.value < end:
        seeds = range(current.value, min(current.value + BATCH, end))
        batch = processes.Process(target=run_batch, args=(seeds, options, current, failures))
        batch.start()
        batch.join()
        if batch.exitcode:
            failures.value += 1
            print(f"seed {current.value}: the process ended with status {batch.exitcode}", flush=True)
        current.value += 1
    print(f"{options.count} programs on {', '.join(options.on)}: {failures.value} failed")
    return 1 if failures.value else 0
