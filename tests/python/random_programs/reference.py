"""Evaluates a program in NumPy, and says whether results are within its bounds."""

import numpy as np
from checking import COMPLEXES, FLOATS

from . import along_axes, elementwise, movement
from .bounded import INEXACT, Bounded, detached, exactly, gradients
from .program import substituted
from .promotion import KINDS, converted, require

OPERATORS = elementwise.OPERATORS | movement.OPERATORS | along_axes.OPERATORS
REFUSALS = (ValueError, IndexError, KeyError)  # what a program raises that is not valid
MOST_AXES = 8


class Evaluation:
    """The values of a program so far. After a write, the other views of that memory are gone, as under `compile`."""

    def __init__(self, differentiates):
        self.differentiates = differentiates
        self.values = {}
        self.inputs = {}
        self.arrays = {}
        self.views = {}
        self.outside = set()
        self.written = set()

    def lineage(self, name):
        """The name, what that is a view of, and so on."""
        return [name, *(self.lineage(self.views[name].args[0]) if name in self.views else [])]

    def is_writable(self, name):
        if self.differentiates:
            return name not in self.outside and name not in self.views
        steps = [self.views[view] for view in self.lineage(name)[:-1]]
        return all(step.name in self.outside and step.operator not in ("reshape", "broadcast_to") for step in steps)

    def add_argument(self, name, x):
        self.outside.add(name)
        self.values[name] = detached(x)
        self.values[name].watched = self.differentiates and x.dtype in INEXACT

    def add_input(self, item):
        self.arrays[item.name] = item.array()
        self.inputs[item.name] = exactly(self.arrays[item.name], item.dtype)
        self.add_argument(item.name, self.inputs[item.name])

    def result_of(self, step):
        result = OPERATORS[step.operator](*substituted(step.args, self.values.__getitem__), **step.options)
        require(result.ndim <= MOST_AXES)
        # Formulas for a gradient differ in where they give NaN.
        require(not self.differentiates or (np.isfinite(result.value).all() and result.known().all()))
        return result

    def add_step(self, step, result, outside=False):
        if step.into is not None:
            self.write(step, result)
            return
        if step.operator in movement.VIEWS:
            self.views[step.name] = step
        if outside:
            self.add_argument(step.name, result)
        else:
            self.values[step.name] = result

    def write(self, step, result):
        target = self.values[step.name]
        part = lambda a: movement.VIEWS["getitem"](a, step.into)
        require(self.is_writable(step.name) and part(target.value).shape == result.shape)
        require(KINDS[result.dtype] <= KINDS[target.dtype])
        require(not self.differentiates or step.name not in self.written)
        changed = movement.assigned(target, part, converted(result, target.dtype))
        *views, root = self.lineage(step.name)

        def viewed(array):
            for name in reversed(views):
                array = movement.VIEWS[self.views[name].operator](array, *self.views[name].args[1:])
            return array

        if root in self.inputs:
            self.inputs[root] = movement.assigned(self.inputs[root], viewed, changed)
        self.values = {name: x for name, x in self.values.items() if self.lineage(name)[-1] != root}
        self.values[step.name] = changed
        self.written.add(root)

    def results(self, program):
        outputs = [self.values[name] for name in program.outputs]
        leaves = [self.values[name] for name in program.by]
        slopes = []
        if leaves:
            loss = outputs[0]
            require(loss.shape == () and loss.dtype in FLOATS and all(x.dtype in INEXACT for x in leaves))
            if program.order == 2:
                require(leaves[0].dtype in FLOATS)
                (first,) = gradients(loss, leaves[:1])
                require(np.isfinite(first.value).all() and first.known().all())
                loss = OPERATORS["sum"](OPERATORS["square"](first), axis=None, keepdims=False)
            slopes = [elementwise.finite(x) for x in gradients(loss, leaves)]
        return [*outputs, *slopes, *(self.inputs[item.name] for item in program.inputs)]


def evaluate(program):
    """The arrays of the inputs, and the bounded results."""
    evaluation = Evaluation(bool(program.by))
    for item in program.inputs:
        evaluation.add_input(item)
    for step in program.views:
        evaluation.add_step(step, evaluation.result_of(step), outside=True)
    for step in program.steps:
        evaluation.add_step(step, evaluation.result_of(step))
    return evaluation.arrays, evaluation.results(program)


def mismatch(got: np.ndarray, want: Bounded):
    """How `got` is wrong, or None."""
    if (got.dtype, got.shape) != (np.dtype(want.dtype), want.shape):
        return f"is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
    got = got.astype(want.value.dtype)
    right = (got == want.value) | ~want.known()
    if want.dtype in FLOATS + COMPLEXES:
        right |= (np.abs(got - want.value) <= want.error) | (np.isnan(got) & np.isnan(want.value))
    if right.all():
        return None
    at = tuple(np.argwhere(~right)[0].tolist())
    wrong = f"has {(~right).sum()} of {right.size} elements wrong"
    return f"{wrong}: at {at} it is {got[at]}, not {want.value[at]} within {want.error[at]:.2g}"
