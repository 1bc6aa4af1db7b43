"""The processes in which measurements run, and the machine that they run on."""

import multiprocessing
import os
import platform
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

from .plain import BUILD

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "onefold" / "bench"
# Freed memory stays in one heap, so that no library pays for page faults on each large result.
WARM_HEAP = ":".join(
    f"glibc.malloc.{setting}" for setting in ("mmap_max=0", f"trim_threshold={2**36}", "arena_max=1", "hugetlb=1")
)
HELD_TO_AVX2 = {
    "ONEFOLD_CPU": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "TORCHINDUCTOR_CPP_MARCH": "x86-64-v3",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def describe_machine(cpus: list[int]) -> str:
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M))
    x86 = "{model name} (family {cpu family}, model {model})"
    processor = x86.format_map(fields) if len(fields) == 3 else platform.machine()
    return f"{processor}, {len(cpus)} CPUs, Python {platform.python_version()}"


def in_new_process(cpus: list[int], environment: dict[str, str], function: Callable[..., Any], *arguments: Any) -> Any:
    """The process is held to these CPUs before any library counts them."""
    settings = {
        "GLIBC_TUNABLES": WARM_HEAP,
        "OMP_NUM_THREADS": str(len(cpus)),
        "TORCHINDUCTOR_CACHE_DIR": os.environ.get("TORCHINDUCTOR_CACHE_DIR", str(BUILD / "inductor")),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",  # a pool of compilers would start up while rows are timed
    }
    with mock.patch.dict(os.environ, settings):
        for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OMP_WAIT_POLICY"):
            os.environ.pop(name, None)
        os.environ.update(environment)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os.sched_setaffinity, (0, cpus)) as child:
            return child.submit(function, *arguments).result()
