import faulthandler
import os
import resource
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--peers", action="store_true", help="also run the tests that need a framework or real models")


def pytest_configure(config):
    config.addinivalue_line("markers", "peers: needs PyTorch, JAX, Paddle or a real model; runs with --peers")
    config.addinivalue_line("markers", "opencl: needs an OpenCL driver, such as PoCL")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--peers"):
        return
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("peers")])
    items[:] = [item for item in items if not item.get_closest_marker("peers")]


@pytest.fixture
def caps():
    """Gives the test 4 GiB more than the process holds, and five minutes."""
    data_pages = int(Path("/proc/self/statm").read_text().split()[5])
    before = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (data_pages * os.sysconf("SC_PAGESIZE") + (4 << 30), before[1]))
    faulthandler.dump_traceback_later(300, exit=True)
    yield
    faulthandler.cancel_dump_traceback_later()
    resource.setrlimit(resource.RLIMIT_DATA, before)
