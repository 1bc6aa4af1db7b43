"""Times Onefold against its peers. Progress goes to stderr, and Markdown to stdout."""

import argparse
import os
import sys
from pathlib import Path

from . import report, sections
from .cases import INPUTS
from .measure import PEERS
from .plain import BUILD
from .rows import EVERY_ROW
from .sections import SECTIONS, SUITES, Options, Result

RESULTS = BUILD / "bench" / "results"
PAGE = BUILD.parent / "docs" / "performance.md"
FIGURES = "\n## Figures\n"


def parse_arguments(cpus: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    sizes = list(dict.fromkeys(workload.size for workload in EVERY_ROW))
    add("--sections", nargs="*", choices=SECTIONS, help="default: all. Name none to report the results that are kept")
    add("--only", nargs="+", choices=INPUTS, metavar="CASE", help=", ".join(INPUTS))
    add("--sizes", nargs="+", choices=sizes, metavar="SIZE", help=", ".join(sizes))
    add("--threads", nargs="+", type=int, help="default: one, and all")
    add("--peers", nargs="*", choices=PEERS, help="name none to time Onefold alone")
    add("--rounds", type=int, default=7, help="turns for each library in each row (default: 7)")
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
        help="rewrite its Figures section from all kept results, and draw the chart beside it"
        " (default: docs/performance.md)",
    )
    arguments = parser.parse_args()
    if not all(1 <= threads <= cpus for threads in arguments.threads or ()):
        parser.error(f"--threads must lie between 1 and the {cpus} CPUs available, got {arguments.threads}")
    if arguments.rounds < 1:
        parser.error(f"--rounds must be at least 1, got {arguments.rounds}")
    if arguments.results and not arguments.results.is_dir():
        parser.error(f"--results needs a folder that exists, got {arguments.results}")
    if arguments.page and not (arguments.page.is_file() and FIGURES in arguments.page.read_text()):
        parser.error(f"--page needs a file with the heading {FIGURES.strip()!r}, got {arguments.page}")
    if all(getattr(arguments, name) is None for name in ("only", "sizes", "threads", "peers")):
        arguments.results = arguments.results or RESULTS
    if not arguments.results and (arguments.page or arguments.sections == []):
        parser.error("--page and an empty --sections read kept results, so with a filter they need --results")
    if arguments.sections is None:
        arguments.sections = [*SUITES, "threads"] if arguments.only or arguments.sizes else SECTIONS
    return arguments


def kept_in(folder: Path) -> dict[str, Result]:
    results = {name: Result.load(path) for name in SECTIONS if (path := folder / f"{name}.json").exists()}
    if not results:
        raise RuntimeError(f"no results are kept in {folder}")
    return results


def rewrite(page: Path, results: dict[str, Result]) -> None:
    """The figures are the page's last section."""
    from . import chart  # matplotlib is needed for nothing else

    picture = page.with_suffix(".svg")
    if rows := report.compared_rows(results):
        chart.draw(rows, picture)
    figures = report.markdown(results, picture.name if rows else None)
    page.write_text(f"{page.read_text().partition(FIGURES)[0]}{FIGURES}\n{figures}\n")


def main() -> None:
    cpus = sorted(os.sched_getaffinity(0))
    arguments = parse_arguments(len(cpus))
    threads = sorted(set(arguments.threads or (1, len(cpus))))
    peers = PEERS if arguments.peers is None else arguments.peers
    options = Options(cpus, threads, peers, arguments.rounds, arguments.only, arguments.sizes)
    results = {}
    for section in arguments.sections:
        print(f"== {section}", file=sys.stderr)
        result = sections.run(section, options)
        if not (result.rows or result.figures or result.markdown):
            continue
        results[section] = result
        if arguments.results:
            arguments.results.mkdir(parents=True, exist_ok=True)
            result.save(arguments.results / f"{section}.json")
    if arguments.sections and not results:
        raise RuntimeError("these sections have no row that can run here and passes --only and --sizes")
    print(report.markdown(results or kept_in(arguments.results)))
    if arguments.page:
        rewrite(arguments.page, kept_in(arguments.results))


if __name__ == "__main__":
    try:
        main()
    except (FileNotFoundError, ModuleNotFoundError) as error:
        sys.exit(f"bench: {error}. `./dev bench` builds and installs what is needed.")
    except RuntimeError as error:
        sys.exit(f"\nbench: {error}")
