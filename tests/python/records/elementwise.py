import math

import mpmath
import numpy as np
from checking import COMPLEXES, DTYPES, FLOATS, INTEGERS, NUMBERS, array, limits
from scipy import special

from .record import (
    ANY,
    MISMATCH,
    NONZERO,
    POSITIVE,
    SHAPE_PAIRS,
    SMALL,
    WHOLE,
    Bad,
    Call,
    Operand,
    Record,
    Values,
    always,
    binary,
    floating,
    indices,
    real_valued,
    unary,
)

BITS = ("bool", *INTEGERS)
BY_ZERO = Bad(Call(Operand(3, dtype="int32"), indices(3, high=0, dtype="int32")), ZeroDivisionError, "zero", "int32")
TOO_LARGE = Bad(Call(Operand(3, dtype="uint8"), 300), OverflowError, "uint8", "300")
NEGATIVE_POWER = Bad(Call(Operand(3, dtype="int64"), indices(3, low=-5, high=-5)), ValueError, "negative", "-5")
SHIFTS = Values(0, 7)
EVERY = DTYPES + COMPLEXES
NOT_BOOL = NUMBERS + COMPLEXES
INSIDE_UNIT = Values(-0.75, 0.75)
# The operators that are one primitive cover the other shapes.
FEW_SHAPES = [(), (2, 0, 3), (3, 37)]
FEW_PAIRS = [((), ()), ((0, 3), (1, 3)), ((3, 37), (3, 37)), ((2, 1, 5), (3, 1))]


def arithmetic(name, reference, first=ANY, second=ANY, bad=(), **options):
    return binary(name, reference, first, second, [TOO_LARGE, *bad], order=3, **options)


def function(name, reference, values=SMALL, ulps=4, dtypes=EVERY):
    return unary(name, reference, values, dtypes=dtypes, result=floating, ulps=ulps, complex_ulps=5)


def formula(name, reference, values=SMALL):
    calls = [Call(Operand(*shape, values=values)) for shape in FEW_SHAPES]
    return Record(name, reference, calls, dtypes=EVERY, result=floating, ulps=4, complex_ulps=5)


def binary_formula(name, reference, values=SMALL, kind=Record, **options):
    calls = [Call(Operand(*a, values=values), Operand(*b, values=values)) for a, b in FEW_PAIRS]
    return kind(name, reference, calls, [MISMATCH], result=floating, **options)


class InOwnDtype(Record):
    """The right result depends on the dtype, so the reference gets operands in it."""

    def expected(self, call, arrays, dtype):
        return np.array(self.reference(*(array(x, self.result(dtype)) for x in arrays)), np.float64)


def predicate(make, name, reference, *values, dtypes=EVERY):
    return make(name, reference, *values, dtypes=dtypes, result=always("bool"), order=0)


def rounding(name, reference, **options):
    return unary(name, lambda x: reference(x) if x.dtype.kind in "fc" else x, ANY, **options)


def near_zero(name):
    """NumPy's loses the digits of a complex number, and SciPy's those of a subnormal."""
    return lambda x: getattr(special if np.iscomplexobj(x) else np, name)(x)


class NearWhole(Values):
    """Real floats lie beside an integer, at distances of every size. Other dtypes have small values."""

    def draw(self, rng, shape, dtype):
        if dtype not in FLOATS:
            return SMALL.draw(rng, shape, dtype)
        distance = rng.choice([-1, 1], shape) * 2 ** rng.uniform(-limits(dtype).nmant, -1, shape)
        return array(np.rint(rng.uniform(self.low, self.high, shape)) + distance, dtype)


def sinc(x):
    """NumPy's loses its digits near the integers."""
    with mpmath.workprec(80):
        return np.array([mpmath.sincpi(each) for each in x.ravel().tolist()], x.dtype).reshape(x.shape)


def clip(x, min=None, max=None):
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


def peer_sign(torch, x):
    return torch.sgn(x)


def peer_round(torch, x):
    return torch.complex(x.real.round(), x.imag.round()) if x.is_complex() else x.round()


def peer_sinc(torch, x):
    """The series near 0, where the derivatives of PyTorch's own cancel, or are NaN."""
    is_near = x.abs() < 0.25
    near, series = math.pi * torch.where(is_near, x, 0), 1
    for k in range(20, 0, -2):
        series = 1 - series * near * near / (k * (k + 1))
    return torch.where(is_near, series, torch.sinc(torch.where(is_near, 1, x)))


def peer_floor_divide(torch, x1, x2):
    return torch.div(x1, x2, rounding_mode="floor")


