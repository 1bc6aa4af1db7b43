"""NumPy arrays that carry a bound on each element's error, and their gradients.

Floats are held in float64. The bound says how far from that a right computation in the array's dtype may be, with any
order of summing and any fusing of multiplies with adds. It is 0 for integers, and for whole numbers that fit. Where
anything may result, as from a compare of two values within their errors, it is infinite or NaN: the element is unknown.
"""

import itertools
import math

import numpy as np
from checking import COMPLEXES, FLOATS, HALVES, PARTS, limits, spacing

INEXACT = FLOATS + COMPLEXES
EPSILON = {dtype: float(limits(PARTS.get(dtype, dtype)).eps) for dtype in INEXACT}
# Below and above these, the order of operations decides whether a result underflows or overflows.
TINY = dict.fromkeys(INEXACT, 2e-38) | {"float16": 2.0**-24, "float64": 1e-300, "complex128": 1e-300}
HUGE = dict.fromkeys(INEXACT, 1e30) | {"float16": 6e4, "float64": 1e150, "complex128": 1e150}
MATH_EPSILONS = 8
SUM_EPSILONS = 32  # of the magnitudes' sum, however long: sums are promised not to drift

_serials = itertools.count()


class Bounded:
    """`sources` pairs each operand with the rule that turns this array's gradient into the operand's."""

    def __init__(self, dtype, value, error=0.0, *sources):
        self.dtype = dtype
        self.value = np.asarray(value)
        self.shape, self.ndim, self.size = self.value.shape, self.value.ndim, self.value.size
        fits = type(error) is np.ndarray and error.shape == self.shape
        self.error = error if fits else np.full(self.shape, error, np.float64)
        self.sources = [source for source in sources if source[0].watched] if dtype in INEXACT else []
        self.watched = bool(self.sources)
        self.serial = next(_serials)

    def known(self):
        return self.error < np.inf

    def like(self, other):
        return other if isinstance(other, Bounded) else exactly(other, self.dtype)

    def __neg__(self):
        return Bounded(self.dtype, -self.value, self.error, (self, lambda g: -g))

    def __add__(self, other):
        a, b = self, self.like(other)
        value = a.value + b.value
        error = rounded(a.dtype, value, a.error + b.error, exact=whole(a) & whole(b))
        return Bounded(a.dtype, value, error, (a, same), (b, same))

    def __sub__(self, other):
        return self + -self.like(other)

    def __mul__(self, other):
        a, b = self, self.like(other)
        value = a.value * b.value
        error = product_error(np.multiply, a, b)
        error = rounded(a.dtype, value, error, 1 + (a.dtype in COMPLEXES), exact=whole(a) & whole(b))
        return Bounded(a.dtype, value, error, (a, lambda g: g * conj(b)), (b, lambda g: g * conj(a)))

    def __truediv__(self, other):
        a, b = self, self.like(other)
        value = a.value / b.value
        room = np.abs(b.value) - b.error  # the sign of a zero is not tracked, so a quotient by it is unknown
        error = np.where(room > 0, (a.error + np.abs(value) * b.error) / room, np.inf)
        error = rounded(a.dtype, value, error, 6 if a.dtype in COMPLEXES else 2)
        return Bounded(a.dtype, value, error, (a, lambda g: g / conj(b)), (b, lambda g: -g * conj(a / b / b)))

    def __matmul__(self, other):
        a, b = self, other
        value = a.value @ b.value
        size = np.abs(a.value) @ np.abs(b.value)
        exact = whole(a).all() & whole(b).all()
        error = rounded(a.dtype, value, product_error(np.matmul, a, b), a.shape[-1] + 2, size, exact)
        adjoint = lambda x: moved(lambda m: np.swapaxes(m, -1, -2), conj(x))
        return Bounded(a.dtype, value, error, (a, lambda g: g @ adjoint(b)), (b, lambda g: adjoint(a) @ g))


def same(gradient):
    return gradient


def exactly(values, dtype):
    held = np.complex128 if dtype in COMPLEXES else np.float64 if dtype in FLOATS else dtype
    return Bounded(dtype, np.asarray(values).astype(held))


