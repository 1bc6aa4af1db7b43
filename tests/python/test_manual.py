"""The manual's snippets run. Those of one page share their names."""

import os
import subprocess
import sys

import pytest
from manual import BUILD, PAGES, ROOT, snippets

ELSEWHERE = {
    "docs/cuda.md": "it needs a GPU",
    "docs/diopi.md": "it quotes the library's own source",
    "docs/distributed.md": "test_distributed.py runs it under torchrun",
    "docs/training.md": "test_optim.py runs it",
}
MARKS = {
    "docs/devices.md": pytest.mark.opencl,
    "docs/python.md": pytest.mark.opencl,
    "docs/paddle.md": pytest.mark.peers,
    "docs/pytorch.md": pytest.mark.peers,
}
PATHS = {
    "./sample.so": BUILD / "plugins/sample/libonefold_sample.so",
    "/path/to/libdiopi_impl.so": BUILD / "tests/diopi_vendors/ascend/libdiopi_impl.so",
}
RUNNER = """
import doctest, sys
names = {}
for source in sys.argv[1:]:
    if source.startswith(">>>"):
        session = doctest.DocTestParser().get_doctest(source, names, "snippet", None, 0)
        assert not doctest.DocTestRunner().run(session).failed
    else:
        exec(source, names)
"""


def pages_with(language):
    pages = (page for page in PAGES if snippets(page, language) and page not in ELSEWHERE)
    return [pytest.param(page, marks=MARKS.get(page, ())) for page in pages]


def run(*command):
    environment = {**os.environ, "LD_LIBRARY_PATH": str(BUILD / "src")}
    result = subprocess.run(list(map(str, command)), cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("page", pages_with("python"))
def test_python(page):
    sources = snippets(page, "python")
    for placeholder, path in PATHS.items():
        sources = [source.replace(placeholder, str(path)) for source in sources]
    run(sys.executable, "-c", RUNNER, *sources)


@pytest.mark.parametrize("page", pages_with("cpp"))
def test_cpp(page, tmp_path):
    """A page's later snippets quote the library's own source."""
    source = snippets(page, "cpp")[0]
    if "#include" not in source:
        source = f"#include <onefold/onefold.h>\nusing namespace onefold;\nint main() {{\n{source}}}"
    elif "main()" not in source:
        source += "int main() {}"
    (tmp_path / "main.cpp").write_text(source)
    run("c++", "-std=c++20", "-Iinclude", tmp_path / "main.cpp", f"-L{BUILD}/src", "-lonefold", "-o", tmp_path / "main")
    run(tmp_path / "main")
