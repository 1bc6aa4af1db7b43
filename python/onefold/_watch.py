"""Finds the Python state that a traced function can reach, so that a change to it causes a new trace."""

import dis
import functools
import os
import sys
import sysconfig
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import NamedTuple

from ._core import DType, Tensor
from ._core.tracing import Place, holds
from ._transforms import Compiled

_ABSENT = NotImplemented
_ATOMS = frozenset({type(None), type(_ABSENT), bool, int, float, str, bytes, Tensor, DType})
_COLLECTIONS = (list, dict, set, deque, tuple, frozenset)
_IMPLICIT_METHODS = frozenset({"__call__", "__getattr__", "__getitem__", "__init__", "__iter__", "__len__"})
_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))


class Fact(NamedTuple):
    place: Place
    holder: object
    key: str | None
    value: object
    name: str  # what the code calls it, or the collection that it is in


def contents(collection: Collection[object]) -> tuple[object, ...]:
    return tuple(chain.from_iterable(collection.items()) if isinstance(collection, dict) else collection)


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)


def _names_read(code: CodeType) -> set[str]:
    """The names that the code loads, other than to count (`n += 1`) or to log (`calls.append(x)`)."""
    steps = list(dis.get_instructions(code))
    starts = [step.positions and (step.positions.lineno, step.positions.col_offset) for step in steps]
    only_written = {
        starts[i]
        for i, step in enumerate(steps)
        if (step.argrepr == "+=" and isinstance(steps[i - 1].argval, int)) or step.argval == "append"
    }
    return {
        step.argval
        for step, start in zip(steps, starts, strict=True)
        if isinstance(step.argval, str) and step.opname.startswith("LOAD") and start not in only_written
        if step.opname != "LOAD_CLOSURE"
    }


class Watch:
    """The facts that hold before a trace, of everything that the roots reach. The first root is the function."""

    def __init__(self, roots: list[object]) -> None:
        self._facts: list[Fact] = []
        self._code: list[CodeType] = []
        self._attribute_names = set(_IMPLICIT_METHODS)
        self._strings: set[str] = set()
        self._own_package: str | None = None
        self._seen: dict[tuple[int, str], object] = {}
        self._pending = deque((root, "") for root in roots)
        self._owners: list[tuple[object, set[str]]] = []

        # An attribute matters once any code names it, and its value may be more code.
        while self._pending:
            while self._pending:
                self._visit(*self._pending.popleft())
            for owner, done in self._owners:
                for name in sorted(self._attribute_names - done):
                    self._visit_attribute(owner, name)
                done |= self._attribute_names

    def _note(self, place: Place, holder: object, key: str, value: object, name: str) -> None:
        self._facts.append(Fact(place, holder, key, value, name))
        self._pending.append((value, name))

    def _is_library(self, module_name: object) -> bool:
        package = str(module_name).partition(".")[0]
        if package == "onefold" or package in sys.builtin_module_names:
            return True
        file = getattr(sys.modules.get(str(module_name)), "__file__", None) or ""
        return package != self._own_package and file.startswith(_LIBRARY_FOLDERS)

    def _visit(self, value: object, name: str) -> None:
        # A collection may be written under one name and read under another.
        identity = (id(value), name if isinstance(value, _COLLECTIONS) else "")
        if type(value) in _ATOMS or identity in self._seen:
            return
        self._seen[identity] = value
        parts: Collection[object] = ()
        if isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, Compiled):
            parts = value._parts
        elif isinstance(value, MethodType):
            parts = (value.__func__, value.__self__)
        elif isinstance(value, functools.partial):
            parts = (value.func, value.args, value.keywords)
        elif isinstance(value, staticmethod | classmethod):
            parts = (value.__func__,)
        elif isinstance(value, property):
            parts = (value.fget,)
        elif isinstance(value, type | ModuleType):
            if not self._is_library(value.__module__ if isinstance(value, type) else value.__name__):
                self._owners.append((value, set()))
            parts = value.__bases__ if isinstance(value, type) else ()
        else:
            if isinstance(value, _COLLECTIONS):
                parts = contents(value)
                if not isinstance(value, tuple | frozenset):
                    self._facts.append(Fact(Place.contents, value, None, parts, name))
            if type(value).__module__ != "builtins":
                self._owners.append((value, set()))
                parts = (*parts, type(value))
        self._pending.extend((part, name) for part in parts if type(part) not in _ATOMS)

    def _visit_function(self, function: FunctionType) -> None:
        module_name = str(function.__globals__.get("__name__"))
        package = module_name.partition(".")[0]
        if self._own_package is None and package != "onefold" and package not in sys.stdlib_module_names:
            self._own_package = package

        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            value: object = _ABSENT
            with suppress(ValueError):  # not yet assigned
                value = cell.cell_contents
            if package == "onefold":  # these cells are never rebound
                self._pending.append((value, name))
            else:
                self._note(Place.attribute, cell, "cell_contents", value, name)
        if self._is_library(module_name):
            return
        for defaults in ("__defaults__", "__kwdefaults__"):
            if value := getattr(function, defaults):
                self._note(Place.attribute, function, defaults, value, "")

        code = list(_nested_code(function.__code__))
        names = {name for part in code for name in part.co_names}
        strings = {text for part in code for text in part.co_consts if isinstance(text, str) and text.isidentifier()}
        self._code += code
        self._strings |= strings
        self._attribute_names |= names | strings
        for name in sorted(names & function.__globals__.keys()):
            self._note(Place.item, function.__globals__, name, function.__globals__[name], name)

    def _visit_attribute(self, owner: object, name: str) -> None:
        own: Mapping[str, object] | None = None
        with suppress(AttributeError):
            own = vars(owner) if isinstance(owner, type) else object.__getattribute__(owner, "__dict__")
        inherited = next((vars(base)[name] for base in type(owner).__mro__ if name in vars(base)), _ABSENT)
        if isinstance(inherited, MemberDescriptorType) and not name.startswith("__"):
            self._note(Place.attribute, owner, name, getattr(owner, name, _ABSENT), name)
        elif own is not None and name in own:
            self._note(Place.item, own, name, own[name], name)
        elif isinstance(own, dict) and (name in self._strings or inherited is not _ABSENT) and name[:2] != "__":
            self._note(Place.item, own, name, _ABSENT, name)  # set later, it would hide a default

    def settled_facts(self) -> list[Fact] | None:
        """After the trace, what must stay true for it to serve again. None if it changed state that it reads."""
        changed = {fact.name for fact in self._facts if not holds(fact)}
        if not changed:
            return self._facts
        if "" in changed or any(changed & _names_read(code) for code in self._code):
            return None
        return [fact for fact in self._facts if holds(fact)]
