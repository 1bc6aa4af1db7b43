"""Products, contractions and diagonals."""

import numpy as np
from checking import COMPLEXES, DTYPES, NUMBERS

import onefold as of

from .record import ANY, Bad, Call, Operand, Record
from .reductions import accumulated

INNER_SIZES = Bad(Call(Operand(2, 3), Operand(4, 5)), ValueError, "[2, 3]", "[4, 5]")
NO_MATRIX = Bad(Call(Operand(3)), ValueError, "2 axes", "[3]")
PRODUCTS = {"dtypes": NUMBERS + COMPLEXES, "ulps": 16, "cancels": True}
PRODUCT_SHAPES = [
    ((7,), (7,)),
    ((3, 7), (7,)),
    ((7,), (2, 7, 3)),
    ((1, 37), (37, 19)),
    ((19, 37), (37, 7)),
    ((2, 3, 5), (5, 4)),
    ((2, 1, 3, 5), (3, 5, 2)),
    ((3, 0), (0, 2)),
    ((0, 3), (3, 2)),
    ((0, 2, 3), (1, 3, 2)),
]


class Einsum(Record):
    """The checks want a tensor first, so the calls name the equation."""

    @property
    def function(self):
        return lambda *operands, equation, **options: of.einsum(equation, *operands, **options)


def einsum(equation, *shapes):
    return Call(*(Operand(*shape) for shape in shapes), equation=equation)


def cross(x1, x2, axis=-1):
    """NumPy's own refuses unsigned integers."""
    return np.roll(x1, -1, axis) * np.roll(x2, 1, axis) - np.roll(x1, 1, axis) * np.roll(x2, -1, axis)


RECORDS = [
    Record(
        "matmul",
        np.matmul,
        [Call(Operand(*a, values=ANY), Operand(*b, values=ANY)) for a, b in PRODUCT_SHAPES],
        [INNER_SIZES, Bad(Call(Operand(), Operand(3)), ValueError, "[]", "[3]")],
        dtypes=NUMBERS + COMPLEXES,
        ulps=8,
        cancels=True,
    ),
    Record(
        "vecdot",
        np.vecdot,
        [
            Call(Operand(131, values=ANY), Operand(131, values=ANY)),
            Call(Operand(3, 37), Operand(37)),
            Call(Operand(7, 3), Operand(7, 1), axis=-2),
            Call(Operand(2, 0), Operand(0)),
        ],
        [INNER_SIZES],
        dtypes=NUMBERS + COMPLEXES,
        ulps=16,
        cancels=True,
        peer=lambda torch, x1, x2, axis=-1: torch.linalg.vecdot(x1, x2, dim=axis),
    ),
    Record(
        "tensordot",
        np.tensordot,
        [
            Call(Operand(2, 3, 4, values=ANY), Operand(3, 4, 5, values=ANY)),
            Call(Operand(3, 2, 4), Operand(4, 1, 3), axes=((0, -1), (2, 0))),
            Call(Operand(3), Operand(), axes=0),
            Call(Operand(2, 0), Operand(0, 3), axes=1),
        ],
        [
            Bad(Call(Operand(2, 3), Operand(1, 2), axes=1), ValueError, "[2, 3]", "[1, 2]"),
            Bad(Call(Operand(3), Operand(3)), ValueError, "got 2", "[3]"),
            Bad(Call(Operand(3), Operand(3), axes=-1), ValueError, "got -1"),
            Bad(Call(Operand(3, 3), Operand(3, 3), axes=((0, 1), (0,))), ValueError, "[0, 1]", "[0]"),
            Bad(Call(Operand(3, 3), Operand(3, 3), axes=((0, -2), (0, 1))), of.AxisError, "twice"),
        ],
        peer=lambda torch, x1, x2, axes=2: torch.tensordot(x1, x2, dims=axes),
        **PRODUCTS,
    ),
    Einsum(
        "einsum",
        lambda *operands, equation: np.einsum(equation, *operands),
        [
            einsum("bij,bjk->bki", (2, 3, 4), (2, 4, 5)),
            einsum("...ii, ...j", (2, 1, 3, 3), (4, 2)),
            einsum("ij,kl,jk->i", (2, 3), (4, 5), (3, 4)),
            einsum("ij,jk", (2, 0), (0, 3)),
            einsum("", ()),
        ],
        [
            Bad(einsum("ij,jk", (2, 3), (4, 5)), ValueError, "'j'", "[2, 3]", "[4, 5]"),
            Bad(einsum("ii", (1, 3)), ValueError, "'i'", "[1, 3]"),
            Bad(einsum("ij", (3,)), ValueError, "'ij'", "[3]"),
            Bad(einsum("i,j", (3,)), ValueError, "needs 2", "got 1"),
            Bad(einsum("i->j", (3,)), ValueError, "'j'", "'i->j'"),
            Bad(einsum("i->ii", (3,)), ValueError, "'i'", "once"),
            Bad(einsum("..i", (3,)), ValueError, "'..i'"),
        ],
        peer=lambda torch, *operands, equation: torch.einsum(equation, *operands),
        **PRODUCTS,
    ),
    Record(
        "linalg.cross",
        cross,
        [
            Call(Operand(3, values=ANY), Operand(3, values=ANY)),
            Call(Operand(2, 3, 7), Operand(3, 1), axis=-2),
            Call(Operand(0, 3), Operand(1, 3)),
        ],
        [
            Bad(Call(Operand(3), Operand(1)), ValueError, "[3]", "[1]"),
            Bad(Call(Operand(3, 3), Operand(3), axis=0), of.AxisError, "[3, 3]", "[3]"),
        ],
        peer=lambda torch, x1, x2, axis=-1: torch.linalg.cross(*torch.broadcast_tensors(x1, x2), dim=axis),
        **PRODUCTS,
    ),
    Record(
        "linalg.outer",
        np.outer,
        [Call(Operand(3, values=ANY), Operand(37, values=ANY)), Call(Operand(0), Operand(2))],
        [Bad(Call(Operand(2, 3), Operand(4)), ValueError, "[2, 3]", "[4]")],
        dtypes=DTYPES + COMPLEXES,
        complex_ulps=4,
        peer=lambda torch, x1, x2: torch.outer(x1, x2),
    ),
    Record(
        "linalg.diagonal",
        np.linalg.diagonal,
        [Call(Operand(2, 4, 5, values=ANY), offset=offset) for offset in (0, 2, -1, 5)] + [Call(Operand(3, 0))],
        [NO_MATRIX],
        dtypes=DTYPES + COMPLEXES,
    ),
    Record(
        "linalg.trace",
        np.linalg.trace,
        [Call(Operand(4, 4, values=ANY)), Call(Operand(3, 5, 4), offset=-2), Call(Operand(2, 0, 3))],
        [NO_MATRIX],
        dtypes=DTYPES + COMPLEXES,
        result=accumulated,
        ulps=4,
        cancels=True,
        peer=lambda torch, x, offset=0: torch.linalg.diagonal(x, offset=offset).sum(-1),
    ),
]
