"""The benchmark of whole models: its checks, its verdicts and its command."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import attempt

import onefold as of

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

from bench.measure import Row  # noqa: E402
from bench.models import __main__ as command  # noqa: E402
from bench.models import llama_cpp, measure, report, startup, with_onefold, workloads  # noqa: E402


def bench(*arguments):
    return attempt(sys.executable, "-m", "bench.models", *arguments, cwd=ROOT)


def last_cells(table):
    return [line.split("|")[-2].strip() for line in table.splitlines()[2:] if line.startswith("|")]


@pytest.mark.parametrize("theirs", [np.full(4, 1.001), np.ones(1), np.float64([1, 1, 1, np.nan]), np.zeros(4)])
def test_results_that_differ_are_refused(theirs):
    measure.check_results("row", {"onefold": np.ones(4), "eager": np.full(4, 1.00001)}, "float32")
    with pytest.raises(RuntimeError, match="row: .*"):
        measure.check_results("row", {"onefold": np.ones(4), "eager": theirs}, "float32")


@pytest.mark.parametrize(
    ("peers", "verdicts"),
    [
        ({"eager": [1.4], "inductor": [1.0]}, ["1.4x: met", "ahead: MISSED", "none"]),
        ({"eager": [1.39], "inductor": [1.01], "llama.cpp": [0.5]}, ["1.4x: MISSED", "ahead: met", "none"]),
        ({"eager": [9.0]}, ["1.4x: met", "ahead: not measured", "none"]),
    ],
)
def test_each_peer_has_its_own_verdict(peers, verdicts):
    table = report.speed([Row(workloads.WORKLOADS[0].key(), 1, {"onefold": [1.0], **peers})])
    assert last_cells(table) == verdicts
    assert ("llama.cpp was not run" in table) == ("llama.cpp" not in peers)


@pytest.mark.skipif("avx2" not in of.cpu_paths(), reason="the processor has no AVX2")
@pytest.mark.parametrize("has_avx2", [0, 1])
def test_a_llama_cpp_built_without_avx2_is_not_timed(tmp_path, monkeypatch, has_avx2):
    library = tmp_path / "libggml-cpu.so"
    for code, options in (
        (f"int ggml_cpu_has_avx2() {{ return {has_avx2}; }}", ["-shared", "-fPIC", "-o", library]),
        (
            "int ggml_cpu_has_avx2(); int main() { return ggml_cpu_has_avx2(); }",
            [f"-L{tmp_path}", f"-Wl,-rpath,{tmp_path}", "-lggml-cpu", "-o", tmp_path / "llama-bench"],
        ),
    ):
        subprocess.run(["cc", "-xc", "-", *options], input=code, text=True, check=True)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert (llama_cpp.obstacle() is None) == has_avx2


def test_verdicts_on_starting_up():
    rows = [startup.Startup("float32", 1, 0.99, 1.01, 131, 100), startup.Startup("bfloat16", 1, 1.01, 0.99, 129, 100)]
    verdicts = ["1 s: met", "1 s: MISSED", "1.3x: MISSED", "1 s: MISSED", "1 s: met", "1.3x: met"]
    assert last_cells(report.startup(rows)) == verdicts


def test_time_runs_to_the_first_output_and_memory_to_the_end():
    code = "import time; time.sleep(0.2); print('a', flush=True); memory = b'a' * 2**28"
    seconds, peak = startup.run_until_output([sys.executable, "-c", code])
    assert seconds > 0.2
    assert peak > 2**28
    with pytest.raises(RuntimeError, match="failed: no model"):
        startup.run_until_output([sys.executable, "-c", "print('a'); raise SystemExit('no model')"])


def test_the_burgers_loss_is_that_of_finite_differences():
    problem, step = workloads.burgers("float64", np.asarray), 1e-4

    def u(x, t):
        hidden = np.stack([x, t], 1)
        for i in (0, 2, 4):
            hidden = np.tanh(hidden @ problem.parameters[i].T + problem.parameters[i + 1])
        return hidden @ problem.parameters[6][0] + problem.parameters[7]

    x, t = problem.x, problem.t
    left, middle, right = u(x - step, t), u(x, t), u(x + step, t)
    transport = (u(x, t + step) - u(x, t - step) + middle * (right - left)) / (2 * step)
    residual = transport - 0.01 / np.pi * (left - 2 * middle + right) / step**2
    misfit = u(problem.boundary_x, problem.boundary_t) - problem.boundary_u
    call = with_onefold.train(workloads.Workload("burgers", "train", "float64", {}))
    first, second = call.run(), call.run()
    assert first.dtype == of.float64
    assert float(first) == pytest.approx(np.mean(residual**2) + np.mean(misfit**2), rel=1e-6)
    assert float(second) < float(first)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--only gpt", "--only needs the start of one of"),
        ("--threads 0", "--threads must lie between"),
        ("--rounds 0", "--rounds must be at least 1"),
    ],
)
def test_bad_arguments_are_refused(arguments, cause, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["bench.models", *arguments.split()])
    with pytest.raises(SystemExit, match="^2$"):
        command.main()
    assert cause in capsys.readouterr().err


def test_filters_that_leave_nothing_are_refused():
    result = bench("--only", "burgers", "--dtypes", "bfloat16")
    assert result.returncode != 0
    assert "none of burgers-step runs in bfloat16" in result.stderr


@pytest.mark.peers
def test_a_training_step_agrees_with_jax():
    result = bench("--only", "burgers", "--dtypes", "float32", "--peers", "jax", "--threads", "1", "--rounds", "1")
    assert result.returncode == 0, result.stderr
    assert sum(cell.endswith(("met", "MISSED")) for cell in last_cells(result.stdout)) == 1


@pytest.mark.full
@pytest.mark.peers
def test_each_kind_of_workload_agrees_with_its_peers():
    only = ("--only", "smollm2-decode", "minilm-1x16", "burgers", "--dtypes", "float32")
    result = bench(*only, "--peers", "eager", "onnxruntime", "jax", "--threads", "1", "--rounds", "1")
    assert result.returncode == 0, result.stderr
    assert sum(cell.endswith(("met", "MISSED")) for cell in last_cells(result.stdout)) == 5
