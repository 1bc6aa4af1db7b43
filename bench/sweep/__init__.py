"""Times every operator of the registry, in each kind of dtype and along each axis, beside NumPy and PyTorch."""

import importlib

import onefold as of

from ..process import HELD_TO_AVX2, in_new_process
from ..results import Result
from .selection import Selection

SECTIONS = {"sweep": {}, "sweep_avx2": HELD_TO_AVX2}
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def _measure_here(selection: Selection, result: Result) -> Result:
    measured: Result = importlib.import_module(".timing", __package__).measure(selection, result)
    return measured


def run(section: str, selection: Selection, cpus: list[int], result: Result) -> Result:
    if SECTIONS[section].get("ONEFOLD_CPU", "portable") not in of.cpu_paths():
        return result
    measured: Result = in_new_process(cpus, SECTIONS[section] | ONE_THREAD, _measure_here, selection, result)
    return measured
