"""What a function's code names, as far as its bytecode shows."""

import dis
import functools
import re
import sys
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from importlib.util import resolve_name
from itertools import zip_longest
from types import CodeType, FrameType

_TYPE_QUESTIONS = {"isinstance", "type", "hasattr", "getattr"}
_TEXT_MAKERS = {name for name in vars(str) if name[0] != "_"} | {"chr"}
_DEEP = 4  # how far into a variable an expression may reach


@functools.lru_cache(1024)
def steps_of(code: CodeType) -> list[dis.Instruction]:
    """Without those that give a call the names of its keywords, which differ between versions of Python."""
    steps = [step for step in dis.get_instructions(code) if step.opname not in ("EXTENDED_ARG", "KW_NAMES")]
    return [step for step, after in zip_longest(steps, steps[1:]) if after is None or after.opname != "CALL_KW"]


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def strings_in(constants: Iterable[object]) -> Iterator[str]:
    """Those that could be a name, or a part of one."""
    for constant in constants:
        if isinstance(constant, tuple | frozenset):
            yield from strings_in(constant)
        elif isinstance(constant, str):
            yield from re.findall(r"\w+", constant)


@functools.lru_cache(1024)
def names_read(code: CodeType) -> set[str]:
    """The names that the code loads, other than to count (`n += 1`) or to log (`calls.append(x)`)."""
    steps = steps_of(code)
    starts = [step.positions and (step.positions.lineno, step.positions.col_offset) for step in steps]
    only_written = {
        starts[i]
        for i, step in enumerate(steps)
        if (step.argrepr == "+=" and isinstance(steps[i - 1].argval, int)) or step.argval == "append"
    }
    return {
        step.argval
        for step, start in zip(steps, starts, strict=True)
        if isinstance(step.argval, str) and step.opname.startswith(("LOAD", "IMPORT")) and start not in only_written
        if step.opname != "LOAD_CLOSURE"
    }


def global_names(steps: list[dis.Instruction]) -> set[str]:
    return {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}


def imported_modules(steps: list[dis.Instruction], package: str | None) -> Iterator[str]:
    """The full names of what its import statements may load."""
    for i, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level, members = steps[i - 2].argval, steps[i - 1].argval or ()
            with suppress(ImportError):  # the statement will fail too
                module = resolve_name("." * level + step.argval, package)
                yield from (module.partition(".")[0], module, *(f"{module}.{member}" for member in members))


