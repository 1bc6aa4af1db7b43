"""The README's C++ program, built in each way that docs/cpp.md offers."""

import os
import shlex
import subprocess

import numpy as np
import pytest
import scipy.special
from manual import BUILD, ROOT, snippets


def run(*command, **environment):
    result = subprocess.run(list(map(str, command)), env={**os.environ, **environment}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after it is installed, and with a space in its name."""
    first = tmp_path_factory.mktemp("installed") / "first"
    run("cmake", "--install", BUILD, "--component", "library", "--prefix", first, "--strip")
    return first.rename(first.with_name("moved here"))


@pytest.fixture
def main(tmp_path):
    path = tmp_path / "main.cpp"
    path.write_text(snippets("README.md", "cpp")[0])
    return path


def configure(main, setting):
    run("cmake", "-S", ROOT / "tests/installed", "-B", main.parent, "-G", "Ninja", f"-DMAIN={main}", setting)


def assert_gives_the_slopes(output):
    x = np.linspace(-2, 2, 8)
    gate = scipy.special.expit(x)
    np.testing.assert_allclose(np.array(output.split(), float), x * gate * (1 + x * (1 - gate)), rtol=1e-5)


def test_find_package(prefix, main):
    configure(main, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("ninja", "-C", main.parent)
    assert_gives_the_slopes(run(main.with_name("app")))


def test_pkg_config(prefix, main):
    folder = next(prefix.rglob("onefold.pc")).parent
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "onefold", PKG_CONFIG_PATH=str(folder)))
    run("c++", "-std=c++20", main, *flags, "-o", main.with_name("app"))
    assert_gives_the_slopes(run(main.with_name("app"), LD_LIBRARY_PATH=str(folder.parent)))


def test_add_subdirectory(main):
    """The library would take minutes to build again, so only the program is compiled."""
    configure(main, f"-DONEFOLD_SOURCE={ROOT}")
    run("ninja", "-C", main.parent, f"{main}^")
    assert "libonefold.so" in run("ninja", "-C", main.parent, "-t", "query", "app")


def test_the_library_is_under_5_mb(prefix):
    assert next(prefix.rglob("libonefold.so")).stat().st_size < 5e6
