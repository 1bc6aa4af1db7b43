"""Random programs of views, arithmetic and reductions, fused, against NumPy. Whole numbers keep every result exact."""

import math
import os
import random

import numpy as np
import pytest

import onefold as of

PROGRAMS = int(os.environ.get("ONEFOLD_RANDOM_PROGRAMS", "300"))
SIZES = [1, 2, 2, 3, 4, 6, 9, 16, 35]
MOST_ELEMENTS = 60_000


def random_slices(rng, shape):
    def one(size):
        step = rng.choice([1, 1, 1, 2, 3, -1, -2])
        start = rng.choice([None, None, rng.randint(0, size)])
        return slice(start, None, step) if rng.random() < 0.6 else slice(None)

    return tuple(one(size) for size in shape)


def random_factors(rng, size):
    factors = []
    while size > 1 and len(factors) < 3:
        factors.append(rng.choice([d for d in range(1, min(size, 70) + 1) if size % d == 0]))
        size //= factors[-1]
    factors.append(size)
    rng.shuffle(factors)
    return tuple(factors)


def random_view(rng, x):
    order = tuple(rng.sample(range(x.ndim), x.ndim))
    slices = random_slices(rng, x.shape)
    shape = random_factors(rng, x.size)
    stretched = (*([rng.choice(SIZES)] if x.ndim < 4 else []), *(rng.choice(SIZES) if n == 1 else n for n in x.shape))
    return rng.choice(
        [
            lambda xp, a, b: xp.permute_dims(a, order),
            lambda xp, a, b: a[slices],
            lambda xp, a, b: xp.reshape(a, shape),
            lambda xp, a, b: xp.broadcast_to(a, stretched),
        ]
    )


def random_arithmetic(rng, x):
    number = rng.randint(-3, 3)
    return rng.choice(
        [
            lambda xp, a, b: a + b,
            lambda xp, a, b: a * b - a,
            lambda xp, a, b: xp.maximum(a, b) + number,
            lambda xp, a, b: xp.where(a < b, a * number, b),
            lambda xp, a, b: a % 7,
            lambda xp, a, b: a + xp.reshape(b, a.shape),
            lambda xp, a, b: xp.reshape(xp.arange(a.size, dtype=a.dtype), a.shape) % 5 + a,
        ]
    )


def random_reduction(rng, x):
    axes = tuple(axis for axis in range(x.ndim) if rng.random() < 0.4) if rng.random() < 0.6 else (x.ndim - 1,)
    name = rng.choice(["sum", "max", "min"])

    def reduce(xp, a, keepdims):
        return xp.astype(getattr(xp, name)(a, axis=axes, keepdims=keepdims), a.dtype)

    return rng.choice([lambda xp, a, b: reduce(xp, a, False), lambda xp, a, b: b - reduce(xp, a, True)])


def random_movement(rng, x):
    axis = rng.randrange(max(x.ndim, 1))
    length = x.shape[axis] if x.ndim else 0
    places = np.array([rng.randrange(-length, length) for _ in range(rng.choice(SIZES) if length else 0)], np.int64)
    slices = random_slices(rng, x.shape)

    def assign(xp, a, b):
        result = a + 0
        result[slices] = b[slices] * 2
        return result

    return rng.choice(
        [
            lambda xp, a, b: xp.concat([a, b, a + 1], axis=axis),
            lambda xp, a, b: xp.concat([xp.reshape(xp.stack([a, b], axis=-1), (*a.shape[:-1], -1)), a], axis=-1),
            lambda xp, a, b: xp.take(a, xp.asarray(places), axis=axis),
            lambda xp, a, b: a @ xp.matrix_transpose(b),
            lambda xp, a, b: a[..., :1, :] @ xp.matrix_transpose(b) if a.ndim > 1 else a @ b,
            assign,
        ]
    )


