"""A float argument is traced as a tensor. The function must not be able to tell."""

import contextlib
import functools
import math
import numbers
import types

import numpy as np
import pytest

import onefold as of

KEY = of.random.key(0)
WRAPPERS = [of.compile, of.composite, lambda fn: of.custom_vjp(fn, lambda g, out, x, s: (g, None))]


def counted(fn):
    traces = []

    def traced(*args):
        traces.append(None)
        return fn(*args)

    return of.compile(traced), traces


def by_match(s):
    match s:
        case float():
            return True
    return False


def by_attribute_error(s):
    try:
        return s.ndim > 0
    except AttributeError:
        return True


def by_hash(s):
    with contextlib.suppress(TypeError):
        return hash(s) is not None
    return False


by_dispatch = functools.singledispatch(lambda s: False)
by_dispatch.register(float, lambda s: True)

QUESTIONS = [
    lambda s: isinstance(s, float),
    lambda s: isinstance(2 * s, numbers.Real),
    lambda s: not isinstance(s, of.Tensor),
    lambda s: type(s) is float,
    lambda s: s.__class__ is float,
    lambda s: float in map(type, [s]),
    lambda s: [type(each) for each in (1, s, 1)][1] is float,
    lambda s: (lambda settings: isinstance(settings["s"], float))({"s": s}),
    lambda s: (lambda settings: isinstance(settings.s, float))(types.SimpleNamespace(s=s)),
    lambda s: not hasattr(s, "shape"),
    lambda s: getattr(s, "dtype", None) is None,
    lambda s: f"{s}"[0].isdigit(),
    lambda s: (s > 0) is True,
    lambda s: (lambda get: isinstance(get(), float))(lambda: s),
    lambda s: (held := s, isinstance(held, float), held := 0)[1],
    np.isscalar,
    by_match,
    by_attribute_error,
    by_hash,
    by_dispatch,
    of.compile(lambda s: isinstance(s, float)),
]


@pytest.mark.parametrize("is_float", QUESTIONS)
@pytest.mark.parametrize("wrap", WRAPPERS)
def test_a_float_is_a_float(is_float, wrap):
    compiled = wrap(lambda x, s: x * s if is_float(s) else x)
    assert [compiled(of.ones(1), s).tolist() for s in (2.0, 3.0)] == [[2], [3]]


def test_an_inner_function_that_needs_its_float_serves_an_outer_one():
    root = of.compile(lambda s: math.sqrt(s))
    assert [root(4.0), of.compile(lambda s: root(s))(9.0)] == [2, 3]


def test_isinstance_takes_the_branch_of_a_float():
    assert of.compile(lambda x, s: x * s if isinstance(s, float) else x)(of.ones(1), 2.0).tolist() == [2]


def test_questions_about_other_values_need_no_new_trace():
    def scaled(tree, factor):
        if isinstance(tree, list | tuple):
            return type(tree)(scaled(part, factor) for part in tree)
        return tree * factor

    def step(params, settings):
        assert isinstance(settings, dict)
        try:
            rate = settings["lr"]
        except KeyError:
            rate = settings["rate"]
        with of.default_device("cpu"):
            return scaled(params, 1 - rate / 2)

    compiled, traces = counted(step)
    assert [compiled([of.ones(())], {"rate": rate})[0].item() for rate in (1.0, 4.0)] == [0.5, -1]
    assert len(traces) == 1


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_a_caught_error_does_not_take_the_fallback(wrap):
    def f(x, s):
        try:
            return x * math.sqrt(s)
        except Exception:
            return x

    assert [wrap(f)(of.ones(1), s).tolist() for s in (4.0, -1.0)] == [[2], [1]]


@pytest.mark.parametrize("wrap", [of.compile, of.composite, lambda fn: of.compile(of.grad(fn))])
def test_catching_the_error_of_reading_data_is_refused(wrap):
    def f(x):
        with contextlib.suppress(RuntimeError):
            return x * float(x)
        return x

    with pytest.raises(RuntimeError, match="caught an error") as raised:
        wrap(f)(of.ones(()))
    assert "cannot be read" in str(raised.value.__cause__)


def guarded(t):
    try:
        return 1 / t
    except ZeroDivisionError:
        return 7.0


def outcome(fn, *args):
    try:
        return repr(fn(*args))
    except (ArithmeticError, ValueError) as error:
        return repr(error)


