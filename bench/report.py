"""The measurements as Markdown."""

from collections.abc import Iterable, Iterator, Sequence

from . import targets
from .measure import OURS, PLAIN, Row, format_time
from .sections import GRAPH_STEPS, GRAPHS, Result
from .threads import ALONE

TITLES = {
    OURS: "Onefold",
    "eager": "PyTorch eager",
    "inductor": "Inductor",
    "jax": "jax.jit",
    "paddle": "Paddle",
    "onnxruntime": "ONNX Runtime",
    PLAIN: "the plain loop",
    ALONE: "Onefold on one thread",
}
HEADINGS = {
    "basic": "Basic operators",
    "varied": "Other dtypes, shapes and layouts",
    "fused": "Fused functions",
    "avx2": "The AVX2 path, against peers held to AVX2",
    "portable": "The portable path",
}
HEADLINE_SECTIONS = ("basic", "varied", "fused")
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


def _with_notes(table: str, notes: Iterable[str]) -> str:
    return "\n\n".join(filter(None, [table, "\n".join(notes)]))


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


def _naming(row: Row) -> list[str]:
    return [row.workload.name(), row.workload.size, str(row.threads)]


def throughput(rows: Sequence[Row]) -> str:
    libraries = [name for name in TITLES if name != PLAIN and any(name in row.turns for row in rows)]
    header = ["Case", "Size", "Threads", *(TITLES[name] for name in libraries), "Speed-up"]
    body = [
        [
            *_naming(row),
            *(format_time(row.seconds(name)) if name in row.turns else "" for name in libraries),
            f"{row.ratio():.2f}x" if row.peers() else "",
        ]
        for row in rows
    ]
    notes = list(_doubts(rows))
    if unchecked := sum(not row.peers() for row in rows):
        notes.append(f"- With no peer, the results of {unchecked} of the rows were not checked")
    return _with_notes(_table(header, body), notes)


def _losses(rows: Sequence[Row]) -> str:
    body = [
        [*_naming(row), TITLES[row.fastest_peer()], f"{row.ratio():.2f}x"]
        for row in sorted(rows, key=Row.ratio)
        if row.ratio() < 1
    ]
    return _table(["Case", "Size", "Threads", "Fastest peer", "Speed-up"], body) if body else "None."


def _bandwidth(rows: Sequence[Row]) -> str:
    body = [
        [
            *_naming(row),
            *(f"{row.traffic / row.seconds(name) / 1e9:.1f} GB/s" for name in (OURS, PLAIN)),
            f"{targets.share(row):.0%}",
            targets.verdict(targets.share(row) >= targets.SHARE),
        ]
        for row in rows
    ]
    return _table(["Case", "Size", "Threads", "Onefold", "Plain loop", "Share", f"Target {targets.SHARE:.0%}"], body)


def _scaling(rows: Sequence[Row]) -> str:
    gains = targets.gains(rows)
    body = [[label, f"{gain:.2f}x", targets.verdict(gain >= targets.TWO_THREADS)] for label, gain in gains.items()]
    table = _table(["Row", "Gain", f"Target {targets.TWO_THREADS}x"], body)
    return _with_notes(table, _doubts(rows))


def _growth(figures: dict[str, float]) -> str:
    header = ["Graph", *(f"{kind}, {steps} steps" for kind in ("Time", "Memory") for steps in GRAPH_STEPS)]
    body = [
        [
            graph,
            *(format_time(figures[f"{graph} {steps} seconds"]) for steps in GRAPH_STEPS),
            *(f"{figures[f'{graph} {steps} bytes'] / 1e6:.1f} MB" for steps in GRAPH_STEPS),
        ]
        for graph in GRAPHS
    ]
    return _table(header, body)


def _backend(result: Result) -> str:
    peers = [peer for peer in targets.BACKEND_MEANS if peer in result.rows[0].turns]
    header = ["Model", "Input", "Threads", "Onefold", *(cell for peer in peers for cell in (TITLES[peer], "Speed-up"))]
    header += ["First call", "Inductor's first call"][: len(peers)]
    body = []
    for row in result.rows:
        ours = row.seconds(OURS)
        against = [
            cell for peer in peers for cell in (format_time(row.seconds(peer)), f"{row.seconds(peer) / ours:.2f}x")
        ]
        first = [f"{seconds:.1f} s" for seconds in targets.first_calls(result, row)]
        body.append([*_naming(row), format_time(ours), *against, *first])
    return _with_notes(_table(header, body), _doubts(result.rows))


def _headline_rows(results: dict[str, Result]) -> list[Row]:
    return [row for name in HEADLINE_SECTIONS if name in results for row in results[name].rows]


def compared_rows(results: dict[str, Result]) -> list[Row]:
    return [row for row in _headline_rows(results) if row.peers()]


def _setting(results: dict[str, Result]) -> Iterator[str]:
    """One line for each machine, and one for each set of versions, so that results of unlike runs show as such."""
    for describe in (lambda result: result.machine, lambda result: ", ".join(result.versions)):
        groups: dict[str, list[str]] = {}
        for name, result in results.items():
            groups.setdefault(describe(result), []).append(name)
        groups.pop("", None)
        yield from (f"- {text}" + f": {', '.join(names)}" * (len(groups) > 1) for text, names in groups.items())


def markdown(results: dict[str, Result], chart: str | None = None) -> str:
    rows, compared = _headline_rows(results), compared_rows(results)
    parts = {
        "Rows that Onefold loses": compared and _losses(compared),
        **{heading: throughput(results[name].rows) for name, heading in HEADINGS.items() if name in results},
        "Memory-bound rows": (bound := [row for row in rows if row.traffic]) and _bandwidth(bound),
        "Two threads on compute-bound rows": "threads" in results and _scaling(results["threads"].rows),
        "Growth of compile time and memory": "growth" in results and _growth(results["growth"].figures),
        "Whole models": "models" in results and results["models"].markdown.strip(),
        "Under torch.compile": "pytorch" in results and _backend(results["pytorch"]),
    }
    blocks = ["\n".join(_setting(results))]
    if figures := list(targets.figures(rows, results)):
        body = [[figure.name, figure.measured, figure.target, targets.verdict(figure.met)] for figure in figures]
        blocks.append(_table(["Figure", "Measured", "Target", "Verdict"], body))
    if chart:
        blocks.append(f"![The speed-up of each row over its fastest peer]({chart})")
    return "\n\n".join([*blocks, *(f"### {heading}\n\n{text}" for heading, text in parts.items() if text)])