def detached(x):
    return Bounded(x.dtype, x.value, x.error)


def whole(x):
    return x.value == np.rint(x.value)


def unknown_where(doubt):
    return np.where(doubt, np.inf, 0.0)


def product_error(times, a, b):
    """Skips exact operands, whose infinities would make NaN of a zero error."""
    error = times(a.error, np.abs(b.value) + b.error) if a.error.any() else 0.0
    return error + times(np.abs(a.value), b.error) if b.error.any() else error


def rounded(dtype, value, error, epsilons=1, size=None, exact=False):
    """`error`, and that of rounding at `size`. Where `exact`, the operands are whole, so small results need none."""
    size = (np.abs(value) if size is None else size) + error
    total = np.where(size < HUGE[dtype], error + (epsilons * EPSILON[dtype]) * size + TINY[dtype], np.inf)
    settled = exact & (size <= 1 / EPSILON[dtype])
    if dtype in FLOATS:
        settled = settled | ~np.isfinite(value)
    return np.where(settled & (error == 0), 0.0, total)


def nearest(values, dtype):
    """Rounds once, which ml_dtypes does not promise."""
    if dtype == "bfloat16":
        values = np.asarray(values)
        if values.dtype in (np.int64, np.uint64):
            # Bits that float64 would round away leave a mark, so that no false tie results.
            marked = (values >> 12 << 12) | (values & 4095 != 0).astype(values.dtype) << 11
            values = np.where(np.abs(values.astype(np.float64)) < 2.0**53, values, marked)
        gap = spacing(np.asarray(values, np.float64), dtype)
        values = np.rint(values / gap) * gap
    return np.asarray(values).astype(dtype).astype(np.float64)


def conj(x):
    return Bounded(x.dtype, np.conj(x.value), x.error, (x, conj)) if x.dtype in COMPLEXES else x


def real(x):
    if x.dtype not in COMPLEXES:
        return x
    return Bounded(
        PARTS[x.dtype], x.value.real, x.error, (x, lambda g: Bounded(x.dtype, g.value + 0j, g.error, (g, real)))
    )


def monotonic(function, x, slope, epsilons=MATH_EPSILONS):
    """A function of a real `x`, which errs most at an end of its interval. `slope(x)` is the derivative."""
    value = function(x.value)
    error = x.error
    if error.any():
        ends = np.maximum(np.abs(function(x.value - error) - value), np.abs(function(x.value + error) - value))
        error = np.where(error == 0, 0.0, np.where(x.known(), ends, np.inf))
    return smooth(x, value, error, slope, epsilons)


def smooth(x, value, error, slope, epsilons=MATH_EPSILONS):
    return Bounded(x.dtype, value, rounded(x.dtype, value, error, epsilons), (x, lambda g: g * conj(slope(x))))


def stepwise(function, x, dtype):
    """A function that never falls, and is flat between its jumps."""
    value = function(x.value)
    if not x.error.any():
        return Bounded(dtype, value)
    jumps = (function(x.value - x.error) != function(x.value + x.error)) & (x.error != 0)
    return Bounded(dtype, value, unknown_where(jumps | ~x.known()))


def compared(function, a, b):
    error = a.error + b.error
    doubt = (error != 0) & ~(np.abs(a.value - b.value) > error) if a.dtype in INEXACT else error != 0
    return Bounded("bool", function(a.value, b.value), unknown_where(doubt))


def selected(condition, a, b):
    chosen = condition.value
    error = np.where(chosen, a.error, b.error) + condition.error
    rules = (a, lambda g: selected(condition, g, g.like(0))), (b, lambda g: selected(condition, g.like(0), g))
    return Bounded(a.dtype, np.where(chosen, a.value, b.value), error, *rules)


