"""The operators on LAPACK. test_linalg.py has the matrices that a record cannot draw."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from checking import COMPLEXES, DTYPES, FLOATS, NUMBERS, PARTS

import onefold as of

from .products import NO_MATRIX
from .record import Bad, Call, Operand, Record, Values, always, floating, real_valued

NOT_SQUARE = [NO_MATRIX, Bad(Call(Operand(2, 3)), ValueError, "square", "[2, 3]")]
CLOSE = {"dtypes": DTYPES + COMPLEXES, "result": floating, "ulps": 32, "cancels": True}
REAL = {**CLOSE, "result": lambda dtype: real_valued(floating(dtype))}
SEVERAL = {**CLOSE, "has_out": False}
COMPLEX = {**SEVERAL, "result": lambda dtype: "complex128" if PARTS.get(dtype, dtype) == "float64" else "complex64"}


class Quarters(Values):
    """Adding these to a small whole number is exact in every dtype."""

    def draw(self, rng, shape, dtype):
        values = super().draw(rng, shape, dtype)
        return (np.round(values * 4) / 4).astype(dtype) if dtype in FLOATS else values


def matrices(*shapes, **options):
    return [Call(Operand(*shape, values=Quarters(-1, 1)), **options) for shape in shapes]


def namespace(x):
    if isinstance(x, np.ndarray | np.generic | of.Tensor):
        return x.__array_namespace__()
    import torch

    return torch


def with_diagonal(x, descending=False):
    """Its multiples of 8 keep x regular, its spectrum apart, and its vectors near the axes."""
    xp, (rows, columns) = namespace(x), x.shape[-2:]
    row, column = (xp.arange(size, dtype=xp.int8, device=x.device) for size in (rows, columns))
    diagonal = xp.where(row[:, None] == column, 8 * (min(rows, columns) - column if descending else column + 1), 0)
    return x + (diagonal if x.dtype == xp.bool else xp.asarray(diagonal, dtype=x.dtype))


def descending(x):
    return with_diagonal(x, descending=True)


def hermitian(x):
    xp = namespace(x)
    x = of.astype(x, of.int8) if xp is of and x.dtype == of.bool else x
    return with_diagonal(x + xp.conj(x.mT))


def phases(vectors):
    """What makes the diagonal positive. A factorisation may give each vector any phase."""
    xp = namespace(vectors)
    diagonal = xp.linalg.diagonal(vectors)
    return (xp.conj(diagonal) / xp.abs(diagonal))[..., None, :]


def flattened(*results):
    xp = namespace(results[0])
    return xp.concat([xp.reshape(result, (int(np.prod(result.shape)),)) for result in results])


def by_real_part(values, vectors=None):
    xp = namespace(values)
    order = xp.argsort(xp.real(values))
    take = xp.take_along_axis if hasattr(xp, "take_along_axis") else xp.take_along_dim
    if vectors is None:
        return take(values, order, -1)
    return eigenpairs(take(values, order, -1), take(vectors, order[..., None, :], -1))


def eigenpairs(values, vectors):
    return flattened(values / 8, vectors * phases(vectors))


def singular_triples(u, s, vh):
    k = s.shape[-1]
    turn = phases(u[..., :k])
    return flattened(u[..., :k] * turn, s / 8, vh[..., :k, :] * namespace(u).conj(turn).mT)


@dataclass
class Prepared(Record):
    """The checks give any matrix, even one whose rows repeat. This makes of it one that the operator suits."""

    prepare: Callable = with_diagonal
    join: Callable | None = None  # takes the results of any library

    def __post_init__(self):
        self.reference = self.around(self.reference)
        peer = self.peer or (lambda torch, *args, **kwargs: operator.attrgetter(self.name)(torch)(*args, **kwargs))
        self.peer = lambda torch, *args, **kwargs: self.around(lambda *a, **k: peer(torch, *a, **k))(*args, **kwargs)

    @property
    def function(self):
        return self.around(super().function)

    def around(self, function):
        def prepared(x, *args, **kwargs):
            suits = getattr(x, "ndim", 0) >= 2 and (self.prepare is not hermitian or x.shape[-2] == x.shape[-1])
            results = function(self.prepare(x) if suits else x, *args, **kwargs)
            return self.join(*(results if isinstance(results, tuple) else [results])) if self.join else results

        return prepared


def peer_solve(torch, x1, x2):
    return torch.linalg.solve(x1, x2[:, None].expand(*x1.shape[:-1], 1))[..., 0] if x2.ndim == 1 else x1.inverse() @ x2


SQUARES = matrices((4, 4), (2, 3, 3), (2, 0, 0))
OBLONGS = [(4, 4), (2, 4, 2), (2, 3)]
# Their random singular values lie apart, as the gradients of the extreme ones need.
PLAIN = [Call(Operand(*shape)) for shape in (*OBLONGS, (0, 3))]

RECORDS = [
    Prepared(
        "linalg.solve",
        np.linalg.solve,
        [
            Call(*matrices(first)[0].args, Operand(*second))
            for first, second in [((4, 4), (2, 4, 3)), ((2, 3, 3), (3,)), ((2, 1, 2, 2), (3, 2, 1)), ((0, 0), (0, 2))]
        ],
        [
            Bad(Call(Operand(2, 3), Operand(2)), ValueError, "square", "[2, 3]"),
            Bad(Call(Operand(3, 3), Operand(2, 3)), ValueError, "[3, 3]", "[2, 3]"),
            Bad(Call(Operand(3, 3), Operand()), ValueError, "[3, 3]", "[]"),
            Bad(Call(Operand(2, 3, 3), Operand(4, 3, 1)), ValueError, "[2, 3, 3]", "[4, 3, 1]"),
        ],
        peer=peer_solve,
        **CLOSE,
    ),
    Prepared("linalg.inv", np.linalg.inv, SQUARES, NOT_SQUARE, **CLOSE),
    Record("linalg.det", np.linalg.det, SQUARES, NOT_SQUARE, **CLOSE),
    Prepared("linalg.slogdet", np.linalg.slogdet, SQUARES, NOT_SQUARE, join=flattened, **SEVERAL),
    Record(
        "linalg.matrix_power",
        np.linalg.matrix_power,
        [Call(*matrices(shape)[0].args, n) for shape, n in [((3, 3), 5), ((2, 2, 2), 0), ((3, 3), 1), ((0, 0), 2)]],
        [Bad(Call(Operand(2, 3), 2), ValueError, "square", "[2, 3]")],
        dtypes=NUMBERS + COMPLEXES,
        ulps=16,
        cancels=True,
    ),
    Prepared(
        "linalg.cholesky",
        np.linalg.cholesky,
        [*SQUARES, *matrices((3, 3), upper=True)],
        NOT_SQUARE,
        prepare=hermitian,
        **CLOSE,
    ),
    Prepared(
        "linalg.qr",
        np.linalg.qr,
        [*matrices(*OBLONGS), *matrices((2, 3), (0, 2), mode="complete")],
        [NO_MATRIX, Bad(Call(Operand(2, 3), mode="r"), ValueError, "'r'", "'reduced'")],
        join=lambda q, r: flattened(q, r / 8),
        **SEVERAL,
    ),
    Prepared("linalg.eigh", np.linalg.eigh, SQUARES, NOT_SQUARE, prepare=hermitian, join=eigenpairs, **SEVERAL),
    Prepared("linalg.eigvalsh", np.linalg.eigvalsh, SQUARES, NOT_SQUARE, prepare=hermitian, **REAL),
    Prepared("linalg.eig", np.linalg.eig, SQUARES[:2], NOT_SQUARE, join=by_real_part, **COMPLEX),
    Prepared("linalg.eigvals", np.linalg.eigvals, SQUARES[:2], NOT_SQUARE, join=by_real_part, **COMPLEX),
    Prepared(
        "linalg.svd",
        np.linalg.svd,
        [*matrices(*OBLONGS, full_matrices=False), *matrices((3, 2), (0, 2))],
        [NO_MATRIX],
        prepare=descending,
        join=singular_triples,
        **SEVERAL,
    ),
    Record("linalg.svdvals", np.linalg.svdvals, PLAIN, [NO_MATRIX], **REAL),
    Prepared(
        "linalg.pinv",
        np.linalg.pinv,
        [*matrices(*OBLONGS[1:], (0, 3)), *matrices((3, 3), rtol=0.01)],
        [NO_MATRIX, Bad(Call(Operand(2, 3, 3), rtol=Operand(3)), ValueError, "rtol", "[2]", "[3]")],
        **CLOSE,
    ),
    Record(
        "linalg.matrix_rank",
        lambda x, rtol: np.linalg.matrix_rank(x * 1.0, rtol=rtol),
        [
            Call(Operand(7, 4, 5), rtol=0.37),
            Call(Operand(3, 4, 3), rtol=Operand(3, values=Values(0.1, 1), dtype="float32")),
        ],
        [NO_MATRIX],
        dtypes=DTYPES + COMPLEXES,
        result=always("int64"),
        order=0,
    ),
    Record(
        "linalg.matrix_norm",
        np.linalg.matrix_norm,
        [
            Call(Operand(3, 2, 5), keepdims=True),
            *(Call(Operand(3, 2, 4), ord=order) for order in ("nuc", 2, -2, 1, -np.inf)),
            Call(Operand(2, 0), ord=1),
        ],
        [
            NO_MATRIX,
            Bad(Call(Operand(2, 3), ord=3), ValueError, "ord", "got 3"),
            Bad(Call(Operand(2, 3), ord="two"), ValueError, "ord", "'two'"),
            Bad(Call(Operand(2, 0), ord=-2), ValueError, "empty"),
        ],
        peer=lambda torch, x, keepdims=False, ord="fro": torch.linalg.matrix_norm(x, ord, keepdim=keepdims),
        **REAL,
    ),
]
