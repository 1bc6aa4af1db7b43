"""How the gradients that reach one tensor add up: in what precision, and at what cost."""

import resource
import time

import numpy as np
import pytest
from capping import capped

import onefold as of

MODES = pytest.mark.parametrize("mode", [lambda fn: fn, of.compile], ids=["eager", "compiled"])


@MODES
@pytest.mark.parametrize("dtype", [of.bfloat16, of.float16])
def test_half_gradients_add_up_in_float32(mode, dtype):
    gradient = mode(of.grad(lambda w: sum(of.astype(w, of.float32) for _ in range(3000))))(of.ones((), dtype))
    assert (gradient.dtype, gradient.item()) == (dtype, of.asarray(3000.0, dtype).item())


def overwritten(w):
    y = w * 1
    for _ in range(300):
        y[1] = 0
        yield y[0]


@pytest.mark.parametrize("transform", [of.grad, lambda fn: of.compile(of.grad(fn)), lambda fn: of.grad(of.compile(fn))])
@pytest.mark.parametrize(
    "uses",
    [
        lambda w: (w[0] for _ in range(300)),
        lambda w: (of.flip(w)[1] for _ in range(300)),
        lambda w: (use for _ in range(150) for use in (w[0], (w * 1)[0])),
        overwritten,
    ],
)
def test_so_do_those_of_views_and_writes(uses, transform):
    total = lambda w: sum(of.astype(use, of.float32) for use in uses(w))
    assert transform(total)(of.ones(2, of.bfloat16)).tolist() == [300, 0]  # bfloat16 cannot count past 256


def test_a_half_sum_is_not_rounded_inside_a_composite():
    @of.composite
    def fn(x):
        y = -x
        return y * 256 + y * 0.5 + y * 0.5 + x * 256

    assert of.grad(fn)(of.ones((), of.bfloat16)).item() == -1


# Each loop is written for NumPy and Onefold alike, so a complex step through NumPy gives its true slopes.
def fill_rows(xp, x):
    y = xp.zeros_like(x)
    for i in range(len(x)):
        y[i] = xp.sin(x[i])
    return y


def recur_over_columns(xp, x):
    y = x * 1
    for i in range(1, x.shape[1]):
        y[:, i] = xp.sin(y[:, i - 1]) * y[:, i]
    return y


def recur_from_zeros(xp, x):
    y = xp.zeros_like(x)
    for i in range(1, len(x)):
        y[i] = xp.cos(y[i - 1] * x[i])
    return y


def update_rows(xp, x):
    y = x * 1
    for i in range(1, len(x)):
        y[i] *= x[i - 1]
        y[i] += y[i - 1] * x[i]
    return y


def write_through_rows(xp, x):
    y = x * 1
    for i in range(1, len(x)):
        y[::-1, None][i][0, 1:] = y[i - 1, :-1] ** 2
    return y


def shift(xp, x):
    y = x * 1
    for i in range(len(x)):
        y[1:] = y[:-1]
        y[0] = x[i] * y[-1]
    return y


def write_by_positions(xp, x):
    y = xp.ones_like(x)
    for i in range(1, len(x)):
        y[[i]] = y[[i - 1]] * x[i]
    return y


def read_all_between_writes(xp, x):
    y = x * 1
    for i in range(len(x)):
        y[i] = xp.mean(y * y, axis=0) + xp.mean(y[: i + 1] * x[i], axis=0)
    return y


def update_by_single_positions(xp, x):
    y = x * 1
    for i in map(xp.asarray, range(1, len(x))):
        row = y[i]  # a copy, since an array is among the indices
        y[i] = y[i - 1] * x[-i]
        y[i, i % 2] += row[0]
    return y


def stack_rows(xp, x):
    return xp.stack([xp.sin(row) for row in x])


def join_neighbours(xp, x):
    return xp.concat([x[i : i + 1] * x[i - 1] * x[i - 1] for i in range(len(x)) if i != 3])


def unstack_columns(xp, x):
    return xp.stack([column * column for column in xp.unstack(x, axis=1)], axis=1)


