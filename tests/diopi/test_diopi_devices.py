"""ONEFOLD_DIOPI_DEVICE, which a process reads once."""

import os
import sys
from pathlib import Path

import pytest
from commands import run
from diopi_host import ROOT

MOCKS = ROOT / "build/tests/cuda"


def play(scenario, device, **variables):
    script = Path(__file__).with_name("on_device.py")
    return run(sys.executable, script, scenario, ONEFOLD_DIOPI_DEVICE=device, **variables)


@pytest.mark.parametrize("device", ["abacus", "opencl", "./missing.so"])
def test_an_unusable_setting_is_named(device):
    message = play("unusable", device)
    assert message.startswith("diopiNeg: ONEFOLD_DIOPI_DEVICE")
    assert device in message


def test_a_plugin_works_on_the_callers_memory():
    play("plugin", ROOT / "build/plugins/sample/libonefold_sample.so")


def test_cuda_works_on_the_callers_stream(tmp_path):
    folders = os.pathsep.join(str(MOCKS / name) for name in ("cuda", "nvrtc", "cublas"))
    play("cuda", "cuda", LD_LIBRARY_PATH=folders, ONEFOLD_CACHE_DIR=str(tmp_path), MOCK_CUDA_EMULATE="1")
