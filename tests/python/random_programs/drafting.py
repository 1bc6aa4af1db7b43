"""A program in the making: its inputs, their layouts, and the places that its steps write to."""

import itertools
import math
from dataclasses import replace

import numpy as np
from checking import COMPLEXES, DTYPES

from .movement import VIEWS
from .program import Input, Name, Step, names_in
from .promotion import KINDS, require
from .reference import MOST_AXES, Evaluation

COMMON_DTYPES = ("float32",) * 9 + ("float64", "float64", "int32", "int64", "bfloat16", "float16")
ANY_DTYPE = COMMON_DTYPES + DTYPES + COMPLEXES


class Draft:
    def __init__(self, rng, most_elements, differentiates):
        self.rng = rng
        self.most_elements = most_elements
        self.evaluation = Evaluation(differentiates)
        self.inputs, self.views, self.steps = [], [], []
        self.serials = itertools.count()
        self.kinds = rng.choice([["whole"], ["whole"], ["fractional"], ["whole", "fractional", "extreme"]])
        if differentiates:
            self.kinds = self.kinds[:2]
        self.write_chance = 0 if differentiates else rng.choice([0, 0, 0.15, 0.5])

    def __getitem__(self, name):
        return self.evaluation.values[name]

    def chance(self, probability):
        return self.rng.random() < probability

    def name(self, letter):
        return Name(f"{letter}{next(self.serials)}")

    def dense_input(self, dtype, shape, kind):
        require(math.prod(shape) <= 4 * self.most_elements and len(shape) <= MOST_AXES)
        item = Input(self.name("x"), dtype, tuple(shape), kind, self.rng.randrange(1000))
        self.evaluation.add_input(item)
        self.inputs.append(item)
        return item.name

    def input(self, dtype, shape, kind=None, writable=False):
        """A new argument, which is often a transposed, strided, reversed or broadcast view."""
        rng = self.rng
        kind = rng.choice(self.kinds) if kind is None else kind
        require(math.prod(shape) <= self.most_elements)
        order = rng.sample(range(len(shape)), len(shape)) if self.chance(0.25) else list(range(len(shape)))
        stretches = not writable and self.chance(0.08)
        sizes = [min(shape[axis], 1) if stretches and self.chance(0.5) else shape[axis] for axis in order]
        index = [slice(None)] * len(sizes)
        for axis in rng.sample(range(len(sizes)), min(len(sizes), rng.choice([0, 0, 0, 1, 1, 2]))):
            whole = sizes[axis] * rng.choice([1, 1, 2]) + rng.choice([0, 1, 1, 3])
            index[axis], sizes[axis] = self.slice_of(whole, sizes[axis]), whole
        name = self.dense_input(dtype, sizes, kind)
        if any(item != slice(None) for item in index):
            name = self.add("getitem", name, tuple(index), outside=True)
        if order != sorted(order):
            name = self.add("permute_dims", name, tuple(np.argsort(order).tolist()), outside=True)
        return name if self[name].shape == tuple(shape) else self.add("broadcast_to", name, tuple(shape), outside=True)

    def slice_of(self, size, length):
        """Takes `length` of `size` elements."""
        if length == 0:
            return slice(0, 0)
        step = self.rng.choice([step for step in (1, 1, 1, 2, 2, 3, -1, -2) if (length - 1) * abs(step) < size])
        span = (length - 1) * abs(step) + 1
        low = self.rng.randint(0, size - span)
        if step < 0:
            return slice(low + span - 1 if low + span < size else None, low - 1 if low else None, step)
        return slice(low or None, low + span if low + span < size else None, step if step > 1 else None)

    def partner(self, name, shape=None, dtype=None):
        """An operand to go with `name`: of this shape and dtype if they are given, or else one that broadcasts."""
        x = self[name]
        wanted = x.shape if shape is None else tuple(shape)

        def suits(y):
            if dtype not in (None, y.dtype):
                return False
            if y.shape == wanted or shape is not None:
                return y.shape == wanted
            pairs = list(itertools.zip_longest(wanted[::-1], y.shape[::-1], fillvalue=1))
            return all(n == m or 1 in (n, m) for n, m in pairs) and math.prod(map(max, pairs)) <= self.most_elements

        found = [
            other for other, y in self.evaluation.values.items() if suits(y) and (other != name or self.chance(0.3))
        ]
        if found and self.chance(0.6):
            return self.rng.choice(found)
        if shape is None and self.chance(0.4):
            wanted = [1 if self.chance(0.4) else size for size in wanted[self.rng.randint(0, len(wanted)) :]]
        return self.input(dtype or (x.dtype if self.chance(0.85) else self.rng.choice(ANY_DTYPE)), wanted)

    def destination(self, step, result):
        """A name and an index to write the result to. Mostly they overlap an operand."""
        evaluation = self.evaluation
        dtype = self.rng.choice([dtype for dtype in ANY_DTYPE if KINDS[dtype] >= KINDS[result.dtype]])
        dtype = dtype if self.chance(0.1) else result.dtype

        def holds(name):
            x = evaluation.values.get(name)
            fits = x and (x.dtype, x.ndim) == (dtype, result.ndim) and all(map(int.__ge__, x.shape, result.shape))
            return fits and evaluation.is_writable(name)

        related = [name for operand in names_in(step.args) for name in evaluation.lineage(operand)]
        found = list(filter(holds, related if self.chance(0.7) else evaluation.values))
        name = self.rng.choice(found) if found else self.input(dtype, result.shape, writable=True)
        if self[name].shape == result.shape and self.chance(0.6):
            return name, ()
        return name, tuple(map(self.slice_of, self[name].shape, result.shape))

    def add(self, operator, *args, outside=None, **options):
        """Appends a step, and returns the name that holds its result."""
        evaluation = self.evaluation
        step = Step(self.name("v"), operator, args, options)
        result = evaluation.result_of(step)
        require(result.size <= self.most_elements)
        informative = result.known() & (result.value == result.value)
        require(2 * np.count_nonzero(informative) >= result.size or self.chance(0.1))
        if operator in VIEWS and outside is None:
            untouched = evaluation.lineage(args[0])[-1] not in evaluation.written
            outside = args[0] in evaluation.outside and untouched and self.chance(0.5)
        if operator not in VIEWS and (operator == "setitem" or self.chance(self.write_chance)):
            name, into = self.destination(step, result)
            step = replace(step, name=name, into=into)
        self.append(step, result, outside)
        return step.name

    def append(self, step, result, outside=False):
        self.evaluation.add_step(step, result, outside)
        (self.views if outside else self.steps).append(step)
