import sys
from pathlib import Path

from markdown_it import MarkdownIt
from records import RECORDS

import onefold as of

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tools"))

import operator_reference as reference


def test_an_entry_has_its_signature_and_contract():
    (entry,) = (text for text in reference.page().split("\n### ") if text.startswith("softmax "))
    assert "\nsoftmax(x, axis=-1, *, out=None)\n" in entry
    assert reference.as_markdown(reference.docstring(of.softmax)) in entry


def test_every_operator_is_listed_in_a_family():
    sections = reference.sections()
    del sections[reference.LAST_TITLE]
    assert set(RECORDS) - {name for members in sections.values() for name in members} == set()
    assert {"sigmoid", "gelu"} <= set(sections["Activations"])


def test_every_function_has_a_docstring():
    assert [name for name, member in reference.public_names() if not reference.docstring(member)] == []


def test_formulas_are_not_taken_for_markup():
    plain = "- x ** 2 * fn(*args), a[i](b) and __dlpack__,\nwhere a<b, a < b and `*kept*`"
    shown = "- x ** 2 * fn(*args), a[i](b) and __dlpack__, where a&lt;b, a &lt; b and <code>*kept*</code>"
    assert MarkdownIt().render(reference.as_markdown(plain)) == f"<p>{shown}</p>\n"
