"""scan, while_loop and cond give what plain Python loops give, on every device."""

import collections
import dataclasses
import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from capping import capped
from checking import DTYPES, GPU, INTEGERS, array, both_ways, fetched
from conftest import using_cpu_path
from numpy.testing import assert_allclose, assert_array_equal
from test_threads import interrupted

import onefold as of

pytestmark = pytest.mark.filterwarnings("ignore:.*host:RuntimeWarning")

SAMPLE = Path(of._core.__file__).parents[2] / "plugins/sample/libonefold_sample.so"


@pytest.fixture(params=[*of.cpu_paths(), "sample", pytest.param(GPU, marks=[pytest.mark.opencl, pytest.mark.full])])
def device(request):
    """It is the default device too."""
    if request.param in of.cpu_paths():
        with using_cpu_path(request.param):
            yield "cpu"
        return
    name = of.load_plugin(SAMPLE) if request.param == "sample" else request.param
    with of.default_device(name):
        yield name


def on(device, *arrays):
    return [of.asarray(x, device=device) for x in arrays]


def host(x):
    return fetched(x, x.device)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def python_scan(fn, carry, xs, reverse=False):
    ys = [None] * len(xs)
    for i in reversed(range(len(xs))) if reverse else range(len(xs)):
        carry, ys[i] = fn(carry, xs[i])
    return carry, np.stack(ys)


def rnn(xp, w):
    return lambda h, x: (xp.tanh(h @ w + x), xp.sum(h * x, axis=-1))


def rolling(xp, w):
    return lambda h, x: (xp.roll(h, 1, axis=-1) * 0.5 + x, h)


def normalizing(xp, w):
    def step(h, x):
        h = xp.exp(xp.sin(h + x)) * xp.cos(w[0])
        return h / xp.max(xp.abs(h), axis=-1, keepdims=True), h.T

    return step


def sorting(xp, w):
    return lambda h, x: (xp.sort(h * -0.5 + x, axis=-1), xp.cumulative_sum(h, axis=-1))


@pytest.mark.parametrize("model", [rnn, rolling, normalizing, sorting])
@pytest.mark.parametrize(
    ("rows", "columns", "length", "reverse"), [(1, 1, 6, False), (2, 3, 5, True), (9, 37, 3, True)]
)
def test_scan_matches_a_loop(device, model, rows, columns, length, reverse):
    w, h, xs = normal(columns, columns) / columns, normal(rows, columns, seed=1), normal(length, rows, columns)
    want = python_scan(model(np, w), h, xs, reverse)
    operands = on(device, w, h, xs)
    for got in both_ways(lambda w, h, xs: of.scan(model(of, w), h, xs, reverse=reverse), *operands):
        assert_allclose(host(got[0]), want[0], 1e-4, 1e-5)
        assert_allclose(host(got[1]), want[1], 1e-4, 1e-5)
    assert_array_equal(host(operands[1]), h)


@pytest.mark.parametrize("size", [1, 300])
@pytest.mark.parametrize("length", [0, 1, 4, 7])
def test_carries_may_swap_repeat_and_pass_on(device, size, length):
    def step(carry, _):
        a, b, c, _, kept = carry
        return (b, a + b, a, a, kept), kept + c

    want = init = tuple(np.arange(size, dtype=np.int32) * i for i in range(1, 6))
    ys = np.zeros((length, size), np.int32)
    for i in range(length):
        want, ys[i] = step(want, None)
    got, stacked = of.scan(step, tuple(on(device, *init)), length=length)
    assert_array_equal([host(x) for x in got], want)
    assert_array_equal(host(stacked), ys)


