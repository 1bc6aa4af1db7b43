import contextlib
import os

import numpy as np
import pytest

import onefold as of

os.environ["SCIPY_ARRAY_API"] = "1"  # for test_clients.py; SciPy reads it when it is first imported

pytest.register_assert_rewrite("checking", "sampling")


def pytest_addoption(parser):
    parser.addoption("--peers", action="store_true", help="also run the tests that need PyTorch, JAX or real models")


def pytest_configure(config):
    config.addinivalue_line("markers", "peers: needs PyTorch, JAX, transformers or a real model; runs with --peers")
    config.addinivalue_line("markers", "opencl: needs an OpenCL driver, such as PoCL")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--peers"):
        return
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("peers")])
    items[:] = [item for item in items if not item.get_closest_marker("peers")]


@contextlib.contextmanager
def using_cpu_path(path):
    before = of.cpu_path()
    of.set_cpu_path(path)
    yield
    of.set_cpu_path(before)


@pytest.fixture(params=of.cpu_paths())
def cpu_path(request):
    """Runs the test once on each CPU path that this machine has."""
    with using_cpu_path(request.param):
        yield request.param


@pytest.fixture(params=[*of.cpu_paths(), pytest.param("opencl", marks=pytest.mark.opencl)])
def device(request):
    """Runs the test once on each CPU path, as "cpu", and once on "opencl"."""
    if request.param == "opencl":
        yield "opencl"
        return
    with using_cpu_path(request.param):
        yield "cpu"


@pytest.fixture(autouse=True)
def quiet_numpy():
    """References overflow and divide by zero on purpose."""
    with np.errstate(all="ignore"):
        yield
