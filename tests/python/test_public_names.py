import sys

import pytest
from commands import ROOT, attempt

pytestmark = pytest.mark.peers


def check(*arguments):
    return attempt(sys.executable, ROOT / "tools/public_names.py", *arguments)


def test_the_public_names_are_those_listed():
    result = check()
    assert result.returncode == 0, result.stderr


def test_a_name_or_parameter_that_disappears_is_reported_and_stays_listed(tmp_path):
    path, text = tmp_path / "names.txt", "C++:onefold::gone\nC:diopiGone\nPython:onefold.softmax x dim\n"
    path.write_text(text)
    result = check("--add", "--list", path)
    assert (result.returncode, path.read_text()) == (1, text)
    assert result.stderr.splitlines()[-3:] == ["C++:onefold::gone", "C:diopiGone", "Python:onefold.softmax(dim)"]
