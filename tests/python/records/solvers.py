"""The solvers and the matrix exponential. test_solvers.py has the matrices that a record cannot draw."""

import numpy as np
import scipy.linalg

import onefold as of

from .factorization import CLOSE, NOT_SQUARE, SEVERAL, SQUARES, Prepared, flattened, hermitian, matrices, namespace
from .factorization import with_diagonal as regular
from .products import NO_MATRIX
from .record import Bad, Call, Operand, Record, indices


def each(function, signature, *operands):
    """For each matrix of the batch."""
    return np.vectorize(function, signature=signature)(*operands)


def as_system(solve):
    """A solver of A X = B, for a vector and for the other side too."""

    def solving(a, b, left=True):
        if b.ndim == 1:
            return solving(a, b[:, None])[..., 0] if left else solving(a, b[None], False)[..., 0, :]
        return solve(a, b) if left else solve(a.mT, b.mT).mT

    return solving


solve = as_system(lambda a, b: namespace(a).linalg.inv(a) @ b)


def systems(first, second, **options):
    return Call(*matrices(first)[0].args, Operand(*second), **options)


def triangle(x, upper, unit=False):
    xp = namespace(x)
    part = xp.triu(x, int(unit)) if upper else xp.tril(x, -int(unit))
    return part + xp.eye(x.shape[-1], dtype=x.dtype) if unit else part


def solve_triangular(x1, x2, upper, left=True, unitriangular=False):
    return solve(triangle(x1, upper, unitriangular), x2, left)


def cholesky_solve(factor, b, upper=False):
    part = triangle(factor, upper)
    return solve(part.conj().mT @ part if upper else part @ part.conj().mT, b)


class FactorFirst(Prepared):
    """Its matrix is the second argument of the operator."""

    @property
    def function(self):
        return self.around(lambda factor, b, **options: of.linalg.cholesky_solve(b, factor, **options))


def needing_swaps(x):
    """The large element of each column lies one row further down."""
    return namespace(x).roll(regular(x), 1, -2)


def lu_factor(x):
    return each(scipy.linalg.lu_factor, "(m,n)->(m,n),(k)", x)


def unpacked(lu, pivots):
    xp, (m, n), k = namespace(lu), lu.shape[-2:], min(lu.shape[-2:])

    def permutation(swaps):
        rows = np.eye(m)
        for i, j in enumerate(swaps):
            rows[[i, j]] = rows[[j, i]]
        return rows.T

    lower = xp.tril(lu[..., :k], -1) + xp.eye(m, k, dtype=lu.dtype)
    return (
        xp.asarray(each(permutation, "(k)->(m,m)", np.asarray(pivots)), dtype=lu.dtype),
        lower,
        xp.triu(lu[..., :k, :n]),
    )


def lu_solve(lu, pivots, b, left=True, adjoint=False):
    p, lower, upper = unpacked(lu, pivots)
    return solve((p @ lower @ upper).conj().mT if adjoint else p @ lower @ upper, b, left)


def lstsq(x1, x2, rtol=None):
    xp = namespace(x1)
    columns = x2[:, None] if x2.ndim == 1 else x2
    solution = xp.linalg.pinv(x1, rtol=rtol) @ columns
    residuals = (xp.abs(columns - x1 @ solution) ** 2).sum(-2)
    return solution, residuals, xp.linalg.matrix_rank(x1, rtol=rtol), xp.linalg.svdvals(x1)


def with_counts(values, counts):
    xp = namespace(values)
    return flattened(values, xp.asarray(counts, dtype=values.dtype))


def from_one(torch, x):
    factors, pivots = torch.linalg.lu_factor(x)
    return factors, pivots - 1


def by_torch(reference):
    return lambda torch, *args, **options: reference(*args, **options)


UNFIT = [
    Bad(Call(Operand(2, 3), Operand(2)), ValueError, "square", "[2, 3]"),
    Bad(Call(Operand(3, 3), Operand(2, 3)), ValueError, "[3, 3]", "[2, 3]"),
    Bad(Call(Operand(2, 3, 3), Operand(4, 3, 1)), ValueError, "[2, 3, 3]", "[4, 3, 1]"),
]
OBLONGS = matrices((4, 4), (2, 4, 2), (2, 3))