@pytest.mark.parametrize("dtype", [*DTYPES, "complex64", "complex128"])
@pytest.mark.parametrize("shape", [(), (70,)])
def test_each_dtype_rounds_at_each_step(cpu_path, dtype, shape):
    def step(carry, x):
        return (carry != x if dtype == "bool" else carry * x + x), carry

    xs = of.asarray(array(np.abs(normal(9, *shape)) * 2 // 0.3 * 0.3, dtype))
    if "complex" in dtype:
        xs = xs * (0.5 - 0.25j)
    carry, ys = xs[0], []
    for x in xs:
        carry, y = step(carry, x)
        ys.append(y)
    for got, want in zip(of.scan(step, xs[0], xs), (carry, of.stack(ys)), strict=True):
        assert got.dtype == want.dtype
        if dtype in ("float32", "float64", "complex64", "complex128"):  # a compiled multiply and add rounds once
            assert_allclose(got, want, 1e-5)
        else:
            assert got.tolist() == want.tolist()


def test_xs_may_have_any_strides(device):
    base = normal(6, 7, 8)
    for view in (lambda x: x[::-2, :2, 3], lambda x: x[0].T, lambda x: of.broadcast_to(x[0, 0], (4, 8))):
        xs = view(of.asarray(base, device=device))
        _, got = of.scan(lambda total, x: (total + x, total + x), of.zeros_like(xs[0]), xs)
        assert_allclose(host(got), np.cumsum(host(xs), 0), 1e-5, 1e-6)


class State(NamedTuple):
    count: object
    sums: object


def test_values_nest_and_dicts_match_by_key():
    def step(state, x):
        sums = {"b": state.sums["b"] + x[1]["v"], "a": state.sums["a"] - x[0]}
        return State(state.count + 1, sums), {"step": state.count, "none": None, "one": 1.0}

    state, ys = of.scan(step, State(0, {"a": 0.0, "b": 10.0}), [of.arange(3.0), {"v": np.ones(3, np.float32)}])
    assert (state.count.item(), state.sums["a"].item(), state.sums["b"].item()) == (3, -3, 13)
    assert (ys["step"].tolist(), ys["none"], ys["one"].tolist()) == ([0, 1, 2], None, [1, 1, 1])
    assert of.scan(lambda carry, x: (None, x * 2), None, of.arange(3))[1].tolist() == [0, 2, 4]
    assert of.scan(lambda carry, x: (None, None), None, length=3) == (None, None)
    assert of.scan(lambda c, x: (c + x, c), of.ones(0), of.ones((3, 0)))[1].shape == (3, 0)


def test_a_number_takes_the_dtype_that_the_step_gives_it():
    total, _ = of.scan(lambda c, x: (c + x, None), 0.1, np.array([0.2, 0.3]))
    assert (total.dtype, total.item()) == (of.float64, 0.1 + 0.2 + 0.3)
    assert of.scan(lambda c, x: (c + x, None), 0, of.ones(3))[0].dtype == of.float32
    assert of.scan(lambda c, x: (7, None), of.zeros((), dtype=of.int8), length=1)[0].dtype == of.int8
    assert of.cond(True, lambda: 1, lambda: of.zeros((), dtype=of.float16)).dtype == of.float16


def test_captured_tensors_and_floats_are_read_afresh(device):
    (scale,) = on(device, np.float32([2]))
    traces = []

    @of.compile
    def power(rate):
        traces.append(rate)
        return of.scan(lambda c, _: (c * scale * (rate / 2), None), of.ones_like(scale), length=3)[0]

    assert power(2.0).item() == 8
    scale[0] = 3
    assert power(4.0).item() == 216
    assert len(traces) == 1


def test_the_device_may_come_from_a_captured_tensor():
    device = of.load_plugin(SAMPLE)
    x = of.ones((), device=device)
    assert fetched(of.scan(lambda c, _: (c + x, None), 0.0, length=3)[0], device) == 3
    assert fetched(of.cond(False, lambda: x, lambda: -x), device) == -1


def test_a_step_may_write_to_its_carry(device):
    def step(table, i):
        table[i] = table[i - 1] + table[i - 2]
        return table, None

    init = of.ones(12, dtype=of.int64)
    assert of.scan(step, init, of.arange(2, 12))[0].tolist() == [1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144]
    assert init.tolist() == [1] * 12


def test_a_condition_that_writes_is_refused_before_it_reaches_init():
    def counts_down(c):
        c[0] -= 1
        return c[0] > 0

    init = of.asarray([3, 4])
    with pytest.raises(RuntimeError, match="the condition must not write to the carry"):
        of.while_loop(counts_down, lambda c: c, init)
    assert init.tolist() == [3, 4]


def test_a_carry_is_matched_by_its_parts_and_not_by_its_own_methods():
    @dataclasses.dataclass(eq=False)
    class State:
        x: of.Tensor
        table: object = dataclasses.field(metadata={"static": True})

        def __repr__(self):
            return f"State of {self.x.shape}"

    def doubled(table):
        return of.scan(lambda s, _: (State(s.x * 2, table), None), State(of.ones(2), first), length=3)[0]

    first = np.zeros(3)
    assert doubled(first).x.tolist() == [8, 8]
    with pytest.raises(TypeError, match=r"\['table'\] is static"):
        doubled(np.ones(3))


def test_named_tuples_with_other_fields_do_not_match():
    ab, ba = collections.namedtuple("Pair", "a b"), collections.namedtuple("Pair", "b a")
    assert of.cond(False, lambda: ab(1, 2), lambda: (3, 4)).b.item() == 4
    with pytest.raises(TypeError, match=r"a Pair of \['a', 'b'\], got a Pair of \['b', 'a'\]"):
        of.cond(False, lambda: ab(a=1, b=2), lambda: ba(a=3, b=4))


def swapping(xp, table, i, j):
    a, b = table[i] + 1, table[j] * 2
    table[i], table[j], table[i] = a, b, a
    return table[j] + table[0]


def counting(xp, table, i, j):
    before = table[j] + table[1]
    table[i] += 3
    return before


def reading_between(xp, table, i, j):
    table[i] += 1
    table[j] += table[i]
    return table[j] + 0


def reading_late(xp, table, i, j):
    old = table + 0
    table[i] = 7
    return old[xp.sum(table[j]) % 5]


@pytest.mark.parametrize("update", [swapping, counting, reading_between, reading_late])
@pytest.mark.parametrize("shape", [(5,), (5000,), (5, 2), (5, 100)])
def test_indexed_updates_of_a_carry(device, update, shape):
    table = np.arange(np.prod(shape)).reshape(shape)
    pairs = np.random.default_rng(1).integers(-5, 5, (20, 2))
    got = of.scan(lambda t, pair: (t, update(of, t, pair[0], pair[1])), *on(device, table, pairs))
    ys = [update(np, table, i, j) for i, j in pairs]
    assert_array_equal(host(got[0]), table)
    assert_array_equal(host(got[1]), ys)


def test_a_large_table_is_updated_within_one_program(cpu_path):
    def run(table, pairs):
        return of.scan(lambda t, pair: (t, swapping(of, t, pair[0], pair[1])), table, pairs)

    def histogram(table, pairs):
        return of.scan(lambda t, pair: (of.index_add(t, 0, pair, of.ones(2)), None), table, pairs)[0]

    table, pairs = of.zeros(5000), of.asarray([[1, 1], [2, -4999]])
    assert histogram(table, pairs)[:3].tolist() == [0, 3, 1]
    for fn in (run, histogram):
        assert of.explain(fn, table, pairs).kernels[-1].code.startswith("over [2, 1]")
        with pytest.raises(IndexError, match="index 5000 is out of range"):
            fn(table, of.asarray([[1, 1], [2, 5000]]))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_division_by_powers_of_two(cpu_path, dtype):
    info = np.iinfo(dtype)
    xs = np.array([info.min, info.min + 1, info.max, 0, *np.arange(-9, 9).astype(dtype)], dtype)
    for divisor in {1, 2, 8, 3, 1 << (info.bits - 2), info.min or 1 << (info.bits - 1)}:
        _, got = of.scan(lambda c, x, d=divisor: (c, (x // d, x % d)), None, xs)
        assert_array_equal(got, np.divmod(xs, np.array(divisor, dtype)))


def collatz(n):
    def step(state):
        n, count = state
        return of.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

    return of.while_loop(lambda state: state[0] != 1, step, (n, 0))[1]


def test_while_loop_and_cond(device):
    for n, count in [(1, 0), (2, 1), (6, 8), (27, 111)]:
        assert [x.item() for x in both_ways(collatz, of.asarray(n))] == [count, count]


@pytest.mark.parametrize("size", [2, 50])
def test_an_iteration_to_a_tolerance(device, size):
    a, b = normal(size, size) / (3 * size) + np.eye(size, dtype=np.float32), normal(size)

    def solve(a, b):
        return of.while_loop(lambda x: of.max(of.abs(b - a @ x)) > 1e-5, lambda x: x + b - a @ x, of.zeros_like(b))

    for got in both_ways(solve, *on(device, a, b)):
        assert_allclose(host(got), np.linalg.solve(a, b), atol=1e-4)


def test_flows_nest(device):
    def outer(total, row):
        halved = of.while_loop(lambda x: of.max(x) > 1, lambda x: x / 2, row)
        inner = of.cond(row[0] > 4, lambda: of.scan(lambda c, x: (c + x, None), 0.0, halved)[0], lambda: -1.0)
        return total + inner, inner

    _, got = of.scan(outer, 0.0, of.asarray([[8.0, 4.0, 2.0], [1.0, 2.0, 3.0], [6.0, 0.0, 16.0]]))
    assert got.tolist() == [1.75, -1, 1.375]


@pytest.mark.parametrize("size", [1, 2000])
def test_cond_runs_only_the_chosen_branch(device, size):
    def pick(x, i):
        return of.cond(i < 3, lambda: x[i], lambda: x[0] // (i - 4))

    x = of.reshape(of.arange(3 * size) + 6, (3, size))
    for i, first in [(1, size + 6), (7, 2)]:
        assert [y[0].item() for y in both_ways(pick, x, of.asarray(i))] == [first, first]
    with pytest.raises(ZeroDivisionError):
        pick(x, of.asarray(4)).tolist()
    assert of.cond(of.asarray(0.5), of.negative, of.positive, x)[0, 0].item() == -6
    assert of.compile(lambda t: of.cond(t > 1, lambda: x, lambda: -x))(0.5)[0, 0].item() == -6


@pytest.mark.parametrize("size", [1, 500])
def test_checks_raise_from_a_body(device, size):
    table = of.ones((4, size), dtype=of.int64)
    with pytest.raises(IndexError, match="index 4 is out of range for an axis of size 4"):
        of.scan(lambda c, i: (c + table[i], None), table[0], of.arange(9))[0].tolist()
    with pytest.raises(ZeroDivisionError):
        of.scan(lambda c, i: (c // i, None), table[0], of.arange(3, -3, -1))[0].tolist()
    with pytest.raises(IndexError, match="index 4"):  # it would never end
        of.while_loop(lambda i: of.all(table[i] > 0), lambda i: i + 1, 0).tolist()
    zero = of.zeros((), dtype=of.int64)
    assert of.while_loop(lambda x: of.any(x < 0), lambda x: x + 1 // zero, table[0])[0].item() == 1


def test_a_failed_loop_leaves_a_written_argument_alone():
    @of.compile
    def fill(x, divisors):
        x[...] = of.scan(lambda c, d: (c, c // d), 12, divisors)[1]

    x = of.zeros(3, dtype=of.int64)
    with pytest.raises(ZeroDivisionError):
        fill(x, of.asarray([1, 2, 0]))
    assert x.tolist() == [0, 0, 0]
    fill(x, of.asarray([1, 2, 3]))
    assert x.tolist() == [12, 6, 4]


def test_a_small_body_is_one_program_of_any_length(cpu_path):
    def lorenz(s, _):
        x, y, z = s[0], s[1], s[2]
        return s + 0.01 * of.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]), None

    for length in (10, 10**12):
        (*_, loop) = of.explain(lambda s, n=length: of.scan(lorenz, s, length=n)[0], of.ones(3)).kernels
        assert (loop.schedule, loop.path) == ("scan", cpu_path)
        assert loop.code.startswith(f"over [{length}, 1]")


def test_a_long_recurrence_goes_on_from_round_to_round(cpu_path):
    xs = np.random.default_rng(0).integers(0, 1000, 700_000)
    total, sums = of.scan(lambda c, x: (c + x, c + x), 0, xs, reverse=True)
    assert_array_equal(sums, np.cumsum(xs[::-1])[::-1])
    assert total.item() == xs.sum()
    assert of.while_loop(lambda i: i < 900_001, lambda i: i + 1, 0).item() == 900_001


def test_a_recurrence_may_have_more_values_than_registers(cpu_path):
    def step(xp):
        def both(carry, x):
            carry = [
                xp.sin(a * 1e6) * 1e-7 + b * 0.5 + x[i] for i, (a, b) in enumerate(zip(carry, carry[::-1], strict=True))
            ]
            return carry, xp.stack(carry[::3])

        return both

    xs = np.random.default_rng(0).normal(size=(5, 36))
    _, want = python_scan(step(np), list(xs[0]), xs)
    assert_allclose(of.scan(step(of), list(of.asarray(xs[0])), xs)[1], want, 1e-9)


def test_unused_results_and_invariant_work_leave_the_loop():
    def total(w, xs):
        return of.scan(lambda c, x: ((c[0] + x * of.exp(w), of.tanh(c[1])), of.log(x)), (w, w), xs)[0][0]

    *before, loop = of.explain(total, of.ones(1000), of.ones((5, 1000))).kernels
    assert [name for name in ("exp", "tanh", "log") if f"{name}(" in loop.code] == []
    assert any("exp(" in kernel.code for kernel in before)


def test_a_graph_shows_its_bodies_and_decomposes():
    graph = of.graph_of(lambda xs: of.scan(lambda c, x: (c + of.exp(x), None), 0.0, xs)[0], of.zeros(4))
    assert "for each of 4 steps" in str(graph.decompose())
    assert graph.decompose()(of.zeros(4)).item() == 4


@capped
def test_ctrl_c_stops_an_endless_loop():
    def endless(c, _):
        return of.while_loop(lambda x: of.all(x > 0), of.sqrt, c), None

    run = of.compile(lambda x: of.scan(endless, x, length=2)[0])
    for size in (1, 100):
        run(of.zeros(size))
        interrupted(functools.partial(run, of.ones(size)))


def same(carry, x):
    return carry, x


def write(x):
    x[0] = 1
    return x


X = of.ones(3)
MISTAKES = [
    (lambda: of.scan(same, 0), ValueError, "length must be given"),
    (lambda: of.scan(same, 0, length=-1), ValueError, "negative, got -1"),
    (lambda: of.scan(same, 0, X, length=2), ValueError, "one size, got 2 and 3"),
    (lambda: of.scan(same, 0, (X, X[:1])), ValueError, "one size, got 3 and 1"),
    (lambda: of.scan(same, 0, [1, 2]), ValueError, "must have an axis"),
    (lambda: of.scan(lambda c, x: (c, X), 0, length=2**60), ValueError, "elements|large"),
    (lambda: of.scan(lambda c, x: c, 0, X), TypeError, r"must return \(carry, y\), got a tensor"),
    (lambda: of.scan(lambda c, x: ([c], x), (0,), X), TypeError, r"result must be a tuple of 1, got a list of 1"),
    (lambda: of.scan(lambda c, x: (X, x), 0.0, X), ValueError, r"keep its shape \[\], got \[3\]"),
    (lambda: of.scan(lambda c, x: (c > 0, x), X, X), TypeError, "keep its dtype float32, got bool"),
    (lambda: of.scan(lambda c, x: (c if x > 0 else -c, x), X, X), RuntimeError, "cannot be read"),
    (lambda: of.scan(3, 0, X), TypeError, "expected a function"),
    (lambda: of.while_loop(lambda x: x > 0, of.negative, X), ValueError, "0-D, got shape"),
    (lambda: of.while_loop(of.sum, of.negative, X), TypeError, "bool, got float32"),
    (lambda: of.while_loop(lambda x: None, of.negative, X), TypeError, "0-D tensor or a bool, got None"),
    (lambda: of.cond(X > 0, of.sin, of.cos, X), ValueError, "0-D, got shape"),
    (lambda: of.cond(True, of.sin, of.sum, X), ValueError, r"one shape in both branches, got \[3\] if true"),
    (lambda: of.cond(True, of.sin, of.isnan, X), TypeError, "float32 if true and bool if false"),
    (lambda: of.cond(True, of.sin, lambda x: (x, x), X), TypeError, "must nest"),
    (lambda: of.cond(True, write, write, X), RuntimeError, "written"),
    (lambda: of.checkpoint(write)(X), RuntimeError, "written"),
]


@pytest.mark.parametrize(("call", "error", "words"), MISTAKES)
def test_mistakes(call, error, words):
    with pytest.raises(error, match=words):
        call()
