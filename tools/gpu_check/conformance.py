"""onefold-conform, cut into jobs with the most telling first. Compiling is most of their time."""

import json
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .jobs import CORES, Job

TELLING_CASES = ["contiguous", "transposed", "large", "long_rows", "special", "refused", "gradient"]
TELLING_DTYPES = ["float32", "bfloat16", "int64", "float64", "complex64", "float16", "bool", "uint8"]


class Conformance:
    def __init__(self, program: Path, device: str, operators: str, folder: Path) -> None:
        self._program, self._device, self._folder = program, device, folder
        listing = self._ask("--list", *(["--operator", operators] if operators else []))
        pairs = [line.split() for line in listing.splitlines()]
        self._entries, dtypes, cases = (
            [name for kind, name in pairs if kind == wanted] for wanted in ("operator", "dtype", "case")
        )
        dtypes = TELLING_DTYPES + [dtype for dtype in dtypes if dtype not in TELLING_DTYPES]
        other_cases = [case for case in cases if case not in TELLING_CASES]
        self.first = list(self._jobs("first", dtypes[:2], TELLING_CASES, is_essential=True))
        self.rest = [
            *self._jobs("dtypes", dtypes[2:], TELLING_CASES),
            *self._jobs("cases-float32", dtypes[:1], other_cases),
            *self._jobs("cases-common", dtypes[1:5], other_cases, shards=2 * CORES),
            *self._jobs("cases-rare", dtypes[5:], other_cases, shards=2 * CORES),
        ]

    def _ask(self, *arguments: str) -> str:
        return subprocess.run([self._program, *arguments], capture_output=True, text=True, check=True).stdout

    def open_device(self) -> None:
        """Raises if it cannot be used, so that the reason is given once and not by every job."""
        self._ask(self._device, "--operator", "add", "--dtype", "float32", "--case", "empty")

    def _jobs(
        self, name: str, dtypes: list[str], cases: list[str], shards: int = CORES, is_essential: bool = False
    ) -> Iterator[Job]:
        for shard in range(min(shards, len(self._entries))):
            job = f"conformance-{name}-{shard}"
            filters = {"--operator": self._entries[shard::shards], "--dtype": dtypes, "--case": cases}
            options = [word for option, names in filters.items() for word in (option, ",".join(names))]
            command: list[str | Path] = [self._program, self._device, *options, "--json", self._folder / f"{job}.json"]
            yield Job(job, command, is_essential=is_essential, excuse="nothing was checked")

    def _reports(self, *names: str) -> list[dict[str, Any]]:
        """Of the jobs that ended."""
        paths = (path for name in names for path in self._folder.glob(f"conformance-{name}-*.json"))
        return [json.loads(text) for path in paths if (text := path.read_text(encoding="utf-8"))]

    def summary(self) -> Iterator[str]:
        total = sum((Counter(report["total"]) for report in self._reports("first", "dtypes", "cases")), Counter[str]())
        yield f"Conformance: {total['wrong']} of {total.total()} checks were wrong."
        # The other cases include empty matrices, whose factorisations need no library.
        checked = {name for report in self._reports("first", "dtypes") for name in report["operators"]}
        if unchecked := sorted({entry.partition(":")[0] for entry in self._entries} - checked):
            yield f"Skipped, for want of time or, in factorisations, of OpenBLAS: {', '.join(unchecked)}."
