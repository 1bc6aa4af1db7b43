"""What the sweep knows about one call of an operator."""

import enum
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ..cases import Array

Peer = Callable[..., Any] | str | None
"""A function of the case's arguments, or the name of the library's own, or None if the library has no fair form.

PyTorch's gets `dim` for the keyword `axis`."""
NAMESAKE = "the function that has the operator's name"


class Stand(enum.Enum):
    """Arguments that each library gets in its own form."""

    DTYPE = enum.auto()
    KEY = enum.auto()
    """A source of random numbers."""


@dataclass
class Case:
    operator: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any] = field(default_factory=dict)
    variant: str = ""
    numpy: Peer = NAMESAKE
    torch: Peer = NAMESAKE
    dtypes: tuple[str, ...] | None = None
    """By default, all that the operator takes."""
    compared: Callable[[list[Array]], list[Array]] | None = None
    """The part of the results that is the same in every library, if they are not."""
    tolerance: float = 0
    """Where the dtype's own is too tight, since rounding errors build up or the results are random."""
    writes: bool = False
    """It updates its operands, so each library gets copies, and the first is the result."""

    @property
    def name(self) -> str:
        return f"{self.operator} ({self.variant})" if self.variant else self.operator


def case(operator: str, *arguments: Any, **options: Any) -> Case:
    return Case(operator, arguments, **options)


def along(axes: tuple[int | None, ...], operator: str, *arguments: Any, **options: Any) -> Iterator[Case]:
    """A case for each value of the keyword `axis`. None leaves it out, which stands for all axes."""
    keywords, variant = options.pop("keywords", {}), options.pop("variant", "")
    for axis in axes:
        label = ", ".join(filter(None, [variant, "all axes" if axis is None else f"axis {axis}"]))
        yield Case(operator, arguments, keywords | ({} if axis is None else {"axis": axis}), label, **options)


EACH_AXIS = (0, 1)
EACH_AND_ALL = (0, 1, None)
