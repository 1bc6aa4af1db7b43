"""ONEFOLD_DIOPI_DEVICE, which a process reads once."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from diopi_host import ROOT

MOCKS = ROOT / "build/tests/cuda"


def run(scenario, device, **variables):
    script = Path(__file__).with_name("on_device.py")
    environment = {**os.environ, "ONEFOLD_DIOPI_DEVICE": str(device), **variables}
    done = subprocess.run([sys.executable, script, scenario], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("device", ["abacus", "opencl", "./missing.so"])
def test_an_unusable_setting_is_named(device):
    message = run("unusable", device)
    assert message.startswith("diopiNeg: ONEFOLD_DIOPI_DEVICE")
    assert device in message


def test_a_plugin_works_on_the_callers_memory():
    run("plugin", ROOT / "build/plugins/sample/libonefold_sample.so")


def test_cuda_works_on_the_callers_stream(tmp_path):
    folders = os.pathsep.join(str(MOCKS / name) for name in ("cuda", "nvrtc", "cublas"))
    run("cuda", "cuda", LD_LIBRARY_PATH=folders, ONEFOLD_CACHE_DIR=str(tmp_path), MOCK_CUDA_EMULATE="1")
