"""Gradients and vmap of control flow, against the same loops and branches written out in Python, and against JAX."""

import ctypes
import functools

import numpy as np
import pytest
from checking import both_ways, fetched
from numpy.testing import assert_allclose
from test_control_flow import collatz, device  # noqa: F401
from test_memory_bounds import RESET_PEAK, status

import onefold as of
from onefold._trees import leaves_of

pytestmark = pytest.mark.filterwarnings("ignore:.*host:RuntimeWarning")


class Unrolled:
    """Control flow by Python's own."""

    @staticmethod
    def scan(fn, carry, xs, reverse=False):
        ys = [None] * xs.shape[0]
        for i in reversed(range(len(ys))) if reverse else range(len(ys)):
            carry, ys[i] = fn(carry, xs[i])
        return carry, of.stack(ys)

    @staticmethod
    def cond(pred, true_fn, false_fn, *operands):
        return (true_fn if pred else false_fn)(*operands)

    @staticmethod
    def while_loop(cond, body, carry):
        while cond(carry):
            carry = body(carry)
        return carry

    @staticmethod
    def checkpoint(fn):
        return fn


def recurrent(flow, xp, w, h, xs):
    last, ys = flow.scan(lambda h, x: (xp.tanh(w @ h + x), xp.sum(h * x)), h, xs)
    return xp.sum(last**2) + xp.sum(xp.sin(ys))


def delayed(flow, xp, w, h, xs):
    """The arguments take several steps to reach the result, past an integer carry."""

    def step(carry, x):
        _, b, c, count = carry
        return (xp.sin(b) * count, c * x, xp.cos(c @ w) * h, count + 1), count

    zero = xp.zeros_like(h)
    return xp.sum(flow.scan(step, (zero, zero, zero, xp.asarray(1)), xs, reverse=True)[0][0])


def nested(flow, xp, w, h, xs):
    def outer(h, x):
        total, ys = flow.scan(lambda c, row: (xp.sin(c + xp.sum(row * h)), c), x[0], w, reverse=True)
        return ys * total + x, total

    return xp.sum(flow.scan(outer, h, xs)[1] ** 2)


def branching(flow, xp, w, h, xs):
    def step(h, x):
        h = flow.cond(x[0] > 0, lambda h: xp.sqrt(x[0]) * xp.sin(w @ h), lambda h: xp.log(-x[0]) + h * x, h)
        return h, h

    return xp.sum(flow.scan(step, h, xs)[1])


def recomputed(flow, xp, w, h, xs):
    layer = flow.checkpoint(lambda h, x: {"h": xp.tanh(w @ h) * x, "unused": h * h})
    return xp.sum(layer(layer(h, xs[0])["h"], xs[1])["h"] ** 2)


def indexing(flow, xp, w, h, xs):
    def step(h, i):
        return xp.sin(h * xs[i] + xs[i - 1]) + w[i % 3], h

    return xp.sum(flow.scan(step, h, xp.asarray([1, 4, 1, 2]))[0])


def rotating(flow, xp, w, h, xs):
    last, ys = flow.scan(lambda z, x: (z * xp.exp(1j * x) + w[0], z * z), h * (1 + 2j), xs)
    return xp.sum(xp.real(last)) + xp.sum(xp.imag(ys))


MODELS = pytest.mark.parametrize("model", [recurrent, delayed, nested, branching, recomputed, indexing, rotating])


def operands(*batch, dtype=np.float64):
    rng = np.random.default_rng(len(batch))
    return [(0.7 * rng.normal(size=(*batch, *shape))).astype(dtype) for shape in [(3, 3), (3,), (5, 3)]]


def tensors(arrays):
    return [of.asarray(x) for x in arrays]


def assert_same(got, want, tolerance=1e-9):
    for a, b in zip(leaves_of(got), leaves_of(want), strict=True):
        assert a.shape == b.shape
        assert_allclose(fetched(a, a.device), np.asarray(b), tolerance, tolerance)


def forms(model):
    return functools.partial(model, of, of), functools.partial(model, Unrolled, of)


def squared_gradient(fn, which):
    return lambda *args: of.sum(of.grad(fn, which)(*args) ** 2)


@MODELS
def test_gradients(model, device):  # noqa: F811
    (flow, plain), arrays = forms(model), operands(dtype=np.float32)
    with of.default_device("cpu"):
        want = of.grad(plain, (0, 1, 2))(*tensors(arrays))
    for got in both_ways(of.grad(flow, (0, 1, 2)), *(of.asarray(x, device=device) for x in arrays)):
        assert_same(got, want, 1e-4)


