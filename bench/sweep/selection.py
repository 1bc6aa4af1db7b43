"""Which rows of the sweep a run is asked for, and the reasons for which one may be missing."""

import fnmatch
from dataclasses import dataclass, field

from onefold._registry import operators

from .operands import DTYPES, SIZES

PEERS = ("numpy", "eager")
NO_PEER = "Neither peer takes the dtype"
NO_CALL = "No call is stated in bench/sweep/cases"
DIFFERS = "THE RESULTS DIFFER FROM EVERY PEER'S"


def matches(pattern: str, operator: str) -> bool:
    """A pattern may name an operator, with or without its module, or its family. It may have wildcards."""
    names = operator, operator.rpartition(".")[2], operators()[operator].family
    return any(fnmatch.fnmatchcase(name, pattern) for name in names)


@dataclass
class Selection:
    only: list[str] | None = None
    dtypes: list[str] = field(default_factory=lambda: list(DTYPES))
    sizes: list[str] = field(default_factory=lambda: list(SIZES))
    peers: list[str] = field(default_factory=lambda: list(PEERS))
    rounds: int = 7

    def admits(self, operator: str) -> bool:
        return not self.only or any(matches(pattern, operator) for pattern in self.only)
