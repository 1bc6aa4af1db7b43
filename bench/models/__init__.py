"""Times whole models against PyTorch eager, Inductor, ONNX Runtime, jax.jit and llama.cpp, and their start-up."""

from collections.abc import Sequence

from ..measure import Row
from ..process import CACHE, in_new_process
from ..report import warn_of_cold_heaps
from . import measure, report, startup
from .measure import PEERS
from .workloads import WORKLOADS

NAMES = (*dict.fromkeys(workload.name for workload in WORKLOADS), startup.NAME)
DTYPES = tuple(dict.fromkeys(workload.dtype for workload in WORKLOADS))
ROUNDS = 5


def run(
    cpus: list[int],
    threads: list[int],
    *,
    only: Sequence[str] = NAMES,
    dtypes: Sequence[str] = DTYPES,
    peers: Sequence[str] = PEERS,
    rounds: int = ROUNDS,
) -> str:
    """The report, as Markdown. Progress goes to stderr."""
    workloads = [workload for workload in WORKLOADS if workload.name in only and workload.dtype in dtypes]
    startup_dtypes = [dtype for dtype in startup.DTYPES if dtype in dtypes and startup.NAME in only]
    if not workloads and not startup_dtypes:
        raise RuntimeError(f"none of {', '.join(only)} runs in {' or '.join(dtypes)}")
    versions: list[str] = []
    rows: list[Row] = []
    startups: list[startup.Startup] = []
    for count in threads:
        if startup_dtypes:  # with the heap that a user has
            startups += in_new_process(cpus[:count], {"GLIBC_TUNABLES": ""}, startup.measure, startup_dtypes, count)
        if workloads:
            cache = {"TORCHINDUCTOR_CACHE_DIR": str(CACHE / "inductor")}
            versions, new_rows = in_new_process(cpus[:count], cache, measure.measure, workloads, count, peers, rounds)
            rows += new_rows
    warn_of_cold_heaps(rows)
    parts = [", ".join(dict.fromkeys(versions)), report.speed(rows)] if rows else []
    return "\n\n".join([*parts, *([report.startup(startups)] if startups else [])])
