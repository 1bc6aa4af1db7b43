"""What inspect.signature gives for the functions and methods that are written in C++."""

import collections.abc
import importlib
import inspect
import os
import re
import sys
import typing


def signature_of(function: typing.Any) -> inspect.Signature | None:
    """From the def line that nanobind renders, in which \\N stands for default N. Overloads have no one signature."""
    if len(function.__nb_signature__) != 1:
        return None
    ((line, _, defaults),) = function.__nb_signature__
    line = re.sub(r"\\(=?)(\d+)", lambda mark: defaults[int(mark[2])] if mark[1] else f"defaults[{mark[2]}]", line)
    for module in re.findall(r"onefold\._\w+", line):
        importlib.import_module(module)
    names = {"collections": collections, "os": os, "typing": typing, "onefold": sys.modules["onefold"]}
    made: dict[str, typing.Any] = {}
    exec(f"{line}: ...", {**names, "defaults": defaults}, made)
    signature = inspect.signature(*made.values())
    is_bound = hasattr(function, "__self__")
    return signature.replace(parameters=list(signature.parameters.values())[is_bound:])
