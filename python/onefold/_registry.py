"""The registry of <onefold/registry.h>, for the package's own code and its tools."""

import functools
import operator
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from ._core import support


class Parameter(NamedTuple):
    name: str
    type: str  # as registry::Type spells it: "tensor", "integer", "dims"
    is_optional: bool
    is_keyword_only: bool
    has_default: bool
    default: object


class Operator(NamedTuple):
    name: str  # "relu", "linalg.solve"
    family: str
    contract: str
    parameters: tuple[Parameter, ...]  # all but out
    result: str  # "tensor", "tensors" or "none"
    has_out: bool

    @property
    def function(self) -> Callable[..., Any]:
        function: Callable[..., Any] = operator.attrgetter(self.name)(sys.modules["onefold"])
        return function


def _parameter(name: str, type: str, is_optional: bool, is_keyword_only: bool, defaults: tuple[object]) -> Parameter:
    return Parameter(name, type, is_optional, is_keyword_only, bool(defaults), next(iter(defaults), None))


@functools.cache
def operators() -> dict[str, Operator]:
    """By name, family by family, in the order of their declarations."""
    return {
        name: Operator(name, family, contract, tuple(_parameter(*fields) for fields in parameters), result, has_out)
        for name, family, contract, parameters, result, has_out in support.describe_operators()
    }


def names_in(bound: ModuleType, *others: str) -> list[str]:
    """The __all__ of a module that takes the operators of a C++ namespace, so that a new one needs no mention."""
    return sorted([*(name for name in vars(bound) if not name.startswith("_")), *others])
