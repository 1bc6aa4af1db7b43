"""Notices what a function does, while it is traced, that its graph would not repeat."""

import gc
import sys
import warnings
from collections.abc import Callable
from itertools import chain
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from ._arrays import is_shared_by_operators, without_values
from ._bytecode import is_name_spelled_out, names_read, operand_partners, type_questions
from ._core import Tensor, support
from ._core.tracing import Attention, Place, TraceError, holds, observed_call
from ._packages import OUTPUT_METHODS, is_pure, outside_name, package_of
from ._watch import Fact, Watch

# Nothing that these do comes back to the function as a value.
_IGNORED_PACKAGES = {"importlib", "frozen_importlib", "logging", "warnings", "traceback", "tqdm", "pdb", "bdb"}
_IGNORED_METHODS = {"__dlpack__", "__dlpack_device__"}
_STAND_IN_ERRORS = (TypeError, ValueError, AttributeError, IndexError, BufferError)
_MANY_BYTES = 1 << 20


def _has_stand_in(value: object, depth: int) -> bool:
    """Whether it is a traced float, or leads to one."""
    if type(value) is Tensor:
        return support.is_number(value)
    if depth == 0 or isinstance(value, type | ModuleType):
        return False
    parts = value.__closure__ or () if isinstance(value, FunctionType) else gc.get_referents(value)
    return any(_has_stand_in(part, depth - 1) for part in parts)


def _threshold(logger: Any) -> int:
    return -1 if logger.disabled else int(max(logger.getEffectiveLevel(), logger.manager.disable + 1))


def _subject(fact: Fact) -> object:
    return fact.place, id(fact.holder), id(fact.key)


def _warn(message: str) -> None:
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and package_of(frame.f_globals.get("__name__")) == "onefold":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)


def warn_of_retracing(label: str, cause: str | None, has_state_changed: bool) -> None:
    if cause is None:
        cause = (
            "what it captures changes between calls"
            if has_state_changed
            else "each call brings a new shape, int or object, or a new float whose value it needs"
        )
    _warn(f"{label} is traced again on every call, which is slow, because {cause}. Pass what varies as a tensor.")


def warn_of_comparing(label: str, facts: list[Fact]) -> bool:
    """Returns whether there was cause to."""
    values: list[Any] = [
        fact.value
        for fact in facts
        if fact.place == Place.memory or (fact.place == Place.result and type(fact.value) is bytes)
    ]
    if (size := sum(map(len, values))) > _MANY_BYTES:
        _warn(
            f"{label} compares {size / 2**20:.0f} MiB of captured arrays on every call, since another library may "
            "compute from them. Pass them as arguments, or capture onefold.asarray(array), which shares the memory."
        )
    return size > _MANY_BYTES


