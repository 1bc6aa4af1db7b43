"""debug_nans, and the source line in the errors of compiled functions."""

import inspect
import re
import threading

import numpy as np
import pytest
from checking import GPU
from records import RECORDS
from sampling import DEFINED, noting, run, samples

import onefold as of

TRANSFORMS = {
    "plain": lambda fn: fn,
    "compile": of.compile,
    "nested": lambda fn: of.compile(of.compile(fn)),
    "scan": lambda fn: lambda x: of.scan(lambda _, x: (None, fn(x)), None, x[None])[1][0],
    "compile of cond": lambda fn: of.compile(lambda x: of.cond(x[0] != 7, fn, lambda x: fn(x) * 2, x)),
    "checkpoint": of.checkpoint,
    "vmap": lambda fn: lambda x: of.vmap(fn)(x[None])[0],
    "vmap of compile": lambda fn: lambda x: of.vmap(of.compile(fn))(x[None])[0],
}
each_transform = pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)


def raises_at(error, operator, function, words):
    lines, first = inspect.getsourcelines(function)
    line = first + next(number for number, text in enumerate(lines) if words in text)
    return pytest.raises(error, match=rf"^(vmap\()?{operator}\)?(_backward)?: .* \(at {re.escape(__file__)}:{line}\)$")


def masked_log(x):
    shifted = x - 2
    logs = of.log(shifted)
    return of.where(shifted > 0, of.sqrt(logs), 0)


def length(x):
    squares = x * x
    return of.sqrt(of.sum(squares))


@each_transform
def test_the_first_operator_that_makes_one_raises(transform, device):
    fn, x = transform(masked_log), of.asarray([1.0, 3.0], device=device)
    assert fn(x).tolist() == [0, 0]
    with of.debug_nans(), raises_at(FloatingPointError, "log", masked_log, "of.log"):
        fn(x)
    assert fn(x).tolist() == [0, 0]


@each_transform
@pytest.mark.parametrize("is_outside", [False, True])
def test_a_gradient_names_the_forward_line(transform, is_outside):
    fn = transform(of.grad(length)) if is_outside else of.grad(transform(length))
    assert np.isnan(fn(of.zeros(2))).all()
    with of.debug_nans(), raises_at(FloatingPointError, "multiply(_backward)?", length, "x * x") as raised:
        fn(of.zeros(2))
    assert "_backward" in str(raised.value)


@each_transform
@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "complex64"])
def test_a_nan_that_is_given_passes_but_hides_no_other(transform, dtype):
    def fn(x):
        return of.where(x == 2, of.nan, x / x)

    with of.debug_nans():
        assert of.isnan(transform(fn)(of.asarray([of.nan, 1, 2], dtype))).tolist() == [True, False, True]
        with raises_at(FloatingPointError, "divide", fn, "x / x"):
            transform(fn)(of.asarray([of.nan, 0], dtype))


@pytest.mark.opencl
def test_a_graph_with_a_complex_constant_is_replayed_on_a_device():
    def turned(x):
        return x * (1 + 2j)

    x = of.ones((1, 1), device=GPU)
    assert of.vmap(turned)(x).item() == 1 + 2j
    with of.debug_nans():
        assert of.compile(turned)(x).item() == 1 + 2j


def test_a_training_step_keeps_its_bits(device):
    def train(params, optimiser, x, labels, rate):
        def loss(params):
            hidden = of.layer_norm(of.embedding(x, params[0]))
            mixed = of.scaled_dot_product_attention(hidden, hidden, hidden, is_causal=True)
            return of.cross_entropy(of.gelu(mixed[:, -1] * 1.5 + 0.1) @ params[1], labels)

        value, grads = of.value_and_grad(loss)(params)
        optimiser.step(params, grads, lr=rate * 2)
        return value

    def run(step, enabled):
        with of.default_device(device), of.debug_nans(enabled):
            params = [of.random.normal(of.random.key(i), shape) for i, shape in enumerate([(5, 8), (8, 3)])]
            optimiser, x = of.optim.Adam.init(params), of.asarray([[0, 4, 2], [1, 1, 3]])
            losses = [step(params, optimiser, x, of.asarray([2, 0]), 0.1).item() for _ in range(2)]
        return losses, [p.tolist() for p in params]

    for step in (train, of.compile(train)):
        assert run(step, True) == run(step, False)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, on empty and special input
