"""Caps on a test's memory and time, so that a fault fails the test and spares the machine."""

import functools
import resource
import sys
from pathlib import Path

import pytest
from commands import ROOT, attempt

MOST_BYTES = 8 << 30
MOST_CPU_SECONDS = 120
MOST_SECONDS = 600
SKIPPED = 77


def in_capped_process(source):
    """Runs Python source. What it prints, and how it ended."""
    prelude = "import capping; capping.set_caps()\n"
    folder = Path(__file__).parent
    return attempt(sys.executable, "-c", prelude + source, cwd=folder, timeout=MOST_SECONDS, PYTHONPATH=ROOT / "tests")


def set_caps():
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS, MOST_CPU_SECONDS))


def capped(test):
    """Gives the test a process of its own."""

    @functools.wraps(test)
    def run():
        result = in_capped_process(f"import {test.__module__} as tests; tests.{test.__name__}.__wrapped__()")
        if result.returncode == SKIPPED:
            pytest.skip(result.stdout)
        assert result.returncode == 0, f"exit status {result.returncode}\n{result.stderr}"

    return run
