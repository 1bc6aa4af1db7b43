"""State that no plain variable shows: arrays, generators, clocks, files and libraries. None of it may go stale."""

import cProfile
import datetime
import functools
import importlib
import io
import logging
import math
import os
import random
import secrets
import sys
import time
import timeit
import types
import uuid
import warnings
from collections import defaultdict

import numpy as np
import pytest

import onefold as of
from onefold import _watch

WRAPPERS = [of.compile, of.composite, lambda fn: of.custom_vjp(fn, lambda g, out, x: g)]
quietly = pytest.mark.filterwarnings("ignore:.*every call:RuntimeWarning")


def script_with(setup, expression, **names):
    """The globals of a script whose fn(x) gives the expression, and counts its runs in traces."""
    modules = (datetime, functools, io, logging, math, os, random, secrets, sys, time, types, uuid)
    script = {each.__name__: each for each in modules} | {"__name__": "script", "np": np, "of": of, "traces": []}
    script |= names
    exec(f"{setup}\ndef fn(x):\n traces.append(None)\n return {expression}", script)
    return script


def test_a_large_array_does_not_go_stale():
    table = np.ones(20000, np.float32)
    f = of.compile(lambda x: x / table.max())
    f(of.ones(1))
    table[:] = 2
    assert f(of.ones(1)).tolist() == [0.5]


COMPUTED = [
    "x * a[-1]",
    "x * of.sum(a * 2)",
    "x * np.mean(a)",
    "of.sum(x * a) * a.max()",
    "of.sum(of.where(x > 0, a[-1], a))",
    "x * of.sum(of.asarray(a.copy()))",
    "sum(of.sum(k * a) for k in (x, 2))",
    "of.sum(scaled(x)) + of.sum(scaled(2))",
    "x * table['a'][-1]",
    "x * model.a.sum()",
    "x * of.compile(lambda: a.max())()",
]
OPERANDS = [
    "of.sum(x * a)",
    "of.sum(a * x + a)",
    "of.exp(x) * of.sum(a, axis=0) / a.shape[0]",
    "of.sum(of.exp(x) * a.T)",
    "of.sum(x * table['a'] + model.a)",
    "x * of.take(a, of.asarray([-1]))",
    "of.sum(scaled(x))",
]


@quietly
@pytest.mark.parametrize("expression", COMPUTED + OPERANDS)
@pytest.mark.parametrize("library", ["numpy", pytest.param("torch", marks=pytest.mark.peers)])
def test_an_array_is_compared_unless_only_operators_read_it(expression, library):
    expected_traces = 1 if expression in OPERANDS else 2
    if library == "torch":
        expression = expression.replace("np.mean(a)", "a.mean()").replace("copy", "clone").replace(".T", "")
    setup = "table = {'a': a}; model = types.SimpleNamespace(a=a)\ndef scaled(k): return k * a"
    script = script_with(setup, expression, a=importlib.import_module(library).ones(20000))
    compiled, x = of.compile(script["fn"]), of.ones(1)
    before = compiled(x).tolist()
    script["a"][-1] = 1001
    after = compiled(x).tolist()
    compiled(x)
    assert len(script["traces"]) == expected_traces
    assert after == pytest.approx(script["fn"](x).tolist()) != before


@pytest.mark.peers
@pytest.mark.parametrize("peer", ["torch", "paddle"])
def test_the_value_of_another_frameworks_scalar_is_seen(peer):
    held = importlib.import_module(peer).ones([1])
    compiled = of.compile(lambda x: x * float(held[0]))
    with warnings.catch_warnings(action="ignore"):
        assert compiled(of.ones(())).item() == 1
        held[0] = 3
        assert compiled(of.ones(())).item() == 3


@pytest.mark.peers
def test_a_write_to_a_sparse_tensor_is_seen():
    held = importlib.import_module("torch").eye(2).to_sparse()
    compiled = of.compile(lambda x: x * held.to_dense().sum())
    assert compiled(of.ones(())).item() == 2
    held *= 3
    assert compiled(of.ones(())).item() == 6


@quietly
@pytest.mark.parametrize("read", ["importlib.import_module('settings').scale", "__import__('settings').scale"])
def test_a_module_that_no_statement_imports_does_not_go_stale(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "settings", types.ModuleType("settings"))
    compiled = of.compile(script_with("import importlib", f"x * {read}")["fn"])
    for scale in (2, 3):
        sys.modules["settings"].scale = scale
        assert compiled(of.ones(())).item() == scale


def test_a_rule_sees_a_large_array_as_it_was_at_the_latest_call():
    table = np.ones(20000)
    scaled = of.custom_vjp(lambda x: x + 0, lambda g, out, x: g * table.max())
    scaled(of.ones(()))
    for scale in (2, 3):
        table[-1] = scale
        assert of.grad(scaled)(of.ones(())).item() == scale


def test_comparing_much_memory_is_said_once():
    table = np.ones(2**18)
    compiled = of.compile(lambda x: x * table.max())
    with pytest.warns(RuntimeWarning, match="compares 2 MiB .* onefold.asarray") as said:
        for size in (1, 2, 1):
            compiled(of.ones(size))
    assert len(said) == 1


