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
