import ctypes
import functools
import gc
import math
import mmap
import sys
import types
import weakref
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import pytest

import onefold as of


def counted(fn):
    """The compiled function, and a list that grows with each trace."""
    traces = []

    def traced(*args, **kwargs):
        traces.append(None)
        return fn(*args, **kwargs)

    return of.compile(traced), traces


def test_one_trace_for_each_signature():
    compiled, traces = counted(lambda x, n=1: x * n)
    calls = [
        (of.ones(2),),
        (of.ones(3),),
        (of.ones(2, dtype=of.int8),),
        (of.ones(2), 2),
        (of.ones(2), 3),
        (of.ones(2), True),
    ]
    for args in calls * 2:
        result, expected = compiled(*args), args[0] * (args[1:] or [1])[0]
        assert (result.dtype, result.tolist()) == (expected.dtype, expected.tolist())
    assert len(traces) == len(calls)
    assert compiled(of.arange(4.0)[::-2]).tolist() == [3, 1]
    assert compiled(np.float32([5, 6])).tolist() == [5, 6]
    assert len(traces) == len(calls)


def test_the_cache_is_bounded_and_keeps_what_was_used_last():
    compiled, traces = counted(lambda n: n)
    for n in range(1, 1000):
        assert (compiled(n), compiled(0)) == (n, 0)
    assert len(traces) == 1000
    compiled(1)
    assert len(traces) == 1001


def test_nesting_keywords_and_static_results():
    compiled = of.compile(
        lambda tree, *, dtype: {"x": [of.astype(tree["a"][0], dtype), None], "rest": (tree["b"], dtype, 2)}
    )
    for dtype in (of.int8, of.float64):
        result = compiled({"a": (of.ones(1),), "b": "text"}, dtype=dtype)
        assert (result["x"][0].dtype, result["x"][1], result["rest"]) == (dtype, None, ("text", dtype, 2))
    with pytest.raises(TypeError, match="SimpleNamespace"):
        of.compile(lambda x: types.SimpleNamespace(x=x))(of.ones(1))
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="nest"):
        compiled(endless, dtype=None)


def test_a_new_float_needs_no_trace_and_stays_weak():
    def step(x, rate):
        rate *= 2
        return x * (1 - rate), rate / 4

    compiled, traces = counted(step)
    for rate in (0.25, 0.1, -3.0):
        x = of.ones(2, dtype=of.float16)
        (result, quarter), expected = compiled(x, rate), step(x, rate)
        assert (result.dtype, result.tolist()) == (of.float16, expected[0].tolist())
        assert (type(quarter), quarter) == (float, expected[1])
    assert len(traces) == 1


@pytest.mark.parametrize(
    "fn",
    [
        lambda x, p: x * math.sqrt(p),
        lambda x, p: x + 1 if p > 2 else x,
        lambda x, p: of.p_norm(x, p),
        lambda x, p: of.compile(lambda y, q: y * int(q))(x, p),
    ],
)
def test_a_float_whose_value_is_needed_is_static(fn):
    compiled, traces = counted(fn)
    x = of.asarray([3.0, 4.0])
    for p in (1.0, 4.0, 1.0, 4.0):
        assert compiled(x, p).tolist() == fn(x, p).tolist()
    assert len(traces) == 3


@pytest.mark.parametrize("run", [lambda fn, *args: of.compile(fn)(*args), of.graph_of])
def test_a_function_that_changed_its_state_is_not_run_twice(run):
    state = types.SimpleNamespace(step=0)

    def fn(x, rate):
        state.step += 1
        return x * state.step * math.sqrt(rate)

    with pytest.raises(RuntimeError, match="reads 'step'"):
        run(fn, of.ones(2), 1.0)
    assert state.step == 1


@pytest.mark.parametrize(
    "number",
    [
        lambda t: (t > 1) + (t > 2) + (t > 3),
        lambda t: sum(t > limit for limit in (1, 2, 3)),
        lambda t: (t > 0) - (t < 0),
        lambda t: True + (t > 0),
        lambda t: (t > 0) * (t > 1),
        lambda t: (t > 0) / (t < 9),
        lambda t: (t > 0) // True + (t > 0) % True,
        lambda t: (t > 0).__invert__(),
        lambda t: -(t > 0),
        lambda t: +(t > 0),
        lambda t: abs(t > 0),
        lambda t: (t > 0) & (t > 2) | (t < 0) ^ True,
        lambda t: (t > 0) >> (t > 2),
        lambda t: (t > 0) << 70,
        lambda t: 2 ** -(t > 0),
        lambda t: 0.5 ** ((t > 1) + (t > 2)),
    ],
)
def test_arithmetic_on_compares_of_floats_is_pythons(number):
    compiled = of.compile(number)
    assert [repr(compiled(t)) for t in (-1.0, 1.5, 5.0)] == [repr(number(t)) for t in (-1.0, 1.5, 5.0)]


