"""The names that the user docs show, and those that the code has.

Onefold promises to keep the documented ones. tests/released_names.txt holds them as of the last release, so that a name
cannot vanish from the docs and the code together. At a release, and only then, run this file to add the new names.
It goes by the words in the docs' code, so read what it adds.

A name is spelled `onefold.x` for Python, `onefold::x` for C++, and without a prefix for C.
"""

import functools
import importlib
import inspect
import json
import re
import sys

from commands import BUILD, ROOT, run
from manual import PAGES, code_spans, tokens

RELEASED = ROOT / "tests/released_names.txt"
DEVELOPER_PAGES = {"docs/architecture.md", "docs/testing.md", "docs/performance.md", "docs/performance-rows.md"}
USER_PAGES = [page for page in PAGES if page not in DEVELOPER_PAGES]
CORE_MODULES = ("onefold", "onefold.fft", "onefold.linalg", "onefold.optim", "onefold.random")
BRIDGE_MODULES = ("onefold.distributed", "onefold.paddle", "onefold.torch")
"""Importing one of these imports a framework."""


def words(text):
    return set(re.findall(r"[A-Za-z_]\w*", text))


def code_on(page):
    return [*code_spans(page), *(token.content for token in tokens(page) if token.type == "fence")]


def is_in_a_bridge(name):
    return name.startswith(BRIDGE_MODULES)


def parameters_of(value):
    """In order, with Python's own `/` and `*` marks. One that has a default ends in `=`."""
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):  # not callable, overloaded, or a type of the extension
        return []
    bare = [p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else None) for p in parameters]
    return str(inspect.Signature(bare))[1:-1].replace("=None", "=").replace(",", "").split()


@functools.cache
def native_names():
    """What the public headers declare, and what the DIOPI library exports."""
    command = "ctags", "--recurse", "--kinds-C++=+p", "--fields=+a", "--output-format=json", "include"
    tags = map(json.loads, run(*command, cwd=ROOT).splitlines())
    names = {
        # The enumerators of plugin.h are C's, and so have no scope.
        tag["name"] if tag["name"].startswith("ONEFOLD_") else f"{tag.get('scope', '')}::{tag['name']}".lstrip(":")
        for tag in tags
        if tag.get("access") != "private" and tag["name"] != tag.get("scope", "").rpartition(":")[2]
    }
    symbols = run("nm", "--dynamic", "--defined-only", "--just-symbols", BUILD / "diopi/libdiopi_impl.so").split()
    return {name for name in names if "::detail" not in name and "__anon" not in name} | set(symbols)


def python_members(name, owner):
    members = dict(vars(owner))
    for member in members.get("__all__", members):
        value = getattr(owner, member)
        if not member.startswith("_") and not inspect.ismodule(value):
            yield f"{name}.{member}", value
            if inspect.isclass(value) and inspect.ismodule(owner):
                yield from python_members(f"{name}.{member}", value)


def documented(pages):
    """The lines of the released list. `pages` has the words of each page's code.

    A name counts if one page shows it together with the class or namespace that it belongs to.
    """
    names = dict.fromkeys(native_names(), ())
    for module in CORE_MODULES + BRIDGE_MODULES:
        names |= {name: parameters_of(value) for name, value in python_members(module, importlib.import_module(module))}
    for name, parameters in names.items():
        parts = set(re.split(r"\.|::", name)) - {"onefold"}
        if parts and any(parts <= page for page in pages):
            yield " ".join([name, *parameters])


def released():
    return {name: parameters for name, *parameters in map(str.split, RELEASED.read_text().splitlines())}


def main():
    sys.path.insert(0, str(ROOT / "tools"))
    from operator_reference import public_names

    pages = [words(" ".join(code_on(page))) for page in USER_PAGES] + [words(name) for name, _ in public_names()]
    names = released() | {name: parameters for name, *parameters in map(str.split, documented(pages))}
    RELEASED.write_text("".join(" ".join([name, *names[name]]) + "\n" for name in sorted(names)))


if __name__ == "__main__":
    main()
