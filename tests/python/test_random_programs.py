"""The quick set of random programs, and checks that the method can find a fault."""

import functools
import re
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from checking import COMPLEXES, DTYPES, GPU
from random_programs.generator import THEMES, generate
from random_programs.reference import OPERATORS, evaluate, mismatch
from random_programs.runners import Route, Runner, check, is_threaded, restoring_settings, routes_through, script
from random_programs.shrinker import report, shrink

import onefold as of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

BATCHES = 4


@functools.cache
def batch(number):
    """Plain seeds, and some more of each theme that is rare but cheap."""
    rare = [theme for theme in THEMES if 0.1 < theme.share < 1]
    cases = [generate(seed) for seed in range(number, 800, BATCHES)]
    return cases + [generate(seed, [theme]) for theme in rare for seed in range(number, 8, BATCHES)]


def quick_set():
    return (case for number in range(BATCHES) for case in batch(number))


def run_all(cases, *places):
    for program, arrays, expected in cases:
        if failure := check(program, arrays, expected, routes_through(*places)):
            pytest.fail(report(program, failure), pytrace=False)


@pytest.mark.parametrize("number", range(BATCHES))
def test_on_each_cpu_path_and_the_sample_plugin(number):
    run_all(batch(number), *of.cpu_paths(), "sample")


@pytest.mark.full
@pytest.mark.opencl
def test_on_gpu():
    run_all(map(generate, range(5)), GPU)


def test_the_quick_set_has_every_operator_dtype_and_rank():
    programs = [program for program, _, _ in quick_set()]
    inputs = [item for program in programs for item in program.inputs]
    assert {step.operator for program in programs for step in program.steps} == OPERATORS.keys()
    assert {item.dtype for item in inputs} == {*DTYPES, *COMPLEXES}
    assert {len(item.shape) for item in inputs} == set(range(9))
    assert any(0 in item.shape for item in inputs)
    assert {program.order for program in programs if program.by} == {1, 2}


def test_the_quick_set_reaches_every_schedule():
    reports = []

    def explaining(function):
        return lambda *args: reports.extend(of.explain(function, *args).kernels) or []

    for program, arrays, expected in quick_set():
        if is_threaded(expected):
            runner = Runner(program, arrays)
            runner.functions[True] = explaining(runner.functions[False])
            with restoring_settings():
                runner.run(Route(of.cpu_paths()[0], fused=True))
    assert {kernel.schedule for kernel in reports} >= {"map", "row", "column", "split"}
    by_row = [kernel.code for kernel in reports if kernel.schedule == "row"]
    assert any(re.search(r"\] (add|min|max)= ", code) for code in by_row), "no kernel reduces both rows and columns"
    if of.cpu_paths()[0] != "portable":
        marks = ("is transposed", "epilogue:", "(left|right):", "lanewise", "= loop", "transposed for the epilogue")
        assert [mark for mark in marks if not any(re.search(mark, kernel.code) for kernel in reports)] == []


def test_the_bounds_are_tight():
    """Each result counts once, whatever its size. The inputs, which end the results, do not count."""
    results = [x for program, _, expected in quick_set() for x in expected[: -len(program.inputs)] if x.size]
    share = lambda holds: np.mean([np.mean(holds(x)) for x in results])
    assert share(lambda x: x.error == 0) > 0.65
    assert share(lambda x: (x.error == 0) | (x.error <= 1e-3 * (1 + np.abs(x.value)))) > 0.95
    assert share(lambda x: x.known()) > 0.98


def nudged(function):
    """Errs by 64 epsilons of float32."""
    return lambda *args, **options: function(*args, **options) * (1 + 2.0**-17)


def without_the_tail(x, axis, **options):
    """Loses the last element of a row that is longer than a vector."""
    if axis == -1 and x.shape[-1] > 8:
        x = x[..., :-1]
    return of.sum(x, axis=axis, **options)


def heedless_of_overlap(x1, x2, out=None):
    """Writes the first operand before it reads the second."""
    if out is None or out.dtype != of.result_type(x1, x2):
        return of.add(x1, x2, out=out)
    out[...] = x1
    return of.add(out, x2, out=out)


def with_a_wrong_slope(x):
    return of.custom_vjp(lambda x: of.sin(x), lambda gradient, output, x: -gradient * of.cos(x))(x)


def by_thread_count(x, **options):
    """Within the bounds, but for other bits."""
    result = of.sum(x, **options)
    return result * (1 + 2.0**-23) if of.get_num_threads() == 5 and result.dtype == of.float32 else result


@pytest.mark.parametrize(
    ("name", "planted", "kind", "most_steps", "most_elements"),
    [
        ("tanh", nudged(of.tanh), "wrong result", 1, 4),
        ("sum", without_the_tail, "wrong result", 1, 20),
        ("add", heedless_of_overlap, "wrong result", 2, 4),
        ("sin", with_a_wrong_slope, "wrong result", 3, 4),
        ("sum", by_thread_count, "changed bits", 3, 5000),
    ],
)
def test_a_planted_fault_is_found_and_shrunk(name, planted, kind, most_steps, most_elements):
    library = types.SimpleNamespace(**vars(of) | {name: planted})
    route = Route(of.cpu_path(), fused=False)
    suspects = (case for case in quick_set() if any(step.operator == name for step in case[0].steps))
    failures = ((case[0], check(*case, [route], library)) for case in suspects)
    program, failure = next((program, failure) for program, failure in failures if failure and failure.kind == kind)
    small, _ = shrink(program, failure, library)
    assert name in [step.operator for step in small.steps]
    assert len(small.steps) <= most_steps < len(program.steps)
    assert max(item.array().size for item in small.inputs) <= most_elements
    assert check(small, *evaluate(small), [route]) is None


def test_the_printed_script_gives_the_results():
    program, _, expected = next(case for case in quick_set() if case[0].by and case[0].views)
    scope = {}
    with restoring_settings():
        exec(script(program, Route("portable", fused=True)), scope)
    for got, want in zip(scope["results"], expected, strict=True):
        assert mismatch(np.asarray(got), want) is None


@pytest.mark.full
def test_the_command_runs_a_range_of_seeds():
    command = [sys.executable, "-m", "random_programs", "3", "2", "--on", "portable"]
    run = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True, check=True)
    assert run.stdout.startswith("seeds 3 to 4: 2 programs")
    assert run.stdout.endswith("2 programs on portable: 0 failed\n")
