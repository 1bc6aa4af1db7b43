"""Ways in which a program changes what a compiled function reads. After each, it must give what the function gives."""

import argparse
import array
import contextvars
import ctypes
import dataclasses
import functools
import importlib
import operator
import sys
import threading
import types
import weakref
from collections import ChainMap, UserDict, UserList, defaultdict
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import onefold as of

pytestmark = pytest.mark.usefixtures("caps")

Config = functools.partial(types.SimpleNamespace, scale=2)  # no method of its class names the attribute


# Each is a script's first lines, a number that its function multiplies by, and a later line that changes the number.
CHANGES = {
    "function attribute": ("def helper(): pass\nhelper.scale = 2", "helper.scale", "helper.scale = 3"),
    "compiled function attribute": ("f = of.compile(abs)\nf.scale = 2", "f.scale", "f.scale = 3"),
    "reloaded code": ("def helper(): return 2", "helper()", "helper.__code__ = (lambda: 3).__code__"),
    "keyword default": ("def helper(*, k=2): return k", "helper()", "helper.__kwdefaults__['k'] = 3"),
    "shadowed builtin": ("", "abs(-2)", "abs = lambda n: 3"),
    "globals()": ("scale = 2", "globals()['scale']", "scale = 3"),
    "import inside": ("def helper():\n import settings\n return settings.scale", "helper()", "module.scale = 3"),
    "from import inside": ("def helper():\n from settings import scale\n return scale", "helper()", "module.scale = 3"),
    "class attribute": ("class A: scale = 2\na = A()", "a.scale", "A.scale = 3"),
    "subclass attribute": ("class A: scale = 2\nclass B(A): pass", "B.scale", "B.scale = 3"),
    "subclass of instance": ("class A: scale = 2\nclass B(A): pass\nb = B()", "b.scale", "B.scale = 3"),
    "patched method": ("class A:\n def get(self): return 2\na = A()", "a.get()", "a.get = lambda: 3"),
    "new class": ("class A: scale = 2\nclass B: scale = 3\na = A()", "a.scale", "a.__class__ = B"),
    "new __dict__": ("c = argparse.Namespace(scale=2)", "c.scale", "c.__dict__ = {'scale': 3}"),
    "new attribute": ("c = Config()", "getattr(c, 'extra', 2)", "c.extra = 3"),
    "formatted name": ("c = Config(); c.w0 = c.w1 = 1", "sum(getattr(c, f'w{i}') for i in range(2))", "c.w1 = 2"),
    "name in a variable": ("c = Config(); key = 'scale'", "getattr(c, key)", "c.scale = 3"),
    "name in a list": ("c = Config(); keys = ['scale']", "getattr(c, keys[0])", "c.scale = 3"),
    "name in a literal": ("c = Config()", "sum(getattr(c, key) for key in ('scale',))", "c.scale = 3"),
    "attrgetter": ("c = Config(); get = operator.attrgetter('scale')", "get(c)", "c.scale = 3"),
    "vars": ("c = Config()", "sum(vars(c).values())", "c.scale = 3"),
    "__dict__": ("c = Config()", "sum(c.__dict__.values())", "c.extra = 1"),
    "astuple": ("c = dataclasses.make_dataclass('C', ['scale'])(2)", "dataclasses.astuple(c)[0]", "c.scale = 3"),
    "__getattr__": ("class A:\n def __getattr__(s, k): return t[k]\nt = {'k': 2}; a = A()", "a.k", "t['k'] = 3"),
    "argparse": ("c = argparse.Namespace(scale=2)", "c.scale", "c.scale = 3"),
    "thread-local": ("c = threading.local(); c.scale = 2", "c.scale", "c.scale = 3"),
    "context variable": ("c = contextvars.ContextVar('c', default=2)", "c.get()", "c.set(3)"),
    "weak reference": ("c = argparse.Namespace(scale=2); r = weakref.ref(c)", "r().scale", "c.scale = 3"),
    "weak proxy": ("c = argparse.Namespace(scale=2); r = weakref.proxy(c)", "r.scale", "c.scale = 3"),
    "defaultdict": ("t = defaultdict(int, k=2)", "t['k']", "t['k'] = 3"),
    "UserDict": ("t = UserDict(k=2)", "t['k']", "t['k'] = 3"),
    "UserList": ("t = UserList([2])", "t[0]", "t[0] = 3"),
    "ChainMap": ("t = ChainMap({}, {'k': 2})", "t['k']", "t['k'] = 3"),
    "mapping proxy": ("t = {'k': 2}; p = types.MappingProxyType(t)", "p['k']", "t['k'] = 3"),
    "dict view": ("t = {'k': 2}; v = t.values()", "sum(v)", "t['k'] = 3"),
    "set": ("s = {2}", "sum(s)", "s.add(1)"),
    "decorated helper": ("k = 2\n@functools.singledispatch\ndef helper(n): return k", "helper(0)", "k = 3"),
    "array as operand": ("a = np.float32([2])", "a", "a[0] = 3"),
    "array rebound": ("a = np.float32([2])", "a", "a = a + 1"),
    "array element": ("a = np.float32([2])", "a[0]", "a[0] = 3"),
    "array arithmetic": ("a = np.float32([2])", "a * 2", "a += 1"),
    "array statistic": ("a = np.ones((4, 4))[::2]", "float(a.sum())", "a[1, 1] = 3"),
    "array reshaped": ("a = np.ones((2, 3))", "len(a)", "a.shape = (3, 2)"),
    "array branch": ("a = np.array(True)", "2 if a else 3", "a[()] = False"),
    "large array as operand": ("a = np.ones(10**5)", "of.sum(a)", "a[-1] = 3"),
    "large array, other byte order": ("a = np.ones(10**5, '>f8')", "of.sum(a)", "a[-1] = 3"),
    "large array, misaligned": ("a = np.zeros(800001, 'u1')[1:].view('f8')", "of.sum(a)", "a[-1] = 3"),
    "array of objects": ("a = np.array([[2], [1, 1]], object)", "a[0][0]", "a[0][0] = 3"),
    "large array statistic": ("a = np.ones(10**5)", "a.max()", "a[-1] = 3"),
    "large array, reshaped": ("a = np.ones(10**5)", "of.sum(a) * a.shape[0]", "a.shape = (2, -1)"),
    "a variable of sys": ("import sys; sys.argv.append('')", "len(sys.argv)", "sys.argv.pop()"),
    "bytearray": ("a = bytearray([2])", "a[0]", "a[0] = 3"),
    "array.array": ("a = array.array('d', [2])", "a[0]", "a[0] = 3"),
    "ctypes": ("a = ctypes.c_double(2)", "a.value", "a.value = 3"),
    "polynomial": ("p = np.polynomial.Polynomial([1.0, 2.0])", "p(2.0)", "p.coef += 1"),
    "weak set": ("s = weakref.WeakSet()", "len(s)", "s.add(Config)"),
    "computed name, set later": ("c = types.SimpleNamespace(); name = 'k'", "getattr(c, name, 2)", "c.k = 3"),
    "computed name, deleted": ("c = types.SimpleNamespace(k=1); name = 'k'", "hasattr(c, name)", "del c.k"),
    "vars of a class": ("class C: k = 2", "sum(v for n, v in vars(C).items() if n[0] != '_')", "C.k = 3"),
    "vars of a module": ("", "sum(v for n, v in vars(module).items() if n[0] != '_')", "module.scale = 3"),
    "level of a logger": (
        "import logging; log = logging.getLogger('stale'); log.setLevel(20)",
        "log.isEnabledFor(10)",
        "log.setLevel(10)",
    ),
    "array beside a rebound variable": (
        "a = np.ones(10**5)\ndef scaled(x):\n k = 2; y = k * a; k = x\n return of.sum(y)",
        "scaled(x)",
        "a[-1] = 3",
    ),
    "tensor in place": ("t = of.ones(2)", "of.sum(t * 2)", "t += 1"),
    "tensor through NumPy": ("t = of.ones(2)", "of.sum(t)", "np.asarray(t)[0] = 3"),
    "tensor through its base": ("t = of.ones(2); v = t[1:]", "v", "t[1] = 3"),
    "tensors in a list": ("t = of.ones(())", "of.sum(of.asarray([t, t]))", "t += 1"),
}


