"""Draws the speed-up of every row."""

import statistics
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from . import targets
from .measure import Row

STYLES = (("o", "#0072b2"), ("D", "#e69f00"), ("s", "#009e73"))
# Text stays text, and equal measurements give equal files.
SVG = {"svg.fonttype": "none", "svg.hashsalt": "onefold", "font.size": 8}


def draw(rows: Sequence[Row], path: Path) -> None:
    """A line for each case, with a mark for each of its sizes and numbers of threads. The best case is at the top."""
    by_name: dict[str, list[float]] = {}
    for row in rows:
        by_name.setdefault(row.workload.name(), []).append(row.ratio())
    names = sorted(by_name, key=lambda name: statistics.geometric_mean(by_name[name]))
    mean = statistics.geometric_mean(row.ratio() for row in rows)
    with matplotlib.rc_context(SVG):
        figure = Figure(figsize=(8, 1.2 + 0.16 * len(names)), layout="constrained")
        axes = figure.subplots()
        axes.axvline(1, color="black", linewidth=0.8)
        axes.axvline(targets.MEAN, color="grey", linewidth=0.8, linestyle="--", label="Target for the mean")
        for index, threads in enumerate(sorted({row.threads for row in rows})):
            points = [(row.ratio(), names.index(row.workload.name())) for row in rows if row.threads == threads]
            marker, colour = STYLES[index % len(STYLES)]
            label = f"{threads} thread{'s' * (threads > 1)}"
            axes.scatter(*zip(*points, strict=True), s=16, marker=marker, color=colour, alpha=0.8, label=label)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.set_yticks(range(len(names)), names)
        axes.set_ylim(-1, len(names))
        axes.set_axisbelow(True)
        axes.grid(color="#e5e5e5", linewidth=0.5)
        axes.set_xlabel("Onefold's speed-up over the fastest peer, with a mark for each size")
        axes.set_title(f"Geometric mean of {len(rows)} rows: {mean:.2f}x")
        axes.legend(loc="lower right")
        figure.savefig(path, metadata={"Date": None})
