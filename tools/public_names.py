"""Keeps tests/public_names.txt, which lists the Python, C++ and C names that must never disappear.

A line has a name, and for a Python function the names of its parameters.
"""

import argparse
import importlib
import inspect
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LIST = ROOT / "tests" / "public_names.txt"
MODULES = ("", ".linalg", ".optim", ".random", ".distributed", ".torch", ".paddle")

Names = dict[str, list[str]]


def parameters_of(value: object) -> list[str]:
    try:
        return list(inspect.signature(value).parameters) if callable(value) else []
    except (TypeError, ValueError):  # overloaded, or a type of the extension
        return []


def members_of(name: str, owner: object) -> Iterator[tuple[str, list[str]]]:
    members = dict(vars(owner))
    for member in members.get("__all__", members):
        value = members[member]
        if not member.startswith("_") and not inspect.ismodule(value):
            yield f"{name}.{member}", parameters_of(value)
            if inspect.isclass(value) and inspect.ismodule(owner):
                yield from members_of(f"{name}.{member}", value)


def output_of(*command: str) -> list[str]:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()


def declared() -> Iterator[str]:
    command = ("ctags", "--recurse", "--kinds-C++=+p", "--fields=+a", "--output-format=json", "include")
    tags = [
        (tag, "::".join(filter(None, (tag.get("scope"), tag["name"])))) for tag in map(json.loads, output_of(*command))
    ]
    hidden = {name for tag, name in tags if tag.get("access") == "private" and tag["kind"] in ("class", "struct")}
    for tag, name in tags:
        is_internal = tag.get("access") == "private" or tag.get("scope") in hidden or "detail" in name.split("::")
        if not is_internal and "__anon" not in name:
            yield name.replace(" ", "")


def current() -> Names:
    names: Names = {f"C++:{name}": [] for name in declared()}
    symbols = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", "build/diopi/libdiopi_impl.so")
    names |= {f"C:{symbol}": [] for symbol in symbols}
    for module in MODULES:
        names.update(members_of(f"Python:onefold{module}", importlib.import_module(f"onefold{module}")))
    return names


def lacking(wanted: Names, given: Names) -> list[str]:
    whole = [name for name in wanted if name not in given]
    return whole + [
        f"{name}({x})" for name in wanted.keys() & given.keys() for x in wanted[name] if x not in given[name]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--add", action="store_true", help="add the new names to the list")
    parser.add_argument("--list", type=Path, default=LIST)
    arguments = parser.parse_args()
    listed = {name: parameters for name, *parameters in map(str.split, arguments.list.read_text().splitlines())}
    names = current()
    if gone := lacking(listed, names):
        sys.exit("These public names have disappeared:\n" + "\n".join(sorted(gone)))
    if arguments.add:
        arguments.list.write_text("".join(" ".join([name, *names[name]]) + "\n" for name in sorted(names)))
    elif new := lacking(names, listed):
        sys.exit("Run tools/public_names.py --add if these are meant to be public for good:\n" + "\n".join(sorted(new)))


if __name__ == "__main__":
    main()