def test_counting_compares_of_floats_needs_no_new_trace():
    compiled, traces = counted(lambda x, t: x * ((t > 1) + (t > 2) + (t > 3)))
    assert [compiled(of.ones(()), t).item() for t in (0.0, 2.5, 5.0)] == [0, 2, 3]
    assert len(traces) == 1


@pytest.mark.parametrize("slots", [False, True])
def test_equal_objects_share_a_trace_only_if_they_hold_the_same(slots):
    @dataclass(frozen=True, slots=slots)
    class Config:
        scales: tuple
        offset: object = field(default=0, compare=False)

    def fn(x, config):
        return x * config.scales[0] + config.offset

    compiled, traces = counted(fn)
    x = of.asarray([100], dtype=of.int8)
    cases = [(2, 0), (2.0, 0), (0.0, -0.0), (-0.0, -0.0), (2, of.asarray(1.0)), (2, of.asarray(5.0))]
    for scale, offset in cases * 2:
        assert repr(compiled(x, Config((scale,), offset))) == repr(fn(x, Config((scale,), offset)))
    assert len(traces) == len(cases) - 1  # one that holds a tensor nests, so the last two share theirs


def test_equal_keys_of_different_types_are_told_apart():
    compiled = of.compile(lambda table: repr(list(table)))
    for key in ((1,), (1.0,), 0.0, -0.0, frozenset({1}), frozenset({True}), range(0), range(1, 1)):
        assert compiled({key: None}) == repr([key])


def test_static_floats_keep_the_sign_of_zero():
    compiled = of.compile(lambda value: math.copysign(1, value))
    assert [compiled(0.0), compiled(-0.0)] == [1, -1]


@pytest.mark.parametrize(
    "read", [float, bool, np.asarray, np.from_dlpack, memoryview, of.Tensor.item, of.Tensor.tolist]
)
def test_reading_data_in_a_trace_is_an_error(read):
    captured = of.ones(())
    for fn in (lambda x: read(x), lambda x: read(captured)):
        with pytest.raises(RuntimeError, match="cannot be read"):
            of.compile(fn)(of.ones(()))


def test_a_traced_tensor_prints_and_cannot_escape():
    escaped = []
    of.compile(lambda x: escaped.append(x))(of.ones(2))
    assert repr(escaped[0]) == "Tensor(traced, shape=(2,), dtype=float32)"
    for use in (of.exp, of.Tensor.tolist):
        with pytest.raises(RuntimeError, match="trace"):
            use(escaped[0])


def test_arguments_are_written_in_place():
    @of.compile
    def step(state, gradient, rate):
        state["momentum"] *= 0.5
        state["momentum"] += gradient
        state["weight"] -= rate * state["momentum"]

    memory = np.zeros(2)
    state = {"weight": of.asarray(memory), "momentum": of.zeros(2, dtype=of.float64)}
    for rate in (1.0, 2.0):
        assert step(state, of.asarray([2.0, 4.0]), rate) is None
    assert (memory.tolist(), state["momentum"].tolist()) == ([-8, -16], [3, 6])


def test_tensors_made_in_a_trace_are_new_on_each_call():
    @of.compile
    def fn(x):
        total = of.asarray([1, 2])
        total += x
        return total, of.asarray([5])

    for _ in range(2):
        total, constant = fn(of.asarray(10))
        assert (total.tolist(), constant.tolist()) == ([11, 12], [5])
        constant += 1


@pytest.mark.parametrize("change", [lambda items: items.append(1), lambda items: items.__setitem__(0, items[0] + 1)])
def test_changing_a_list_argument_is_refused(change):
    with pytest.raises(RuntimeError, match="must not change"):
        of.compile(change)([of.ones(1)])


def test_captured_memory_is_read_afresh():
    weight, offset = of.ones(2), np.zeros(2, np.float32)
    shared = of.asarray(offset)
    compiled, traces = counted(lambda x: x * (weight * 2) + shared)
    assert compiled(of.ones(2)).tolist() == [2, 2]
    weight[0] = 5
    offset[1] = 1
    assert compiled(of.ones(2)).tolist() == [10, 3]
    assert len(traces) == 1


