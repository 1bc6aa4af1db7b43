"""The record of operators that ran in PyTorch."""

from collections import Counter
from typing import NamedTuple


class Fallback(NamedTuple):
    """An operator of a compiled graph that ran in PyTorch, why, and how many times."""

    operator_name: str
    reason: str
    count: int  # type: ignore[assignment]  # as in host_fallbacks()


_counts: Counter[tuple[str, str]] = Counter()


def note_fallback(operator_name: str, reason: str) -> None:
    _counts[operator_name, reason] += 1


def refusal(operator_name: str, reason: str) -> RuntimeError:
    return RuntimeError(f"onefold: strict mode refuses to run {operator_name} in PyTorch: {reason}")


def fallbacks() -> list[Fallback]:
    """Those since the last reset, the most frequent first."""
    return [Fallback(*case, count) for case, count in _counts.most_common()]


def reset_fallbacks() -> None:
    """Empties the list that fallbacks() gives."""
    _counts.clear()