def strided(rng, values):
    """The same values, at random strides within a larger array."""
    order = rng.sample(range(values.ndim), values.ndim) if rng.random() < 0.3 else list(range(values.ndim))
    steps = [rng.choice([1, 1, 1, 1, 2, -1]) for _ in order]
    memory = np.zeros([values.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)], values.dtype)
    view = memory[(*(slice(None, None, step) for step in steps), ...)].transpose(np.argsort(order))
    view[...] = values
    return view


def random_program(seed):
    """Returns the program, its inputs and NumPy's results."""
    rng = random.Random(seed)
    dtype = rng.choice([np.float32, np.float32, np.float64, np.int32, np.int64])
    shape = tuple(rng.choice(SIZES) for _ in range(rng.randint(0, 3)))
    if rng.random() < 0.05:
        shape = tuple(rng.sample([rng.randint(1, 3), rng.choice([600, 8192, 35_001])], 2))
    inputs = [strided(rng, np.random.default_rng([seed, i]).integers(-4, 5, shape).astype(dtype)) for i in range(2)]
    values, steps = list(inputs), []
    for _ in range(rng.randint(1, 25)):
        first = rng.choice([len(values) - 1, rng.randrange(len(values))])
        partners = [i for i, v in enumerate(values) if v.size == values[first].size or rng.random() < 0.1]
        second = rng.choice(partners)
        a, b = values[first], values[second]
        step = rng.choice([random_view, random_arithmetic, random_reduction, random_movement])(rng, a)
        if a.shape != b.shape and a.size * b.size > MOST_ELEMENTS**1.5:
            continue
        if (
            a.ndim > 1
            and a.size * a.shape[-2] > 100 * MOST_ELEMENTS
            and step.__qualname__.startswith("random_movement")
        ):
            continue
        try:
            result = np.asarray(step(np, a, b))
        except (ValueError, IndexError, TypeError):  # the step does not suit these shapes
            continue
        if result.size <= MOST_ELEMENTS and result.ndim <= 6 and (a.ndim or result.size != 0):
            steps.append((step, first, second))
            values.append(result)
            if np.abs(result).max(initial=0) > 12:
                steps.append((lambda xp, a, b: a % 11, len(values) - 1, 0))
                values.append(np.asarray(result % 11))
    outputs = [len(values) - 1, *rng.choices(range(len(values)), k=rng.randint(0, 4))]

    def program(*arguments):
        computed = list(arguments)
        for step, first, second in steps:
            computed.append(step(of, computed[first], computed[second]))
        return [computed[i] for i in outputs]

    return program, inputs, [values[i] for i in outputs]


@pytest.mark.parametrize("batch", range(math.ceil(PROGRAMS / 100)))
def test_fused_and_eager_programs_give_numpys_results(cpu_path, batch):
    for seed in range(100 * batch, 100 * batch + 100):
        program, inputs, expected = random_program(seed)
        for run in (of.compile(program), program):
            for got, want in zip(run(*map(of.asarray, inputs)), expected, strict=True):
                np.testing.assert_array_equal(np.asarray(got), want, err_msg=f"seed {seed}", strict=True)


@pytest.mark.parametrize("batch", range(math.ceil(PROGRAMS / 100)))
def test_results_may_be_written_over_the_arguments(cpu_path, batch):
    written = 0
    for seed in range(100 * batch, 100 * batch + 100):
        program, inputs, expected = random_program(seed)
        fitting = [i for i, want in enumerate(expected) if want.shape == inputs[0].shape][:2]
        wanted = [expected[i].copy() for i in fitting]

        def overwrite(*arguments, program=program, fitting=fitting):
            results = [result + 0 for result in program(*arguments)]
            for argument, i in zip(arguments, fitting, strict=False):
                argument[...] = results[i]

        of.compile(overwrite)(*map(of.asarray, inputs))
        for got, want in zip(inputs, wanted, strict=False):
            np.testing.assert_array_equal(got, want, err_msg=f"seed {seed}")
            written += 1
    assert written > 20
