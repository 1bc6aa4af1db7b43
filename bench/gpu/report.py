"""The GPU benchmark's table, a line at a time, and its figures beside their targets."""

import statistics
from collections.abc import Iterator
from typing import NamedTuple

from ..measure import OURS, PLAIN, format_time
from ..rows import Workload
from ..targets import verdict
from .rows import MODELS

PEERS = ("eager", "inductor")
MEAN_TARGET, WORST_TARGET, BANDWIDTH_TARGET, MODEL_TARGET = 1.2, 0.7, 0.85, 1.0
HEADER = "| Case | Size | Onefold | Eager | Inductor | Speed-up | Of a copy's speed |\n|---|--:|--:|--:|--:|--:|--:|"


class Timed(NamedTuple):
    workload: Workload
    seconds: dict[str, float]

    def speed_up(self) -> float:
        return min(self.seconds[peer] for peer in PEERS) / self.seconds[OURS]

    def has_peers(self) -> bool:
        return PEERS[0] in self.seconds

    def share_of_copy(self) -> float:
        return self.seconds[PLAIN] / self.seconds[OURS]

    def line(self) -> str:
        times = [format_time(self.seconds[name]) if name in self.seconds else "" for name in (OURS, *PEERS)]
        speed_up = f"{self.speed_up():.3g}x" if self.has_peers() else ""
        share = f"{self.share_of_copy():.0%}" if PLAIN in self.seconds else ""
        return f"| {' | '.join([self.workload.name(), self.workload.size, *times, speed_up, share])} |"


def _at_least(what: str, figures: list[float], target: float, form: str) -> str:
    short = sum(figure < target for figure in figures)
    counts = f"{short} of {len(figures)} under {form.format(target)}, the worst {form.format(min(figures))}"
    return f"- {what}: {counts} ({verdict(not short)})"


def summary(rows: list[Timed]) -> Iterator[str]:
    operators = [row.speed_up() for row in rows if row.has_peers() and row.workload not in MODELS]
    if operators:
        mean = statistics.geometric_mean(operators)
        yield f"- Operators, geometric mean: {mean:.2f}x, target {MEAN_TARGET}x ({verdict(mean >= MEAN_TARGET)})"
        yield _at_least("Operators", operators, WORST_TARGET, "{:.3g}x")
    if shares := [row.share_of_copy() for row in rows if PLAIN in row.seconds]:
        yield _at_least("Memory-bound rows, against a copy", shares, BANDWIDTH_TARGET, "{:.0%}")
    if models := [row.speed_up() for row in rows if row.workload in MODELS]:
        yield _at_least("Whole models", models, MODEL_TARGET, "{:.3g}x")