@pytest.mark.parametrize(("setup", "number", "change"), CHANGES.values(), ids=CHANGES)
def test_a_change_is_seen(setup, number, change, monkeypatch):
    module = types.ModuleType("settings")
    module.scale = 2
    monkeypatch.setitem(sys.modules, "settings", module)
    modules = (argparse, array, contextvars, ctypes, dataclasses, functools, operator, threading, types, weakref)
    script = {each.__name__: each for each in (*modules, ChainMap, UserDict, UserList, defaultdict)}
    script |= {"__name__": "script", "Config": Config, "module": module, "np": np, "of": of, "traces": []}
    exec(f"{setup}\ndef fn(x):\n traces.append(None)\n return x * ({number})", script)
    fn, compiled, x = script["fn"], of.compile(script["fn"]), of.ones(1)

    def settled_result():
        result = compiled(x).tolist()
        traces = len(script["traces"])
        assert (compiled(x).tolist(), len(script["traces"])) == (result, traces)
        return result

    before = settled_result()
    exec(change, script)
    assert settled_result() == fn(x).tolist() != before


def test_a_module_that_the_first_trace_imports_is_watched(tmp_path, monkeypatch):
    (tmp_path / "late_settings.py").write_text("scale = 2")
    monkeypatch.syspath_prepend(tmp_path)

    @of.compile
    def fn(x):
        import late_settings

        return x * late_settings.scale

    assert fn(of.ones(())).item() == 2
    sys.modules["late_settings"].scale = 3
    assert fn(of.ones(())).item() == 3
    del sys.modules["late_settings"]


