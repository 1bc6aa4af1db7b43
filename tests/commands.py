"""Runs other programs. Further keywords are variables of their environment."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"


def attempt(*command, cwd=None, timeout=None, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    if "PYTHONPATH" in variables and "PYTHONPATH" in os.environ:  # which may be how Onefold is found
        environment["PYTHONPATH"] += os.pathsep + os.environ["PYTHONPATH"]
    words = list(map(str, command))
    return subprocess.run(words, cwd=cwd, env=environment, timeout=timeout, capture_output=True, encoding="utf-8")


def run(*command, **settings):
    """What the command prints. It must succeed."""
    result = attempt(*command, **settings)
    assert result.returncode == 0, f"exit status {result.returncode}\n{result.stdout}{result.stderr}"
    return result.stdout
