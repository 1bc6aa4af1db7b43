"""What a record says about an operator, and the samples that are drawn from it."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from checking import (
    COMPLEXES,
    DTYPES,
    FLOATS,
    INTEGERS,
    LENGTHS,
    PARTS,
    array,
    assert_close,
    assert_exact,
    from_parts,
    limits,
)

import onefold as of


@dataclass(frozen=True)
class Values:
    """Where the elements of an operand come from, or both parts of complex ones."""

    low: float = -3
    high: float = 3
    nonzero: bool = False
    whole: bool = False  # so that zeros and ties occur among floats
    extremes: bool = False  # half the integers are from the dtype's whole range

    def draw(self, rng, shape, dtype):
        if dtype == "bool":
            return array(rng.random(shape) < (1 if self.nonzero else 0.5), dtype)
        if dtype in COMPLEXES:
            return from_parts(self.draw(rng, shape, PARTS[dtype]), self.draw(rng, shape, PARTS[dtype]), dtype)
        if dtype in FLOATS:
            values = rng.uniform(self.low, self.high, shape)
            values = np.rint(values) + 0.0 if self.whole else values
            return array(np.where(self.nonzero & (np.abs(values) < 0.5), values + 1, values), dtype)
        info = limits(dtype)
        values = rng.integers(max(int(np.ceil(self.low)), info.min), int(self.high), shape, dtype, endpoint=True)
        if self.extremes:
            values = np.where(rng.random(shape) < 0.5, values, rng.integers(info.min, info.max, shape, dtype))
        return np.where(self.nonzero & (values == 0), 1, values).astype(dtype)


SMALL = Values()
ANY = Values(extremes=True)
POSITIVE = Values(0.25, 4)
NONZERO = Values(nonzero=True, extremes=True)
WHOLE = Values(-1, 2, whole=True)


class Operand:
    """A tensor argument. It has the dtype under test, unless it names its own."""

    def __init__(self, *shape, values=SMALL, dtype=None):
        self.shape, self.values, self.dtype = shape, values, dtype

    def __repr__(self):
        return f"{self.dtype or ''}{list(self.shape)}"


def indices(*shape, low=0, high, dtype="int64"):
    return Operand(*shape, values=Values(low, high), dtype=dtype)


# An argument that stands for the dtype under test.
DTYPE = object()


class Call:
    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = args, kwargs

    def __repr__(self):
        return f"({', '.join([*map(repr, self.args), *(f'{key}={value!r}' for key, value in self.kwargs.items())])})"

    @property
    def operands(self):
        parts = (part if isinstance(part, list) else [part] for part in (*self.args, *self.kwargs.values()))
        return [item for part in parts for item in part if isinstance(item, Operand)]

    def draw(self, rng, dtype):
        return [operand.values.draw(rng, operand.shape, operand.dtype or dtype) for operand in self.operands]

    def apply(self, function, operands, dtype):
        remaining = iter(operands)

        def filled(part):
            if isinstance(part, list):
                return [filled(item) for item in part]
            return next(remaining) if isinstance(part, Operand) else dtype if part is DTYPE else part

        args = [filled(part) for part in self.args]
        return function(*args, **{key: filled(value) for key, value in self.kwargs.items()})


class Bad:
    """A call, in float32, that must raise `error` with these words in its message."""

    def __init__(self, call, error, *words):
        self.call, self.error, self.words = call, error, words


def same(dtype):
    return dtype


def floating(dtype):
    return dtype if dtype in FLOATS + COMPLEXES else "float32"


def real_valued(dtype):
    return PARTS.get(dtype, dtype)


def always(result):
    return lambda dtype: result


@dataclass
class Record:
    name: str
    reference: Callable | None  # takes NumPy arrays, with floats as float64; None if the values are unspecified
    calls: list[Call]
    bad: list[Bad] = field(default_factory=list)
    dtypes: tuple[str, ...] = DTYPES  # other real ones must be refused; add COMPLEXES where they have a meaning
    result: Callable = same
    ulps: float = 0  # 0 asks for the correctly rounded result
    cancels: bool = False  # errors are relative to the largest result, and at least to 1
    order: int = 2  # of the highest gradient to check
    peer: Callable | None = None  # takes the torch module and the arguments; by default, its function of this name
    has_out: bool = True
    joined: Callable | None = None  # makes one tensor of several results
    traceable: bool = True  # False if the result's shape depends on data
    complex_ulps: float | None = None  # for complex dtypes, if it is not `ulps`

    @property
    def function(self):
        function = operator.attrgetter(self.name)(of)
        return (lambda *args, **kwargs: self.joined(function(*args, **kwargs))) if self.joined else function

    @property
    def variants(self):
        """The function, and then the same compiled, if it can be."""
        return (self.function, of.compile(self.function)) if self.traceable else (self.function,)

    def expected(self, call, arrays, dtype):
        if dtype in COMPLEXES:
            precise = {"c": np.complex128, "f": np.float64}
            widened = [x.astype(precise.get(x.dtype.kind, x.dtype)) for x in arrays]
            return np.array(call.apply(self.reference, widened, "complex128"))
        as_real = dtype in FLOATS or self.result(dtype) in FLOATS + COMPLEXES
        widened = [
            x.astype(np.float64) if x.dtype.name in FLOATS or (as_real and not operand.dtype) else x
            for operand, x in zip(call.operands, arrays, strict=True)
        ]
        return np.array(call.apply(self.reference, widened, "float64" if as_real else dtype))

    def check(self, result, want, dtype):
        result_dtype = self.result(dtype)
        ulps = self.complex_ulps if dtype in COMPLEXES and self.complex_ulps is not None else self.ulps
        if ulps == 0 or result_dtype in ("bool", *INTEGERS):
            assert_exact(result, want, result_dtype)
        else:
            floor = np.abs(want[np.isfinite(want)]).max(initial=1) if self.cancels else 0
            assert_close(result, want, result_dtype, ulps, floor)


SHAPES = [(), (0,), (2, 0, 3), *((length,) for length in LENGTHS), (3, 37), (2, 3, 5)]
SHAPE_PAIRS = [
    *((shape, shape) for shape in [(), (7,), (131,), (3, 37)]),
    ((), (1,)),
    ((37,), ()),
    ((0, 3), (1, 3)),
    ((3, 37), (37,)),
    ((3, 1), (3, 37)),
    ((2, 1, 5), (3, 1)),
]
MISMATCH = Bad(Call(Operand(2, 3, dtype="int8"), Operand(4, dtype="int8")), ValueError, "[2, 3]", "[4]")


def unary(name, reference, values=SMALL, **options):
    return Record(name, reference, [Call(Operand(*shape, values=values)) for shape in SHAPES], **options)


def binary(name, reference, first=ANY, second=ANY, bad=(), **options):
    calls = [Call(Operand(*a, values=first), Operand(*b, values=second)) for a, b in SHAPE_PAIRS]
    return Record(name, reference, calls, [MISMATCH, *bad], **options)
