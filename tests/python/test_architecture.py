"""The IR, the machine code, the passes and the files that docs/architecture.md shows are the real ones."""

import re
import shutil
import sys

import pytest
from commands import ROOT, attempt, run
from manual import snippets

import onefold as of

PAGE = "docs/architecture.md"
TEXT = (ROOT / PAGE).read_text(encoding="utf-8")
LISTINGS = snippets(PAGE, "text")


@pytest.fixture(scope="module")
def printed():
    """What ONEFOLD_DEBUG=passes prints for the page's function, in parts that each start with a heading."""
    if "avx2" not in of.cpu_paths():
        pytest.skip("the page shows the AVX2 path")
    setup, call = snippets(PAGE, "python")
    script = f"import sys\n{setup}\nprint('calling', file=sys.stderr, flush=True)\n{call}"
    result = attempt(sys.executable, "-c", script, ONEFOLD_CPU="avx2", ONEFOLD_DEBUG="passes")
    assert result.returncode == 0, result.stderr
    return re.split(r"^(?=-- |== |kernel \d)", result.stderr.partition("calling\n")[2], flags=re.MULTILINE)


@pytest.mark.parametrize("heading", ["-- after ", "kernel "])
def test_it_shows_the_ir_of_each_stage(printed, heading):
    real = [part for part in printed if part.startswith(heading)]
    assert real
    assert [listing for listing in LISTINGS if listing.startswith(heading)] == real


@pytest.mark.skipif(not shutil.which("objdump"), reason="needs objdump")
def test_its_loop_is_in_the_machine_code(printed, tmp_path):
    (digits,) = (part.splitlines()[1] for part in printed if part.startswith("-- machine code"))
    (tmp_path / "code").write_bytes(bytes.fromhex(digits))
    real = run(
        "objdump", "-D", "-b", "binary", "-m", "i386:x86-64", "-M", "intel", "--no-show-raw-insn", tmp_path / "code"
    )
    real = " ".join(re.sub(r"^ *\w+:\t|YMMWORD PTR ", "", real, flags=re.MULTILINE).split())
    (loop,) = (listing for listing in LISTINGS if "ymm" in listing)
    assert " ".join(re.sub(r";.*", "", loop).split()) in real


def test_it_lists_the_passes_in_order():
    real = re.findall(r'\{"(\w+)", Form::', (ROOT / "src/compiler/pipeline.cpp").read_text())
    table = TEXT.partition("| Pass |")[2].partition("\n\n")[0]
    assert real
    assert re.findall(r"^\| `(\w+)` \|", table, re.MULTILINE) == real


def test_the_files_that_it_names_exist():
    paths = re.findall(r"`([\w.]+/[\w./]*)`", TEXT)
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []
