import sys
from pathlib import Path

from records import RECORDS

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tools"))

import operator_reference as reference


def test_the_page_is_up_to_date():
    is_current = reference.PAGE.read_text(encoding="utf-8") == reference.page()
    assert is_current, "docs/operators.md is stale: run .venv/bin/python tools/operator_reference.py"


def test_every_operator_is_listed_in_a_family():
    sections = reference.sections()
    del sections[reference.LAST_TITLE]
    assert set(RECORDS) - {name for members in sections.values() for name in members} == set()
    assert {"sigmoid", "gelu"} <= set(sections["Activations"])


def test_every_function_has_a_docstring():
    assert [name for name, member in reference.public_names() if not reference.docstring(member)] == []


def test_formulas_are_not_taken_for_markup():
    plain = "- x ** 2 * fn(*args), a[i](b) and __dlpack__,\nwhere a<b, a < b and `*kept*`"
    escaped = r"\- x ** 2 * fn(\*args), a[i]\(b) and \_\_dlpack_\_, where a\<b, a < b and `*kept*`"
    assert reference.as_markdown(plain) == escaped
