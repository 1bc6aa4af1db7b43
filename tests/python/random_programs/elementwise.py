"""The reference's elementwise operators. Those that are not in `OPERATORS` work on operands of one working dtype."""

import math
import operator

import numpy as np
import scipy.special
from checking import COMPLEXES, DTYPES, FLOATS, INTEGERS, NUMBERS, PARTS

from .bounded import (
    INEXACT,
    MATH_EPSILONS,
    Bounded,
    compared,
    conj,
    monotonic,
    real,
    rounded,
    selected,
    smooth,
    stepwise,
    unknown_where,
)
from .promotion import comparable, converted, floating, promoted, require, working

BITS = ("bool", *INTEGERS)


def promoting(function, dtypes, to=lambda dtype: dtype):
    """Converts the operands, which must promote to one of `dtypes`, and rounds the result."""

    def call(*operands, **options):
        dtype = to(promoted(*operands))
        require(dtype in dtypes)
        result = function(*(working(x, dtype) for x in operands), **options)
        return converted(result, dtype) if dtype in FLOATS and result.dtype in FLOATS else result

    return call


def integral(function):
    return lambda *xs: Bounded(xs[0].dtype, function(*(x.value for x in xs)), sum(x.error for x in xs))


def by_kind(on_integers, on_floats):
    return lambda *xs: (on_floats if xs[0].dtype in INEXACT else integral(on_integers))(*xs)


def finite(x):
    """A formula of the reference says nothing of what an operator does with infinities and NaN."""
    return Bounded(x.dtype, x.value, x.error + unknown_where(~np.isfinite(x.value)), (x, lambda g: g))


def formula(function, dtypes=FLOATS):
    return promoting(lambda *xs, **options: finite(function(*map(finite, xs), **options)), dtypes, floating)


def maximum(a, b):
    ahead, behind = a.value - a.error > b.value + b.error, a.value + a.error < b.value - b.error
    error = np.where(ahead, a.error, np.where(behind, b.error, np.maximum(a.error, b.error)))

    def share(own, other):
        tied = lambda g: selected(compared(np.equal, own, other), g * 0.5, g)
        return own, lambda g: selected(compared(np.less, own, other), g.like(0), tied(g))

    return Bounded(a.dtype, np.maximum(a.value, b.value), error, share(a, b), share(b, a))


def relu(x):
    y = maximum(x, x.like(0))
    positive = compared(np.greater, x, x.like(0))
    return Bounded(x.dtype, y.value, y.error, (x, lambda g: selected(positive, g, g.like(0))))


def sign(x):
    return stepwise(np.sign, x, x.dtype)


def absolute(x):
    if x.dtype in FLOATS:
        return Bounded(x.dtype, np.abs(x.value), x.error, (x, lambda g: g * sign(x)))
    value = np.abs(x.value)
    rule = lambda g: converted(g / absolute(x), x.dtype) * x
    return Bounded(PARTS[x.dtype], value, rounded(x.dtype, value, x.error, 2), (x, rule))


def exp(x):
    value = np.exp(x.value)
    return smooth(x, value, np.where(x.error == 0, 0.0, np.abs(value) * np.expm1(x.error)), exp)


def log(x):
    return monotonic(np.log, x, lambda x: x.like(1) / x)


def sqrt(x):
    return monotonic(np.sqrt, x, lambda x: x.like(0.5) / sqrt(x), 2)


def sin(x):
    return smooth(x, np.sin(x.value), x.error, cos)


def cos(x):
    return smooth(x, np.cos(x.value), x.error, lambda x: -sin(x))


def tanh(x):
    return monotonic(np.tanh, x, lambda x: x.like(1) - tanh(x) * tanh(x))


def bell(x):
    return exp(-(x * x)) * (2 / math.sqrt(math.pi))


def erfc(x):
    return monotonic(np.vectorize(math.erfc, otypes=[float]), x, lambda x: -bell(x))  # SciPy errs more in the tail


def sigmoid(x):
    return monotonic(scipy.special.expit, x, lambda x: sigmoid(x) * (x.like(1) - sigmoid(x)))


def power(x, exponent):
    if x.dtype not in INEXACT:
        require(not exponent.error.any() and (exponent.value >= 0).all())
        return integral(np.power)(x, exponent)
    return finite(exp(log(finite(x)) * finite(exponent)))


def atan2(a, b):
    value = np.arctan2(a.value, b.value)
    reach, radius = a.error + b.error, np.hypot(a.value, b.value)
    crosses_the_cut = (np.abs(a.value) <= a.error) & (b.value <= b.error)
    error = np.where(crosses_the_cut | ~(radius > 2 * reach), np.inf, 2 * reach / radius)
    rules = (a, lambda g: g * b / (a * a + b * b)), (b, lambda g: -g * a / (a * a + b * b))
    return Bounded(a.dtype, value, rounded(a.dtype, value, error, MATH_EPSILONS), *rules)


def dividing(function):
    """Of floats, only whole and exact ones give a known result."""

    def call(a, b):
        if a.dtype in INTEGERS:
            require(b.value.all() and not b.error.any())
            return integral(function)(a, b)
        require(not a.watched and not b.watched)
        plain = lambda x: (x.error == 0) & (x.value == np.rint(x.value)) & (np.abs(x.value) < 2**20)
        return Bounded(a.dtype, function(a.value, b.value), unknown_where(~(plain(a) & plain(b) & (b.value != 0))))

    return promoting(call, NUMBERS)


