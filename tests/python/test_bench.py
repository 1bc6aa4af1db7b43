import importlib.util
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.special
import scipy.stats
from commands import attempt

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

from bench import __main__ as command  # noqa: E402
from bench import cases, measure, report, rows, threads, with_onefold  # noqa: E402
from bench.results import Result  # noqa: E402

SMALL_SIZES = {case: "3x5x16" if case.startswith("middle") else "3x256" for case in cases.INPUTS}


def bench(*arguments):
    return attempt(sys.executable, "-m", "bench", *arguments, cwd=ROOT)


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


def added_at(x, index, source):
    result = x.copy()
    np.add.at(result, index, source)
    return result


def cross_entropy_grad(x, targets):
    chosen = np.eye(x.shape[1])[targets]
    return -(scipy.special.log_softmax(x, -1) * chosen).sum(-1).mean(), (softmax(x) - chosen) / len(x)


def lstm_cell(keep, write, show, candidate, cell):
    cell = scipy.special.expit(keep) * cell + scipy.special.expit(write) * np.tanh(candidate)
    return scipy.special.expit(show) * np.tanh(cell), cell


def black_scholes(spot, strike, years):
    spread, forward = 0.3 * np.sqrt(years), spot * np.exp(0.05 * years)
    middle = np.log(forward / strike) / spread
    return spot * (scipy.special.ndtr(middle + spread / 2) - strike / forward * scipy.special.ndtr(middle - spread / 2))


def focal_loss(logits, targets):
    p = scipy.special.expit(logits)
    return ((targets - p) ** 2 * -(targets * np.log(p) + (1 - targets) * np.log1p(-p))).mean(-1, keepdims=True)


def softmax(x):
    return scipy.special.softmax(x, -1)


def rms_norm(x, weight):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + cases.EPS) * weight


FORMULAS = {
    "divide": np.divide,
    "less": np.less,
    "diag_grad": lambda x, g: np.eye(*x.shape) * g[:, None],
    "norm2": lambda x: np.linalg.norm(x, 2, -1),
    "norm2.5": lambda x: np.linalg.norm(x, 2.5, -1),
    "norm2.5_grad": lambda x, g: np.sign(x) * (abs(x) / np.linalg.norm(x, 2.5, -1)[:, None]) ** 1.5 * g[:, None],
    "rotary": rotary,
    "rms_norm": rms_norm,
    "layer_norm": lambda x, weight, bias: standardized(x) * weight + bias,
    "layer_norm_grad": layer_norm_grad,
    "softmax": softmax,
    "swiglu": lambda a, b: a * scipy.special.expit(a) * b,
    "column_sum": lambda x: x.sum(0),
    "adamw": adamw,
    "row_sum": lambda x: x.sum(-1),
    "middle_sum": lambda x: x.sum(1),
    "middle_softmax": lambda x: scipy.special.softmax(x, 1),
    "transposed_add": lambda a, b: a + b.T,
    "transposed_softmax": lambda x: softmax(x.T),
    "sliced_add": lambda a, b: a[:, ::2] + b[:, 1::2],
    "sliced_rms_norm": lambda x, weight: rms_norm(x[:, 256:512], weight),
    "stencil": lambda x: np.diff(x, 2, 0)[:, 1:-1] + np.diff(x, 2, 1)[1:-1],
    "gather": lambda x, index: np.take_along_axis(x, index, 1),
    "gather_rows": lambda x, index: x[index],
    "scatter_add": lambda x, source, index: added_at(x, (np.arange(len(x))[:, None], index), source),
    "scatter_add_rows": lambda x, source, index: added_at(x, index, source),
    "cross_entropy_grad": cross_entropy_grad,
    "entropy": lambda x: scipy.stats.entropy(softmax(x), axis=-1)[:, None],
    "distillation": lambda a, b: scipy.stats.entropy(softmax(a / 2), softmax(b / 2), axis=-1)[:, None],
    "capped_softmax": lambda x, bias: softmax(5 * np.tanh(x / 5) + bias),
    "correlation": lambda a, b: scipy.stats.pearsonr(a, b, axis=-1).statistic[:, None],
    "moments": lambda x: (scipy.stats.skew(x, -1)[:, None], scipy.stats.kurtosis(x, -1, fisher=False)[:, None]),
    "gelu_norm": lambda x, residual, weight, bias: standardized(x * scipy.special.ndtr(x) + residual) * weight + bias,
    "lstm_cell": lstm_cell,
    "haversine": lambda a, b, c, d: np.arccos(np.sin(a) * np.sin(c) + np.cos(a) * np.cos(c) * np.cos(d - b)),
    "black_scholes": black_scholes,
    "focal_loss": focal_loss,
}


