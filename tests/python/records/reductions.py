import numpy as np
from checking import COMPLEXES, DTYPES, FLOATS, UNSIGNED
from scipy import special

import onefold as of

from .record import ANY, SMALL, Bad, Call, Operand, Record, Values, always, floating, real_valued

AWAY_FROM_ZERO = Values(nonzero=True)
BAD_AXES = [
    Bad(Call(Operand(2, 3), axis=2), of.AxisError, "axis 2", "rank 2"),
    Bad(Call(Operand(2, 3), axis=(1, -1)), of.AxisError, "axis 1", "twice"),
]
NO_ELEMENTS = Bad(Call(Operand(2, 0), axis=1), ValueError, "empty", "[2, 0]")


def along_axes(values, takes_empty=True):
    x = lambda *shape: Operand(*shape, values=values)
    return [
        Call(x()),
        Call(x(1)),
        Call(x(7), keepdims=True),
        Call(x(131)),
        Call(x(3, 37), axis=-1),
        Call(x(7, 37), axis=0),
        Call(x(2, 3, 5), axis=1, keepdims=True),
        Call(x(2, 3, 5), axis=(0, 2)),
        Call(x(0, 3), axis=1),
        *([Call(x(2, 0), axis=1)] if takes_empty else []),
    ]


def reduction(name, reference, values=SMALL, takes_empty=True, more=(), **options):
    bad = BAD_AXES if takes_empty else [*BAD_AXES, NO_ELEMENTS]
    return Record(name, reference, [*along_axes(values, takes_empty), *more], bad, **options)


def accumulated(dtype):
    return dtype if dtype in FLOATS + COMPLEXES else "uint64" if dtype in UNSIGNED else "int64"


def as_tuple(x, axis):
    return tuple(range(x.ndim)) if axis is None else tuple(np.atleast_1d(axis) % x.ndim)


def position(find):
    """NumPy's argmax or argmin, over several axes."""

    def reference(x, axis=None, keepdims=False):
        axes = as_tuple(x, axis)
        kept = [size for i, size in enumerate(x.shape) if i not in axes]
        rows = np.moveaxis(x, axes, range(len(kept), x.ndim)).reshape(*kept, int(np.prod([x.shape[i] for i in axes])))
        return np.expand_dims(find(rows, -1), axes) if keepdims else find(rows, -1)

    return reference


def vector_norm(x, axis=None, keepdims=False, ord=2):
    reduce = lambda ufunc, terms: ufunc.reduce(terms, axis, keepdims=keepdims)
    if ord == 0:
        return reduce(np.add, (x != 0).astype(x.real.dtype))
    if np.isinf(ord):
        return reduce(np.maximum if ord > 0 else np.minimum, np.abs(x))
    return reduce(np.add, np.abs(x) ** ord) ** (1 / x.real.dtype.type(ord))


def p_norm(x, porder=2.0, axis=-1, epsilon=None, keepdim=False, asvector=False):
    return vector_norm(x, None if asvector or x.ndim == 0 else axis, keepdim, porder)


def peer_p_norm(torch, x, porder=2.0, axis=-1, epsilon=None, keepdim=False, asvector=False):
    return torch.linalg.vector_norm(x, porder, None if asvector else axis, keepdim)


def peer(name):
    def call(torch, x, axis=None, keepdims=False, **options):
        return getattr(torch, name)(x, as_tuple(x, axis), keepdim=keepdims, **options)

    return call


def peer_spread(name):
    return lambda torch, x, correction=0, **options: peer(name)(torch, x, correction=correction, **options)


def peer_prod(torch, x, axis=None, keepdims=False):
    for each in sorted(as_tuple(x, axis), reverse=True):
        x = torch.prod(x, each, keepdim=keepdims)
    return x


def cdist(x1, x2, p=2):
    return np.linalg.norm(x1[..., :, None, :] - x2[..., None, :, :], p, axis=-1)


def peer_cdist(torch, x1, x2, p=2):
    """PyTorch's own has no second derivative."""
    return torch.linalg.vector_norm(x1[..., :, None, :] - x2[..., None, :, :], p, -1)


