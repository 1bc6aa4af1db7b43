import subprocess
import sys

import numpy as np

import onefold as of
from onefold import _demo


def test_the_demo_shows_each_family_fused_and_right(tmp_path):
    result = subprocess.run([sys.executable, "-m", "onefold", "demo"], capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    lines = result.stdout.splitlines()
    for family in ("rotary_embedding", "diag", "less", "divide", "p_norm"):
        assert any(line.startswith(family) and f"({of.cpu_path()})" in line for line in lines)
    assert lines[-1] == "Every result agrees with NumPy."


def test_the_demo_reports_a_wrong_result(capsys):
    assert not _demo.report(_demo.Case("mismatch", of.sin, np.cos, (np.ones(4, np.float32),)))
    assert "WRONG" in capsys.readouterr().out
