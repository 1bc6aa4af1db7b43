import sys
from pathlib import Path

import numpy as np
from commands import run

import onefold as of
from onefold import _demo


def test_the_demo_shows_each_family_fused_and_right(tmp_path):
    lines = run(sys.executable, "-m", "onefold", "demo", cwd=tmp_path).splitlines()
    for family in ("rotary_embedding", "diag", "less", "divide", "p_norm"):
        assert any(line.startswith(family) and f"({of.cpu_path()})" in line for line in lines)
    assert lines[-1] == "Every result agrees with NumPy."


def test_the_demo_reports_a_wrong_result(capsys):
    assert not _demo.report(_demo.Case("mismatch", of.sin, np.cos, (np.ones(4, np.float32),)))
    assert "WRONG" in capsys.readouterr().out


def test_info_names_the_version_the_path_the_libraries_and_the_devices():
    info = run(sys.executable, "-m", "onefold", "info", ONEFOLD_CPU="portable", OMP_NUM_THREADS=3)
    version, path, threads, libraries, devices = info.splitlines()
    assert (version, threads.split()) == (f"Onefold {of.__version__}", ["Threads", "3"])
    assert path.startswith("CPU path   portable (of ")
    assert devices.startswith("Devices    cpu")
    loaded = Path("/proc/self/maps").read_text()
    for name, file in {"SLEEF": "sleef", "Highway": "hwy", "oneDNN": "dnnl", "OpenMP": "gomp"}.items():
        assert (name in libraries) == (f"/lib{file}.so" in loaded)
