import numpy as np
import pytest

import onefold as of


def pytest_addoption(parser):
    parser.addoption("--peers", action="store_true", help="also run the tests that need PyTorch, JAX or real models")


def pytest_configure(config):
    config.addinivalue_line("markers", "peers: needs PyTorch, JAX, transformers or a real model; runs with --peers")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--peers"):
        return
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("peers")])
    items[:] = [item for item in items if not item.get_closest_marker("peers")]


@pytest.fixture(params=of.cpu_paths())
def cpu_path(request):
    """Runs the test once on each CPU path that this machine has."""
    before = of.cpu_path()
    of.set_cpu_path(request.param)
    yield request.param
    of.set_cpu_path(before)


@pytest.fixture(autouse=True)
def quiet_numpy():
    """References overflow and divide by zero on purpose."""
    with np.errstate(all="ignore"):
        yield
