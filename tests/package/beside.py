"""Imports the modules that are named, in order, works with each, and reports on the process's threads."""

import importlib
import json
import os
import re
import sys
from pathlib import Path


def thread_count():
    return len(os.listdir("/proc/self/task"))


modules = {name: importlib.import_module(name) for name in sys.argv[1:]}
np = importlib.import_module("numpy")
of = modules.pop("onefold")
(peer,) = modules.values()
of.set_num_threads(2)

matrix = np.random.default_rng(0).normal(size=(400, 400)) + 50 * np.eye(400)
inverse = np.linalg.inv(matrix)
before = thread_count()
for path in of.cpu_paths():  # the portable one multiplies with oneDNN and OpenBLAS
    of.set_cpu_path(path)
    for dtype in ("float32", "float64"):
        for library in (of, peer):
            x = library.from_dlpack(matrix.astype(dtype))
            np.testing.assert_allclose(np.from_dlpack(library.linalg.inv(x)), inverse, atol=1e-6)
            product = x @ library.from_dlpack(inverse.astype(dtype))
            np.testing.assert_allclose(np.from_dlpack(product), np.eye(400), atol=1e-4)
workers = thread_count() - before

runtimes = set(re.findall(r"(/.*/(lib[gi]?omp5?)\b.*)", Path("/proc/self/maps").read_text()))
print(json.dumps({"onefold": of.__file__, "runtimes": sorted(name for _, name in runtimes), "workers": workers}))
