import inspect
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from checking import GPU
from commands import BUILD, run

import onefold as of


def line_above():
    return inspect.currentframe().f_back.f_lineno - 1


def line_of(function, words):
    lines, first = inspect.getsourcelines(function)
    return first + next(number for number, line in enumerate(lines) if words in line)


def only_row(function, *arguments):
    with of.profile() as p:
        function(*arguments)
    (row,) = p.rows()
    return row


def test_a_plain_call_has_its_name_its_line_and_its_counts(device):
    x = of.ones((30, 50), device=device)
    of.add(x, x[0])
    with of.profile() as p:
        for _ in range(3):
            y = of.add(x, x[0])
            line = line_above()
    of.add(x, x[0])
    (row,) = p.rows()
    assert (row.operators, row.file, row.line, row.device) == ("add", __file__, line, x.device)
    assert (row.calls, row.kernels, row.bytes, row.flops) == (3, 3, 3 * 4 * (1500 + 50 + 1500), 3 * 1500)
    assert row.seconds > 0
    assert np.all(np.asarray(y.to_device("cpu")) == 2)


@pytest.mark.parametrize(
    ("function", "shapes", "elements", "flops"),
    [
        (of.matmul, [(40, 50), (50, 60)], 2000 + 3000 + 2400, 2 * 40 * 50 * 60),
        (lambda x: of.max(x, axis=1), [(40, 50)], 2000 + 40, 2000),
        (of.compile(lambda x: x[2:] + x[1:-1] + x[:-2]), [(1002,)], 1002 + 1000, 2000),
        (of.compile(lambda x, row: x + row * row), [(40, 50), (50,)], 2000 + 50 + 2000, 2000 + 50),
        (lambda x: of.copy(x[:, ::5]), [(40, 50)], 400 + 400, 0),
    ],
)
def test_bytes_and_arithmetic_are_those_of_the_formula(function, shapes, elements, flops):
    row = only_row(function, *map(of.ones, shapes))
    assert (row.bytes, row.flops) == (4 * elements, flops)


def layer(x, weight):
    hidden = of.matmul(x, weight)
    order = of.argsort(of.softmax(hidden))
    return of.negative(order)


def test_a_function_that_was_compiled_before_shows_its_own_lines(cpu_path):
    compiled, x = of.compile(layer), of.ones((20, 20))
    compiled(x, x)
    with of.profile() as p:
        compiled(x, x)
    assert {(row.operators, row.line) for row in p.rows()} == {
        (name, line_of(layer, name)) for name in ("matmul", "softmax", "argsort", "negative")
    }


def test_a_fused_kernel_names_each_operator_in_it():
    assert only_row(of.compile(lambda x: of.sum(of.exp(x) * x)), of.ones(100)).operators == "exp + multiply + sum"


def test_a_composite_goes_by_its_own_name():
    swish = of.composite(lambda x: x * of.sigmoid(x), name="swish")
    assert only_row(of.compile(lambda x: -swish(x)), of.ones(100)).operators == "swish + negative"


def test_lines_outlast_vmap_and_complex_numbers():
    def turned(z):
        return of.conj(z * z)

    z = of.ones((3, 4), dtype=of.complex64)
    for function, operators in [(turned, "multiply + conj"), (of.vmap(turned), "vmap(multiply) + vmap(conj)")]:
        row = only_row(of.compile(function), z)
        assert (row.operators, row.line) == (operators, line_of(turned, "conj"))


def test_all_the_arithmetic_of_a_network_is_counted_once(cpu_path):
    network = of.compile(lambda x, a, b: of.relu(x @ a) @ b)
    arguments = of.ones((2048, 64)), of.ones((64, 128)), of.ones((128, 32))
    with of.profile() as p:
        network(*arguments)
    products = 2 * 2048 * (64 * 128 + 128 * 32)
    assert products <= sum(row.flops for row in p.rows()) <= products + 2048 * 128
    assert {name for row in p.rows() for name in row.operators.split(" + ")} == {"matmul", "relu"}


def test_gradients_and_plugins_are_recorded():
    x = of.ones(100, device=of.load_plugin(BUILD / "plugins/sample/libonefold_sample.so"))
    with of.profile() as p:
        of.grad(lambda x: of.sum(of.tanh(x)))(x)
    assert {"tanh", "sum", "tanh_backward"} <= {row.operators for row in p.rows()}
    assert {row.device for row in p.rows()} == {x.device}


