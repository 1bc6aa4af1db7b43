"""A MkDocs hook that adds the pages which are not files of docs/."""

from pathlib import Path
from typing import Any

import operator_reference
from mkdocs.structure.files import File  # type: ignore[import-not-found, unused-ignore]  # only the docs extra has it

ROOT = Path(__file__).resolve().parents[1]


def moved_into_docs(name: str) -> str:
    """A page of the repository's root, with its links as they must be from docs/."""
    text = (ROOT / name).read_text(encoding="utf-8")
    return text.replace("](docs/", "](").replace("](CHANGELOG.md", "](changelog.md")


def on_files(files: Any, config: Any) -> None:
    pages = {
        "index.md": moved_into_docs("README.md"),
        "changelog.md": moved_into_docs("CHANGELOG.md"),
        "operators.md": operator_reference.page(),
    }
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