@pytest.mark.parametrize(
    "number",
    [
        lambda t: 1 / t,
        lambda t: 5 // t,
        lambda t: 5 % (t * 2),
        lambda t: divmod(5, t),
        lambda t: t**-1,
        lambda t: t**0.5,
        lambda t: 16.0**t,
        lambda t: 1j / t,
        lambda t: (1 / t, 2.0)[1],
        lambda t: 1 // (t > 0),
        lambda t: (t > 0) * 2**62 * 4,
        lambda t: t * 1e308 * 1e308,
        guarded,
    ],
)
@pytest.mark.filterwarnings("ignore:.*every call:RuntimeWarning")
def test_arithmetic_is_pythons(number):
    values = (4.0, 0.0, -4.0, 1024.0, math.inf, 4.0)
    expected = [outcome(number, t) for t in values]
    inner = of.compile(number)
    for compiled in (inner, of.compile(lambda t: inner(t))):
        assert [outcome(compiled, t) for t in values] == expected


def test_a_float_of_numpy_keeps_its_type_and_arithmetic():
    compiled, traces = counted(lambda t: (isinstance(t, np.floating), 1 / t))
    assert compiled(np.float64(0)) == compiled(np.float64(0)) == (True, math.inf)
    assert len(traces) == 2


def test_a_named_operator_still_divides_by_zero():
    assert of.compile(lambda t: of.divide(t, 0.0))(1.0).item() == math.inf


def test_a_named_function_of_floats_gives_a_tensor():
    fn = lambda t: (t / 2, of.sqrt(t), 1 - of.sqrt(t), t)
    assert repr(of.compile(fn)(4.0)) == repr(fn(4.0))
    root = of.composite(lambda t: of.sqrt(t))(2.0)
    assert (of.ones((), dtype=of.float64) * root).item() == math.sqrt(2)


def test_such_a_tensor_is_not_taken_for_a_float():
    fn = lambda t: (isinstance(t, float), 1 / t)
    compiled = of.compile(fn)
    for t in (of.sqrt(0.0), 4.0, of.sqrt(4.0)):
        assert repr(compiled(t)) == repr(fn(t))


def stepping(update, states, **fixed):
    def with_setting(name):
        def step(x, value):
            param = x + 0
            update(param, x, *(x * 0 for _ in range(states)), **{**fixed, name: value})
            return param

        return step

    return with_setting


adam, sgd, rmsprop = stepping(of.optim.adam, 2, step=1), stepping(of.optim.sgd, 1), stepping(of.optim.rmsprop, 1)
inner_dropout = of.composite(lambda x, p: of.dropout(x, p, key=KEY))

# A function of (x, value), two values that it takes and one that it refuses.
RANGES = [
    (lambda x, p: of.dropout(x, p, key=KEY), 0.0, 0.5, 1.5),
    (lambda x, p: of.dropout(x, 1 - p, key=KEY), 1.0, 0.5, math.nan),
    (lambda x, p: inner_dropout(x, 2 * p), 0.0, 0.5, 0.75),
    (lambda x, p: of.vmap(lambda row: of.dropout(row, 2 * p, key=KEY))(x), 0.0, 0.5, 0.75),
    (lambda x, p: of.grad(lambda x: of.sum(of.dropout(x, p, key=KEY)))(x), 0.0, 0.5, -0.5),
    (lambda x, p: of.scaled_dot_product_attention(x, x, x, dropout_p=p, dropout_key=KEY), 0.25, 0.5, 2.0),
    (lambda x, p: of.random.bernoulli(KEY, p, 9), 0.0, 1.0, 1.5),
    (lambda x, std: of.random.normal(KEY, 3, std=std), 0.0, 1.0, -1.0),
    (lambda x, rate: of.random.exponential(KEY, 3, rate), 2.0, 1.0, 0.0),
    (lambda x, low: of.random.uniform(KEY, 3, low), 0.0, 0.5, 2.0),
    (lambda x, eps: of.layer_norm(x, eps=eps), 0.5, 1.0, -1.0),
    (lambda x, delta: of.huber_loss(x, 2 * x, delta=delta), 0.5, 1.0, 0.0),
    (lambda x, share: of.cross_entropy(x, of.asarray([0, 1]), label_smoothing=share), 0.5, 1.0, 1.5),
    (lambda x, most: of.optim.clip_grad_norm([x + 0], most), 0.5, math.inf, -1.0),
    (adam("lr"), 0.1, 0.2, -0.1),
    (adam("beta2"), 0.0, 0.9, 1.0),
    (adam("step"), 1.0, 2.0, 0.0),
    (sgd("momentum"), 0.0, 0.9, -0.9),
    (stepping(of.optim.sgd, 1, nesterov=True)("momentum"), 0.5, 0.9, 0.0),
    (rmsprop("alpha"), 0.5, 0.9, 1.5),
]


