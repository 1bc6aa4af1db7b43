"""What a run is asked to measure, and the command-line options that `bench` and `bench.models` share."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass

from .measure import OURS
from .rows import Workload


@dataclass
class Options:
    cpus: list[int]
    threads: list[int]
    peers: list[str]
    rounds: int
    only: list[str] | None
    sizes: list[str] | None

    def wants(self, library: str) -> bool:
        """A library's name may be followed by a comma and a layout."""
        return library.partition(",")[0] in (OURS, *self.peers)

    def admits(self, workload: Workload) -> bool:
        return (not self.only or workload.case in self.only) and (not self.sizes or workload.size in self.sizes)


def parse_with_timing_options(
    parser: argparse.ArgumentParser, cpus: int, peers: Sequence[str], rounds: int
) -> argparse.Namespace:
    """Adds --threads, --peers and --rounds, and parses the command line. The first two are None unless given."""
    parser.add_argument("--threads", nargs="+", type=int, help="default: one, and all")
    parser.add_argument("--peers", nargs="*", choices=peers, help="name none to time Onefold alone")
    parser.add_argument("--rounds", type=int, default=rounds, help="turns for each library (default: %(default)s)")
    arguments = parser.parse_args()
    if not all(1 <= threads <= cpus for threads in arguments.threads or ()):
        parser.error(f"--threads must lie between 1 and the {cpus} CPUs available, got {arguments.threads}")
    if arguments.rounds < 1:
        parser.error(f"--rounds must be at least 1, got {arguments.rounds}")
    return arguments


def thread_counts(given: list[int] | None, cpus: int) -> list[int]:
    return sorted(set(given or (1, cpus)))