DRAWS = [
    ("", "np.random.rand()"),
    ("xp = np", "xp.random.normal(size=2)[0]"),
    ("rng = np.random.default_rng(0)", "rng.random()"),
    ("draw = np.random.RandomState(0).rand", "draw()"),
    ("rng = np.random.default_rng(0)", "rng.spawn(1)[0].random()"),
    ("", "np.random.default_rng().random()"),
    ("", "random.random()"),
    ("from random import gauss", "gauss(0, 1)"),
    ("rng = random.Random(0)", "rng.uniform(0, 1)"),
    ("", "secrets.randbits(50)"),
    ("", "int.from_bytes(os.urandom(6))"),
    ("draw = functools.partial(os.urandom, 6)", "int.from_bytes(draw())"),
    ("", "int.from_bytes(*map(os.urandom, [6]))"),
    ("", "uuid.uuid4().int % 2**50"),
    ("", "time.perf_counter_ns()"),
    ("", "datetime.datetime.now().timestamp()"),
    ("lines = io.StringIO('1\\n2\\n3\\n4\\n')", "int(lines.readline())"),
    ("inner = of.composite(lambda: random.random())", "inner()"),
    pytest.param("import torch", "torch.rand(1, dtype=torch.float64)", marks=pytest.mark.peers),
    pytest.param("import torch; t = torch.ones(1).double()", "t.clone().normal_()", marks=pytest.mark.peers),
]


@pytest.mark.parametrize(("setup", "draw"), DRAWS)
@pytest.mark.parametrize("wrap", WRAPPERS)
def test_each_call_draws_afresh_and_that_is_said_once(setup, draw, wrap):
    compiled = wrap(script_with(setup, f"x + {draw}")["fn"])
    with pytest.warns(RuntimeWarning, match="fn is traced again on every call") as said:
        values = {compiled(of.zeros((), dtype=of.float64)).item() for _ in range(4)}
    assert (len(values), len(said)) == (4, 1)


def test_numpys_global_generator_is_not_frozen():
    f = of.compile(lambda x: x + np.random.rand())
    with pytest.warns(RuntimeWarning, match="random generator of NumPy") as said:
        assert f(of.zeros(())).item() != f(of.zeros(())).item()
    assert said[0].filename == __file__


def test_a_rule_that_draws_is_refused():
    for draw in (random.random, np.random.rand):
        noisy = of.custom_vjp(lambda x: x + 0, lambda g, out, x, draw=draw: g * draw())
        with pytest.raises(RuntimeError, match="rule is traced once.*as an argument"):
            of.grad(noisy)(1.0)


@quietly
@pytest.mark.parametrize("read", ["float(open(path).read())", "float(path.read_text())", "np.loadtxt(path)"])
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_file_is_read_afresh(read, tmp_path):
    compiled = of.compile(script_with("", f"x * {read}", path=tmp_path / "scale")["fn"])
    for scale in (2, 3, 4):
        (tmp_path / "scale").write_text(str(scale))
        assert compiled(of.ones(())).item() == scale


@pytest.mark.parametrize("read", ["os.environ['SCALE']", "os.environ.get('SCALE')", "os.getenv('SCALE')"])
def test_the_environment_is_watched(read, monkeypatch):
    script = script_with("", f"x * float({read})")
    compiled = of.compile(script["fn"])
    for scale in (2, 3):
        monkeypatch.setenv("SCALE", str(scale))
        assert compiled(of.ones(())).item() == compiled(of.ones(())).item() == scale
    assert len(script["traces"]) == 2


