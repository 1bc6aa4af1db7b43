"""Loading a vendor's library: beside a framework that has the same symbols, and with bad settings."""

import ctypes
import os
import shutil
import signal
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hosting import BUILD, VENDORS, Mock, in_new_process, isolated, library_of, plugin_of, setting_of
from short_suite import short_on

import onefold as of

FRAMEWORK = BUILD / "tests/diopi/libdiopi_host.so"
OUR_LIBRARY = BUILD / "diopi/libdiopi_impl.so"


def check_hosted(mock):
    """A cast is the mock's call of its own copy, on our handles."""
    x = mock.put(np.int32([1, -2, 3]))
    of.set_strict_mode(True)
    of.astype(x, of.float32)
    before = mock.calls("diopiCopyInp")
    assert of.astype(x, of.float32).tolist() == [1, -2, 3]
    assert mock.calls("diopiCopyInp") == before + 1


def check_framework():
    import diopi_host

    out = np.zeros(2, np.float32)
    diopi_host.call("Mul", out, np.float32([1, 2]), np.float32([3, 4]))
    assert out.tolist() == [3, 8]


ALREADY_LOADED = [("ascend", None), ("ascend", os.RTLD_LOCAL), *((vendor, os.RTLD_GLOBAL) for vendor in VENDORS)]


@pytest.mark.parametrize(("vendor", "operators"), short_on(ALREADY_LOADED, ALREADY_LOADED[-1]))
@isolated
def test_a_framework_and_a_library_of_the_same_name_are_already_loaded(vendor, operators):
    ctypes.CDLL(str(FRAMEWORK), os.RTLD_GLOBAL)
    if operators is not None:
        ctypes.CDLL(str(OUR_LIBRARY), operators)
    mock = Mock(vendor)
    check_hosted(mock)
    check_framework()


@isolated
def test_both_vendors_and_then_a_framework():
    mocks = [Mock(vendor) for vendor in VENDORS]
    for name in ("diopiGetTensorShape", "diopiCopyInp", "aclInit", "xpu_wait"):
        assert not hasattr(ctypes.CDLL(None), name)
    check_framework()
    for mock in mocks:
        check_hosted(mock)


def call_directly(vendor, function, shape, dtype, extra):
    """With a plain dlopen, so that the framework is the mock's host."""
    import diopi_host

    ctypes.CDLL(str(FRAMEWORK), os.RTLD_GLOBAL)
    diopi_host.library = lambda: ctypes.CDLL(str(library_of(vendor)))
    x = np.ones(shape, dtype)
    diopi_host.status_of(function, x, x, *(x if argument is None else argument for argument in extra))


LIMITS = [
    ("ascend", "Relu", (2,), "float64", (), "float64 would be narrowed"),
    ("ascend", "Norm", (2,), "float32", (2.5, [0]), "the order must be 0, 1, 2 or 3"),
    ("ascend", "RotaryEmbedding", (2,), "float32", (None, None, False, True), "never interleaved"),
    ("ascend", "RotaryEmbedding", (2,) * 5, "float32", (None, None, False, False), "at most 4 axes"),
    ("xpu", "Relu", (), "float32", (), "0-D"),
    ("xpu", "Relu", (2,), "int64", (), "a 64-bit type would be narrowed"),
]


@pytest.mark.parametrize(
    ("vendor", "function", "shape", "dtype", "extra", "rule"), short_on(LIMITS, LIMITS[0], LIMITS[-1])
)
def test_the_mocks_enforce_the_limits(vendor, function, shape, dtype, extra, rule):
    result = in_new_process(call_directly, vendor, function, shape, dtype, extra)
    assert result.returncode == -signal.SIGABRT
    assert rule in result.stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ONEFOLD_XPU_DIOPI": ""}, "set ONEFOLD_XPU_DIOPI to the path of the vendor's libdiopi_impl.so"),
        ({"ONEFOLD_XPU_DIOPI": "nothing.so"}, "cannot load /.*/nothing.so .*No such file"),
        ({"ONEFOLD_XPU_DIOPI": __file__}, "cannot load .*invalid ELF header"),
        ({"ONEFOLD_XPU_DIOPI": str(library_of("ascend"))}, "neither .* has the function xpu_device_count"),
        ({"ONEFOLD_XPU_DIOPI_WITHOUT": "diopiSum,Mul"}, "ONEFOLD_XPU_DIOPI_WITHOUT names 'Mul', but .* no such"),
        ({"MOCK_DEVICE_COUNT": "0"}, "the vendor's runtime finds no device"),
    ],
    ids=["unset", "missing", "text", "other_vendor", "without", "no_device"],
)
@isolated
def test_a_bad_installation_is_named(settings, message):
    os.environ.update({setting_of("xpu"): str(library_of("xpu")), **settings})
    for _ in range(2):
        with pytest.raises(RuntimeError, match=f"the plug-in xpu cannot open device 0: {message}"):
            of.load_plugin(plugin_of("xpu"))


@isolated
def test_a_library_that_has_another_host_is_refused():
    ctypes.CDLL(str(FRAMEWORK), os.RTLD_GLOBAL)
    ctypes.CDLL(str(library_of("xpu")))
    with pytest.raises(RuntimeError, match="already loaded in this process"):
        Mock("xpu")


@isolated
def test_a_relative_path_with_odd_characters_and_a_runtime_that_is_already_started():
    ctypes.CDLL(str(library_of("ascend").with_name("libascendcl.so"))).aclInit(None)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        shutil.copy(library_of("ascend"), Path("my é: library.so"))
        os.environ[setting_of("ascend")] = "my é: library.so"
        x = of.ones(2, device=of.load_plugin(plugin_of("ascend")))
    assert (x + x).tolist() == [2, 2]