def test_profiles_nest_and_end_with_an_error():
    x = of.ones(3)
    with pytest.raises(IndexError), of.profile() as outer:
        with of.profile() as inner:
            of.exp(x)
        of.log(x)
        of.take(x, [5])
    of.sin(x)
    assert [row.operators for row in inner.rows()] == ["exp"]
    assert {row.operators for row in outer.rows()} == {"exp", "log"}


@pytest.mark.opencl
def test_a_failed_check_on_a_gpu_is_still_raised_by_the_read():
    x, written = of.zeros(8, device=GPU), of.zeros(8, device=GPU)
    with of.profile():
        taken = of.take(x, of.asarray([99], device=GPU))
        of.exp(x, out=written)
    with pytest.raises(IndexError, match="take: .*99"):
        taken.tolist()
    assert written.tolist() == [1] * 8


def test_the_table_gives_the_longest_rows_and_the_total():
    small, large = of.ones(3), of.ones((500, 500))
    with of.profile() as p:
        assert str(p) == "no kernel ran"
        of.negative(small)
        of.matmul(large, large)
        line = line_above()
    heading, first, total = p.table(most_rows=1).splitlines()
    assert heading.split() == ["operators", "device", "calls", "kernels", "ms", "share", "GB/s", "GFLOP/s", "source"]
    name, device, calls, _, milliseconds, _, bandwidth, speed, source = first.split()
    assert (name, device, calls, source) == ("matmul", "cpu", "1", f"test_profile.py:{line}")
    assert float(speed) == pytest.approx(2 * 500**3 / float(milliseconds) / 1e6, rel=0.01, abs=0.06)
    assert float(bandwidth) == pytest.approx(12 * 500**2 / float(milliseconds) / 1e6, rel=0.01, abs=0.06)
    assert total.startswith("total, with 1 more")


def test_a_trace_is_json_whatever_the_names_hold(tmp_path):
    name, file = 'a "b" \\ \n é', "odd\udcff.py"
    names = {"odd": of.composite(lambda x: x + 1, name=name), "x": of.ones(3), "of": of}
    with of.profile() as p:
        exec(compile("odd(x)\nof.exp(x)", file, "exec"), names)
    p.write_chrome_trace(tmp_path / "trace.json")
    first, second = json.loads((tmp_path / "trace.json").read_text(encoding="utf-8"))["traceEvents"]
    assert (first["name"], first["ph"], first["args"]["source"]) == (name, "X", "odd\\udcff.py:1")
    assert 0 <= first["ts"] < first["ts"] + first["dur"] <= second["ts"]


@pytest.mark.peers
def test_torch_compile_shows_the_lines_of_the_model():
    import torch

    def model(x):
        hidden = x @ x
        return torch.softmax(hidden, -1)

    compiled, x = torch.compile(model, backend="onefold"), torch.ones(20, 20)
    compiled(x)
    with of.profile() as p:
        compiled(x)
    assert {(row.operators, row.file, row.line) for row in p.rows()} == {
        ("matmul", __file__, line_of(model, "x @ x")),
        ("softmax", __file__, line_of(model, "softmax")),
    }


@pytest.mark.peers
def test_a_model_of_pytorchs_own_layers_shows_their_lines():
    import torch

    compiled, x = torch.compile(torch.nn.Sequential(torch.nn.Linear(20, 20)), backend="onefold"), torch.ones(20, 20)
    with torch.no_grad(), of.profile() as p:
        compiled(x)
    assert {Path(row.file).name for row in p.rows()} == {"linear.py"}


@pytest.mark.skipif(of.cpu_paths() == ["portable"], reason="no machine code is generated")
@pytest.mark.parametrize("setting", ["0", "1"])
def test_generated_code_gets_names_for_perf_only_on_request(setting):
    script = "import os, onefold as of; of.softmax(of.ones((4, 100))); print(os.getpid())"
    perf_map = Path(f"/tmp/perf-{run(sys.executable, '-c', script, ONEFOLD_PERF_MAP=setting).strip()}.map")
    assert perf_map.exists() == (setting == "1")
    if setting == "1":
        lines = perf_map.read_text()
        perf_map.unlink()
        assert re.search(r"^[0-9a-f]+ [0-9a-f]+ onefold float32 max .*exp .*sum", lines, re.MULTILINE)


def test_the_explanation_of_a_large_function_opens_with_a_summary():
    def chain(x):
        for _ in range(6):
            x = of.softmax(x @ x)
        return x

    x = of.ones((20, 20))
    first, second, third = str(of.explain(chain, x)).splitlines()[:3]
    assert first == "12 kernels:"
    assert sorted(line.split(", on ")[0] for line in (second, third)) == ["  6 matmul", "  6 row"]
    assert str(of.explain(of.tanh, x)).startswith("traced:")
