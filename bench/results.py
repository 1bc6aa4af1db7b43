"""What a section measures, and the JSON file in which it is kept."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from .measure import Row
from .rows import Workload


@dataclass
class Result:
    machine: str
    versions: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    markdown: str = ""
    notes: dict[str, list[str]] = field(default_factory=dict)
    """By reason, the rows of the sweep that are missing or wrong."""

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(dataclasses.asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        record = json.loads(path.read_text())
        rows = [Row(**{**row, "workload": Workload(*row["workload"])}) for row in record["rows"]]
        return cls(**{**record, "rows": rows})
