"""The measurements as Markdown, beside their targets."""

from collections.abc import Sequence

from ..measure import OURS, Row, format_time
from ..report import disturbances, table
from ..targets import verdict
from . import llama_cpp
from .startup import Startup
from .workloads import WORKLOADS

TITLES = {
    "eager": "PyTorch eager",
    "inductor": "Inductor, frozen",
    "onnxruntime": "ONNX Runtime",
    "jax": "jax.jit",
    llama_cpp.NAME: llama_cpp.NAME,
}
FIRST_TOKEN_SECONDS = 1
MEMORY_TARGET = 1.3


def _against(row: Row, peer: str, target: float | None) -> list[str]:
    """The peer's time, the speed-up, and the target with its verdict."""
    goal = "none" if target is None else "ahead" if target == 1 else f"{target}x"
    if peer not in row.turns:
        return ["not run", "", goal if target is None else f"{goal}: not measured"]
    ratio = row.seconds(peer) / row.seconds(OURS)
    if target is not None:
        goal += f": {verdict(ratio > 1 if target == 1 else ratio >= target)}"
    return [format_time(row.seconds(peer)), f"{ratio:.2f}x", goal]


def speed(rows: Sequence[Row]) -> str:
    body = []
    for workload in WORKLOADS:
        for row in (row for row in rows if row.workload == workload.key()):
            ours = [workload.name, workload.dtype, str(row.threads), format_time(row.seconds(OURS))]
            body += [[*ours, TITLES[peer], *_against(row, peer, target)] for peer, target in workload.targets.items()]
    header = ["Workload", "Dtype", "Threads", "Onefold", "Peer", "Its time", "Speed-up", "Target"]
    notes = list(disturbances(rows))
    if any(llama_cpp.NAME in row.turns for row in rows):
        notes.append("- llama.cpp was timed by its own tool just after each row, and gives no results to check")
    elif any(llama_cpp.NAME in cells for cells in body):
        notes.append(f"- llama.cpp was not run: {llama_cpp.obstacle() or 'it was left out of the peers'}")
    if any(row.turns.keys() <= {OURS, llama_cpp.NAME} for row in rows):
        notes.append("- The results of rows with no peer were not checked")
    return "\n".join([table(header, body), "\nTimes are medians, per step.", *([""] if notes else []), *notes])


def startup(rows: Sequence[Startup]) -> str:
    body = []
    for row in rows:
        setting = [row.dtype, str(row.threads)]
        for place, seconds in (("in the page cache", row.cached_seconds), ("evicted from it", row.evicted_seconds)):
            target = f"{FIRST_TOKEN_SECONDS} s: {verdict(seconds <= FIRST_TOKEN_SECONDS)}"
            body.append([f"First token, weights {place}", *setting, f"{seconds:.2f} s", target])
        ratio = row.peak_bytes / row.weight_bytes
        memory = f"{row.peak_bytes / 1e6:.0f} MB, {ratio:.2f}x"
        target = f"{MEMORY_TARGET}x: {verdict(ratio <= MEMORY_TARGET)}"
        body.append([f"Peak memory, for {row.weight_bytes / 1e6:.0f} MB of weights", *setting, memory, target])
    return table(["SmolLM2 from process start", "Dtype", "Threads", "Figure", "Target"], body)