@MODELS
def test_higher_derivatives(model):
    flow, plain = forms(model)
    args = tensors(operands())
    second, want = squared_gradient(flow, 0), squared_gradient(plain, 0)
    assert_same(of.grad(second, (0, 1, 2))(*args), of.grad(want, (0, 1, 2))(*args))
    assert_same(
        of.compile(of.grad(squared_gradient(second, 1), 2))(*args), of.grad(squared_gradient(want, 1), 2)(*args)
    )
    assert_same(of.jvp(flow, args, args), of.jvp(plain, args, args))
    assert_same(of.hessian(flow, 1)(*args), of.hessian(plain, 1)(*args))
    assert_same(of.grad(of.compile(flow))(*args), of.grad(plain)(*args))


@MODELS
@pytest.mark.parametrize("axes", [(0, None, None), (None, 0, None), (None, None, 0)])
def test_vmap(model, axes):
    flow, plain = forms(model)
    args = tensors(one if axis is None else many for axis, one, many in zip(axes, operands(), operands(4), strict=True))

    def each(fn, *args):
        return of.stack(
            [fn(*(x if axis is None else x[i] for axis, x in zip(axes, args, strict=True))) for i in range(4)]
        )

    assert_same(of.vmap(flow, axes)(*args), each(plain, *args))
    assert_same(of.compile(of.vmap(of.grad(flow), axes))(*args), each(of.grad(plain), *args))
    got = of.grad(lambda *args: of.sum(of.vmap(flow, axes)(*args) ** 2), (0, 1, 2))(*args)
    assert_same(got, of.grad(lambda *args: of.sum(each(plain, *args) ** 2), (0, 1, 2))(*args))


@pytest.mark.peers
@MODELS
def test_against_jax(model):
    import jax

    class Lax:
        scan, cond, checkpoint = jax.lax.scan, jax.lax.cond, jax.checkpoint

    with jax.enable_x64():
        want = jax.vmap(jax.value_and_grad(functools.partial(model, Lax, jax.numpy), (0, 1, 2)))(*operands(4))
    assert_same(of.vmap(of.value_and_grad(forms(model)[0], (0, 1, 2)))(*tensors(operands(4))), want)


def test_an_unused_carry_gives_no_nan():
    def first(x):
        return of.scan(lambda c, _: ((c[0] * x, of.sqrt(c[1] * x)), None), (x, 0.0), length=2)[0][0]

    assert of.grad(first)(2.0).item() == 12


def test_no_steps_pass_the_gradient_on():
    def total(h, w):
        return of.sum(of.scan(lambda c, x: (c * w + x, c), h, of.ones((0, 2)))[0])

    assert [g.tolist() for g in of.grad(total, (0, 1))(of.ones(2), of.ones(2))] == [[1, 1], [0, 0]]


def test_half_gradients_add_up_in_float32():
    def total(w):
        return of.sum(of.scan(lambda c, x: (c, w * x), None, of.ones(1000, dtype=of.bfloat16))[1])

    assert of.grad(total)(of.ones((), dtype=of.bfloat16)).item() == 1000


def test_a_gradient_shares_the_forward_pass():
    def loss(w):
        return of.sum(of.scan(lambda h, _: (of.sin(h * w), None), w, length=9)[0] ** 2)

    for fn in (loss, of.composite(loss)):
        assert [k.schedule for k in of.explain(of.value_and_grad(fn), of.ones(300)).kernels].count("scan") == 2


def test_the_gradient_of_an_index_adds_to_its_rows_alone():
    def total(table):
        return of.scan(lambda c, i: (c * table[i] + table[i + 1], None), 1.0, of.arange(50))[0]

    (*_, backward) = (k for k in of.explain(of.grad(total), of.ones(7777)).kernels if k.schedule == "scan")
    assert backward.code.startswith("over [50, 1]")


def halving(x):
    return of.while_loop(lambda c: c[0] > 1, lambda c: (c[0] / 2, c[1] + 1), (x, 0))


def test_while_loop_has_no_reverse_mode():
    for derivative in (of.grad(lambda x: halving(x)[0]), of.compile(of.grad(lambda x: halving(x)[0]))):
        with pytest.raises(ValueError, match="back through a while_loop.*scan"):
            derivative(of.asarray(5.0))
    assert of.grad(lambda x: x * halving(x)[1])(5.0).item() == 3
    assert of.grad(lambda x: x * of.stop_gradient(halving(x)[0]))(5.0).item() == 0.625


