"""Random programs of indexed reads and writes, whose derivatives a complex step through NumPy gives."""

import operator

import numpy as np
import pytest

import onefold as of

SHAPE = (4, 3)


def random_key(rng, shape):
    def along(size):
        start, stop = sorted(rng.integers(0, size + 1, 2).tolist())
        if size > 0 and rng.random() < 0.4:
            return int(rng.integers(-size, size))
        return [slice(None), slice(start, stop), slice(None, None, -1), slice(start, None, 2)][rng.integers(4)]

    key = [along(size) for size in shape[: rng.integers(1, 3)]]
    if rng.random() < 0.2:
        key.insert(rng.integers(len(key) + 1), None)
    return (*key, ...)


def random_statement(rng):
    """It acts on a list of tensors, of which the first is the argument and is only read."""
    target, source, other = rng.integers(1, 4), rng.integers(4), rng.integers(4)
    key, other_key = random_key(rng, SHAPE), random_key(rng, SHAPE)
    inner_key = random_key(rng, np.empty(SHAPE)[key].shape)
    rows = rng.permutation(SHAPE[0])[:2].tolist()
    update = [operator.iadd, operator.isub, operator.imul][rng.integers(3)]

    def value(xp, v):
        return xp.sin(v[source][key]) * xp.cos(xp.sum(v[other][other_key]))

    def assign(xp, v):
        v[target][key] = value(xp, v)

    def move(xp, v):
        v[target][key] = v[source][::-1][key]

    def fill(xp, v):
        v[target][key] = 0.5

    def update_part(xp, v):
        v[target][key] = update(v[target][key], value(xp, v))

    def update_all(xp, v):
        update(v[target], xp.cos(v[source]))

    def assign_through_a_view(xp, v):
        v[target][key][inner_key] = value(xp, v)[inner_key]

    def assign_by_positions(xp, v):
        v[target][rows] = v[source][rows[::-1]] * xp.cos(v[other][0])

    def rebind(xp, v):
        v[target] = xp.tanh(v[source] @ v[other].T @ v[target])

    def restack(xp, v):
        v[target] = xp.stack([row * v[other][i - 1] for i, row in enumerate(v[source])])

    kinds = [assign, assign, move, fill, update_part, update_all, assign_through_a_view, assign_by_positions]
    return [*kinds, rebind, restack][rng.integers(10)]


def random_loss(rng):
    statements = [random_statement(rng) for _ in range(14)]

    def loss(xp, x):
        v = [x, x * 1, xp.exp(-x), xp.zeros_like(x)]
        v[3][0] = x[1]
        for statement in statements:
            statement(xp, v)
        return xp.sum(xp.sin(v[1]) + v[2] * v[3])

    return loss


def slopes(loss, x):
    steps = 1e-30j * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([loss(np, x + step).imag * 1e30 for step in steps], x.shape)


def second_pullback(fn, x):
    pullback = of.vjp(fn, x)[1]
    pullback(3.0)
    return pullback(1.0)[0]


FIRST_ORDER = [
    second_pullback,
    lambda fn, x: of.jacobian(fn)(x),
    lambda fn, x: of.compile(of.grad(fn))(x),
    lambda fn, x: of.grad(of.compile(fn))(x),
    lambda fn, x: of.vmap(of.grad(fn))(np.stack([x + 1, x]))[1],
]
SECOND_ORDER = [
    lambda fn, x, direction: of.grad(lambda x: of.sum(of.grad(fn)(x) * direction))(x),
    lambda fn, x, direction: of.jvp(of.grad(fn), (x,), (direction,))[1],
    lambda fn, x, direction: of.grad(lambda x: of.jvp(fn, (x,), (direction,))[1])(x),
]


@pytest.mark.parametrize("seed", range(15))
def test_the_derivatives_of_a_random_program(seed):
    rng = np.random.default_rng(seed)
    loss = random_loss(rng)
    fn = lambda x: loss(of, x)
    x, direction = rng.uniform(0.2, 0.9, (2, *SHAPE))
    value, gradient = of.value_and_grad(fn)(x)
    np.testing.assert_allclose(value, loss(np, x), 1e-12)
    for found in (gradient, FIRST_ORDER[seed % 5](fn, x)):
        np.testing.assert_allclose(found, slopes(loss, x), 1e-9, 1e-12)
    curvature = (slopes(loss, x + 1e-6 * direction) - slopes(loss, x - 1e-6 * direction)) / 2e-6
    np.testing.assert_allclose(SECOND_ORDER[seed % 3](fn, x, direction), curvature, 1e-5, 1e-6)
