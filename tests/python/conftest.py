import contextlib
import os

import numpy as np
import pytest
from onefold._core import support

import onefold as of

os.environ["SCIPY_ARRAY_API"] = "1"  # for test_clients.py; SciPy reads it when it is first imported

pytest.register_assert_rewrite("checking", "sampling")

from checking import GPU  # noqa: E402
from sampling import in_turn  # noqa: E402


def pytest_ignore_collect(collection_path, config):
    """These import PyTorch as they load."""
    return (collection_path.name.startswith("test_torch_") and not config.getoption("--peers")) or None


def pytest_itemcollected(item):
    """Gives `one_cpu_path` its meaning. The path follows from the names of the test and the case, and nothing else."""
    case = item.callspec.params if hasattr(item, "callspec") else {}
    path = case.get("cpu_path", case.get("device"))
    if not item.get_closest_marker("one_cpu_path") or path not in of.cpu_paths():
        return
    if path != in_turn(of.cpu_paths(), item.name.replace(path, "")):
        item.add_marker(pytest.mark.full)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """tools/gpu-check builds with whatever libraries a machine has."""
    try:
        return (yield)
    except Exception as error:
        if "OpenBLAS" in str(error) and "OpenBLAS" not in support.libraries():
            pytest.skip("Onefold was built without OpenBLAS")
        raise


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


@pytest.fixture(params=[*of.cpu_paths(), pytest.param(GPU, marks=[pytest.mark.opencl, pytest.mark.full])])
def device(request):
    """Runs the test once on each CPU path, as "cpu", and under --full once on the GPU."""
    if request.param == GPU:
        yield GPU
        return
    with using_cpu_path(request.param):
        yield "cpu"


@pytest.fixture(autouse=True)
def quiet_numpy():
    """References overflow and divide by zero on purpose."""
    with np.errstate(all="ignore"):
        yield


@pytest.fixture
def set_threads():
    """`set_num_threads`, until the test ends."""
    before = of.get_num_threads()
    yield of.set_num_threads
    of.set_num_threads(before)
