"""The measurements as Markdown, beside their targets."""

import statistics
from collections.abc import Iterator, Sequence

from .measure import OURS, Row, format_time

TITLES = {OURS: "Onefold", "eager": "PyTorch eager", "inductor": "Inductor", "jax": "jax.jit"}
MEAN_TARGET = 1.5
WORST_TARGET = 0.7
LATENCY_TARGETS = {
    "cached call on one element": 0.5e-6,
    "first call, median": 2e-3,
    "first call, worst": 2e-3,
    "very first call of the process": 2e-3,
}
NOTABLE_PAGE_FAULTS = 10
NOTABLE_DISTURBANCE = 0.2


def _table(header: Sequence[str], body: Sequence[Sequence[str]]) -> str:
    """The first column is aligned at the left, and the others at the right."""
    first, *others = (max(map(len, column)) for column in zip(header, *body, strict=True))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in others)]
    return "\n".join(
        "| " + " | ".join([cells[0].ljust(first), *map(str.rjust, cells[1:], others)]) + " |"
        for cells in (header, rule, *body)
    )


def _verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def _doubts(rows: Sequence[Row]) -> Iterator[str]:
    for row in rows:
        for name, faults in row.page_faults.items():
            if faults >= NOTABLE_PAGE_FAULTS:
                yield f"- The heap was not warm for {TITLES[name]} in {row.label()}: {faults:.0f} page faults per call"
    if disturbed := [row for row in rows if row.disturbance >= NOTABLE_DISTURBANCE]:
        worst = max(disturbed, key=lambda row: row.disturbance)
        yield (
            f"- Other work ran beside {len(disturbed)} of the rows, so their times are not to be trusted"
            f" (at most {worst.disturbance:.1f} CPUs, in {worst.label()})"
        )


def throughput(rows: Sequence[Row]) -> str:
    libraries = list(rows[0].turns)
    header = ["Case", "Size", "Threads", *(TITLES[name] for name in libraries)]
    body = [
        [row.case, row.size, str(row.threads), *(format_time(row.seconds(name)) for name in libraries)] for row in rows
    ]
    if libraries == [OURS]:
        return "\n".join([_table(header, body), "\n- With no peer, the results were not checked", *_doubts(rows)])

    mean = statistics.geometric_mean(row.ratio() for row in rows)
    worst = min(rows, key=Row.ratio)
    body = [[*cells, f"{row.ratio():.2f}x"] for cells, row in zip(body, rows, strict=True)]
    return "\n".join(
        [
            _table([*header, "Speed-up"], body),
            "\nThe speed-up is over the fastest peer of each row. Times are medians, per call from Python.\n",
            f"- Geometric mean of {len(rows)} rows: {mean:.2f}x"
            f" (target {MEAN_TARGET}x: {_verdict(mean >= MEAN_TARGET)})",
            f"- Worst row: {worst.ratio():.2f}x for {worst.label()}"
            f" (target {WORST_TARGET}x: {_verdict(worst.ratio() >= WORST_TARGET)})",
            *_doubts(rows),
        ]
    )


def latency(seconds: dict[str, float]) -> str:
    body = [
        [label.capitalize(), format_time(seconds[label]), f"{format_time(target)}: {_verdict(seconds[label] < target)}"]
        for label, target in LATENCY_TARGETS.items()
    ]
    return _table(["Latency from C++", "Time", "Target"], body)
