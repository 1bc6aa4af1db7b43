"""What inspect.signature gives for the functions and methods that are written in C++."""

import inspect
import re
import sys
import typing


class _Annotation(str):
    """An annotation that is not evaluated, so that TensorLike keeps its name. It prints without quotes."""

    def __repr__(self) -> str:
        return re.sub(r"\b(onefold\._\w+|collections\.abc)\.", "", str(self))


def _shown(annotation: object) -> object:
    return _Annotation(annotation) if isinstance(annotation, str) else annotation


def signature_from(line: str, defaults: object = None) -> inspect.Signature:
    """From a def line, which may name onefold and defaults."""
    names = {"onefold": sys.modules["onefold"], "defaults": defaults}
    made: dict[str, typing.Any] = {}
    exec(f"from __future__ import annotations\n{line}: ...", names, made)
    signature = inspect.signature(made.popitem()[1])
    return signature.replace(
        parameters=[each.replace(annotation=_shown(each.annotation)) for each in signature.parameters.values()],
        return_annotation=_shown(signature.return_annotation),
    )


def signature_of(function: typing.Any) -> inspect.Signature | None:
    """From the def line that nanobind renders, in which \\N stands for default N. Overloads have no one signature."""
    if len(function.__nb_signature__) != 1:
        return None
    ((line, _, defaults),) = function.__nb_signature__
    line = re.sub(r"\\(=?)(\d+)", lambda mark: defaults[int(mark[2])] if mark[1] else f"defaults[{mark[2]}]", line)
    signature = signature_from(line, defaults)
    is_bound = hasattr(function, "__self__")
    return signature.replace(parameters=list(signature.parameters.values())[is_bound:])