def test_a_tensor_captured_from_an_enclosing_grad_is_differentiated():
    def loss(w):
        return of.compile(lambda x: x * w * w)(of.asarray(3.0))

    assert [of.grad(loss)(w).item() for w in (1.0, 2.0)] == [6, 12]
    assert [of.compile(of.grad(loss))(w).item() for w in (1.0, 2.0)] == [6, 12]


def test_a_cached_graph_differentiates_by_what_it_captured():
    model = types.SimpleNamespace(weight=of.asarray(2.0))
    compiled = of.compile(lambda x: x * model.weight)
    compiled(of.asarray(3.0))

    def loss(weight):
        model.weight = weight
        return compiled(of.asarray(3.0))

    assert of.grad(loss)(model.weight).item() == 3


def by_closure(value):
    def rebind(new):
        nonlocal value
        value = new

    return lambda x: x * value, rebind


def by_default(value):
    def fn(x, scale=value):
        return x * scale

    return fn, lambda new: setattr(fn, "__defaults__", (new,))


def by_global_of_a_helper(value):
    scope = {"__name__": "script", "scale": value}
    exec("def helper(x): return [x * scale for _ in 'a'][0]\ndef fn(x): return helper(x)", scope)
    return scope["fn"], functools.partial(scope.__setitem__, "scale")


def by_module(value):
    config = types.ModuleType("config")
    config.scale = value
    return lambda x: x * config.scale, functools.partial(setattr, config, "scale")


def by_nested_item(value):
    tree = {"layers": ([value],)}
    return lambda x: x * tree["layers"][0][0], functools.partial(tree["layers"][0].__setitem__, 0)


def by_ordered_dict(value):
    table = OrderedDict(scale=value)
    return lambda x: x * table["scale"], functools.partial(table.__setitem__, "scale")


def by_partial(value):
    box = [value]
    return functools.partial(lambda x, box: x * box[0], box=box), functools.partial(box.__setitem__, 0)


class Layer:
    def __init__(self, scale):
        self.scale = scale

    @property
    def factor(self):
        return self.scale

    def __call__(self, x):
        return x * self.factor


def by_method(value):
    layer = Layer(value)
    return layer.__call__, functools.partial(setattr, layer, "scale")


def by_nested_object(value):
    model = types.SimpleNamespace(layers=[Layer(value)])
    return lambda x: model.layers[0](x), functools.partial(setattr, model.layers[0], "scale")


def by_slot(value):
    @dataclass(slots=True)
    class Config:
        scale: object

    config = Config(value)
    return lambda x: x * config.scale, functools.partial(setattr, config, "scale")


def by_hidden_class_attribute(value):
    config = type("Config", (type("Base", (), {"scale": value}),), {})()
    return lambda x: x * config.scale, functools.partial(setattr, config, "scale")


def by_special_methods(value):
    class Scale:
        def __enter__(self):
            return self.value

        def __exit__(self, *error):
            pass

    def fn(x):
        with scale as factor:
            return x * factor

    scale = Scale()
    scale.value = value
    return fn, functools.partial(setattr, scale, "value")


def by_builtin_method(value):
    table = {"scale": value}
    lookup = table.get
    return lambda x: x * lookup("scale"), functools.partial(table.__setitem__, "scale")


def by_inner_transforms(value):
    fn, rebind = by_closure(value)
    return of.grad(of.compile(fn)), rebind


def by_custom_rule(value):
    fn, rebind = by_closure(value)
    return of.grad(of.custom_vjp(lambda x: x + 0, lambda g, out, x: fn(g))), rebind


@pytest.mark.parametrize("wrap", [float, int, of.asarray], ids=["float", "int", "tensor"])
@pytest.mark.parametrize(
    "capture",
    [
        by_closure,
        by_default,
        by_global_of_a_helper,
        by_module,
        by_nested_item,
        by_ordered_dict,
        by_partial,
        by_method,
        by_nested_object,
        by_slot,
        by_hidden_class_attribute,
        by_special_methods,
        by_builtin_method,
        by_inner_transforms,
        by_custom_rule,
    ],
)
def test_rebinding_what_was_captured_is_seen(capture, wrap):
    fn, rebind = capture(wrap(2.0))
    compiled, traces = counted(fn)
    x = of.ones(())
    assert [compiled(x).item(), compiled(x).item()] == [2, 2]
    rebind(wrap(3.0))
    assert [compiled(x).item(), compiled(x).item()] == [3, 3]
    assert len(traces) == 2