EQUAL_NUMBERS = [0.0, -0.0, 0, False, 0j, complex(0, -0.0), 1, True, 1.0, np.float64(1), np.float32(1), np.int8(1)]


@pytest.mark.parametrize("route", ["argument", "closure", "item", "attribute of an argument"])
def test_equal_numbers_of_another_type_or_sign_are_told_apart(route):
    value, items, config = None, [None], Config()
    fn = {
        "argument": lambda x, number, _: x * number,
        "closure": lambda x, *_: x * value,
        "item": lambda x, *_: x * items[0],
        "attribute of an argument": lambda x, _, config: x * config.scale,
    }[route]
    compiled, x = of.compile(fn), of.asarray([True])
    for value in EQUAL_NUMBERS * 2:
        items[0] = config.scale = value
        arguments = (x, value if route == "argument" else None, config if route.startswith("attribute") else None)
        assert repr(compiled(*arguments)) == repr(fn(*arguments))


def test_equal_arguments_of_other_number_types_are_told_apart():
    compiled = of.compile(lambda number: str(number))
    for number in (Fraction(1), Decimal("1"), Decimal("1.0"), Decimal("-0"), Decimal("0"), 2**70, 2**70 + 1):
        assert compiled(number) == str(number)


def test_what_the_function_does_not_read_may_change_with_no_new_trace():
    config, traces = Config(), []
    config.step, config.history = 0, np.zeros(4)

    @of.compile
    def fn(x):
        traces.append(None)
        return x * getattr(config, "scale", 1)

    for step in range(3):
        config.step = config.history[step] = step
        assert fn(of.ones(())).item() == 2
    assert len(traces) == 1


@pytest.mark.peers
@pytest.mark.parametrize("peer", ["torch", "paddle"])
def test_a_tensor_of_another_framework_is_a_tensor_whether_passed_or_captured(peer):
    ones = importlib.import_module(peer).ones
    held, x = ones([3]), of.ones(3)
    passed, captured = of.compile(lambda x, t: x * t), of.compile(lambda x: x * held)
    assert passed(x, held).tolist() == captured(x).tolist() == [1] * 3
    assert passed(x, ones([3]) * 2).tolist() == [2] * 3
    held.data = ones([3]) * 5
    assert passed(x, held).tolist() == captured(x).tolist() == [5] * 3
    assert of.vmap(of.add)(x, held).tolist() == [6] * 3