def moved(function, *operands):
    """A function of arrays that only copies their elements, and may add zeros."""
    value = function(*(x.value for x in operands))

    def rule(operand):
        def pull(gradient):
            numbers = [np.zeros(x.shape, np.int64) for x in operands]
            numbers[operand] = np.arange(1, operands[operand].size + 1).reshape(operands[operand].shape)
            return added_at(np.asarray(function(*numbers)) - 1, gradient, operands[operand].shape)

        return pull

    rules = [(x, rule(i)) for i, x in enumerate(operands) if x.watched]
    return Bounded(operands[0].dtype, value, np.asarray(function(*(x.error for x in operands))), *rules)


def added_at(places, x, shape):
    """Adds up the elements of `x` at their row-major `places` in zeros of `shape`. A place of -1 is nowhere."""

    def sums(terms):
        result = np.zeros(math.prod(shape) + 1, terms.dtype)
        np.add.at(result, places.ravel(), terms.ravel())
        return result[:-1].reshape(shape)

    value, error = sums(x.value), sums(x.error)
    if x.dtype in INEXACT:
        count = sums(np.ones(x.shape))
        summed = rounded(x.dtype, value, error, count, sums(np.abs(x.value)), whole(x).all())
        error = np.where(count > 1, summed, error)
    return Bounded(x.dtype, value, error, (x, lambda g: moved(lambda a: np.append(a, 0)[places], g)))


def summed(x, axes):
    """Keeps the axes."""
    add = lambda terms: np.add.reduce(terms, axes, terms.dtype, keepdims=True)
    value, error = add(x.value), add(x.error)
    if x.dtype in INEXACT:
        count = math.prod(x.shape[axis] for axis in axes)
        epsilons = count if EPSILON[x.dtype] < 1e-10 else min(count, SUM_EPSILONS)  # NumPy's own sums do drift
        error = rounded(x.dtype, value, error, epsilons, add(np.abs(x.value)), whole(x).all())
    return Bounded(x.dtype, value, error, (x, lambda g: stretched(g, x.shape)))


def stretched(x, shape):
    return Bounded(x.dtype, np.broadcast_to(x.value, shape), x.error, (x, same))


def scanned(x, axis):
    add = lambda terms: np.cumsum(terms, axis, terms.dtype)
    value, error = add(x.value), add(x.error)
    if x.dtype in INEXACT:
        error = rounded(x.dtype, value, error, x.shape[axis], add(np.abs(x.value)), whole(x).all())
    flipped = lambda y: moved(lambda a: np.flip(a, axis), y)
    return Bounded(x.dtype, value, error, (x, lambda g: flipped(scanned(flipped(g), axis))))


def fitted(gradient, x):
    """Undoes the broadcasting and the promotion of `x`."""
    if gradient.shape != x.shape:
        padded = (1,) * (gradient.ndim - x.ndim) + x.shape
        total = summed(gradient, tuple(axis for axis, size in enumerate(padded) if size != gradient.shape[axis]))
        gradient = moved(lambda a: a.reshape(x.shape), total)
    if x.dtype in FLOATS:
        gradient = real(gradient)
    if gradient.dtype == x.dtype:
        return gradient
    error = gradient.error
    if EPSILON[x.dtype] > EPSILON[gradient.dtype] or x.dtype in HALVES:
        error = rounded(x.dtype, gradient.value, error, exact=whole(gradient))
    return Bounded(x.dtype, gradient.value + 0j if x.dtype in COMPLEXES else gradient.value, error, (gradient, same))


def total(terms):
    """A sum in any order."""
    if len(terms) == 1:
        return terms[0]
    dtype, value, size = terms[0].dtype, sum(x.value for x in terms), sum(np.abs(x.value) for x in terms)
    exact = all(whole(x).all() for x in terms)
    error = rounded(dtype, value, sum(x.error for x in terms), len(terms), size, exact)
    return Bounded(dtype, value, error, *((x, same) for x in terms))


def gradients(loss, leaves):
    found, pending = {}, {loss: [exactly(1, loss.dtype)]}
    while pending:
        x = max(pending, key=lambda x: x.serial)
        found[x] = total(pending.pop(x))
        for operand, rule in x.sources:
            pending.setdefault(operand, []).append(fitted(rule(found[x]), operand))
    return [found.get(x) or exactly(np.zeros(x.shape), x.dtype) for x in leaves]