@pytest.mark.parametrize("case", cases.INPUTS)
def test_each_case_computes_its_formula_and_spares_the_shared_inputs(case):
    inputs = rows.Workload(case, SMALL_SIZES[case]).inputs()
    exact_inputs = [array.astype(np.float64 if array.dtype.kind == "f" else array.dtype) for array in inputs]
    results = with_onefold.onefold(case, inputs).run(), FORMULAS[case](*exact_inputs)
    for actual, expected in zip(*(parts if isinstance(parts, tuple) else (parts,) for parts in results), strict=True):
        np.testing.assert_allclose(np.asarray(actual), expected, rtol=1e-5, atol=2e-6)
    assert all(map(np.array_equal, inputs, exact_inputs))


def test_every_case_has_a_row_and_a_row_has_its_dtype():
    assert {workload.case for workload in rows.EVERY_ROW} == set(cases.INPUTS) >= rows.MEMORY_BOUND | rows.COMPUTE_BOUND
    assert [array.dtype.name for array in rows.Workload("gather", "2x3", "bfloat16").inputs()] == ["bfloat16", "int64"]


@pytest.mark.parametrize(
    "wrong",
    [np.float32([1, 2.01]), np.float32([1, np.nan]), np.float32([1, np.inf]), np.float32([[1, 2]]), np.float64([1, 2])],
)
@pytest.mark.parametrize("culprit", ["onefold", "jax"])
def test_results_that_differ_stop_the_run(wrong, culprit):
    right = np.float32([1, 2])
    results = {"onefold": [right, right], "eager": [right, right + 1e-6], "jax": [right, right]}
    measure.check_results("row", results, 1e-4)
    with pytest.raises(RuntimeError, match="row: result 1 differs"):
        measure.check_results("row", {**results, culprit: [right, wrong]}, 1e-4)


def test_a_turn_waits_for_threads_that_still_spin(monkeypatch):
    pauses = []
    clock = SimpleNamespace(sleep=pauses.append, process_time=lambda: sum(pauses[:3]))  # busy for three pauses
    monkeypatch.setattr(measure, "time", clock)
    measure.wait_until_idle()
    assert len(pauses) == 4


def test_only_peers_that_cannot_be_the_fastest_stop_early():
    turns = {"onefold": [99, 99], "plain": [0.1, 0.1], "eager": [1, 3], "jax": [5, 50], "paddle": [7, 7]}
    assert measure.hopeless_peers(turns) == {"paddle"}


def test_one_thread_and_two_take_turns(monkeypatch):
    counts = []
    monkeypatch.setattr(threads.of, "set_num_threads", counts.append)
    monkeypatch.setattr(measure, "_turn", lambda run: (6 / counts[-1], 0))
    (measured,) = threads.measure_gains([rows.Workload("entropy", "4x8")], 2)
    assert counts == [2, 1, 1, 2]
    assert measured.turns == {"onefold": [3, 3], threads.ALONE: [6, 6]}


def row(case, size, threads, traffic=0, **seconds):
    turns = {name: [time, 9, time] for name, time in seconds.items()}
    return measure.Row(rows.Workload(case, size), threads, turns, traffic=traffic)


