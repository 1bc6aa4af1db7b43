"""Times whole models and their start-up. Progress goes to stderr, and Markdown to stdout."""

import argparse
import os
import sys

from ..sections import _machine
from . import DTYPES, NAMES, ROUNDS, run
from .measure import PEERS


def main() -> None:
    cpus = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(prog="python -m bench.models", description=__doc__)
    parser.add_argument("--only", nargs="+", default=NAMES, metavar="PREFIX", help=f"of {', '.join(NAMES)}")
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--threads", nargs="+", type=int, default=sorted({1, len(cpus)}), help="default: one, and all")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="name none to time Onefold alone")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="turns for each library (default: %(default)s)")
    arguments = parser.parse_args()
    for prefix in arguments.only:
        if not any(name.startswith(prefix) for name in NAMES):
            parser.error(f"--only needs the start of one of {', '.join(NAMES)}, got {prefix}")
    if not all(1 <= threads <= len(cpus) for threads in arguments.threads):
        parser.error(f"--threads must lie between 1 and the {len(cpus)} CPUs available, got {arguments.threads}")
    if arguments.rounds < 1:
        parser.error(f"--rounds must be at least 1, got {arguments.rounds}")
    only = [name for name in NAMES if name.startswith(tuple(arguments.only))]
    report = run(
        cpus, arguments.threads, only=only, dtypes=arguments.dtypes, peers=arguments.peers, rounds=arguments.rounds
    )
    print(f"{_machine(cpus)}\n\n{report}")


if __name__ == "__main__":
    try:
        main()
    except ModuleNotFoundError as error:
        sys.exit(f"bench: {error}. `./dev bench` builds and installs what is needed.")
    except (RuntimeError, ValueError) as error:
        sys.exit(f"\nbench: {error}")
