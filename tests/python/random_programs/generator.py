"""Makes a program from a seed."""

import contextlib
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from checking import COMPLEXES

from .bounded import INEXACT
from .drafting import ANY_DTYPE, COMMON_DTYPES, Draft
from .program import Program
from .promotion import require
from .reference import MOST_AXES, REFUSALS
from .rules import (
    IMAGES,
    NETWORK,
    RULES,
    SIZES,
    convolution,
    loaded_product,
    product,
    rows_then_columns,
    widening_product,
)


def small_shape(rng):
    rank = rng.choice([0, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 7, 8])
    shape, room = [], rng.choice([100, 600, 2500])
    for axis in range(rank):
        spare = 2 ** ((rank - axis - 1) * 0.7)
        shape.append(rng.choice([size for size in SIZES if size == 1 or size * spare <= room]))
        room /= shape[-1]
    if shape and rng.random() < 0.04:
        shape[0] = 0
    return rng.sample(shape, rank)


def large_shape(least, most, rng):
    """Many short rows, few long ones, a square, a round count of rows, or several axes."""
    elements = rng.randint(least, most)
    side = rng.choice([rng.randint(1, 40), rng.randint(1, 7), rng.choice([64, 128, 256]), rng.randint(60, 400)])
    shape = [max(elements // side, 1), side]
    if rng.random() < 0.4:
        shape[0] = -(-shape[0] // 128) * 128
    if rng.random() < 0.3:
        shape.reverse()
    while rng.random() < 0.35:
        axis, factor = rng.randrange(len(shape)), rng.choice([2, 3, 4, 8, 17])
        shape[axis : axis + 1] = rng.sample([factor, max(shape[axis] // factor, 1)], 2)
    return shape[:MOST_AXES]


def matrix_shape(rng):
    return [rng.choice([64, 66, 96, 99, 128, 200]), rng.choice([64, 65, 80, 127, 130])]


def tall_shape(rng):
    rows = rng.choice([[512], [520], [640], [1000], [1024], [4, 128], [6, 50], [8, 33], [2, 4, 64]])
    return [*rows, rng.choice([2, 8, 17, 32, 64])]


def weights_shape(rng):
    return [rng.choice([128, 130, 200]), rng.choice([128, 131, 160])]


def activations_shape(rng):
    return [rng.choice([5, 16, 33, 70]), rng.choice([128, 200, 801])]


def image_shape(rng):
    channels, sizes = rng.choice([8, 16, 24, 33, 128]), [3, 5, 7, 8, 14, 25]
    return [rng.choice([1, 1, 2]), channels, rng.choice(sizes[:4]), rng.choice(sizes)]


@dataclass
class Theme:
    """A family of programs. The compiler takes some paths only for certain shapes, and after a certain `opening`."""

    share: float
    shape: Callable
    most_elements: int
    step_counts: tuple
    opening: Callable | None = None
    usual_rules: dict | None = None


THEMES = [
    Theme(95, small_shape, 6000, (1, 2, 3, 4, 5, 6, 8, 10, 14)),
    Theme(0.3, small_shape, 6000, (60,)),  # more than one kernel holds
    Theme(2, partial(large_shape, 4000, 20_000), 40_000, range(1, 7)),  # threads, columns, transposed tiles
    Theme(0.8, partial(large_shape, 33_000, 100_000), 200_000, range(1, 7)),  # split rows
    Theme(0.05, partial(large_shape, 270_000, 600_000), 1_200_000, range(1, 5)),  # split rows, however many
    Theme(0.003, partial(large_shape, 4_200_000, 4_400_000), 5_000_000, (1, 2)),  # stores past the cache
    Theme(0.6, matrix_shape, 40_000, range(3, 9), rows_then_columns),  # shared passes
    Theme(0.5, tall_shape, 150_000, range(2, 7), widening_product),  # epilogues
    Theme(0.2, weights_shape, 40_000, range(1, 5), product),  # few vectors
    Theme(0.3, activations_shape, 70_000, range(3, 7), loaded_product),  # loaders
    Theme(0.9, image_shape, 160_000, range(3, 12), convolution, IMAGES),  # windows and layouts
]


def add_steps(draft, latest, rules, count):
    """Some rules are left out and others favoured, so that rare pairs meet."""
    rng = draft.rng
    factors = rng.choice([(0.01, 1, 1, 4), (0.01, 0.01, 0.01, 1)])
    weights = [weight * rng.choice(factors) for weight in rules.values()]
    for rule in rng.choices(list(rules), weights, k=4 * count):
        if len(draft.steps) >= count:
            break
        names = list(draft.evaluation.values)
        with contextlib.suppress(*REFUSALS):
            latest = rule(draft, latest if latest in names and draft.chance(0.7) else rng.choice(names))


def add_loss(draft, names):
    """Weights each element, so that no two get the same gradient by chance."""
    loss = None
    for name in names:
        term = draft.add("multiply", name, draft.dense_input(draft[name].dtype, draft[name].shape, "whole"))
        term = draft.add("real", term) if draft[term].dtype in COMPLEXES else term
        term = draft.add("sum", term, axis=None, keepdims=False)
        loss = term if loss is None else draft.add("add", loss, term)
    require(loss)
    return loss


def attempt(rng, theme):
    differentiates = rng.random() < (0.4 if theme.opening else 0.22)
    draft = Draft(rng, theme.most_elements, differentiates)
    dtypes = COMMON_DTYPES if theme.opening else ANY_DTYPE
    latest = draft.input(
        rng.choice([dtype for dtype in dtypes if dtype in INEXACT or not differentiates]), theme.shape(rng)
    )
    if theme.opening:
        latest = theme.opening(draft, latest)
    rules = (theme.usual_rules or NETWORK) if theme.opening and draft.chance(0.8) else RULES
    add_steps(draft, latest, rules, rng.choice(theme.step_counts))

    values = draft.evaluation.values
    read = {name for step in draft.steps for name in step.reads() if name != step.name}
    results = dict.fromkeys(step.name for step in draft.steps if step.name in values)
    outputs = [name for name in results if name not in read or draft.chance(0.1)]
    require(outputs)
    by, order = [], 1
    if differentiates:
        outputs = [
            add_loss(draft, [name for name in outputs if values[name].watched][-2:]),
            *outputs[: rng.randint(0, 2)],
        ]
        by = [name for name in values if name in read & draft.evaluation.outside and values[name].watched]
        by, order = rng.sample(by, min(len(by), rng.randint(1, 4))), 1 + draft.chance(0.15)
    program = Program(*map(tuple, (draft.inputs, draft.views, draft.steps, outputs, by)), order).pruned()
    return program, draft.evaluation.arrays, draft.evaluation.results(program)


def generate(seed, themes=THEMES):
    """The program, and what `evaluate` gives for it."""
    rng = random.Random(seed)
    (theme,) = rng.choices(themes, [theme.share for theme in themes])
    while True:
        with contextlib.suppress(*REFUSALS):
            return attempt(rng, theme)