def made_up_results():
    basic = [
        row("less", "1x4096", 1, onefold=1e-6, eager=8e-6, jax=2e-5),
        row("adamw", "4096x4096", 1, 10**7, onefold=4e-3, eager=9e-3, paddle=2e-3, plain=1e-3),
    ]
    basic[1].page_faults, basic[1].disturbance = {"eager": 0, "paddle": 512}, 0.9
    fused = [
        row("entropy", "256x1024", 1, onefold=8e-4, jax=2e-3),
        row("entropy", "256x1024", 2, onefold=5e-4, jax=9e-4),
    ]
    growth = {
        f"{graph} {steps} {unit}": steps ** (1.1 if (graph, unit) == ("layers", "seconds") else 1)
        for graph in rows.GRAPHS
        for steps in rows.GRAPH_STEPS
        for unit in ("seconds", "bytes")
    }
    return {
        "basic": Result("A processor", rows=basic),
        "fused": Result("A processor", rows=fused),
        "avx2": Result("A processor", rows=[row("less", "1x4096", 1, onefold=1, jax=1.4)]),
        "portable": Result("Another", rows=[row("less", "1x4096", 1, onefold=1, eager=0.85)]),
        "threads": Result(
            "A processor",
            rows=[row("entropy", "256x1024", 2, onefold=5e-4, **{threads.ALONE: 8e-4})],
            figures={"two threads": 1.95},
        ),
        "growth": Result("A processor", figures=growth),
        "models": Result("A processor", markdown="Their table"),
        "pytorch": Result(
            "A processor",
            rows=[
                row("bert", "1x128", 2, onefold=1, eager=4, inductor=0.5),
                row("t5", "1x128", 2, onefold=2, eager=2, inductor=2),
            ],
            figures={"bert onefold first call": 1, "bert inductor first call": 8}
            | {"t5 onefold first call": 5, "t5 inductor first call": 10},
        ),
    }


@pytest.mark.parametrize(
    "line",
    [
        "- Another: portable",
        "| less | 1x4096 | 1 | 1.00 us | 8.00 us | 20.0 us | | 8.00x |",
        "fastest peer: geometric mean of 3 rows on 1 thread | 2.15x | >= 2.2x | MISSED |",
        "fastest peer: geometric mean of 1 rows on 2 threads | 1.80x | >= 2x | MISSED |",
        "worst of 4 (adamw, 4096x4096, 1 thread), with 1 below target | 0.50x | >= 0.9x | MISSED |",
        "| adamw | 4096x4096 | 1 | Paddle | 0.50x | ##",
        "| adamw | 4096x4096 | 1 | 2.5 GB/s | 10.0 GB/s | 25% | MISSED |",
        "held to it: geometric mean of 1 rows on 1 thread | 1.40x | >= 1.5x | MISSED |",
        "eager: geometric mean of 1 rows on 1 thread | 0.85x | >= 0.8x | met |",
        "(entropy, 256x1024), with 1 below target; plain arithmetic gains 1.95x | 1.60x | >= 1.7x | MISSED |",
        "worst of 3 (layers) | 12.6x | <= 12x | MISSED |",
        "| 10.0x | <= 12x | met |",
        "Other work ran beside 1 of the rows",
        "## Whole models Their table",
        "against PyTorch eager: geometric mean of 2 models | 2.00x | >= 1.2x | met |",
        "against Inductor: geometric mean of 2 models | 0.71x | >= 1x | MISSED |",
        "Inductor's: geometric mean of 2 models | 25% | <= 33% | met |",
        "Inductor's: worst (t5) | 50% | <= 33% | MISSED |",
        "| bert | 1x128 | 2 | 1000 ms | 4000 ms | 4.00x | 500 ms | 0.50x | 1.0 s | 8.0 s |",
    ],
)
def test_the_report_sets_medians_beside_their_targets(line):
    results = made_up_results()
    assert line in " ".join(f"{report.summary(results)} {report.details(results)}".split())


def test_a_cold_heap_is_reported(capsys):
    report.warn_of_cold_heaps(made_up_results()["basic"].rows)
    (warning,) = capsys.readouterr().err.splitlines()
    assert warning.startswith("The heap was not warm for Paddle in adamw")


