"""Runs the sweep alone, and lists its rows with the worst first. Progress goes to stderr."""

import argparse
import math
import os
import sys
from pathlib import Path

from onefold._registry import operators

from .. import report
from ..process import describe_machine
from ..results import Result
from . import run
from .operands import DTYPES, OTHER_DTYPES, SIZES
from .selection import DIFFERS, PEERS, Selection, matches


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    add = parser.add_argument
    add(
        "--only", nargs="+", metavar="NAME", help="operators or their families, with wildcards: sort 'unique_*' Pooling"
    )
    add(
        "--dtypes",
        nargs="+",
        choices=DTYPES + OTHER_DTYPES,
        default=DTYPES,
        metavar="DTYPE",
        help="default: %(default)s",
    )
    add("--sizes", nargs="+", choices=SIZES, default=list(SIZES), help="in the cache, and beyond it")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="name none to time Onefold alone")
    add("--rounds", type=int, default=Selection.rounds, help="the most turns for each library (default: %(default)s)")
    add("--avx2", action="store_true", help="hold all three libraries to AVX2")
    add("--under", type=float, default=math.inf, metavar="RATIO", help="list only the rows with a lower speed-up")
    add("--save", type=Path, metavar="FILE", help="keep the measurements as JSON")
    add("--load", type=Path, metavar="FILE", help="list kept measurements, and measure nothing")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.only or () if not any(matches(name, each) for each in operators())]:
        parser.error(f"--only needs operators or families of the registry, got {unknown}")
    if arguments.rounds < 1:
        parser.error(f"--rounds must be at least 1, got {arguments.rounds}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    section, cpus = "sweep_avx2" if arguments.avx2 else "sweep", sorted(os.sched_getaffinity(0))
    selection = Selection(arguments.only, arguments.dtypes, arguments.sizes, arguments.peers, arguments.rounds)
    if arguments.load:
        result = Result.load(arguments.load)
    else:
        result = run(section, selection, cpus, Result(describe_machine(cpus)))
    if arguments.save:
        result.save(arguments.save)
    print(
        ", ".join(result.versions),
        report.verdicts({section: result}),
        report.sweep_listing(result, arguments.under),
        sep="\n\n",
    )
    if DIFFERS in result.notes:
        raise RuntimeError(f"the results of {len(result.notes[DIFFERS])} rows differ from every peer's")


if __name__ == "__main__":
    try:
        main()
    except (FileNotFoundError, ModuleNotFoundError, RuntimeError) as error:
        sys.exit(f"bench.sweep: {error}")
