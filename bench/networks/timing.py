"""Times one case on each count of threads. It runs in a process that is held to the CPUs of the largest count."""

import sys
from collections.abc import Callable, Iterator

import threadpoolctl
import torch

import onefold as of

from ..cases import Call
from ..measure import Row, format_time, time_row
from ..options import Options
from ..rows import Workload


def use_threads(count: int) -> None:
    threadpoolctl.threadpool_limits(count, "blas")
    torch.set_num_threads(count)
    of.set_num_threads(count)


def timed(workload: Workload, options: Options, checked_calls: Callable[[Row], dict[str, Call]]) -> Iterator[Row]:
    for threads in options.threads:
        row = Row(workload, threads)
        print(f"{row.label():72}", end="", file=sys.stderr, flush=True)
        use_threads(threads)
        time_row(row, checked_calls(row), options.rounds)
        print(*(f"{name} {format_time(row.seconds(name)):>8}" for name in row.turns), sep="   ", file=sys.stderr)
        yield row
