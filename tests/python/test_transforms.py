import math
from collections import namedtuple

import numpy as np
import pytest

import onefold as of

Pair = namedtuple("Pair", ["left", "right"])

MODES = pytest.mark.parametrize("mode", [lambda fn: fn, of.compile], ids=["eager", "compiled"])


def f64(values):
    return of.asarray(values, dtype=of.float64)


@MODES
def test_gradients_nest_as_the_argument_does(mode):
    def loss(p):
        return of.sum(p["w"][0] * p["w"][1].left) + p["w"][1].right ** 2

    g = mode(of.grad(loss))({"w": [f64([1, 2]), Pair(f64([3, 4]), f64(5))], "unused": (f64([1]), None)})
    assert list(g) == ["w", "unused"]
    assert type(g["w"]) is list
    assert type(g["w"][1]) is Pair
    assert [g["w"][0].tolist(), g["w"][1].left.tolist(), g["w"][1].right.item()] == [[3, 4], [1, 2], 10]
    assert (g["unused"][0].tolist(), g["unused"][1]) == ([0], None)


@MODES
def test_argnums_keywords_and_aux(mode):
    def fn(a, power, b, *, scale):
        return scale * a**power * b, {"a": a + 1, "count": of.asarray(7), "label": "text"}

    (value, aux), (db, da) = mode(of.value_and_grad(fn, argnums=(-1, 0), has_aux=True))(f64(2), 3, f64(5), scale=0.5)
    assert (value.item(), da.item(), db.item()) == (20, 30, 4)
    assert (aux["a"].item(), aux["count"].item(), aux["label"]) == (3, 7, "text")
    da, aux = mode(of.grad(fn, has_aux=True))(f64(2), 3, f64(5), scale=1.0)
    assert (da.item(), aux["a"].item()) == (60, 3)


@MODES
def test_one_tensor_passed_twice_gets_two_gradients(mode):
    x = f64(3)
    assert [g.item() for g in mode(of.grad(lambda a, b: a * a * b, argnums=(0, 1)))(x, x)] == [18, 9]
    assert mode(of.grad(lambda a: a * x))(x).item() == 3


@MODES
def test_higher_orders(mode):
    fn = of.sin
    for expected in (math.cos(0.7), -math.sin(0.7), -math.cos(0.7), math.sin(0.7)):
        fn = of.grad(fn)
        assert mode(fn)(f64(0.7)).item() == pytest.approx(expected, rel=1e-14)


@MODES
def test_nested_gradients_do_not_confuse_their_variables(mode):
    assert mode(of.grad(lambda x: x * of.grad(lambda y: x + y)(f64(1))))(f64(5)).item() == 1
    assert mode(of.grad(lambda x: x * of.grad(lambda y: x * y)(x)))(f64(5)).item() == 10
    assert mode(of.grad(lambda x: of.grad(lambda y: (y, y**3), has_aux=True)(x)[1]))(f64(2)).item() == 12


def test_grad_follows_python_control_flow():
    gradient = of.grad(lambda x: x * x if x > 0 else -3 * x)
    assert [gradient(2.0).item(), gradient(-2.0).item()] == [4, -3]
    assert gradient(2.0).dtype == of.float32
    assert of.grad(lambda x: 1.0)(f64([1, 2])).tolist() == [0, 0]


def test_a_pullback_serves_many_times():
    out, pullback = of.vjp(lambda a, b: {"product": a * b, "sum": a + b}, f64([1, 2]), np.array([3.0, 4.0]))
    assert out["product"].tolist() == [3, 8]
    assert [g.tolist() for g in pullback({"sum": None, "product": f64([1, 1])})] == [[3, 4], [1, 2]]
    assert [g.tolist() for g in pullback({"sum": f64([1, 2]), "product": f64([1, 0])})] == [[4, 2], [2, 2]]
    with pytest.raises(ValueError, match=r"vjp: .*dict of 2"):
        pullback([f64([1, 1]), f64([1, 1])])
    with pytest.raises(ValueError, match="shape"):
        pullback({"sum": f64([1, 2, 3]), "product": None})


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: of.grad(of.exp)(of.ones(2)), ValueError, r"grad: .*0-D.*\(2,\)"),
        (lambda: of.grad(lambda x: x > 0)(1.0), TypeError, "grad: .*bool"),
        (lambda: of.grad(lambda x: (x, x))(1.0), TypeError, "grad: .*tuple"),
        (lambda: of.grad(of.exp)(2), TypeError, "grad: .*2"),
        (lambda: of.grad(of.exp)(of.asarray(2)), TypeError, "int64"),
        (lambda: of.grad(of.exp, argnums=1)(1.0), ValueError, "argnums"),
        (lambda: of.grad(of.add, argnums=(0, -2))(1.0, 1.0), ValueError, "argnums"),
        (lambda: of.grad(of.exp, has_aux=True)(1.0), TypeError, "has_aux"),
        (lambda: of.grad(3), TypeError, "function"),
    ],
)
def test_misuse_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("transform", [of.grad, of.compile, of.composite])
def test_an_exception_passes_through_and_leaves_nothing_behind(transform):
    raised = KeyError("mine")

    def fn(x):
        raise raised

    with pytest.raises(KeyError) as caught:
        transform(fn)(f64(1))
    assert caught.value is raised
    assert (f64(1) + 1).item() == 2