def multiply_blocks(xp, x):
    return sum(x[i : i + 2] * x[i // 2 * 2 : i // 2 * 2 + 2] for i in range(len(x) - 1))


def fill_elements(xp, x):
    y = x * 1
    for i, j in np.ndindex(4, 5):
        y[i + 1, 2 * j] = y[i, 2 * j] * x[i, j]
    return y


def grow(xp, x):
    y = x[:0]
    for row in x:
        y = xp.concat([y, row[None] ** 2])
    return y


WRITES = [fill_rows, recur_from_zeros, recur_over_columns, update_rows, write_through_rows, write_by_positions]
READS = [stack_rows, join_neighbours, unstack_columns]


@MODES
@pytest.mark.parametrize(
    "loop",
    [*WRITES, *READS, shift, read_all_between_writes, multiply_blocks, fill_elements, grow, update_by_single_positions],
)
def test_the_derivatives_of_loops_over_rows(loop, mode):
    x, direction = np.random.default_rng(0).uniform(0.2, 0.9, (2, 12, 11))
    loss = lambda xp, x: xp.sum(xp.sin(loop(xp, x)))

    def slopes(x):
        steps = 1e-30j * np.eye(x.size).reshape(-1, *x.shape)
        return np.reshape([loss(np, x + step).imag * 1e30 for step in steps], x.shape)

    value, gradient = mode(of.value_and_grad(lambda x: loss(of, x)))(x)
    np.testing.assert_allclose(value, loss(np, x), 1e-12)
    np.testing.assert_allclose(gradient, slopes(x), 1e-10, 1e-13)
    curvature = of.jvp(of.grad(lambda x: loss(of, x)), (x,), (direction,))[1]
    np.testing.assert_allclose(
        curvature, (slopes(x + 1e-6 * direction) - slopes(x - 1e-6 * direction)) / 2e-6, 1e-5, 1e-6
    )


def test_a_pullback_writes_to_nothing_that_the_caller_holds():
    def fn(x):
        y = x * 1
        y[0] = x[1]
        y[1] = x[2] * y[0]
        return y, y + x[0]

    seed = of.ones(3)
    (y, _), pullback = of.vjp(fn, of.asarray([1.0, 2, 3]))
    for _ in range(2):
        assert pullback((seed, None))[0].tolist() == [0, 4, 3]
    assert (seed.tolist(), y.tolist()) == ([1, 1, 1], [2, 6, 3])


def test_an_inner_pullback_keeps_its_values_through_later_writes():
    def fn(x):
        y = x * 1
        y[0] = 3
        _, whole = of.vjp(lambda s: of.sum(s * y), 1.0)
        y[1] = 4
        _, part = of.vjp(lambda s: s * y[2], 1.0)
        y[2] = 5
        return whole(1.0)[0] + part(1.0)[0]

    value, gradient = of.value_and_grad(fn)(of.ones(3))
    assert (value.item(), gradient.tolist()) == (6, [0, 1, 2])


@pytest.mark.parametrize("earlier_writes", [0, 1])
def test_a_view_without_a_gradient_does_not_miss_a_write(earlier_writes):
    def fn(x):
        y = x * 1
        for _ in range(earlier_writes):
            y[0] = x[1]
        view = of.stop_gradient(y)[:1]
        y[0] = 9
        return of.sum(view * x)

    with pytest.raises(RuntimeError, match="take the view again"):
        of.grad(fn)(of.ones(2))


@capped
def test_loops_over_rows_take_linear_memory():
    peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
    x = of.full((400, 4000), 0.5)
    start = peak()
    for loop in [*WRITES, *READS, grow]:
        of.grad(lambda x, loop=loop: of.sum(loop(of, x)))(x)
        assert peak() - start < 80 * x.size * 4, loop.__name__


@capped
def test_a_row_costs_the_same_in_a_tensor_of_any_size():
    def seconds(rows, positions):
        def fn(x):
            y = x * 1
            for i in positions(1, 1000):
                y[i % 50 + 1] += of.sin(y[i % 50]) * x[i % 50]
            return of.sum(y)

        x = of.ones((rows, 100))
        start = time.process_time()
        of.grad(fn)(x)
        return time.process_time() - start

    of.set_num_threads(1)
    for positions in (range, of.arange):  # a copy for each step would be over 100 times slower
        assert seconds(40_000, positions) < 10 * seconds(60, positions)
