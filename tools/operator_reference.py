"""Makes the site's operator reference from the signatures and docstrings of the built package."""

import html
import inspect
import re
from collections.abc import Iterator
from typing import Any

import onefold
from onefold._registry import operators

INTRODUCTION = """\
# Operator reference

Names are relative to `onefold`. In C++ an operator has the same name, in the namespace `onefold`.

An argument that takes a tensor also takes a number, a NumPy array or nested lists. [Python](python.md) explains those,
`out=` and the errors, and [Numerics](numerics.md) gives the accuracy.
"""
# What only Python has goes into the family of an operator: by its name, or else by its submodule.
NEIGHBOURS = {
    **dict.fromkeys(["asarray", "from_dlpack", "can_cast", "finfo", "iinfo", "isdtype", "result_type"], "astype"),
    "broadcast_shapes": "broadcast_to",
    "linalg": "linalg.solve",
    "optim": "optim.sgd",
}
LAST_TITLE = "Transforms and settings"
# These have pages of their own, and are attributes of the package only once something has imported them.
BRIDGES = {"distributed", "paddle", "torch"}


def public_names() -> Iterator[tuple[str, Any]]:
    """Every function, and the classes of the submodules. What has two names comes under each."""
    for name, member in sorted(vars(onefold).items()):
        if name.startswith("_") or name in BRIDGES:
            continue
        if inspect.ismodule(member):
            yield from ((f"{name}.{inner}", getattr(member, inner)) for inner in sorted(member.__all__))
        elif callable(member) and not isinstance(member, type):
            yield name, member


def family_of(name: str) -> str:
    prefix, _, short_name = name.rpartition(".")
    candidates = name, short_name, NEIGHBOURS.get(prefix or name, "")
    return next((operators()[other].family for other in candidates if other in operators()), LAST_TITLE)


def sections() -> dict[str, dict[str, Any]]:
    """In the registry's order, with what only Python has at the end of its family."""
    members = dict(public_names())
    found: dict[str, dict[str, Any]] = {operator.family: {} for operator in operators().values()}
    for name in [*operators(), *members]:
        if name in members:
            found.setdefault(family_of(name), {})[name] = members[name]
    return found


def docstring(member: Any) -> str:
    if type(member).__module__ == "nanobind":
        return "\n\n".join(text for _, text, _ in member.__nb_signature__ if text)
    return inspect.cleandoc(member.__doc__ or "")


def call_of(name: str, member: Any) -> str:
    parameters = inspect.signature(member).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"]
    return name + str(inspect.Signature(bare)).replace("onefold.", "")


def escaped(text: str) -> str:
    return re.sub(r"[\\*_\[\]]|^[-+#]", r"\\\g<0>", html.escape(text, quote=False))


def as_markdown(text: str) -> str:
    """Docstrings are plain text, whose formulas Markdown would take for emphasis, tags or links."""
    paragraphs = []
    for paragraph in text.split("\n\n"):
        if re.search(r"^\s", paragraph, re.MULTILINE):
            paragraphs.append(f"```text\n{paragraph}\n```")
            continue
        parts = re.split(r"(`[^`]*`)", paragraph.replace("\n", " "))
        paragraphs.append("".join(part if part.startswith("`") else escaped(part) for part in parts))
    return "\n\n".join(paragraphs)


def entry(name: str, member: Any) -> Iterator[str]:
    yield f"### {name} {{#{name}}}"  # the usual anchors ignore case, and optim.Adam is not optim.adam
    short_name = name.rpartition(".")[2]
    if name != short_name and getattr(onefold, short_name, None) is member:
        yield f"The same function as {link(short_name)}."
        return
    yield f"```{{.python .signature}}\n{call_of(name, member)}\n```"
    yield as_markdown(docstring(member))
    if isinstance(member, type):
        for method, function in inspect.getmembers(
            member, lambda item: inspect.isfunction(item) or inspect.ismethod(item)
        ):
            if not method.startswith("_"):
                yield f"- `{call_of(method, function)}`: {as_markdown(docstring(function))}"


def link(name: str) -> str:
    return f"[{name}](#{name})"


def page() -> str:
    families = {title: members for title, members in sections().items() if members}
    rows = [f"| {title} | {', '.join(map(link, members))} |" for title, members in families.items()]
    blocks = [INTRODUCTION.rstrip(), "\n".join(["| Family | Functions |", "|---|---|", *rows])]
    for title, members in families.items():
        blocks += [f"## {title}", *(block for name, member in members.items() for block in entry(name, member))]
    return "\n\n".join(blocks) + "\n"
