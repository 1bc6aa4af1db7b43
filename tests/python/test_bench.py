import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.special

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

from bench import cases, measure, report, with_onefold  # noqa: E402


def bench(*arguments):
    command = [sys.executable, "-m", "bench", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def standardized(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + cases.EPS)


def layer_norm_grad(x, weight, bias, g):
    z, h = standardized(x), g * weight
    centred = h - h.mean(-1, keepdims=True) - z * (h * z).mean(-1, keepdims=True)
    return centred / np.sqrt(x.var(-1, keepdims=True) + cases.EPS), (g * z).sum(0), g.sum(0)


def rotary(x, cos, sin):
    turned = (x[..., :64] + 1j * x[..., 64:]) * (cos + 1j * sin)
    return np.concatenate((turned.real, turned.imag), -1)


def adamw(weight, mean, square, g, step):
    mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g * g
    update = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    return weight - 0.01 * (update + 0.01 * weight), mean, square


FORMULAS = {
    "divide": np.divide,
    "less": np.less,
    "diag_grad": lambda x, g: np.eye(*x.shape) * g[:, None],
    "norm2": lambda x: np.linalg.norm(x, 2, -1),
    "norm2.5": lambda x: np.linalg.norm(x, 2.5, -1),
    "norm2.5_grad": lambda x, g: np.sign(x) * (abs(x) / np.linalg.norm(x, 2.5, -1)[:, None]) ** 1.5 * g[:, None],
    "rotary": rotary,
    "rms_norm": lambda x, weight: x / np.sqrt((x * x).mean(-1, keepdims=True) + cases.EPS) * weight,
    "layer_norm": lambda x, weight, bias: standardized(x) * weight + bias,
    "layer_norm_grad": layer_norm_grad,
    "softmax": lambda x: scipy.special.softmax(x, -1),
    "swiglu": lambda a, b: a * scipy.special.expit(a) * b,
    "column_sum": lambda x: x.sum(0),
    "adamw": adamw,
}


@pytest.mark.parametrize("case", cases.INPUTS)
def test_each_case_computes_its_formula_and_spares_the_shared_inputs(case):
    inputs = cases.INPUTS[case](3, 256)
    exact_inputs = [array.astype(np.float64) for array in inputs]
    results = with_onefold.onefold(case, inputs).run(), FORMULAS[case](*exact_inputs)
    for actual, expected in zip(*(parts if isinstance(parts, tuple) else (parts,) for parts in results), strict=True):
        np.testing.assert_allclose(np.asarray(actual), expected, rtol=1e-5, atol=2e-6)
    assert all(map(np.array_equal, inputs, exact_inputs))


@pytest.mark.parametrize(
    "wrong",
    [np.float32([1, 2.01]), np.float32([1, np.nan]), np.float32([1, np.inf]), np.float32([[1, 2]]), np.float64([1, 2])],
)
@pytest.mark.parametrize("culprit", ["onefold", "jax"])
def test_results_that_differ_stop_the_run(wrong, culprit):
    right = np.float32([1, 2])
    results = {"onefold": (right, right), "eager": (right, right + 1e-6), "jax": (right, right)}
    measure.check_results("row", results)
    with pytest.raises(RuntimeError, match="row: result 1 differs"):
        measure.check_results("row", {**results, culprit: (right, wrong)})


def test_a_turn_waits_for_threads_that_still_spin(monkeypatch):
    pauses = []
    clock = SimpleNamespace(sleep=pauses.append, process_time=lambda: sum(pauses[:3]))  # busy for three pauses
    monkeypatch.setattr(measure, "time", clock)
    measure.wait_until_idle()
    assert len(pauses) == 4


def test_the_report_compares_medians_with_the_fastest_peer():
    rows = [
        measure.Row("less", "1x4096", 1, {"onefold": [1e-6, 9, 1e-6], "eager": [8e-6], "jax": [2e-5]}, {"jax": 0}),
        measure.Row("adamw", "1x4096", 2, {"onefold": [4e-3], "eager": [9e-3], "jax": [2e-3]}, {"jax": 512}, 0.9),
    ]
    text = report.throughput(rows)
    assert "| less | 1x4096 | 1 | 1.00 us | 8.00 us | 20.0 us | 8.00x |" in " ".join(text.split())
    assert "Geometric mean of 2 rows: 2.00x (target 1.5x: met)" in text
    assert "Worst row: 0.50x for adamw, 1x4096, 2 threads (target 0.7x: MISSED)" in text
    assert text.count("not warm") == 1
    assert "not warm for jax.jit in adamw" in text
    assert "Other work ran beside 1 of the rows" in text


def test_a_run_without_peers(tmp_path):
    path = tmp_path / "times.json"
    run = bench("--only", "less", "latency", "--sizes", "1x4096", "--peers", "--rounds", 2, "--json", path)
    assert run.returncode == 0, run.stderr
    assert "were not checked" in run.stdout
    assert "Cached call on one element" in run.stdout
    record = json.loads(path.read_text())
    assert {row["threads"] for row in record["rows"]} == {1, len(os.sched_getaffinity(0))}
    assert all(len(row["turns"]["onefold"]) == 2 for row in record["rows"])
    assert all(record["latency"][f"first call of {case}"] > 0 for case in cases.INPUTS)


@pytest.mark.parametrize(
    "arguments", [("--only", "nothing"), ("--threads", 0), ("--threads", 10**6), ("--rounds", 0), ("--json", "no/a")]
)
def test_bad_options_are_refused_before_anything_runs(arguments):
    run = bench(*arguments)
    assert run.returncode == 2
    assert arguments[0] in run.stderr.splitlines()[-1]


@pytest.mark.peers
def test_every_case_agrees_with_every_peer():
    run = bench("--only", *cases.INPUTS, "--sizes", "64x1024", "--threads", 1, "--rounds", 1)
    assert run.returncode == 0, run.stderr
    assert f"Geometric mean of {len(cases.INPUTS)} rows" in run.stdout