RECORDS = [
    arithmetic("add", np.add, dtypes=EVERY),
    arithmetic("subtract", np.subtract, dtypes=NOT_BOOL),
    arithmetic("multiply", np.multiply, dtypes=EVERY, complex_ulps=2),
    binary("divide", np.divide, SMALL, Values(nonzero=True), dtypes=EVERY, result=floating, order=3, complex_ulps=3),
    arithmetic("floor_divide", np.floor_divide, ANY, NONZERO, [BY_ZERO], dtypes=NUMBERS, peer=peer_floor_divide),
    arithmetic("remainder", np.remainder, ANY, NONZERO, [BY_ZERO], dtypes=NUMBERS),
    arithmetic("maximum", np.maximum),
    arithmetic("minimum", np.minimum),
    arithmetic(
        "pow",
        np.power,
        Values(0.25, 4, extremes=True),
        POSITIVE,
        [NEGATIVE_POWER],
        dtypes=NOT_BOOL,
        ulps=4,
        complex_ulps=16,
    ),
    *(
        predicate(binary, name, getattr(np, name), WHOLE, WHOLE, dtypes=DTYPES)
        for name in ("less", "less_equal", "greater", "greater_equal")
    ),
    *(predicate(binary, name, getattr(np, name), WHOLE, WHOLE) for name in ("equal", "not_equal")),
    unary("negative", np.negative, ANY, dtypes=NOT_BOOL),
    unary("positive", np.positive, ANY, dtypes=NOT_BOOL),
    unary("abs", np.abs, ANY, dtypes=NOT_BOOL, result=real_valued, complex_ulps=2),
    unary("sign", np.sign, ANY, dtypes=NOT_BOOL, complex_ulps=2, peer=peer_sign),
    unary("square", np.square, ANY, dtypes=NOT_BOOL, complex_ulps=2),
    function("reciprocal", np.reciprocal, Values(nonzero=True), ulps=0),
    Record(
        "clip",
        clip,
        [
            *(Call(Operand(*a, values=ANY), Operand(*b), Operand(*a, values=ANY)) for a, b in SHAPE_PAIRS),
            Call(Operand(37), 1, 2),
            Call(Operand(37), min=1),
            Call(Operand(37), max=1),
        ],
        [Bad(Call(Operand(2, 3), Operand(4)), ValueError, "[2, 3]", "[4]")],
        dtypes=NUMBERS,
    ),
    function("exp", np.exp),
    function("expm1", near_zero("expm1")),
    function("log", np.log, POSITIVE),
    function("log1p", near_zero("log1p"), Values(-0.75, 4)),
    function("sqrt", np.sqrt, POSITIVE, ulps=0),
    function("rsqrt", lambda x: 1 / np.sqrt(x), POSITIVE),
    function("sin", np.sin),
    function("cos", np.cos),
    function("tan", np.tan, Values(-1.3, 1.3)),
    function("tanh", np.tanh),
    formula("log2", np.log2, POSITIVE),
    formula("log10", np.log10, POSITIVE),
    formula("asin", np.arcsin, INSIDE_UNIT),
    formula("acos", np.arccos, INSIDE_UNIT),
    formula("atan", np.arctan),
    Record(
        "sinc",
        sinc,
        [
            *(Call(Operand(*shape)) for shape in FEW_SHAPES),
            Call(Operand(7, values=Values(0, 0))),
            *(Call(Operand(37, values=NearWhole(-limit, limit))) for limit in (0, 4, 30000)),
        ],
        dtypes=EVERY,
        result=floating,
        ulps=4,
        order=3,
        peer=peer_sinc,
        complex_ulps=16,
    ),
    formula("sinh", np.sinh),
    formula("cosh", np.cosh),
    formula("asinh", np.arcsinh),
    formula("acosh", np.arccosh, Values(1.25, 4)),
    formula("atanh", np.arctanh, INSIDE_UNIT),
    binary_formula("hypot", np.hypot, Values(nonzero=True), ulps=2),
    binary_formula("logaddexp", np.logaddexp, ulps=4, cancels=True),
    binary_formula("nextafter", np.nextafter, kind=InOwnDtype),
    function("erf", special.erf, dtypes=DTYPES),
    function("erfc", special.erfc, ulps=8, dtypes=DTYPES),
    function("erfinv", special.erfinv, Values(-0.9, 0.9), dtypes=DTYPES),
    binary("atan2", np.arctan2, SMALL, Values(nonzero=True), result=floating, ulps=4),
    binary("copysign", np.copysign, SMALL, SMALL, result=floating),
    rounding("floor", np.floor),
    rounding("ceil", np.ceil),
    rounding("trunc", np.trunc),
    rounding("round", np.rint, dtypes=EVERY, peer=peer_round),
    Record(
        "where",
        np.where,
        [Call(Operand(*a, dtype="bool"), Operand(*b, values=ANY), Operand(*a, values=ANY)) for a, b in SHAPE_PAIRS],
        [Bad(Call(Operand(2, dtype="bool"), Operand(3), Operand(3)), ValueError, "[2]", "[3]")],
        dtypes=EVERY,
    ),
    predicate(binary, "logical_and", np.logical_and, WHOLE, WHOLE),
    predicate(binary, "logical_or", np.logical_or, WHOLE, WHOLE),
    predicate(binary, "logical_xor", np.logical_xor, WHOLE, WHOLE),
    predicate(unary, "logical_not", np.logical_not, WHOLE),
    binary("bitwise_and", np.bitwise_and, dtypes=BITS, order=0),
    binary("bitwise_or", np.bitwise_or, dtypes=BITS, order=0),
    binary("bitwise_xor", np.bitwise_xor, dtypes=BITS, order=0),
    unary("bitwise_invert", np.invert, ANY, dtypes=BITS, order=0),
    binary("bitwise_left_shift", np.left_shift, ANY, SHIFTS, dtypes=INTEGERS, order=0),
    binary("bitwise_right_shift", np.right_shift, ANY, SHIFTS, dtypes=INTEGERS, order=0),
    *(predicate(unary, name, getattr(np, name), ANY) for name in ("isnan", "isinf", "isfinite")),
    predicate(unary, "signbit", np.signbit, ANY, dtypes=DTYPES),
]
