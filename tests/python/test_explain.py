import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from checking import HALVES, assert_exact, tensor

import onefold as of


def block(x, weight):
    return of.softmax(of.rms_norm(x, weight, 1e-6) * 2, axis=-1)


def arguments():
    random = np.random.default_rng(0)
    return of.asarray(random.standard_normal((8, 64), np.float32)), of.asarray(random.random(64, np.float32))


def test_explain_shows_calls_primitives_and_kernels(cpu_path):
    explanation = of.explain(block, *arguments())
    assert "rms_norm" in explanation.traced
    assert "rms_norm" not in explanation.primitives
    assert "reduce" in explanation.primitives
    (kernel,) = explanation.kernels
    assert (kernel.schedule, kernel.path) == ("row", of.cpu_path())
    assert kernel.code.splitlines()[0].strip() in str(explanation)


def test_explain_takes_operators_compiled_functions_and_keywords():
    x = of.ones((64, 64))
    assert [kernel.schedule for kernel in of.explain(of.sum, x, axis=0).kernels] == ["column"]
    assert [kernel.schedule for kernel in of.explain(of.p_norm, x, 2.5).kernels] == ["row"]
    kernels = of.explain(of.compile(lambda a: of.softmax(a @ a)), x).kernels
    assert [kernel.schedule for kernel in kernels] == ["matmul", "row"]


def test_explain_runs_nothing():
    x = of.ones(2)
    assert len(of.explain(lambda a: of.add(a, 1, out=a), x).kernels) == 1
    assert x.tolist() == [1, 1]


IN_HALVES = {
    "block": lambda x: block(x, x[0]),
    "steps": lambda x: (x * 1.1 + x) / 0.3 - x,
    "activations": lambda x: of.mish(of.gelu(x)),
    "beyond_the_range": lambda x: of.hypot(x * 500, 400) + of.std(x * 500),
    "promotion": lambda x: x * of.arange(2049, 2049 + 8),
    "bits": lambda x: of.nextafter(x * 1.1, 0),
    "moves": lambda x: of.sort(of.concat([x, of.where(x > 0, x, 0.1)])),
    "own": of.composite(lambda x: of.exp(x * 9) / (1 + of.exp(x * 9))),
    "compiled": of.compile(lambda x: of.silu(x) * 1.1 + x),
    "gradient": of.grad(lambda x: of.sum(of.silu(x) * x)),
}


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("function", IN_HALVES.values(), ids=IN_HALVES)
def test_a_decomposed_graph_rounds_half_types_where_the_graph_does(function, dtype):
    x = tensor(np.random.default_rng(0).normal(size=(5, 8)), dtype)
    graph = of.graph_of(function, x)
    assert_exact(graph.decompose()(x), np.asarray(graph(x)), dtype)


def test_a_composite_that_is_kept_inside_another_has_its_own_dtypes():
    x = tensor([0.1, 0.7, 3], "float16")
    graph = of.graph_of(of.composite(lambda x: of.softmax(x * 1.1) * 3), x).decompose(keep=["softmax"])
    assert "softmax" in graph.operators()
    assert_exact(graph(x), np.asarray(of.softmax(x * 1.1) * 3), "float16")


def test_decompose_keeps_the_composites_named():
    args = arguments()
    graph = of.graph_of(of.compile(block), *args)
    assert graph.operators() == ["constant", "rms_norm", "constant", "multiply", "softmax"]
    partly, wholly = graph.decompose(keep=["softmax"]), graph.decompose()
    assert {"softmax", "rms_norm"} & set(partly.operators()) == {"softmax"}
    assert {"softmax", "rms_norm"} & set(wholly.operators()) == set()
    assert "softmax" in str(partly)
    for version in (graph, partly, wholly):
        np.testing.assert_allclose(version(*args), block(*args), rtol=1e-5)


def test_a_users_composite_stays_one_node():
    swiglu = of.composite(lambda a, b: of.silu(a) * b, name="swiglu")
    assert of.graph_of(lambda x: -swiglu(x, x), of.ones(4)).operators() == ["swiglu", "negative"]


def test_a_graph_refuses_other_signatures():
    graph = of.graph_of(lambda x, n, rate: x * n * rate, of.ones(2), 3, 1.0)
    assert graph(of.ones(2), 3, 0.5).tolist() == [1.5, 1.5]
    for args in ((of.ones(3), 3, 1.0), (of.ones(2), 4, 1.0), (of.ones(2),)):
        with pytest.raises(ValueError, match="traced with"):
            graph(*args)


@pytest.mark.usefixtures("caps")
@pytest.mark.parametrize("name", ["plain", 'a"]; x -> y [label="', "back\\slash\\N\\", "<b>&amp;{a|b}</b>", "naïve ∑"])
def test_graphviz_draws_operator_names_as_text(name):
    def drawn(label):
        dot = of.graph_of(of.composite(lambda x: x * x, name=label), of.ones(2)).to_dot()
        svg = subprocess.run(["dot", "-Tsvg"], input=dot.encode(), capture_output=True, check=True).stdout
        return [node.text for node in ElementTree.fromstring(svg).iterfind(".//{*}text")]

    reference = drawn("REFERENCE")
    assert any("REFERENCE" in text for text in reference)
    assert drawn(name) == [text.replace("REFERENCE", name) for text in reference]


@pytest.mark.usefixtures("caps")
def test_a_name_stays_on_its_line_and_out_of_the_kernels(device):
    square, x = of.composite(lambda x: x * x, name="MARK\n#error */\x1b[2J"), of.asarray([3.0], device=device)
    explanation = of.explain(lambda x: square(x), x)
    assert r"MARK\x0a#error */\x1b[2J" in str(explanation.traced)
    assert ["MARK" in kernel.code for kernel in explanation.kernels] == [False]
    assert square(x).tolist() == [9]
