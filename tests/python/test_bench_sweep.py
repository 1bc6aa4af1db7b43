import sys
from pathlib import Path

import numpy as np
import pytest
from commands import attempt

from onefold._registry import operators

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

from bench import report  # noqa: E402
from bench.measure import Row  # noqa: E402
from bench.results import Result  # noqa: E402
from bench.rows import Workload  # noqa: E402
from bench.sweep import checking, operands, selection  # noqa: E402

TINY = operands.Size((21, 37), (2, 8, 49), (2, 8, 14, 15), (2, 8, 7, 8, 9), 9)


def sweep(*arguments):
    return attempt(sys.executable, "-m", "bench.sweep", *arguments, cwd=ROOT)


def made_up_result():
    def row(case, dtype, **seconds):
        return Row(Workload(case, "small", dtype), 1, {name: [time] for name, time in seconds.items()})

    rows = [
        row("add", "float32", onefold=1e-6, numpy=9e-6, eager=8e-6),
        row("sum (axis 0)", "uint8", onefold=4e-6, numpy=1e-6, eager=2e-6),
        row("gelu", "float32", onefold=1e-6, eager=4e-6),
    ]
    missing = ["gelu (tanh), bool, small", "gelu, uint8, large", "silu, bool, small"]
    return Result("A processor", rows=rows, notes={selection.NO_PEER: missing})


@pytest.mark.parametrize(
    "line",
    [
        "geometric mean of 3 rows on 1 thread | 2.00x | >= 1.7x | met |",
        "rows under 0.9x | 33.3% | <= 5% | MISSED |",
        "worst of 3 (sum (axis 0), uint8, small), with 1 below target | 0.25x | >= 0.5x | MISSED |",
        "| float32 | 2 | 5.66x | 0.0% | 4.00x |",
        "| 0.25x | | gelu | float32 | small | 1.00 us | | 4.00 us | 4.00x | | add |",
        "- `gelu` in bool, uint8 - `silu` in bool",
    ],
)
def test_the_report_has_the_targets_the_worst_rows_first_and_what_is_missing(line):
    results = {"sweep": made_up_result()}
    assert line in " ".join(f"{report.summary(results)} {report.details(results)}".split())


def test_kept_rows_are_listed_and_wrong_results_fail_the_run(tmp_path):
    result = made_up_result()
    result.notes[selection.DIFFERS] = ["add, float32, small"]
    result.save(tmp_path / "sweep.json")
    run = sweep("--load", tmp_path / "sweep.json", "--under", 5)
    assert "| gelu " in run.stdout and "| add " not in run.stdout
    assert run.returncode == 1 and "1 rows differ" in run.stderr


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        (np.float32([1, 2]), np.float64([1, 2.00001]), True),
        (np.float32([1, np.inf, np.nan]), np.float32([1, np.inf, np.nan]), True),
        (np.int64([2**60]), np.uint64([2**60]), True),
        (np.float32([1, 2]), np.float32([1, 2.01]), False),
        (np.float32([1, 2]), np.float32([1, np.nan]), False),
        (np.float32([1, 2]), np.float32([3, np.inf]), False),
        (np.float32([1, 2]), np.float32([[1, 2]]), False),
        (np.complex64([1j]), np.complex64([-1j]), False),
        (np.int64([2**60]), np.int64([2**60 + 1]), False),
        (np.arange(10**5), np.arange(10**5).clip(0, 10**5 - 2), False),
    ],
)
def test_results_must_agree(ours, theirs, expected):
    assert checking.agree([ours], [theirs], "int64") is expected


@pytest.mark.parametrize("dtype", operands.DTYPES + operands.OTHER_DTYPES)
def test_operands_have_their_dtype_and_keep_to_their_bounds(dtype):
    x = operands.draw(operands.Operand((5, 40), 1, 1e9), dtype, 0)
    values = x.astype(np.complex128).real
    assert (x.shape, x.dtype.name, x.ctypes.data % 64) == ((5, 40), dtype, 0)
    assert values.min() >= 1 and values.max() <= 1e9


def test_operators_are_chosen_by_name_family_or_wildcard():
    chosen = selection.Selection(["inv", "Sorting", "unique_c*"])
    assert set(filter(chosen.admits, operators())) == {"linalg.inv", "argsort", "sort", "topk", "unique_counts"}
    assert "--only" in sweep("--only", "nothing").stderr.splitlines()[-1]


@pytest.mark.peers
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", operators())
def test_every_operator_has_a_checked_row_or_a_reason(name, monkeypatch):
    from bench.sweep import timing
    from bench.sweep.cases import UNTIMED, cases_of

    if name in UNTIMED:
        return
    monkeypatch.setattr(timing, "best_times", lambda calls, rounds, is_warm: dict.fromkeys(calls, 1.0))
    cases = cases_of(operands.SIZES["small"] if "Random" in operators()[name].family else TINY)[name]
    assert cases, "state its call in bench/sweep/cases"
    for case in cases:
        result = Result("")
        for dtype in case.dtypes or ("float32", "int32"):
            if not result.rows:
                timing.measure_row(case, "tiny", dtype, selection.Selection(), result)
        assert result.rows and not result.notes, f"{case.name} needs operands or a peer in bench/sweep/cases"


@pytest.mark.peers
def test_a_wrong_result_is_noted():
    from bench.sweep import timing
    from bench.sweep.case import case

    result, x = Result(""), operands.Operand((3, 4))
    timing.measure_row(case("sin", x, numpy="cos", torch="cos"), "tiny", "float32", selection.Selection(), result)
    assert result.notes == {selection.DIFFERS: ["sin, float32, tiny"]}


@pytest.mark.full
@pytest.mark.peers
def test_a_short_run(tmp_path):
    filters = "--only", "sum", "gelu", "--dtypes", "uint8", "--sizes", "small", "--rounds", 1
    run = sweep(*filters, "--save", tmp_path / "sweep.json")
    assert run.returncode == 0, run.stderr
    result = Result.load(tmp_path / "sweep.json")
    assert [row.workload.case for row in result.rows] == ["sum (axis 0)", "sum (axis 1)", "sum (all axes)"]
    assert all(set(row.turns) == {"onefold", "numpy", "eager"} for row in result.rows)
    assert "`gelu` in uint8" in run.stdout