ORDERS = (0, 1, 3, 2.5, 1.5, 0.5, -1, -2.5, np.inf, -np.inf)
CORRECTED = [Call(Operand(3, 7), axis=1, correction=1), Call(Operand(7, 3), axis=0, correction=2.5)]
EVERY = DTYPES + COMPLEXES
ROUNDED = {"result": floating, "ulps": 8}
SIZES = {"dtypes": EVERY, "result": lambda dtype: real_valued(floating(dtype)), "ulps": 8}

RECORDS = [
    reduction("sum", np.sum, ANY, dtypes=EVERY, result=accumulated, ulps=8, cancels=True, peer=peer("sum")),
    reduction(
        "prod",
        np.prod,
        Values(0.7, 1.4, extremes=True),
        dtypes=EVERY,
        result=accumulated,
        ulps=16,
        complex_ulps=32,
        peer=peer_prod,
    ),
    reduction("mean", np.mean, dtypes=EVERY, cancels=True, peer=peer("mean"), **ROUNDED),
    reduction("var", np.var, more=CORRECTED, peer=peer_spread("var"), **SIZES),
    reduction("std", np.std, more=CORRECTED, peer=peer_spread("std"), **SIZES),
    reduction("max", np.max, ANY, takes_empty=False, peer=peer("amax")),
    reduction("min", np.min, ANY, takes_empty=False, peer=peer("amin")),
    reduction("argmax", position(np.argmax), ANY, takes_empty=False, result=always("int64"), order=0),
    reduction("argmin", position(np.argmin), ANY, takes_empty=False, result=always("int64"), order=0),
    reduction("any", np.any, Values(0, 0.55, whole=True), dtypes=EVERY, result=always("bool"), order=0),
    reduction("all", np.all, Values(0.3, 3, whole=True), dtypes=EVERY, result=always("bool"), order=0),
    reduction("logsumexp", special.logsumexp, cancels=True, peer=peer("logsumexp"), **ROUNDED),
    Record(
        "linalg.vector_norm",
        vector_norm,
        [*along_axes(SMALL), *(Call(Operand(2, 7, values=AWAY_FROM_ZERO), axis=1, ord=p) for p in ORDERS)],
        [
            *BAD_AXES,
            Bad(Call(Operand(3), ord=np.nan), ValueError, "order", "nan"),
            *(Bad(Call(Operand(2, 0), axis=1, ord=p), ValueError, "empty", "[2, 0]") for p in (-1, np.inf, -np.inf)),
        ],
        order=3,
        **SIZES,
    ),
    Record(
        "p_norm",
        p_norm,
        [
            Call(Operand()),
            Call(Operand(2, 0)),
            Call(Operand(0, 3), 3.0),
            Call(Operand(2, 131, values=AWAY_FROM_ZERO), 2.5),
            Call(Operand(3, 37), 2.0, 0, 0.5, True),
            Call(Operand(2, 3, 5, values=AWAY_FROM_ZERO), 3.0, asvector=True),
            Call(Operand(2, 3), keepdim=True, asvector=True),
            *(Call(Operand(7, 3, values=AWAY_FROM_ZERO), p, 0) for p in ORDERS),
        ],
        [
            Bad(Call(Operand(2, 3), axis=-3), of.AxisError, "axis -3", "rank 2"),
            Bad(Call(Operand(2, 3), axis=2, asvector=True), of.AxisError, "axis 2", "rank 2"),
        ],
        order=3,
        peer=peer_p_norm,
        **SIZES,
    ),
    Record(
        "cdist",
        cdist,
        [
            Call(Operand(3, 37), Operand(4, 37)),
            Call(Operand(2, 1, 3, 4), Operand(2, 2, 4), 1),
            Call(Operand(3, 4), Operand(2, 4), p=2.5),
            Call(Operand(3, 4), Operand(2, 4), p=np.inf),
            Call(Operand(0, 4), Operand(2, 4)),
            Call(Operand(3, 0), Operand(2, 0)),
        ],
        [
            Bad(Call(Operand(3), Operand(2, 3)), ValueError, "[3]", "[2, 3]"),
            Bad(Call(Operand(2, 1), Operand(2, 3)), ValueError, "[2, 1]", "[2, 3]"),
            Bad(Call(Operand(2, 3), Operand(2, 3), -1), ValueError, "at least 0", "-1"),
        ],
        result=floating,
        ulps=6,
        peer=peer_cdist,
    ),
]
