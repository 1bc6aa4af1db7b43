"""The results of a compiled function share memory as those of the function do."""

import numpy as np
import pytest

import onefold as of


def test_a_write_through_a_returned_view_reaches_the_argument():
    x = of.zeros((2, 2))
    of.compile(lambda a: a[0])(x)[...] = 1
    assert x.tolist() == [[1, 1], [0, 0]]


def after_a_write(a):
    a += 1
    return a[1:], a


def assigned(a):
    b = of.zeros_like(a)
    b[...] = a
    return b, b[0]


def written_back(a):
    b = a + 1
    a[...] = b
    return b, b[0]


def view_first(a):
    b = a * 2
    return b.T, b, b


FUNCTIONS = [
    lambda a: (a,),
    lambda a: (a[0], a[:, ::-1][1], a + 1),
    lambda a: (a.T, of.reshape(a, -1), of.expand_dims(a, 0), of.flip(a, 0), of.stop_gradient(a)),
    lambda a: tuple(of.unstack(a)),
    lambda a: (of.copy(a), a * 1, a[of.asarray([0])], of.astype(a, a.dtype)[0], of.asarray(a)),
    lambda a: (of.compile(lambda b: b[0])(a)[1:],),
    after_a_write,
    assigned,
    written_back,
    view_first,
]


@pytest.mark.parametrize("fn", FUNCTIONS)
@pytest.mark.parametrize("order", "CF")
def test_results_share_memory_as_in_a_plain_call(fn, order):
    def values_and_sharing(call):
        x = np.arange(6.0).reshape(2, 3).copy(order)
        arrays = [x, *map(np.asarray, call(of.asarray(x)))]
        return [(a.tolist(), [np.shares_memory(a, b) for b in arrays]) for a in arrays]

    compiled = of.compile(fn)
    assert values_and_sharing(compiled) == values_and_sharing(compiled) == values_and_sharing(fn)


@pytest.mark.parametrize("wrap", [of.compile, of.composite])
def test_a_returned_view_takes_writes_under_a_transform(wrap):
    first = wrap(lambda a: a[0])

    def loss(x):
        y = x * x
        first(y)[...] = 0
        return of.sum(y)

    for gradient in (of.grad(loss), of.compile(of.grad(loss))):
        assert gradient(of.ones((2, 2))).tolist() == [[0, 0], [2, 2]]


def test_a_rule_is_not_bypassed_by_a_view():
    reversed_gradient = of.custom_vjp(lambda x: x, lambda g, out, x: -g)
    assert of.grad(reversed_gradient)(1.0).item() == -1