@pytest.mark.parametrize(("fn", "first", "second", "bad"), RANGES)
def test_a_traced_setting_is_checked_with_no_new_trace(fn, first, second, bad):
    compiled, traces = counted(fn)
    x = of.asarray([[1.0, 2.0], [3.0, 5.0]])
    for value in (first, second):
        np.testing.assert_allclose(compiled(x, value), fn(x, value), rtol=1e-5)
    assert len(traces) == 1
    with pytest.raises(ValueError) as eager:
        fn(x, bad)
    with pytest.raises(ValueError) as traced:
        compiled(x, bad)
    assert str(eager.value).split(": ")[-1] in str(traced.value)
    with pytest.raises(ValueError):
        of.graph_of(fn, x, first)(x, bad)
    count = len(traces)
    compiled(x, first)
    assert len(traces) == count


def test_a_probability_is_checked_on_the_first_call():
    with pytest.raises(ValueError, match=r"dropout: p must be in \[0, 1\], got 1.5"):
        of.compile(lambda x, p: of.dropout(x, p, key=of.random.key(0)))(of.ones(4), 1.5)


def test_a_negative_rate_writes_nothing():
    def step(w, m, v, rate):
        of.optim.adam(w, of.ones(2), m, v, 1, lr=rate)
        return w

    w = of.ones(2)
    with pytest.raises(ValueError, match="adam: lr must be at least 0"):
        of.compile(step)(w, of.zeros(2), of.zeros(2), -0.1)
    assert w.tolist() == [1, 1]


@pytest.mark.parametrize("convert", [of.asarray, of.compile(lambda s: of.asarray(s))])
def test_a_numpy_float_keeps_its_dtype(convert):
    compiled = of.compile(lambda s: convert(2 * s))
    for value, dtype in ((0.1, np.float32), (np.float64(0.1), np.float64), (0.3, np.float32)):
        np.testing.assert_array_equal(np.asarray(compiled(value)), np.asarray(2 * value, dtype), strict=True)


def test_a_numpy_float_needs_no_new_trace_as_an_operand():
    compiled, traces = counted(lambda x, s: x * s + of.asarray(s, dtype=x.dtype))
    assert [compiled(of.ones(()), s).item() for s in np.arange(3.0)] == [0, 2, 4]
    assert len(traces) == 1


@pytest.mark.parametrize(
    "differentiated",
    [
        of.grad,
        lambda fn: of.compile(of.grad(fn)),
        lambda fn: of.grad(of.compile(fn)),
        lambda fn: of.grad(lambda x, p: of.vmap(fn)(x[None], p)[0]),
    ],
)
def test_a_setting_in_a_rule_is_checked(differentiated):
    gradient = differentiated(
        of.custom_vjp(lambda x, p: x + 0, lambda g, out, x, p: (g * of.random.bernoulli(KEY, p, ()), None))
    )
    assert [gradient(of.ones(()), p).item() for p in (0.0, 1.0)] == [0, 1]
    with pytest.raises(ValueError, match=r"p must be in \[0, 1\], got 1.5"):
        gradient(of.ones(()), 1.5)


def test_vmap_refuses_a_function_that_catches_its_error():
    def squared(x):
        try:
            return x * x.item()
        except RuntimeError:
            return x

    for mapped, shape in ((of.vmap(squared), 2), (of.vmap(of.vmap(squared)), (2, 2))):
        with pytest.raises(RuntimeError, match="vmap: the function caught an error that only a trace raises"):
            mapped(of.ones(shape))
    scaled = of.compile(lambda x, s: x * math.sqrt(s))
    assert of.vmap(lambda x: scaled(x, 4.0))(of.ones(2)).tolist() == [2, 2]