def newton(flow, a):
    """Square roots. The first guess has no tangent, and the last carry has an infinite slope that nothing reaches."""

    def step(c):
        return (c[0] + a / c[0]) / 2, c[1] + 1, of.sqrt(c[2])

    init = (of.ones_like(a), 0, of.zeros_like(a))
    root, _, zero = flow.while_loop(lambda c: of.any(of.abs(c[0] ** 2 - a) > 1e-3), step, init)
    return root + zero


def around_loops(flow, a):
    def step(c, x):
        c = flow.cond(x > 1, lambda: flow.checkpoint(functools.partial(newton, flow))(c * x), lambda: c + of.floor(x))
        return c, c * x

    return of.sin(flow.scan(step, a, a * of.asarray([9.0, 0.01, 3.0]), reverse=True)[1])


@pytest.mark.parametrize("model", [newton, around_loops])
def test_while_loop_has_forward_mode(model):
    def slope(fn):
        return lambda a: of.jvp(fn, (a,), (a * 2,))[1]

    flow, plain = functools.partial(model, of), functools.partial(model, Unrolled)
    points = of.asarray(np.array([1.0, 2.0, 50.0]))
    for order in (slope, lambda fn: slope(slope(fn))):
        want = of.stack([order(plain)(a) for a in points])
        assert_same(of.stack([order(flow)(a) for a in points]), want)
        assert_same(of.vmap(order(of.compile(flow)))(points), want)
        assert_same(of.compile(of.vmap(order(flow)))(points), want)
    assert_same(slope(of.vmap(flow))(points), of.stack([slope(plain)(a) for a in points]))
    assert [x.item() for x in of.jvp(halving, (5.0,), (1.0,))[1]] == [0.125, 0]


def test_items_end_at_different_steps(device):  # noqa: F811
    for got in both_ways(of.vmap(collatz), of.asarray([1, 6, 2, 7])):
        assert got.tolist() == [0, 8, 1, 16]
    assert of.vmap(of.vmap(collatz))(of.asarray([[1, 1], [3, 4]])).tolist() == [[0, 0], [7, 2]]
    assert of.vmap(collatz)(of.ones(0, dtype=of.int64)).shape == (0,)
    tripled = of.vmap(lambda x: of.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] + x), (0, 0.0)))
    assert [x.tolist() for x in tripled(of.arange(2.0))] == [[3, 3], [0, 3]]


def test_an_item_that_does_not_run_cannot_fail(device):  # noqa: F811
    def rest(row, start):
        return of.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] + 12 // row[c[0]]), (start, 0))[1]

    rows = of.asarray([[0, 0, 0], [0, 0, 4], [1, 2, 3]])
    assert of.vmap(rest)(rows, of.asarray([9, 2, 0])).tolist() == [0, 3, 22]
    assert of.vmap(rest)(rows, of.asarray([3, 3, 3])).tolist() == [0, 0, 0]
    with pytest.raises(ZeroDivisionError):
        of.vmap(rest)(rows, of.asarray([9, 1, 0])).tolist()
    inverse = of.vmap(lambda n: of.cond(n == 0, lambda: -1, lambda: 12 // n))
    assert [inverse(of.asarray(n, dtype=of.int64)).tolist() for n in ([0, 4], [0, 0], [])] == [[-1, 3], [-1, -1], []]


def peak_of(fn, *args):
    of.release_cached_memory("cpu")
    ctypes.CDLL(None).malloc_trim(0)
    RESET_PEAK.write_text("5")
    before = status("VmRSS")
    result = fn(*args)
    return status("VmHWM") - before, result


@pytest.mark.skipif(not RESET_PEAK.exists(), reason="peak memory is read from Linux's /proc")
@pytest.mark.parametrize("wrap", [of.compile, lambda fn: fn], ids=["compiled", "plain"])
def test_checkpoint_lowers_the_peak_of_memory(wrap):
    def block(x, w):
        for _ in range(6):
            x = of.tanh(x @ w - 0.5 * of.mean(x, axis=0))
        return x

    def loss(w, x, block):
        for _ in range(6):
            x = block(x, w)
        return of.sum(x)

    w, x = of.eye(16) * 1.01, of.full((1 << 15, 16), 0.1)
    kept, want = peak_of(wrap(of.grad(functools.partial(loss, block=block))), w, x)
    lower, got = peak_of(wrap(of.grad(functools.partial(loss, block=of.checkpoint(block)))), w, x)
    assert lower < 0.6 * kept
    assert_allclose(got, want, 1e-4)
