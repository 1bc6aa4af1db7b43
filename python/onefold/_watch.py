"""Finds the Python state that a traced function can reach, so that a change to it causes a new trace."""

import dis
import functools
import io
import os
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any, NamedTuple, cast

from ._core import DType, Tensor
from ._core.tracing import Place, holds
from ._transforms import Compiled

_ABSENT = NotImplemented
_ATOMS = frozenset({type(None), type(_ABSENT), bool, int, float, complex, str, bytes, Tensor, DType})
_COLLECTIONS = (list, dict, set, deque, tuple, frozenset)
_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))


class Fact(NamedTuple):
    place: Place
    holder: object
    key: str | None
    value: object
    name: str  # what the code calls it, or the collection that it is in


def contents(collection: Collection[object]) -> tuple[object, ...]:
    return tuple(chain.from_iterable(collection.items()) if isinstance(collection, dict) else collection)


def interchangeable(a: object, b: object, depth: int = 20) -> bool:
    """Whether the two hold the same throughout. Equality is not enough: 2 == 2.0, and __eq__ may skip a field."""
    if a is b:
        return True
    kind = cast(Any, type(a))
    if type(a) is not type(b) or kind.__hash__ is None or kind.__eq__ is object.__eq__ or depth == 0:
        return False
    if kind in (int, str, bytes, MethodType, BuiltinMethodType):
        return a == b
    if kind in (float, complex, range):
        return repr(a) == repr(b)
    if not isinstance(a, tuple | frozenset) and kind.__new__ is not object.__new__:
        return False  # it may have state that is not in its attributes
    left, right = _all_parts(a), _all_parts(b)
    return len(left) == len(right) and all(interchangeable(x, y, depth - 1) for x, y in zip(left, right, strict=True))


def _all_parts(value: object) -> list[object]:
    state: Any = object.__getstate__(value)  # its dict, or that and its slots
    attributes = [part for table in (state if isinstance(state, tuple) else (state,)) for part in contents(table or {})]
    return [len(attributes), *attributes, *(value if isinstance(value, tuple | frozenset) else ())]


def _own_attributes(owner: object) -> Mapping[str, object] | None:
    with suppress(AttributeError):
        return vars(owner) if isinstance(owner, type) else object.__getattribute__(owner, "__dict__")
    return None


def _implicit_methods(owner: object) -> set[str]:
    """The methods that Python may call with no code naming them."""
    return {
        name
        for name, value in (_own_attributes(owner) or {}).items()
        if isinstance(name, str) and name[:2] == name[-2:] == "__"
        if callable(value) or isinstance(value, classmethod | property | functools.partialmethod)
    }


def _is_opaque_iterator(value: object) -> bool:
    """Whether it can advance with no change that a fact would show. A file is left out, since it is often a log."""
    advance = getattr(type(value), "__next__", None)
    return not (advance is None or isinstance(advance, FunctionType) or isinstance(value, io.IOBase))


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


def _listed(names: set[str]) -> str:
    return ", ".join(repr(name) if name else "an argument or default" for name in sorted(names))


class Watch:
    """The facts that hold before a trace, of everything that the roots reach. The first root is the function."""

    def __init__(self, roots: list[object]) -> None:
        self._facts: list[Fact] = []
        self._code: list[CodeType] = []
        self._attribute_names: set[str] = set()
        self._iterator_names: set[str] = set()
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
                names = (self._attribute_names | _implicit_methods(owner)) - done
                for name in sorted(names):
                    self._visit_attribute(owner, name)
                done |= names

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
        if _is_opaque_iterator(value):
            self._iterator_names.add(name)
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
        elif isinstance(value, BuiltinMethodType | MethodWrapperType):
            parts = (value.__self__,)
        elif isinstance(value, functools.partial | functools.partialmethod):
            parts = (value.func, value.args, value.keywords)
        elif isinstance(value, staticmethod | classmethod):
            parts = (value.__func__,)
        elif isinstance(value, property):
            parts = (value.fget,)
        elif isinstance(value, type | ModuleType):
            if not self._is_library(value.__module__ if isinstance(value, type) else value.__name__):
                self._owners.append((value, set()))
            parts = (*value.__bases__, type(value)) if isinstance(value, type) else ()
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
        steps = chain.from_iterable(map(dis.get_instructions, code))
        global_names = {step.argval for step in steps if step.opname.endswith(("_GLOBAL", "_NAME"))}
        for name in sorted(global_names & function.__globals__.keys()):
            self._note(Place.item, function.__globals__, name, function.__globals__[name], name)

    def _visit_attribute(self, owner: object, name: str) -> None:
        own = _own_attributes(owner)
        inherited = next((vars(base)[name] for base in type(owner).__mro__ if name in vars(base)), _ABSENT)
        if isinstance(inherited, MemberDescriptorType) and not name.startswith("__"):
            self._note(Place.attribute, owner, name, getattr(owner, name, _ABSENT), name)
        elif own is not None and name in own:
            self._note(Place.item, own, name, own[name], name)
        elif isinstance(own, dict) and (name in self._strings or inherited is not _ABSENT) and name[:2] != "__":
            self._note(Place.item, own, name, _ABSENT, name)  # set later, it would hide a default

    def _those_read(self, names: set[str]) -> set[str]:
        return names & {""}.union(*map(_names_read, self._code)) if names else names

    def _changed_and_read(self) -> set[str]:
        return self._those_read(self._iterator_names | {fact.name for fact in self._facts if not holds(fact)})

    def settled_facts(self) -> list[Fact] | None:
        """After the trace, what must stay true for it to serve again. None if it changed state that it reads."""
        return None if self._changed_and_read() else [fact for fact in self._facts if holds(fact)]

    def allows_retry(self, error: BaseException) -> bool:
        """Whether a trace that raised would start from the same state again. If not, the error is told why."""
        if changed := self._changed_and_read():
            error.add_note(
                "The function got its float arguments as 0-D tensors. It cannot be traced again with their values, "
                f"because it reads {_listed(changed)}, which it may already have changed. Use operators on the "
                "floats, or change that state outside the function."
            )
        return not changed

    def pinned(self, rule: Callable[..., object], label: str) -> Callable[..., object]:
        """The rule, which runs only while the state that it reads is as it is now."""

        def checked(*args: object) -> object:
            if changed := self._those_read({fact.name for fact in self._facts if not holds(fact)}):
                raise RuntimeError(
                    f"{label}: its rule reads {_listed(changed)}, which changed between the call and its gradient; "
                    "pass the value as an argument"
                )
            return rule(*args)

        return checked
