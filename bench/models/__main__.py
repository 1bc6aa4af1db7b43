"""Times whole models and their start-up. Progress goes to stderr, and Markdown to stdout."""

import argparse
import os
import sys

from ..options import parse_with_timing_options, thread_counts
from ..process import describe_machine
from . import DTYPES, NAMES, ROUNDS, run
from .measure import PEERS


def main() -> None:
    cpus = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(prog="python -m bench.models", description=__doc__)
    parser.add_argument("--only", nargs="+", default=NAMES, metavar="PREFIX", help=f"of {', '.join(NAMES)}")
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES)
    arguments = parse_with_timing_options(parser, len(cpus), PEERS, ROUNDS)
    for prefix in arguments.only:
        if not any(name.startswith(prefix) for name in NAMES):
            parser.error(f"--only needs the start of one of {', '.join(NAMES)}, got {prefix}")
    only = [name for name in NAMES if name.startswith(tuple(arguments.only))]
    threads = thread_counts(arguments.threads, len(cpus))
    peers = PEERS if arguments.peers is None else arguments.peers
    report = run(cpus, threads, only=only, dtypes=arguments.dtypes, peers=peers, rounds=arguments.rounds)
    print(f"{describe_machine(cpus)}\n\n{report}")


if __name__ == "__main__":
    try:
        main()
    except ModuleNotFoundError as error:
        sys.exit(f"bench: {error}. `./dev bench` builds and installs what is needed.")
    except (RuntimeError, ValueError) as error:
        sys.exit(f"\nbench: {error}")
