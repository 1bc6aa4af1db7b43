"""What a function's code names, as far as its bytecode shows."""

import dis
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import resolve_name
from types import CodeType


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
        elif isinstance(constant, str) and constant.isidentifier():
            yield constant


def names_read(code: CodeType) -> set[str]:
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
        if isinstance(step.argval, str) and step.opname.startswith(("LOAD", "IMPORT")) and start not in only_written
        if step.opname != "LOAD_CLOSURE"
    }


def global_names(steps: list[dis.Instruction]) -> set[str]:
    return {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}


def imported_modules(steps: list[dis.Instruction], package: str | None) -> Iterator[str]:
    """The full names of what its import statements may load."""
    steps = [step for step in steps if step.opname != "EXTENDED_ARG"]
    for i, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level, members = steps[i - 2].argval, steps[i - 1].argval or ()
            with suppress(ImportError):  # the statement will fail too
                module = resolve_name("." * level + step.argval, package)
                yield from (module.partition(".")[0], module, *(f"{module}.{member}" for member in members))