class Observer:
    """Runs one trace. `python/src/observer.cpp` calls enter, advance, call_native and meet."""

    def __init__(self, label: str, roots: list[object], has_floats: bool, is_kept: bool) -> None:
        self._label = label
        self._watch = Watch(roots)
        self._has_floats = has_floats
        self._ran: set[CodeType] = set()
        self._computed_from = {""}  # the names whose arrays more than operators may have read
        self._partners: dict[CodeType, list[tuple[str, str]]] = {}  # each name is safe while its variable is a tensor
        self._inherited: dict[int, list[Fact]] = {}
        self._is_kept = is_kept
        self._outside: str | None = None  # why the trace cannot serve another call
        self._departure: BaseException | None = None  # where it may have left the path of a plain call
        self._is_hooked = False
        self._is_repeatable = True
        self._has_computed_name = False

    def run(self, fn: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        try:
            result = observed_call(self, lambda: fn(*args, **kwargs))
            if not self._is_hooked:
                self._outside = "it runs at a debugger's prompt"
            if self._departure is not None or (self._has_floats and not self._is_hooked):
                raise TraceError(
                    f"{self._label}: the function caught an error that only a trace raises, or asked for the type of a "
                    "traced float, so it may have taken another branch than a plain call. Do that outside the function."
                ) from self._departure
        finally:
            self._departure = None  # its traceback holds the frames
        return result

    def enter(self, frame: FrameType, caller: Attention) -> Attention:
        self._is_hooked = True
        code, module = frame.f_code, frame.f_globals.get("__name__")
        if package_of(module) == "onefold":
            if module == "onefold._printing" and caller != Attention.frames:
                self._ask(frame, dict.fromkeys(code.co_varnames[:1], 0))  # its text is not the float's
            return Attention.frames
        if module == "dataclasses" and code.co_name == "replace":  # it hands on a traced float without a look at it
            return Attention.frames
        if module == "logging" and code.co_qualname in ("Logger.isEnabledFor", "Logger.getEffectiveLevel"):
            logger = frame.f_locals["self"]
            self.inherit([Fact(Place.result, logger, _threshold, _threshold(logger), "")])
        is_output = code.co_name in OUTPUT_METHODS and self._watch.is_library(module)
        if is_output or package_of(module) in _IGNORED_PACKAGES or code.co_name in _IGNORED_METHODS:
            return Attention.none
        if is_pure(module):
            if caller == Attention.frames:
                return caller
        elif code not in self._ran and (self._is_kept or self._has_floats):
            self._ran.add(code)
            if self._outside is None:
                self._watch.include(code, frame.f_globals)
                self._note_array_uses(code, frame.f_globals)
        is_inquisitive = self._has_floats and type_questions(code)
        return Attention.lines if is_inquisitive or code in self._partners else Attention.calls

    def _note_array_uses(self, code: CodeType, scope: dict[str, object]) -> None:
        names = names_read(code) & {fact.name for fact in self._watch.arrays}
        self._computed_from |= names_read(code) - names  # code that runs later may lead to arrays of these names
        for name in names:
            if (partners := operand_partners(code, name, scope)) is None:
                self._computed_from.add(name)
            elif partners:
                self._partners.setdefault(code, []).extend((name, variable) for variable in partners)

    def advance(self, frame: FrameType) -> None:
        self._ask(frame, type_questions(frame.f_code))
        for name, variable in self._partners.get(frame.f_code, ()):
            if variable in frame.f_locals and type(frame.f_locals[variable]) is not Tensor:
                self._computed_from.add(name)

    def _ask(self, frame: FrameType, depths: dict[str, int]) -> None:
        variables = frame.f_locals
        for name, depth in depths.items():
            if self._departure is None and _has_stand_in(variables.get(name), depth):
                self._departure = TypeError(f"{frame.f_code.co_name} asks what {name!r} is")

    def call_native(self, frame: FrameType, function: Any) -> None:
        if self._has_floats and function in (isinstance, getattr, hasattr):  # its line may have set the variable
            self._ask(frame, type_questions(frame.f_code))
        if not self._is_repeatable or not (self._is_kept or self._has_floats):
            return
        if function in (getattr, hasattr, globals):
            self._has_computed_name |= frame.f_code in self._ran
            if frame.f_code in self._ran and not is_name_spelled_out(frame, self._watch.texts):
                self._outside = f"it computes a name for {function.__name__}"
        elif name := outside_name(function):
            self._outside = f"it calls {name}, whose result cannot be watched"
            self._is_repeatable = False

    def meet(self, frame: FrameType, raised: tuple[type, Any, object]) -> None:
        """If the function returns after all, it has caught this."""
        kind, error, _ = raised
        is_of_float = self._has_floats and issubclass(kind, _STAND_IN_ERRORS) and _has_stand_in({**frame.f_locals}, 5)
        if self._departure is None and (kind is TraceError or is_of_float):
            self._departure = error if isinstance(error, BaseException) else kind(error)

    def inherit(self, facts: list[Fact]) -> None:
        """Those of a compiled function that this one calls."""
        self._inherited[id(facts)] = facts

    def _facts(self) -> list[Fact]:
        arrays = (
            fact
            if fact.name in self._computed_from or not is_shared_by_operators(fact.holder)
            else Fact(*without_values(fact.holder), fact.name)
            for fact in self._watch.arrays
        )
        facts = chain(
            self._watch.facts, self._watch.sizes() if self._has_computed_name else (), arrays, *self._inherited.values()
        )
        return list(filter(holds, {_subject(fact): fact for fact in facts}.values()))

    def _what_it_changed(self) -> str | None:
        if changes := self._watch.changes():
            return f"it reads {changes}, which it also changes"
        return self._watch.why_unwatchable(self._ran)

    def settle(self, is_reusable: bool, outer: "Observer | None") -> list[Fact] | str:
        """What must stay true for the trace to serve again, or else why it cannot."""
        cause = self._outside or self._what_it_changed() or (self._watch.has_loaded_modules() and "it imports a module")
        if cause:
            if outer is not None:
                outer._outside = cause
            return cause
        facts = self._facts()
        if outer is not None:
            outer.inherit(facts)
        return facts if is_reusable else "it captures a tensor that grad follows"

    def allows_retry(self, error: BaseException) -> bool:
        """Whether a trace that raised would start from the same state again. If not, the error is told why."""
        if cause := self._what_it_changed() if self._is_repeatable else self._outside:
            error.add_note(
                "The function got its float arguments as 0-D tensors. It cannot be traced again with their values, "
                f"because {cause}. Use operators on the floats, or use that state outside the function."
            )
        return not cause

    def pinned(self, rule: Callable[..., object], roots: list[object]) -> Callable[..., object]:
        """The rule, which runs only while the state that it reads is as it is now."""
        label, watch = self._label, Watch(roots)
        self._computed_from.update(fact.name for fact in watch.arrays)  # what the rule does with them is not yet known
        later: list[Fact] = []  # of the libraries that the rule turns out to call
        self.inherit([Fact(Place.facts, later, None, None, "")])

        def checked(*args: object) -> object:
            if changes := watch.changes():
                raise RuntimeError(
                    f"{label}: its rule reads {changes}, which changed between the call and its gradient; "
                    "pass the value as an argument"
                )
            observer = Observer(label, roots, has_floats=True, is_kept=True)
            known = set(map(_subject, observer._watch.facts))
            gradients = observer.run(rule, args, {})
            if cause := observer._outside or observer._watch.why_unwatchable(observer._ran):
                raise TraceError(f"{label}: its rule is traced once, but {cause}; pass the value as an argument")
            # A rule may call its own function, whose facts include this list.
            later.extend(
                fact for fact in observer._facts() if fact.place != Place.facts and _subject(fact) not in known
            )
            return gradients

        return checked


def run_mapped(fn: Callable[[list[Tensor]], object], items: list[Tensor], name: str = "vmap") -> object:
    """The trace of a vmap, or of control flow. It is not kept, so only an error that the function catches matters."""
    return Observer(name, [], has_floats=False, is_kept=False).run(fn, (items,), {})