@MODES
def test_writes_in_place_are_differentiated(mode):
    def fn(x):
        y = x * 2
        y += x
        y *= x
        y[0] = x[1]
        return of.sum(y)

    assert mode(of.grad(fn))(f64([1, 2, 3])).tolist() == [0, 13, 18]


def test_changing_a_tensor_that_a_gradient_needs_is_an_error():
    weight = f64([1, 2])
    out, pullback = of.vjp(lambda x: x * weight, f64([3, 4]))
    weight += 1
    with pytest.raises(RuntimeError, match="multiply"):
        pullback(of.ones_like(out))


@MODES
def test_a_composite_differentiates_and_rounds_once(mode):
    @of.composite
    def excess(x, y):
        return (x + y) - x

    assert mode(of.grad(lambda x: excess(x, x * x)))(f64(3)).item() == 6
    big, small = (of.asarray(value, dtype=of.float16) for value in (2048, 0.5))
    assert mode(excess)(big, small).item() == 0.5
    assert mode(lambda x, y: (x + y) - x)(big, small).item() == 0


def test_a_composite_may_not_write_to_its_arguments():
    @of.composite(name="blend")
    def fn(x, y):
        x += y
        return x

    x = of.ones(2)
    with pytest.raises((ValueError, RuntimeError), match=r"^blend: "):
        fn(x, x)
    assert x.tolist() == [1, 1]


@MODES
def test_custom_vjp_replaces_the_gradient(mode):
    straight_through = of.custom_vjp(of.round, lambda g, out, x: g)
    value, gradient = mode(of.value_and_grad(lambda x: straight_through(x) * 3))(f64(1.4))
    assert (value.item(), gradient.item()) == (3, 3)


@MODES
def test_a_custom_rule_differentiates_again(mode):
    # The rule is twice the true one, so that its use shows at each order.
    from_output = of.custom_vjp(of.exp, lambda g, out, x: 2 * g * out)
    recursive = of.custom_vjp(of.exp, lambda g, out, x: 2 * g * recursive(x))
    for op in (from_output, recursive):
        assert mode(of.grad(of.grad(of.grad(op))))(f64(0)).item() == 8


@MODES
def test_a_custom_rule_sees_nested_static_and_unused_parts(mode):
    def fn(pair, times, other, scale=1.0):
        return {"used": pair[0] * pair[1] * other, "unused": pair[0]}

    def rule(g, out, pair, times, other, scale=1.0):
        return [g["used"] * times + g["unused"], out["used"] * scale], None, None, None

    op = of.custom_vjp(fn, rule)
    gradient = of.grad(lambda pair, other: op(pair, 7, other, scale=0.5)["used"], argnums=(0, 1))
    (da, db), dc = mode(gradient)([f64(2), f64(3)], f64(4))
    assert (da.item(), db.item(), dc.item()) == (7, 12, 0)


def test_a_custom_rule_must_cover_each_tensor():
    op = of.custom_vjp(lambda a, b: a * b, lambda g, out, a, b: g, name="product")
    with pytest.raises(ValueError, match=r"product: .*2 gradients, got 1"):
        of.grad(op)(f64(1), f64(2))
    with pytest.raises(ValueError, match=r"product: .*'b'"):
        of.grad(lambda b: op(f64(1), b=b))(f64(2))


@MODES
def test_a_rule_never_sees_later_state_than_its_call(mode):
    scale = 2.0
    op = of.custom_vjp(lambda x: x * scale, lambda g, out, x: g * scale, name="scaled")
    out, pullback = of.vjp(mode(op), f64(1))
    scale = 7.0
    with pytest.raises(RuntimeError, match=r"scaled: .*'scale'"):
        pullback(out)
    scale = 2.0
    assert (pullback(f64(1))[0].item(), mode(of.grad(op))(f64(1)).item()) == (2, 2)

    def chained(x):
        nonlocal scale
        scale = 3.0
        x = op(x)
        scale = 5.0
        return op(x)

    with pytest.raises(RuntimeError, match="'scale'"):
        mode(of.grad(chained))(f64(1))


def test_a_rule_may_log_and_ignores_state_that_it_does_not_read():
    log, scale = [], 2.0

    def rule(g, out, x):
        log.append(x.shape)
        return g * 3

    op = of.custom_vjp(lambda x: x * scale, rule)
    _, pullback = of.vjp(lambda a, b: op(a) + of.sum(op(b)), f64(1), f64([1, 2]))
    scale = 7.0
    assert [g.tolist() for g in pullback(f64(1))] == [3, [3, 3]]
    assert sorted(log) == [(), (2,)]


@pytest.mark.parametrize(
    ("name", "fn"),
    [
        ("p_norm", lambda p: of.p_norm(f64([1, 2]), p)),
        ("vector_norm", lambda p: of.linalg.vector_norm(f64([1, 2]), ord=p)),
        ("var", lambda p: of.var(f64([1, 2, 4, 8]), correction=p)),
        ("arange", lambda p: of.sum(of.arange(p))),
        ("arange", lambda p: of.sum(of.arange(p, 5.0))),
        ("arange", lambda p: of.sum(of.arange(0.0, 5.0, p))),
        ("rotary_tables", lambda p: of.sum(of.rotary_tables(4, 4, base=p)[0])),
    ],
)
def test_a_plain_number_parameter_refuses_a_gradient(name, fn):
    with pytest.raises(RuntimeError, match=f"{name}: "):
        of.grad(fn)(f64(2.5))
    assert of.grad(lambda p: p * fn(of.stop_gradient(p)))(f64(2.5)).item() == fn(2.5).item()