@pytest.fixture
def library(tmp_path, monkeypatch):
    """A module that counts as installed."""
    source = "scale = 2\nclass Settings: scale = 2\ndef _get(): return scale * Settings.scale\ndef get(): return _get()"
    (tmp_path / "installed_library.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(_watch, "_LIBRARY_FOLDERS", (*_watch._LIBRARY_FOLDERS, str(tmp_path)))
    yield importlib.import_module("installed_library")
    del sys.modules["installed_library"]


@pytest.mark.parametrize(
    ("setup", "expression"),
    [
        ("", "x * library.scale * library.Settings.scale"),
        ("get = library.get", "x * get()"),
        ("inner = of.compile(lambda x: x * library.get()); inner(of.ones(()))", "inner(x)"),
        ("inner = of.custom_vjp(lambda x: x + 0, lambda g, out, x: g * library.get())", None),
    ],
)
def test_the_globals_of_an_installed_library_are_watched(setup, expression, library):
    script = script_with(setup, expression, library=library)
    compiled = of.compile(script["fn"]) if expression else of.grad(script["inner"])
    for owner, product in ((library, 4), (library.Settings, 6), (library, 9)):
        assert compiled(of.ones(())).item() == compiled(of.ones(())).item() == product
        owner.scale = 3
    assert len(script["traces"]) == (3 if expression else 0)


@quietly
@pytest.mark.parametrize(
    "read",
    [
        "getattr(c, key.lower())",
        "getattr(c, chr(107))",
        "[getattr(c, name) for name in [key.lower()]][0]",
        "[getattr(c, name) for name in dir(c) if len(name) == 1][0]",
        "getattr(c, f'{key!r}'[1].swapcase())",
        "globals()[key.lower()]",
    ],
)
def test_a_name_that_stands_nowhere_does_not_go_stale(read):
    script = script_with("c = types.SimpleNamespace(); key = 'K'", f"x * {read}")
    compiled = of.compile(script["fn"])
    for scale in (2, 3, 4):
        script["k"] = script["c"].k = scale
        assert compiled(of.ones(())).item() == scale


MODEL = """
class Model:
    def __init__(self):
        self.weight, self.made, self.rng = np.random.normal(size=3), time.time(), random.Random(0)
    def __call__(self, x):
        return x * self.weight + of.random.normal(of.random.key(0), 3) if x.size else time.time()
model = Model()
"""


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("setup", "expression"),
    [
        (MODEL, "model(x)"),
        ("", "x * np.linalg.inv(np.eye(2) * math.pi).sum() * np.prod(x.shape) * np.finfo(np.float32).eps"),
        ("", "x * np.random.default_rng(0).random()"),
        ("", "print('tracing', x, file=sys.stderr) or logging.getLogger('a').warning('tracing') or x"),
        ("import dataclasses; c = dataclasses.make_dataclass('C', ['k'])(2)", "x * dataclasses.replace(c, k=3).k"),
        ("import copy, enum; E = enum.Enum('E', 'a b')", "x * copy.deepcopy([E.a, E(2)])[1].value"),
        ("@functools.cache\ndef table(n): return of.asarray(np.arange(n))", "x * table(1)"),
        ("name = 'relu'", "getattr(of, name)(x)"),
        ("", "x * len(os.path.join('a', 'b')) * datetime.timedelta(minutes=1).total_seconds()"),
        ("import inspect", "x * len(inspect.signature(fn).parameters)"),
        ("log = logging.getLogger('a')", "-x if log.isEnabledFor(1) else x"),
    ],
)
def test_an_ordinary_function_is_traced_once(setup, expression):
    script = script_with(setup, expression)
    compiled = of.compile(script["fn"])
    for _ in range(3):
        np.random.rand()
        compiled(of.ones(1))
    assert len(script["traces"]) == 1


def test_tracing_for_each_new_argument_or_captured_value_is_said_once():
    step = 0
    by_argument, by_capture = of.compile(lambda x, n: x * n), of.compile(lambda x: x * step)
    with pytest.warns(RuntimeWarning) as said:
        for step in range(12):
            by_argument(of.ones(()), step)
            by_capture(of.ones(()))
    assert ["captures" in str(each.message) for each in said] == [True, False]


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="a dict has no version there")
@pytest.mark.parametrize("kind", [dict, functools.partial(defaultdict, float)])
def test_a_call_costs_no_more_for_a_large_dict(kind):
    def seconds(size):
        table, x = kind({f"w{i}": float(i) for i in range(size)}), of.ones(())
        compiled = of.compile(lambda x, word: x * table[word])
        assert compiled(x, "w7").item() == 7
        table["w7"] = 8.0
        assert compiled(x, "w7").item() == 8
        return min(timeit.repeat(lambda: compiled(x, "w7"), number=10, repeat=50))

    assert seconds(50_000) < 5 * seconds(10)


def test_a_debugger_and_a_profiler_go_on_working():
    def fn(x):
        return x * 2

    seen, before = [], sys.gettrace()
    tracer = lambda frame, event, arg: seen.append((frame.f_code, event)) or tracer
    with cProfile.Profile() as profile:
        sys.settrace(tracer)
        try:
            of.compile(fn)(of.ones(()))
            assert sys.gettrace() is tracer
        finally:
            sys.settrace(before)
    assert (fn.__code__, "line") in seen
    assert fn.__code__ in [entry.code for entry in profile.getstats()]


@quietly
@pytest.mark.parametrize(
    ("setup", "expression", "change"),
    [
        ("import hashlib; state = hashlib.sha256()", "x * state.digest()[0]", "state.update(b'more')"),
        ("import hashlib; state = hashlib.blake2b()", "x * state.digest()[0]", "state.update(b'more')"),
        ("items = [1]; span = slice(items)", "x * span.stop[0]", "items[0] = 2"),
        ("items = [1]; error = ValueError(items)", "x * error.args[0][0]", "items[0] = 2"),
        ("import builtins", "x * added_to_builtins", "builtins.added_to_builtins = 2"),
    ],
)
def test_state_inside_native_objects_does_not_go_stale(setup, expression, change, monkeypatch):
    monkeypatch.setattr("builtins.added_to_builtins", 1, raising=False)
    script, x = script_with(setup, expression), of.ones(())
    compiled = of.compile(script["fn"])
    before = compiled(x).item()
    exec(change, script)
    assert compiled(x).item() == script["fn"](x).item() != before