@pytest.mark.parametrize("name", DEFINED)
def test_no_operator_makes_one_on_its_way_to_a_result_without(name):
    record = RECORDS[name]
    for call, arrays, want in samples(name, "float32") if "float32" in record.dtypes else ():
        if not np.isnan(want).any():
            with noting(call), of.debug_nans():
                run(record.function, call, arrays, "float32")


@pytest.mark.parametrize("transform", [lambda fn: fn, of.compile])
def test_nothing_is_written_by_the_call_that_raises(transform):
    x = of.asarray([4.0, -1.0])
    with of.debug_nans(), pytest.raises(FloatingPointError, match="^sqrt: "):
        transform(lambda x: of.sqrt(x, out=x))(x)
    assert x.tolist() == [4, -1]


@pytest.mark.parametrize("transform", [lambda fn: fn, of.compile])
def test_only_the_steps_and_the_branches_that_run_are_searched(transform, device):
    def step(total, x):
        return total + x, of.log(total + x)

    def run(xs, limit, reverse=False):
        logs = of.scan(step, 0.0, xs, reverse=reverse)[1]
        last = of.while_loop(lambda x: x > limit, lambda x: of.sqrt(x) - 1, xs[0])
        return of.cond(last > 0, of.log, of.negative, last), logs[-1]

    fn, xs = transform(run), of.asarray([4.0, -3.0], device=device)
    with of.debug_nans():
        assert [x.item() for x in fn(xs, -0.5)] == [1, 0]
        with raises_at(FloatingPointError, "log", step, "of.log"):
            fn(xs, -0.5, reverse=True)
        with raises_at(FloatingPointError, "sqrt", run, "of.sqrt"):
            fn(xs, -2.0)


def test_a_composite_is_one_operator():
    safe = of.composite(masked_log)
    root = of.custom_vjp(of.sqrt, lambda gradient, y, x: gradient * y / y, name="root")
    with of.debug_nans():
        assert safe(of.asarray([1.0])).item() == 0
        with pytest.raises(FloatingPointError, match="^root_backward: "):
            of.grad(root)(0.0)


def test_a_nan_that_only_fused_kernels_make():
    def excess(x, square):
        return of.sqrt(x * -x + square)

    x = of.asarray([1 + 2.0**-13])
    if not of.isnan(of.compile(excess)(x, x * x)):
        pytest.skip("this path has no fused multiply-add")
    with of.debug_nans(), pytest.raises(FloatingPointError, match="^excess: .*one by one"):
        of.compile(excess)(x, x * x)


def test_the_search_belongs_to_its_block_and_its_thread():
    x, found = of.zeros(1), []
    with of.debug_nans():
        with of.debug_nans(False):
            found.append(x / x)
        thread = threading.Thread(target=lambda: found.append(x / x))
        thread.start()
        thread.join()
        with pytest.raises(FloatingPointError):
            x / x
    assert np.isnan([*found, x / x]).sum() == 3


def test_a_block_inside_a_trace_is_refused():
    def fn(x):
        with of.debug_nans():
            return x / x

    with pytest.raises(RuntimeError, match="around the call"):
        of.compile(fn)(of.zeros(1))


def faulty(x, first, second, divisor, places):
    a = of.take(x, first)
    b = of.take(x, second)
    quotient = first // divisor
    added = of.index_add(x, 0, places, a + b)
    return quotient, of.linalg.cholesky(of.diag(added))


@pytest.mark.parametrize("is_searching", [False, True])
@pytest.mark.parametrize(
    ("arguments", "error", "operator", "words"),
    [
        ((9, 0, 1, 0), IndexError, "take", "a = "),
        ((0, 9, 1, 0), IndexError, "take", "b = "),
        ((0, 0, 0, 0), ZeroDivisionError, "floor_divide", "//"),
        ((0, 0, 1, 9), IndexError, "index_add", "added = "),
        ((0, 0, 1, 0), ValueError, "cholesky", "cholesky"),
    ],
)
def test_an_error_of_a_compiled_function_names_its_line(arguments, error, operator, words, is_searching, device):
    with of.default_device(device), of.debug_nans(is_searching), raises_at(error, operator, faulty, words):
        x = of.asarray([1.0, -1.0 if operator == "cholesky" else 1.0])
        of.compile(faulty)(x, *(of.asarray([value]) for value in arguments))[0].tolist()
