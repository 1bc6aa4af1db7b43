"""The README and the manual, as parsed Markdown."""

import functools

from commands import ROOT
from markdown_it import MarkdownIt

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]


@functools.cache
def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def snippets(page, language):
    return [token.content for token in tokens(page) if token.type == "fence" and token.info == language]


def code_spans(page):
    return [span.content for token in tokens(page) for span in token.children or () if span.type == "code_inline"]
