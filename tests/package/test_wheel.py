"""What the wheel bundles, and how that behaves in one process with another framework."""

import json
import re
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from commands import ROOT, run

# Words of each owner's own notice.
BUNDLED = {
    "libOpenCL": "ocl-icd",
    "libdnnl": "Intel Corporation",
    "libgfortran": "GCC RUNTIME LIBRARY EXCEPTION",
    "libgomp": "GCC RUNTIME LIBRARY EXCEPTION",
    "libhwy": "Google LLC",
    "libhwy_contrib": "Google LLC",
    "libopenblasp": "The OpenBLAS Project",
    "libquadmath": "GNU LESSER GENERAL PUBLIC LICENSE",
    "libsleef": "Boost Software License",
}
COMPILED_IN = ["MITSUNARI Shigeo", "Khronos", "Wenzel Jakob", "Thibaut Goetghebuer-Planchon"]
ON_EVERY_SYSTEM = {"libc", "libgcc_s", "libm", "libstdc++"}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, *ROOT.glob("dist/onefold-*.whl"))
    return folder


def library_name(path):
    return re.split(r"[-.]", Path(path).name)[0]


def test_it_needs_only_what_every_system_has(installed):
    (extension,) = installed.glob("onefold/_core*.so")
    needed = re.findall(r"=> (\S+)", run("ldd", extension))
    assert {library_name(path) for path in needed if not Path(path).is_relative_to(installed)} <= ON_EVERY_SYSTEM


def test_each_part_has_its_notice(installed):
    assert {library_name(path) for path in installed.glob("onefold.libs/*")} == set(BUNDLED)
    files = installed.glob("*.dist-info/licenses/third-party/**/*")
    notices = "".join(file.read_text(encoding="utf-8") for file in files if file.is_file())
    assert [words for words in (*BUNDLED.values(), *COMPILED_IN) if words not in notices] == []


def beside(installed, order, **variables):
    output = run(sys.executable, Path(__file__).with_name("beside.py"), *order, PYTHONPATH=installed, **variables)
    report = json.loads(output)
    assert Path(report["onefold"]).is_relative_to(installed)
    return report


@pytest.mark.full
@pytest.mark.parametrize("order", [("onefold", "torch"), ("torch", "onefold")], ids="-".join)
def test_one_pool_serves_pytorch_too(installed, order):
    report = beside(installed, order, OMP_NUM_THREADS=2)
    assert (report["runtimes"], report["workers"]) == (["libgomp"], 1)


@pytest.mark.full
@pytest.mark.parametrize("order", [("onefold", "paddle"), ("paddle", "onefold")], ids="-".join)
def test_paddle_starts_no_second_pool(installed, order, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    report = beside(installed, order)
    assert (report["runtimes"], report["workers"]) == (["libgomp", "libiomp5"], 1)


@pytest.mark.full
def test_one_pool_serves_paddle_on_several_threads_once_its_runtime_is_preloaded(installed):
    runtime = Path(find_spec("paddle").origin).with_name("libs") / "libiomp5.so"
    assert beside(installed, ("onefold", "paddle"), OMP_NUM_THREADS=2, LD_PRELOAD=runtime)["workers"] == 1