RECORDS = [
    Prepared(
        "linalg.solve_triangular",
        solve_triangular,
        [
            systems((4, 4), (2, 4, 3), upper=True),
            systems((2, 3, 3), (3,), upper=False, left=False),
            systems((2, 1, 3, 3), (2, 1, 3), upper=True, left=False, unitriangular=True),
            systems((0, 0), (0, 2), upper=False),
        ],
        [Bad(Call(*bad.call.args, upper=True), bad.error, *bad.words) for bad in UNFIT],
        peer=by_torch(solve_triangular),
        **CLOSE,
    ),
    FactorFirst(
        "linalg.cholesky_solve",
        cholesky_solve,
        [systems((4, 4), (2, 4, 3)), systems((2, 3, 3), (3,), upper=True), systems((0, 0), (0, 2))],
        UNFIT,
        peer=by_torch(cholesky_solve),
        **CLOSE,
    ),
    Prepared(
        "linalg.cholesky_ex",
        lambda x, upper=False: (np.linalg.cholesky(x, upper=upper), np.zeros(x.shape[:-2])),
        [*SQUARES, *matrices((3, 3), upper=True)],
        NOT_SQUARE,
        prepare=hermitian,
        join=with_counts,
        **SEVERAL,
    ),
    Prepared(
        "linalg.lu",
        lambda x: each(scipy.linalg.lu, "(m,n)->(m,m),(m,k),(k,n)", x),
        OBLONGS,
        [NO_MATRIX],
        prepare=needing_swaps,
        join=flattened,
        **SEVERAL,
    ),
    Prepared(
        "linalg.lu_factor",
        lu_factor,
        OBLONGS,
        [NO_MATRIX],
        prepare=needing_swaps,
        join=with_counts,
        peer=from_one,
        **SEVERAL,
    ),
    Record(
        "linalg.lu_unpack",
        lambda lu, pivots: flattened(*unpacked(lu, pivots)),
        [Call(Operand(2, 4, 3), indices(2, 3, high=3)), Call(Operand(2, 3), indices(2, high=1, dtype="int32"))],
        [
            Bad(Call(Operand(3, 3), indices(2, high=1)), ValueError, "pivots", "[3]", "[2]"),
            Bad(Call(Operand(3, 3), indices(3, low=3, high=3)), IndexError, "3"),
        ],
        joined=lambda results: flattened(*results),
        peer=lambda torch, lu, pivots: flattened(*torch.lu_unpack(lu, pivots.int() + 1)),
        **SEVERAL,
    ),
    Prepared(
        "linalg.lu_solve",
        lu_solve,
        [
            Call(*matrices((*batch, 3, 3))[0].args, indices(*batch, 3, high=2), Operand(*shape), **options)
            for batch, shape, options in [
                ((), (2, 3, 2), {}),
                ((2,), (3,), {"adjoint": True}),
                ((2,), (2, 3), {"left": False}),
                ((), (3,), {"left": False, "adjoint": True}),
            ]
        ],
        [
            Bad(Call(Operand(2, 3), indices(2, high=1), Operand(2)), ValueError, "square", "[2, 3]"),
            Bad(Call(Operand(3, 3), indices(3, low=3, high=3), Operand(3)), IndexError, "3"),
        ],
        peer=by_torch(lu_solve),
        **CLOSE,
    ),
    Prepared(
        "linalg.lstsq",
        lstsq,
        [systems((2, 4, 2), (4,)), systems((2, 3), (2, 2, 2)), systems((3, 3), (3, 1), rtol=0.01)],
        [UNFIT[1], UNFIT[2], Bad(Call(Operand(3), Operand(3)), ValueError, "2 axes")],
        join=lambda x, residuals, rank, s: with_counts(flattened(x, residuals / 8, s / 8), rank),
        peer=by_torch(lstsq),
        **SEVERAL,
    ),
    Record("linalg.matrix_exp", scipy.linalg.expm, SQUARES, NOT_SQUARE, **CLOSE),
]
