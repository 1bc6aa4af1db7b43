"""Runs a program on each path, and compares the results with the reference and with one another."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import onefold as of

from .reference import mismatch

SAMPLE_PLUGIN = Path(of._core.__file__).parents[2] / "plugins/sample/libonefold_sample.so"
LEAST_ELEMENTS_FOR_THREADS = 4000
THREAD_COUNTS = (1, 2, 5)  # the first run has one thread too, so 1 checks that a run repeats
PRODUCTS = {"matmul", "linear", "conv2d", "scaled_dot_product_attention"}


@dataclass(frozen=True)
class Route:
    """`where` is a CPU path, "sample", "opencl" or "cuda"."""

    where: str
    fused: bool

    @property
    def device(self):
        return self.where if self.where in ("sample", "opencl", "cuda") else "cpu"

    def __str__(self):
        return f"{self.where} {'fused' if self.fused else 'unfused'}"


@dataclass(frozen=True)
class Failure:
    """A smaller program shows the same fault if its `route` and `kind` are the same."""

    route: Route
    kind: str
    detail: str


def routes_through(*places):
    return [Route(where, fused) for where in places for fused in (True, False)]


def script(program, route):
    """Python that reproduces a run, from tests/python."""
    lines = ["import onefold as of", "from random_programs.program import data"]
    if route.where == "sample":
        lines += [f"of.load_plugin({str(SAMPLE_PLUGIN)!r})"]
    elif route.device == "cpu":
        lines += [f"of.set_cpu_path({route.where!r})"]
    lines += [f"device = {route.device!r}", *(item.source() for item in program.inputs), program.function_source()]
    lines += ["function = of.compile(function)"] * route.fused
    lines += [
        "with of.default_device(device):",
        *(f"    {line}" for line in program.call_source(route.fused).splitlines()),
    ]
    return "\n".join(lines)


@contextlib.contextmanager
def restoring_settings():
    path, threads = of.cpu_path(), of.get_num_threads()
    try:
        yield
    finally:
        of.set_cpu_path(path)
        of.set_num_threads(threads)


class Runner:
    """Runs the source that `script` prints. `library` stands for `onefold` in it."""

    def __init__(self, program, arrays, library=of):
        self.arrays = {item.name: arrays[item.name] for item in program.inputs}
        scope = {"of": library}
        exec(program.function_source(), scope)
        self.functions = {False: scope["function"], True: of.compile(scope["function"])}
        self.calls = {fused: compile(program.call_source(fused), "<program>", "exec") for fused in (False, True)}

    def run(self, route, threads=1):
        if route.device == "cpu":
            of.set_cpu_path(route.where)
        elif route.device == "sample" and "sample" not in of.devices():
            of.load_plugin(SAMPLE_PLUGIN)
        of.set_num_threads(threads)
        scope = {name: of.asarray(array, device=route.device, copy=True) for name, array in self.arrays.items()}
        scope |= {"of": of, "function": self.functions[route.fused]}
        with of.default_device(route.device):
            exec(self.calls[route.fused], scope)
        return [np.asarray(x.to_device("cpu")) for x in scope["results"]]


def bits(array):
    return array.dtype, array.shape, array.tobytes()


def is_threaded(expected):
    return max(x.size for x in expected) >= LEAST_ELEMENTS_FOR_THREADS


def must_repeat(program, route):
    """The portable path leaves matrix products to libraries, which may cut them by the count of threads."""
    has_product = any(step.operator in PRODUCTS for step in program.steps)
    return route.device == "cpu" and not (route.where == "portable" and has_product)


def check(program, arrays, expected, routes, library=of):
    """The first failure, or None."""
    runner, names = Runner(program, arrays, library), program.result_names()
    passed = [None] * len(expected)
    with restoring_settings():
        for route in routes:
            counts = THREAD_COUNTS if is_threaded(expected) and route.device == "cpu" else ()
            try:
                first, *repeats = (runner.run(route, threads) for threads in (1, *counts))
            except Exception as error:
                return Failure(route, type(error).__name__, str(error))
            for threads, results in zip((1, *counts), (first, *repeats), strict=True):
                for i, (got, want) in enumerate(zip(results, expected, strict=True)):
                    if bits(got) == passed[i]:
                        continue
                    if wrong := mismatch(got, want):
                        return Failure(route, "wrong result", f"{names[i]} {wrong}, on {threads} threads")
                    if results is not first and (threads == 1 or must_repeat(program, route)):
                        return Failure(route, "changed bits", f"{names[i]} differs in a run on {threads} threads")
                    passed[i] = bits(got)
    return None