def _span(step: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    line, end_line, column, end_column = step.positions or (0, 0, 0, 0)
    return (line or 0, column or 0), (end_line or 0, end_column or 0)


def _user_of(steps: list[dis.Instruction], at: int) -> int:
    """The step of the expression around this one's, or the last step."""
    start, end = inner = _span(steps[at])
    spans = ((i, _span(steps[i])) for i in range(at + 1, len(steps)))
    return next((i for i, span in spans if span != inner and span[0] <= start and end <= span[1]), len(steps) - 1)


def _within(steps: list[dis.Instruction], at: int) -> list[int]:
    """The steps that lead up to this one in its expression."""
    start, end = _span(steps[at])
    return [i for i in range(at) if start <= _span(steps[i])[0] and _span(steps[i])[1] <= end]


def _leads(steps: list[dis.Instruction], at: int) -> bool:
    """Whether the expression around it starts with it, as a call does with its function."""
    return _span(steps[at])[0] == _span(steps[_user_of(steps, at)])[0]


def _variables(steps: Iterable[dis.Instruction]) -> Iterator[str]:
    for step in steps:
        if "LOAD_FAST" in step.opname or step.opname == "LOAD_DEREF":
            yield from step.argval if isinstance(step.argval, tuple) else (step.argval,)


def passes_on(code: CodeType, names: Container[str]) -> Iterator[str]:
    """Those of the names that the code loads other than to call them."""
    steps = steps_of(code)
    loads = (i for i, step in enumerate(steps) if step.opname.startswith("LOAD") and step.opname != "LOAD_CONST")
    return (steps[i].argval for i in loads if steps[i].argval in names and not _leads(steps, i))


@functools.lru_cache(1024)
def type_questions(code: CodeType) -> dict[str, int]:
    """The variables whose types the code may tell apart, each with the depth to which that goes for their parts."""
    steps = steps_of(code)
    whole: set[str] = set()
    in_parts: set[str] = set()
    for i, step in enumerate(steps):
        if step.opname == "MATCH_CLASS":
            in_parts.update(_variables(steps))
        elif step.opname == "LOAD_GLOBAL" and step.argval in _TYPE_QUESTIONS:
            call = _user_of(steps, i)
            is_plain = _leads(steps, i) and _user_of(steps, i + 1) == call
            (whole if is_plain else in_parts).update(_variables(steps[i + 1 : i + 2 if is_plain else call]))
        elif step.opname == "IS_OP" and isinstance(steps[i - 1].argval, bool):
            first = min(_within(steps, i), default=i) - 1  # the step before may load two variables
            whole.update(_variables(steps[first:i]))
        elif step.argval == "__class__" and step.opname == "LOAD_ATTR" and not any(_variables(steps[i - 1 : i])):
            in_parts.update(_variables(steps[j] for j in _within(steps, i)))
        elif step.opname == "LOAD_ATTR" and (step.argval == "__class__" or code.co_exceptiontable):
            whole.update(_variables(steps[i - 1 : i]))
    return dict.fromkeys(whole, 0) | dict.fromkeys(in_parts, _DEEP)


def is_name_spelled_out(frame: FrameType, texts: Container[str]) -> bool:
    """Whether the name that the frame is looking up stands in its code, whole or in part, or among the texts."""
    steps = steps_of(frame.f_code)
    call = max(i for i, step in enumerate(steps) if step.offset <= frame.f_lasti)
    inside = [steps[i] for i in _within(steps, call) if _span(steps[i])[0] > _span(steps[call])[0]]
    if not inside:  # globals()
        return steps[call + 1].opname == "LOAD_CONST" and steps[call + 2].opname == "BINARY_SUBSCR"
    constants = [step.argval for step in inside if step.opname == "LOAD_CONST" and isinstance(step.argval, str)]
    if any(step.argval in _TEXT_MAKERS for step in inside if step.opcode in dis.hasname):
        return False
    if any(map(str.isidentifier, constants)):
        return True
    values = (frame.f_locals.get(name) for name in _variables(inside))
    is_looked_up = all(step.opname.startswith(("LOAD", "BINARY_SUBSCR")) for step in inside)
    return is_looked_up and all(value in texts for value in values if isinstance(value, str))


def _tensor_variables(steps: list[dis.Instruction], at: int, scope: dict[str, object]) -> set[str] | None:
    """The variables that must be tensors for this step to be Onefold's work. None if that would not be enough."""
    step, inside = steps[at], _within(steps, at)
    parts = list({_span(steps[i]): i for i in inside if _span(steps[_user_of(steps, i)]) == _span(step)}.values())
    if step.opname in ("PRECALL", "CALL", "CALL_KW") and parts:
        root, *attributes = (steps[i] for i in inside if i <= parts[0])
        is_ours = root.opname == "LOAD_GLOBAL" and scope.get(root.argval) is sys.modules["onefold"]
        return set() if is_ours and all(each.opname in ("LOAD_ATTR", "LOAD_METHOD") for each in attributes) else None
    if step.opname == "BINARY_OP" and len(parts) == 2 and step.argrepr != "[]":
        found = (_tensor_variables(steps, i, scope) for i in (parts[:1] if "=" in step.argrepr else parts))
        return next((variables for variables in found if variables is not None), None)
    return {step.argval} if step.opname in ("LOAD_FAST", "LOAD_FAST_BORROW") else None


def _rebound_around(steps: list[dis.Instruction], at: int) -> set[str]:
    """The variables that its line sets both before and after this step. Only whole lines are observed."""
    line = _span(steps[at])[0][0]
    before, after = (
        {
            name
            for step in part
            for name in step.argrepr.split(", ")
            if "STORE_FAST" in step.opname and _span(step)[0][0] == line
        }
        for part in (steps[:at], steps[at:])
    )
    return before & after


def operand_partners(code: CodeType, name: str, scope: dict[str, object]) -> set[str] | None:
    """If the code only hands the name to Onefold, as in `x @ name`, the variables that must be tensors for that."""
    steps, partners = steps_of(code), set()
    for at in (i for i, step in enumerate(steps) if step.argval == name and step.opname.startswith(("LOAD", "IMPORT"))):
        user = _user_of(steps, at)
        if steps[user].opname == "BINARY_SUBSCR" and steps[user - 1].opname == "LOAD_CONST":
            user = _user_of(steps, user) if isinstance(steps[user - 1].argval, str) else user
        if steps[user].argval == "T":
            user = _user_of(steps, user)
        if steps[at].opname != "LOAD_CLOSURE" and steps[user].argval not in ("shape", "ndim", "dtype"):
            variables = _tensor_variables(steps, user, scope)
            if variables is None or variables & _rebound_around(steps, at):
                return None
            partners |= variables
    return partners