def rounding(function):
    return promoting(by_kind(np.copy, lambda x: stepwise(function, x, x.dtype)), NUMBERS)


def comparing(function, dtypes=DTYPES):
    compare = promoting(lambda a, b: compared(function, a, b), dtypes)
    return lambda *operands: compare(*(comparable(x, promoted(*operands)) for x in operands))


def logical(function):
    return lambda *xs: integral(function)(*(converted(x, "bool") for x in xs))


def classifying(function):
    return promoting(lambda x: Bounded("bool", function(x.value), unknown_where(~x.known())), DTYPES + COMPLEXES)


def where(condition, a, b):
    return promoting(lambda a, b: selected(converted(condition, "bool"), a, b), DTYPES + COMPLEXES)(a, b)


def clip(x, low, high):
    require(promoted(x, low, high) == x.dtype)
    held = lambda x, bound, beyond: selected(compared(beyond, x, bound), bound, x)
    return promoting(lambda x, low, high: held(held(x, low, np.less), high, np.greater), NUMBERS)(x, low, high)


def join(a, b):
    dtype = "complex128" if a.dtype == "float64" else "complex64"
    rules = (a, real), (b, imag)
    return Bounded(dtype, a.value + 1j * b.value, finite(a).error + finite(b).error, *rules)


def imag(x):
    return Bounded(PARTS[x.dtype], x.value.imag, x.error, (x, lambda g: join(g.like(0), g)))


ALL = DTYPES + COMPLEXES
SIGNED = NUMBERS + COMPLEXES
add, multiply = by_kind(np.add, operator.add), by_kind(np.multiply, operator.mul)

UNARY = {
    "negative": promoting(by_kind(np.negative, operator.neg), SIGNED),
    "abs": promoting(by_kind(np.abs, absolute), SIGNED),
    "square": promoting(lambda x: multiply(x, x), SIGNED),
    "sign": promoting(by_kind(np.sign, sign), NUMBERS),
    **{name: rounding(getattr(np, name)) for name in ("floor", "ceil", "round", "trunc")},
    **{name: classifying(getattr(np, name)) for name in ("isnan", "isfinite")},
    "bitwise_invert": promoting(integral(np.invert), BITS),
    "logical_not": logical(np.logical_not),
    "relu": promoting(relu, FLOATS),
    "conj": promoting(conj, COMPLEXES),
    "real": promoting(real, COMPLEXES),
    "imag": promoting(imag, COMPLEXES),
}
MATH = {
    "exp": promoting(exp, INEXACT, floating),
    **{function.__name__: promoting(function, FLOATS, floating) for function in (log, sqrt, sin, cos, tanh, erfc)},
    "expm1": promoting(lambda x: monotonic(np.expm1, x, exp), FLOATS, floating),
    "log1p": promoting(lambda x: monotonic(np.log1p, x, lambda x: x.like(1) / (x + 1)), FLOATS, floating),
    "erf": promoting(lambda x: monotonic(scipy.special.erf, x, bell), FLOATS, floating),
    "rsqrt": formula(lambda x: x.like(1) / sqrt(x)),
    "sigmoid": formula(sigmoid),
    "silu": formula(lambda x: x * sigmoid(x)),
    "gelu": formula(lambda x: x * erfc(x * -math.sqrt(0.5)) * 0.5),
    "softplus": formula(lambda x: monotonic(lambda values: np.logaddexp(values, 0), x, sigmoid)),
}
ARITHMETIC = {
    "add": promoting(add, ALL),
    "subtract": promoting(by_kind(np.subtract, operator.sub), SIGNED),
    "multiply": promoting(multiply, ALL),
    "maximum": promoting(by_kind(np.maximum, maximum), DTYPES),
    "minimum": promoting(by_kind(np.minimum, lambda a, b: -maximum(-a, -b)), DTYPES),
}
COMPARES = {
    **{name: comparing(getattr(np, name)) for name in ("less", "less_equal", "greater", "greater_equal")},
    **{name: comparing(getattr(np, name), ALL) for name in ("equal", "not_equal")},
}
BINARY = {
    "divide": promoting(operator.truediv, INEXACT, floating),
    "floor_divide": dividing(np.floor_divide),
    "remainder": dividing(np.remainder),
    "pow": promoting(power, NUMBERS),
    "atan2": promoting(atan2, FLOATS),
    "complex": promoting(join, FLOATS),
    **{name: logical(getattr(np, name)) for name in ("logical_and", "logical_or", "logical_xor")},
    **{name: promoting(integral(getattr(np, name)), BITS) for name in ("bitwise_and", "bitwise_or", "bitwise_xor")},
    "bitwise_left_shift": promoting(integral(np.left_shift), INTEGERS),
    "bitwise_right_shift": promoting(integral(np.right_shift), INTEGERS),
}
OPERATORS = UNARY | MATH | ARITHMETIC | COMPARES | BINARY | {"where": where, "clip": clip, "astype": converted}
