"""Builds Onefold, checks a device and times it. Results are written as they come, the most telling first."""

import argparse
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from .conformance import Conformance
from .jobs import CORES, Ending, Job, Runner

STAGES = ["build", "conformance", "tests", "sanitizer", "benchmark"]
SANITIZERS = ["memcheck", "racecheck", "synccheck", "initcheck"]
TEST_PACKAGES = ["pytest", "xdist", "ml_dtypes", "markdown_it", "mpmath", "safetensors", "scipy", "sklearn"]
SHARE_BEFORE_BENCHMARK = 0.6
"""Of the time. So a check that hangs cannot take the benchmark's turn."""
VARIABLES = """
variables:
  PYTHON     the Python to build for, whose PyTorch is tested and timed (default: python3)
  BUILD      the folder to build in, whose gpu-check/ gets the results (default: build/gpu)
  OPERATORS  check only these for conformance, separated by commas

The exit status is 0 if all that ran was right, 1 if something failed, and 2 if the check is incomplete.
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "tools/gpu-check", description=__doc__, epilog=VARIABLES, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("device", nargs="?", default="cuda", help="(default: cuda)")
    parser.add_argument(
        "sizes", nargs="*", metavar="ROWSxCOLUMNS", help="time only the basic operators, at these sizes"
    )
    parser.add_argument("--minutes", type=float, default=8, help="when to stop (default: 8)")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES, help="run only these")
    return parser.parse_args()


def missing(*packages: str) -> str:
    names = [name for name in packages if importlib.util.find_spec(name) is None]
    return f"{sys.executable} lacks {', '.join(names)}" if names else ""


class Check:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.device, self.sizes, self.stages = arguments.device, arguments.sizes, arguments.stages
        self.seconds = 60 * arguments.minutes
        self.build = Path(os.environ.get("BUILD") or "build/gpu").resolve()
        self.no_package = missing("nanobind", "numpy")
        self.skipped: list[str] = []
        folder = self.build / "gpu-check"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        variables = {
            "PYTHONPATH": os.pathsep.join([str(self.build / "python"), os.environ.get("PYTHONPATH", "")]),
            "PYTHONUNBUFFERED": "1",
            "ONEFOLD_TEST_GPU": self.device,
            "OMP_NUM_THREADS": "1",  # there is a job for each core
        }
        self.runner = Runner(folder, os.environ | variables)

    def can_run(self, what: str, *obstacles: str) -> bool:
        self.skipped += [f"Skipped {what}: {obstacle}." for obstacle in obstacles if obstacle][:1]
        return not any(obstacles)

    def has_built(self) -> bool:
        with_python = self.can_run("the Python package", self.no_package)
        options = [f"-DONEFOLD_PYTHON={with_python}", f"-DPython_EXECUTABLE={sys.executable}"]
        targets = ["onefold-conform", "onefold_sample", *["onefold_python"] * with_python]
        for job in (
            Job("configure", ["cmake", "-S", ".", "-B", self.build, *options]),
            Job("build", ["cmake", "--build", self.build, "--parallel", str(CORES), "--target", *targets]),
        ):
            self.runner.run([job], self.seconds)
            if job.ending is not Ending.PASSED:
                return False
        return True

    def tests(self) -> Iterator[Job]:
        def pytest(name: str, cores: int, *selection: str) -> Job:
            options = ["--full", "-q", "-rfEs", "--tb=short", "--numprocesses", str(cores), "--dist", "worksteal"]
            return Job(name, [sys.executable, "-m", "pytest", *options, *selection], cores)

        obstacles = self.no_package, missing(*TEST_PACKAGES)
        if self.can_run("the PyTorch tests", *obstacles, self.not_cuda(), missing("torch", "transformers")):
            yield pytest("pytorch-tests", max(CORES // 4, 1), "--peers", "tests/python/test_torch_on_cuda.py")
        if self.can_run("the operator tests", *obstacles):
            # The manual's snippets name their device.
            selection = ["-m", "opencl", "tests/python", "--ignore", "tests/python/test_manual.py"]
            yield pytest("operator-tests", max(CORES // 2, 1), *selection)

    def not_cuda(self) -> str:
        return "" if self.device.startswith("cuda") else f"{self.device} is not a CUDA device"

    def sanitizers(self) -> Iterator[Job]:
        toolkit = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda")
        program = shutil.which("compute-sanitizer") or shutil.which(toolkit / "bin/compute-sanitizer") or ""
        if self.can_run(
            "compute-sanitizer", self.no_package, self.not_cuda(), "" if program else "it is not installed"
        ):
            for tool in SANITIZERS:
                work = [sys.executable, "tests/cuda/kernel_kinds.py", self.device]
                yield Job(tool, [program, "--tool", tool, "--error-exitcode", "1", *work])

    def benchmark(self) -> None:
        if self.can_run("the benchmark", self.no_package, missing("ml_dtypes")):
            job = Job("benchmark", [sys.executable, "-m", "bench.gpu", self.device, *self.sizes])
            self.runner.run([job], self.seconds)
            if job.ending is not Ending.NOT_STARTED:
                lines = self.runner.output_of(job).splitlines()
                self.runner.say("\n".join(line for line in lines if line.startswith(("|", "- ", "Skipped"))))

    def run(self) -> None:
        if "build" in self.stages and not self.has_built():
            return
        program = self.build / "onefold-conform"
        conformance = Conformance(program, self.device, os.environ.get("OPERATORS", ""), self.runner.folder)
        conformance.open_device()
        stages = {"sanitizer": self.sanitizers(), "tests": self.tests(), "conformance": iter(conformance.first)}
        first = [job for stage, jobs in stages.items() if stage in self.stages for job in jobs]
        is_timed = "benchmark" in self.stages
        self.runner.run(first, self.seconds * (SHARE_BEFORE_BENCHMARK if is_timed else 1))
        if is_timed:
            self.benchmark()
        if "conformance" in self.stages:
            self.runner.run(conformance.rest, self.seconds)
            self.runner.say("\n".join(conformance.summary()))

    def conclude(self) -> int:
        jobs = self.runner.jobs
        counts = Counter(job.ending for job in jobs)
        for line in self.skipped:
            self.runner.say(line)
        self.runner.say(
            f"Jobs: {', '.join(f'{counts[ending]} {ending.value}' for ending in Ending if counts[ending])}."
        )
        if failed := [job.name for job in jobs if job.ending is Ending.FAILED]:
            self.runner.say(f"{self.device} FAILED in {', '.join(failed)}. The logs are in {self.runner.folder}.")
            return 1
        if unfinished := [job.name for job in jobs if job.is_essential and job.ending is not Ending.PASSED]:
            self.runner.say(f"The check is incomplete. Give more --minutes for {', '.join(unfinished)}.")
            return 2
        self.runner.say(f"{self.device} passed all that ran.")
        return 0


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the jobs are stopped too
    check = Check(parse_arguments())
    try:
        check.run()
    except subprocess.CalledProcessError as error:
        print(error.stdout, error.stderr, sep="", end="", file=sys.stderr)
        sys.exit(error.returncode)
    sys.exit(check.conclude())


if __name__ == "__main__":
    main()
