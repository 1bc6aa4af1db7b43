"""`./dev package --test` runs these. They build the library again, which is quick only with its ccache settings."""

import sys

import pytest
from commands import ROOT, run


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The working tree as one commit, so that what is not committed yet is tested too."""
    folder = tmp_path_factory.mktemp("repository")
    run("git", "init", folder)
    git = ["git", f"--git-dir={folder}/.git", f"--work-tree={ROOT}", "-c", "user.name=test", "-c", "user.email="]
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message", "The working tree", cwd=ROOT)
    return folder


@pytest.fixture
def checkout(repository, tmp_path):
    run("git", "clone", repository, tmp_path / "onefold")
    return tmp_path / "onefold"


@pytest.fixture
def environment(tmp_path):
    """The folder of programs of a fresh virtual environment."""
    run(sys.executable, "-m", "venv", tmp_path / "environment")
    return tmp_path / "environment/bin"
