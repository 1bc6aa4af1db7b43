import faulthandler
import os
import resource
from pathlib import Path

import pytest

os.environ.setdefault("ONEFOLD_VERIFY", "1")  # checks the IR between the compiler's passes

# A test with one of these marks runs only under the option of the same name.
OPT_IN = {"peers": "need PyTorch, JAX, Paddle or a real model", "full": "are exhaustive"}


def pytest_addoption(parser):
    for name, which in OPT_IN.items():
        parser.addoption(f"--{name}", action="store_true", help=f"also run the tests that {which}")


def pytest_configure(config):
    for name, which in OPT_IN.items():
        config.addinivalue_line("markers", f"{name}: tests that {which}; they run with --{name}")
    config.addinivalue_line("markers", "opencl: tests that need an OpenCL driver, such as PoCL")
    config.addinivalue_line("markers", "one_cpu_path: each case runs on one CPU path, and under --full on all")


def pytest_collection_modifyitems(config, items):
    unwanted = [name for name in OPT_IN if not config.getoption(name)]
    left_out = lambda item: any(map(item.get_closest_marker, unwanted))
    config.hook.pytest_deselected(items=list(filter(left_out, items)))
    items[:] = [item for item in items if not left_out(item)]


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
