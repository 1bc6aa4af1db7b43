"""Times Onefold against its peers. Progress goes to stderr, and Markdown to stdout."""

import argparse
import os
import sys
from pathlib import Path

from . import report, sections
from .cases import INPUTS
from .measure import NETWORK_PEERS, PEERS
from .networks.rows import CASES
from .options import Options, parse_with_timing_options, thread_counts
from .plain import BUILD
from .results import Result
from .rows import EVERY_ROW
from .sections import SECTIONS, SUITES
from .sweep.selection import DIFFERS

RESULTS = BUILD / "bench" / "results"
PAGE = BUILD.parent / "docs" / "performance.md"
FIGURES = "\n## Figures\n"
ROWS_INTRODUCTION = """\
# Benchmark rows

`./dev bench --page` writes this page. [Performance]({}) has the summary, the machine and the method.
"""


def parse_arguments(cpus: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    sizes = list(dict.fromkeys(workload.size for workload in EVERY_ROW))
    add("--sections", nargs="*", choices=SECTIONS, help="default: all. Name none to report the results that are kept")
    cases = {"operators": list(INPUTS), **CASES}
    listed = ". ".join(f"{section.capitalize()}: {', '.join(names)}" for section, names in cases.items())
    add("--only", nargs="+", choices=[name for names in cases.values() for name in names], metavar="CASE", help=listed)
    add("--sizes", nargs="+", choices=sizes, metavar="SIZE", help=", ".join(sizes))
    add(
        "--results",
        type=Path,
        metavar="FOLDER",
        help="where each section's measurements are kept as JSON (default: build/bench/results, where a run with"
        " --only, --sizes, --threads or --peers keeps none)",
    )
    add(
        "--page",
        type=Path,
        nargs="?",
        const=PAGE,
        metavar="FILE",
        help="rewrite its Figures section from all kept results, and write the chart and the rows beside it"
        " (default: docs/performance.md)",
    )
    arguments = parse_with_timing_options(parser, cpus, [*PEERS, *NETWORK_PEERS], rounds=7)
    if arguments.results and not arguments.results.is_dir():
        parser.error(f"--results needs a folder that exists, got {arguments.results}")
    if arguments.page and not (arguments.page.is_file() and FIGURES in arguments.page.read_text()):
        parser.error(f"--page needs a file with the heading {FIGURES.strip()!r}, got {arguments.page}")
    if all(getattr(arguments, name) is None for name in ("only", "sizes", "threads", "peers")):
        arguments.results = arguments.results or RESULTS
    if not arguments.results and (arguments.page or arguments.sections == []):
        parser.error("--page and an empty --sections read kept results, so with a filter they need --results")
    if arguments.sections is None:
        arguments.sections = [*SUITES, "threads", *CASES] if arguments.only or arguments.sizes else SECTIONS
    return arguments


def kept_in(folder: Path) -> dict[str, Result]:
    results = {name: Result.load(path) for name in SECTIONS if (path := folder / f"{name}.json").exists()}
    if not results:
        raise RuntimeError(f"no results are kept in {folder}")
    return results


def rewrite(page: Path, results: dict[str, Result]) -> None:
    """Replaces the page's Figures section, and writes the chart and the page of rows beside it."""
    from . import chart  # matplotlib is needed for nothing else

    picture = page.with_suffix(".svg")
    if rows := report.compared_rows(results):
        chart.draw(rows, picture)
    before, _, rest = page.read_text().partition(FIGURES)
    _, next_heading, after = rest.partition("\n## ")
    figures = report.summary(results, picture.name if rows else None)
    page.write_text(f"{before}{FIGURES}\n{figures}\n{next_heading}{after}")
    page.with_stem(f"{page.stem}-rows").write_text(
        f"{ROWS_INTRODUCTION.format(page.name)}\n{report.details(results)}\n"
    )


def main() -> None:
    cpus = sorted(os.sched_getaffinity(0))
    arguments = parse_arguments(len(cpus))
    threads = thread_counts(arguments.threads, len(cpus))
    peers = [*PEERS, *NETWORK_PEERS] if arguments.peers is None else arguments.peers
    options = Options(cpus, threads, peers, arguments.rounds, arguments.only, arguments.sizes)
    results = {}
    for section in arguments.sections:
        print(f"== {section}", file=sys.stderr)
        result = sections.run(section, options)
        if not (result.rows or result.figures or result.markdown):
            continue
        report.warn_of_cold_heaps(result.rows)
        results[section] = result
        if arguments.results:
            arguments.results.mkdir(parents=True, exist_ok=True)
            result.save(arguments.results / f"{section}.json")
    if arguments.sections and not results:
        raise RuntimeError("these sections have no row that can run here and passes --only and --sizes")
    shown = results or kept_in(arguments.results)
    print(report.summary(shown), report.details(shown), sep="\n\n")
    if arguments.page:
        rewrite(arguments.page, kept_in(arguments.results))
    if wrong := [label for result in results.values() for label in result.notes.get(DIFFERS, ())]:
        raise RuntimeError(f"the results differ from every peer's in {'; '.join(wrong)}")


if __name__ == "__main__":
    try:
        main()
    except (FileNotFoundError, ModuleNotFoundError) as error:
        sys.exit(f"bench: {error}. `./dev bench` builds and installs what is needed.")
    except (MemoryError, RuntimeError) as error:
        sys.exit(f"\nbench: {error}")