def test_a_compiled_method_tells_its_objects_apart():
    class Model:
        def __init__(self, scale):
            self.scale, self.calls = scale, 0

        @of.compile
        def apply(self, x):
            """Scales."""
            self.calls += 1
            return x * self.scale

    first, second, x = Model(2), Model(3), of.ones(())
    assert [first.apply(x).item(), second.apply(x).item(), first.apply(x).item()] == [2, 3, 2]
    first.unrelated = 1
    first.scale = 4
    assert [first.apply(x).item(), first.apply(x).item()] == [4, 4]
    assert (first.calls, Model.apply.__name__, Model.apply.__doc__) == (2, "apply", "Scales.")


def test_state_that_a_function_changes_and_reads_never_goes_stale():
    step, state, history = 0, {"step": 0}, []

    def by_variable(x):
        nonlocal step
        step += 1
        return x * step

    def by_item(x):
        state["step"] += 1
        return x * state["step"]

    def by_length(x):
        history.append(None)
        return x * len(history)

    log = alias = []

    def by_alias(x):
        alias.append(None)
        return x * len(log)

    numbers, generated, draw = iter([1, 2, 3]), [(n for n in (1, 2, 3))], iter([1, 2, 3]).__next__
    by_iterators = (lambda x: x * next(numbers), lambda x: x * next(generated[0]), lambda x: x * draw())

    for fn in (by_variable, by_item, by_length, by_alias, *by_iterators):
        compiled = of.compile(fn)
        assert [compiled(of.ones(())).item() for _ in range(3)] == [1, 2, 3]


class Owner:
    def __init__(self):
        self.compiled = of.compile(self.forward)
        self.custom = of.custom_vjp(self.forward, self.rule)
        self.factor = 3

    def forward(self, x):
        return x * self.factor

    def rule(self, g, out, x):
        return g * self.factor * 2


def test_cycles_through_compiled_functions_are_collected():
    owner = Owner()
    owner.memory = np.ones(1)
    alive = weakref.ref(owner.memory)
    assert [of.grad(owner.compiled)(1.0).item(), of.grad(owner.custom)(1.0).item()] == [3, 6]
    del owner
    gc.collect()
    assert alive() is None
    assert not any(type(found) is Owner for found in gc.get_objects())


def test_a_tape_keeps_its_rule_through_a_collection():
    _, pullback = of.vjp(lambda x: Owner().custom(x), 1.0)
    gc.collect()
    assert pullback(1.0)[0].item() == 6


def test_threads_trace_and_differentiate_independently():
    doubled = of.custom_vjp(lambda x: x * x, lambda g, out, x: 4 * g * x)

    @of.compile
    def shared(x):
        for _ in range(10):
            x = x + 1
        return of.sum(doubled(x))

    def work(n):
        return of.grad(shared)(of.full(n % 40 + 1, float(n))).tolist()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(work, range(200)))
    finally:
        sys.setswitchinterval(interval)
    assert results == [[4 * (n + 10)] * (n % 40 + 1) for n in range(200)]


@pytest.mark.parametrize("by_positions", [False, True])
def test_an_update_in_place_touches_nothing_else(by_positions, cpu_path):
    """Each row of the cache is a page, and only the first two may be touched."""
    memory = np.frombuffer(mmap.mmap(-1, 8 * mmap.PAGESIZE), np.float32).reshape(8, -1)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory[2].ctypes.data), 6 * mmap.PAGESIZE, 0) == 0

    @of.compile
    def step(cache, row, positions):
        cache[positions if by_positions else slice(1, 2)] = 2 * row
        return of.sum(cache[:2])

    total = step(of.asarray(memory), of.ones(memory.shape[1]), of.asarray([1])).item()
    assert (total, memory[:2, -1].tolist()) == (2 * memory.shape[1], [0, 2])


def test_updates_stay_in_place_though_each_checks_its_own_positions():
    memory = np.frombuffer(mmap.mmap(-1, 16 * mmap.PAGESIZE), np.float32).reshape(2, 8, -1)
    for cache in memory:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(cache[2].ctypes.data), 6 * mmap.PAGESIZE, 0) == 0

    @of.compile
    def step(caches, row, positions):
        for cache, position in zip(caches, positions, strict=True):
            cache[position] = row
            row = of.sum(cache[:2], 0) + 1
        return row

    caches, row = list(map(of.asarray, memory)), of.ones(memory.shape[2])
    with pytest.raises(IndexError):
        step(caches, row, [of.asarray([0]), of.asarray([8])])
    assert not memory[:, :2].any()
    assert step(caches, row, [of.asarray([1]), of.asarray([0])])[0].item() == 3
    assert memory[:, :2, -1].tolist() == [[0, 1], [2, 0]]
