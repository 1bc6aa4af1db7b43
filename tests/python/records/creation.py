import dataclasses

import numpy as np
from checking import COMPLEXES, DTYPES

import onefold as of

from .record import ANY, DTYPE, SHAPES, Bad, Call, Operand, Record, always, unary

NEGATIVE_SIZE = Bad(Call((2, -3)), ValueError, "negative", "-3")


def shaped(name, reference, **options):
    return Record(name, reference, [Call(shape, dtype=DTYPE) for shape in SHAPES], [NEGATIVE_SIZE], order=0, **options)


ON_ANY_DTYPE = [
    shaped("empty", None, has_out=False),
    shaped("zeros", np.zeros),
    shaped("ones", np.ones),
    Record(
        "full",
        np.full,
        [*(Call(shape, Operand(values=ANY)) for shape in SHAPES), Call((3, 37), Operand(37)), Call((7,), 1, DTYPE)],
        [Bad(Call((2,), 300, of.int8), OverflowError, "int8", "300"), Bad(Call((2,), Operand(3)), ValueError, "[3]")],
        peer=lambda torch, shape, value: value.expand(shape),
    ),
    unary("empty_like", None, order=0, has_out=False),
    unary("zeros_like", np.zeros_like),
    unary("ones_like", np.ones_like),
    Record(
        "full_like",
        np.full_like,
        [Call(Operand(*shape), Operand(values=ANY)) for shape in SHAPES],
        [Bad(Call(Operand(2, dtype="uint8"), -1), OverflowError, "uint8", "-1")],
        peer=lambda torch, x, value: value.expand(x.shape),
    ),
    Record(
        "arange",
        np.arange,
        [Call(*bounds, dtype=DTYPE) for bounds in [(2,), (0,), (5, 5), (5, 1), (0, 1)]],
        [
            Bad(Call(0, 5, 0), ValueError, "step", "0"),
            Bad(Call(0.0, np.inf), ValueError, "finite", "inf"),
            Bad(Call(250, 260, dtype=of.uint8), OverflowError, "uint8", "259"),
        ],
        order=0,
    ),
    Record(
        "linspace",
        np.linspace,
        [
            *(Call(1, 1, num, dtype=DTYPE) for num in (0, 1)),
            Call(0, 120, 121, dtype=DTYPE),
            Call(111, 0, 37, endpoint=False, dtype=DTYPE),
        ],
        [Bad(Call(0, 1, -2), ValueError, "num", "-2")],
        order=0,
    ),
    Record(
        "eye",
        np.eye,
        [Call(*sizes, k=k, dtype=DTYPE) for sizes in [(0,), (1,), (37,), (3, 131), (7, 2)] for k in (0, 2, -9)],
        [Bad(Call(2, -3), ValueError, "negative", "-3")],
        order=0,
    ),
    unary("asarray", np.asarray, ANY, has_out=False, peer=lambda torch, x: x),
    unary("copy", np.copy, ANY, peer=lambda torch, x: x.clone()),
    unary("stop_gradient", np.asarray, ANY, order=0, has_out=False),
]

RECORDS = [
    *(dataclasses.replace(record, dtypes=DTYPES + COMPLEXES) for record in ON_ANY_DTYPE),
    Record(
        "astype",
        lambda x, dtype: x,
        [Call(Operand(*shape), of.float64) for shape in SHAPES],
        [
            Bad(Call(Operand(2), "float24"), of.DTypeError, "float24"),
            Bad(Call(Operand(2, dtype="complex64"), of.float32), of.DTypeError, "complex64", "imaginary"),
        ],
        result=always("float64"),
        peer=lambda torch, x, dtype: x.double(),
    ),
]
