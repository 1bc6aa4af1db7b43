"""Times Onefold on two threads against itself on one. It runs in a process that is already held to two CPUs."""

import contextlib
import functools
from collections.abc import Iterator, Sequence

import onefold as of

from . import with_onefold
from .measure import OURS, Row, time_row
from .rows import Workload

ALONE = "one thread"


@contextlib.contextmanager
def _using(threads: int) -> Iterator[None]:
    of.set_num_threads(threads)
    yield


def measure_gains(workloads: Sequence[Workload], rounds: int) -> list[Row]:
    """The two counts take turns, since a shared machine's speed drifts from one minute to the next."""
    rows = [Row(workload, 2) for workload in workloads]
    for row in rows:
        call = with_onefold.onefold(row.workload.case, row.workload.inputs())
        counts = {OURS: 2, ALONE: 1}
        calls = {name: call._replace(mode=functools.partial(_using, count)) for name, count in counts.items()}
        time_row(row, calls, rounds)
    return rows