def test_the_page_is_assembled_from_kept_results(tmp_path):
    pytest.importorskip("matplotlib")
    for name, result in made_up_results().items():
        result.save(tmp_path / f"{name}.json")
    page = tmp_path / "speed.md"
    page.write_text("# Title\n\n## Figures\n\nStale\n\n### Stale too\n\n## Method\n\nKept\n")
    run = bench("--sections", "--results", tmp_path, "--page", page)
    assert run.returncode == 0, run.stderr
    figures = report.summary(made_up_results(), "speed.svg")
    assert page.read_text() == f"# Title\n\n## Figures\n\n{figures}\n\n## Method\n\nKept\n"
    assert (tmp_path / "speed-rows.md").read_text().endswith(f"\n\n{report.details(made_up_results())}\n")
    assert "Geometric mean of 4 rows: 2.06x" in (tmp_path / "speed.svg").read_text()


def test_a_memory_bound_row_takes_turns_with_the_plain_loop(monkeypatch):
    monkeypatch.setattr(rows, "BEYOND_THE_CACHE", 1)
    monkeypatch.setattr(measure, "_turn", lambda run: (run(), (1, 0))[1])
    measured = measure.Row(rows.Workload("middle_sum", "2x4x8"), 1)
    measure._measure_row(measured, {"onefold": with_onefold}, 1)
    assert (measured.traffic, measured.turns) == (4 * 2 * 5 * 8, {"onefold": [1], "plain": [1]})


def test_a_short_run(tmp_path):
    filters = "--only", "divide", "--sizes", "1x4096", "--peers", "--threads", 1, "--rounds", 1
    run = bench("--sections", "portable", "latency", "growth", *filters, "--results", tmp_path)
    assert run.returncode == 0, run.stderr
    for words in "were not checked", "(portable)", "< NumPy's", "New shape", "Compile memory":
        assert words in run.stdout
    latency = Result.load(tmp_path / "latency.json")
    assert all(latency.figures[f"first call of {case}"] > 0 for case in cases.BASIC_INPUTS)


@pytest.mark.full
def test_a_large_row_runs_on_one_thread_and_on_all(tmp_path):
    filters = "--only", "middle_sum", "--peers", "--rounds", 1
    run = bench("--sections", "varied", *filters, "--results", tmp_path)
    assert run.returncode == 0, run.stderr
    assert "Share of plain bandwidth" in run.stdout
    varied = Result.load(tmp_path / "varied.json")
    assert {row.threads for row in varied.rows} == {1, len(os.sched_getaffinity(0))}
    assert all(row.traffic == 4 * 64 * 513 * 512 and len(row.turns["plain"]) == 1 for row in varied.rows)


@pytest.mark.parametrize(
    "arguments",
    [
        ("--only", "nothing"),
        ("--threads", 0),
        ("--threads", 10**6),
        ("--rounds", 0),
        ("--results", "no/a"),
        ("--page", "LICENSE"),
        ("--page", "--only", "less"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(arguments, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(sys, "argv", ["bench", *map(str, arguments)])
    with pytest.raises(SystemExit, match="^2$"):
        command.main()
    assert arguments[0] in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.peers
def test_small_rows_agree_with_pytorch_eager():
    script = f"""
from bench import measure, rows
measure.time_row = lambda *arguments: None
measure.measure([rows.Workload(*row) for row in {list(SMALL_SIZES.items())}], 1, ["eager"], 1)
"""
    run = attempt(sys.executable, "-c", script, cwd=ROOT)
    assert run.returncode == 0, run.stderr


@pytest.mark.full
@pytest.mark.peers
def test_the_basic_cases_agree_with_inductor():
    run = bench("--sections", "basic", "--sizes", "64x1024", "--peers", "inductor", "--threads", 1, "--rounds", 1)
    assert run.returncode == 0, run.stderr
    assert f"geometric mean of {len(cases.BASIC_INPUTS)} rows" in run.stdout


@pytest.mark.full
@pytest.mark.peers
def test_the_rows_of_middling_size_agree_with_the_other_peers():
    sizes = "64x1024", "256x1024", "64x512x512", "16x128x128", "512x512", "8192x256", "256x8192"
    peers = "eager", "jax", *(["paddle"] if importlib.util.find_spec("paddle") else [])
    once = "--threads", 1, "--rounds", 1
    run = bench("--sections", *report.HEADLINE_SECTIONS, "--sizes", *sizes, "--peers", *peers, *once)
    assert run.returncode == 0, run.stderr
    assert "were not checked" not in run.stdout
