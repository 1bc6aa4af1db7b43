"""Runs commands side by side until a deadline, and writes down how each ended as soon as it has."""

import enum
import os
import re
import signal
import subprocess
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

CORES = len(os.sched_getaffinity(0))
GRACE_SECONDS = 3
"""For a job that is interrupted to say what it found."""
FAILURE = re.compile(r"\b(WRONG|FAILED)\b")


class Ending(enum.Enum):
    PASSED = "passed"
    FAILED = "FAILED"
    CUT_OFF = "cut off"
    NOT_STARTED = "not started"


@dataclass
class Job:
    name: str
    command: Sequence[str | Path]
    cores: int = 1
    is_essential: bool = True
    """The check is incomplete unless it ends."""
    excuse: str | None = None
    """If it ends with these words, it had nothing to do, and has not failed."""
    ending: Ending = Ending.NOT_STARTED


class Runner:
    def __init__(self, folder: Path, environment: Mapping[str, str]) -> None:
        self.folder, self._environment = folder, environment
        self.jobs: list[Job] = []
        self.start = time.monotonic()

    def say(self, line: str) -> None:
        print(line, flush=True)
        with (self.folder / "summary.txt").open("a", encoding="utf-8") as summary:
            print(line, file=summary)

    def log_of(self, job: Job) -> Path:
        return self.folder / f"{job.name}.log"

    def output_of(self, job: Job) -> str:
        return self.log_of(job).read_text(encoding="utf-8", errors="replace")

    def run(self, jobs: Iterable[Job], seconds: float) -> None:
        """In order, as cores come free, until so many seconds after the runner was made."""
        waiting = deque(jobs)
        self.jobs += waiting
        running: dict[subprocess.Popen[bytes], Job] = {}
        try:
            while (waiting or running) and time.monotonic() < self.start + seconds - GRACE_SECONDS:
                if waiting and (not running or sum(job.cores for job in (waiting[0], *running.values())) <= CORES):
                    job = waiting.popleft()
                    running[self._started(job)] = job
                    continue
                time.sleep(0.05)
                for process in [process for process in running if process.poll() is not None]:
                    job = running.pop(process)
                    is_excused = job.excuse is not None and job.excuse in self.output_of(job)
                    self._record(job, Ending.FAILED if process.returncode and not is_excused else Ending.PASSED)
        finally:
            _stop(list(running))
            for job in running.values():
                self._record(job, Ending.FAILED if FAILURE.search(self.output_of(job)) else Ending.CUT_OFF)

    def _started(self, job: Job) -> subprocess.Popen[bytes]:
        with self.log_of(job).open("wb") as log:
            return subprocess.Popen(
                job.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self._environment, process_group=0
            )

    def _record(self, job: Job, ending: Ending) -> None:
        job.ending = ending
        where = f", see {self.log_of(job)}" if ending is Ending.FAILED else ""
        self.say(f"{time.monotonic() - self.start:4.0f} s  {job.name}: {ending.value}{where}")


def _stop(processes: list[subprocess.Popen[bytes]]) -> None:
    """With the processes that they started."""
    for number in (signal.SIGINT, signal.SIGKILL):
        for process in processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, number)
        end = time.monotonic() + GRACE_SECONDS
        while any(process.poll() is None for process in processes) and time.monotonic() < end:
            time.sleep(0.05)
