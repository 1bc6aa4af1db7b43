"""Statistics and utilities. test_statistics.py has what needs NaN, infinities or ties in chosen places."""

import numpy as np
from checking import COMPLEXES, DTYPES, FLOATS

import onefold as of

from .ordering import LINES, NO_AXIS
from .record import ANY, MISMATCH, SMALL, WHOLE, Bad, Call, Operand, Record, Values, always, floating, indices
from .reductions import (
    BAD_AXES,
    EVERY,
    NO_ELEMENTS,
    SIZES,
    accumulated,
    as_tuple,
    peer,
    peer_prod,
    peer_spread,
    position,
)


class Knots(Values):
    """Distinct and ascending, as far as the dtype allows."""

    def draw(self, rng, shape, dtype):
        steps = np.arange(shape[0]) + (rng.uniform(0, 0.5, shape) if dtype in FLOATS else 0)
        return Values(0, 0).draw(rng, shape, dtype) + steps.astype(dtype)


def over_axes(values=SMALL, *more):
    x = lambda *shape: Operand(*shape, values=values)
    return [
        Call(x(), *more),
        Call(x(19), *more, keepdims=True),
        Call(x(3, 8), *more, axis=-1),
        Call(x(7, 3), *more, axis=0),
        Call(x(2, 3, 2), *more, axis=(0, 2)),
        Call(x(0, 3), *more, axis=1),
    ]


def reduction(name, reference, values=SMALL, more=(), bad=(), **options):
    return Record(name, reference, [*over_axes(values), *more], [*BAD_AXES, *bad], **options)


def peer_quantile(torch, x, q=0.5, axis=None, keepdims=False, method="linear"):
    axes = as_tuple(x, axis)
    kept = [size for i, size in enumerate(x.shape) if i not in axes]
    lines = x.movedim(axes, tuple(range(len(kept), x.ndim))).reshape(*kept, int(np.prod([x.shape[i] for i in axes])))
    shape = [1 if i in axes else size for i, size in enumerate(x.shape)] if keepdims else kept
    if not x.numel():
        return lines.sum(-1)
    q = torch.as_tensor(q, dtype=x.dtype)
    return torch.quantile(lines, q, -1, interpolation=method).reshape([*q.shape, *shape])


def quantile(name):
    shares = Operand(3, values=Values(0, 1), dtype="float64")
    calls = [
        *over_axes(SMALL, 0.3),
        Call(Operand(2, 7), shares, 1, keepdims=True),
        Call(Operand(8), 0.4, method="midpoint"),
    ]
    bad = [
        Bad(Call(Operand(3), 1.5), ValueError, "[0, 1]", "1.5"),
        Bad(Call(Operand(3), Operand(2, values=Values(-1, -1))), ValueError, "[0, 1]", "-1"),
        Bad(Call(Operand(3), 0.5, method="cubic"), ValueError, '"linear"', '"cubic"'),
        Bad(Call(Operand(2, 0), 0.5, 1), ValueError, "empty", "[2, 0]"),
    ]
    return Record(name, np.quantile, calls, bad, **MIDDLES)


def running(name, ufunc, peer, values, **options):
    reference = lambda x, axis=0: ufunc.accumulate(x, axis) if x.ndim else x
    calls = [Call(Operand(*shape, values=values), axis) for shape, axis in LINES if np.prod(shape) < 100]
    bad = [NO_AXIS, Bad(Call(Operand(2, 3)), of.AxisError, "axis must be given", "[2, 3]")]
    return Record(name, reference, [*calls, Call(Operand(37))], bad, peer=peer, **options)


def peer_cov(torch, m, y=None, rowvar=True, bias=False, ddof=None, **weights):
    rows = [torch.atleast_2d(x if rowvar else x.t()) for x in (m, y) if x is not None]
    return torch.cov(torch.cat(rows), correction=int(not bias) if ddof is None else ddof, **weights)


def peer_interp(torch, x, xp, fp, left=None, right=None, period=None):
    if period:
        x, (xp, order) = x % period, torch.sort(xp % period)
        xp, fp = torch.cat([xp[-1:] - period, xp, xp[:1] + period]), fp[torch.cat([order[-1:], order, order[:1]])]
    shares = ((x[..., None] - xp[:-1]) / xp.diff()).clamp(0, 1)
    line = fp[0] + (shares * fp.diff()).sum(-1)
    return line if left is None else torch.where(x < xp[0], left, torch.where(x > xp[-1], right, line))


def peer_convolve(torch, a, v, mode="full"):
    full = sum(torch.nn.functional.pad(a * tap, (k, len(v) - 1 - k)) for k, tap in enumerate(v))
    dropped = ["full", "same", "valid"].index(mode) * (min(len(a), len(v)) - 1)
    return full[dropped // 2 :][: len(full) - dropped]


def interp_calls():
    knots = lambda length: Operand(length, values=Knots(), dtype="float16")
    x = lambda *shape: Operand(*shape, values=Values(-1, 5))
    return [
        Call(x(), knots(1), Operand(1)),
        Call(x(0, 3), knots(2), Operand(2)),
        Call(x(2, 9), knots(5), Operand(5)),
        Call(x(9), knots(3), Operand(3), -7, 7),
        Call(x(9), knots(3), Operand(3), period=3),
    ]


def closeness(name, reference, **options):
    few = lambda *shape: Operand(*shape, values=WHOLE)
    calls = [Call(few(), few()), Call(few(0, 3), few(3)), Call(few(3, 1), few(19)), Call(few(19), few(19), 0.75, 0.625)]
    return Record(
        name, reference, [*calls, Call(few(7), few(7), atol=5)], [MISMATCH], EVERY, always("bool"), order=0, **options
    )


def histogram(x, *args, **kwargs):
    return np.histogram(x.astype(np.float64), *args, **kwargs)[0]


MIDDLES = {"result": floating, "ulps": 4, "cancels": True, "peer": peer_quantile}
SUMMED = {"dtypes": EVERY, "ulps": 8, "cancels": True}
CORRECTED = [Call(Operand(3, 7), axis=1, correction=1), Call(Operand(2, 0), axis=1)]
POSITIONS = {"bad": [NO_ELEMENTS], "result": always("int64"), "order": 0}

RECORDS = [
    reduction("median", np.median, bad=[NO_ELEMENTS], **MIDDLES),
    reduction("nanmedian", np.median, bad=[NO_ELEMENTS], **MIDDLES),
    quantile("quantile"),
    quantile("nanquantile"),
    reduction("nansum", np.nansum, ANY, result=accumulated, peer=peer("sum"), **SUMMED),
    reduction("nanprod", np.nanprod, Values(0.7, 1.4), dtypes=EVERY, result=accumulated, ulps=16, peer=peer_prod),
    reduction("nanmean", np.nanmean, result=floating, peer=peer("mean"), **SUMMED),
    reduction("nanvar", np.nanvar, more=CORRECTED, peer=peer_spread("var"), **SIZES),
    reduction("nanstd", np.nanstd, more=CORRECTED, peer=peer_spread("std"), **SIZES),
    reduction("nanmax", np.nanmax, ANY, bad=[NO_ELEMENTS], peer=peer("amax")),
    reduction("nanmin", np.nanmin, ANY, bad=[NO_ELEMENTS], peer=peer("amin")),
    reduction("nanargmax", position(np.nanargmax), ANY, **POSITIONS),
    reduction("nanargmin", position(np.nanargmin), ANY, **POSITIONS),
    running("cumulative_max", np.maximum, lambda torch, x, axis=0: torch.cummax(x, axis).values, ANY),
    running("cumulative_min", np.minimum, lambda torch, x, axis=0: torch.cummin(x, axis).values, ANY),
    running(
        "logcumsumexp",
        np.logaddexp,
        lambda torch, x, axis=0: torch.cumsum(x.exp(), axis).log(),
        SMALL,
        result=floating,
        ulps=4,
        cancels=True,
    ),
    Record(
        "histogram",
        histogram,
        [
            Call(Operand(0, 3)),
            Call(Operand(), 1),
            Call(Operand(3, 37), 8, (-2, 2)),
            Call(Operand(37, values=WHOLE), 4),
            Call(Operand(37), Operand(4, values=Knots(), dtype="float32")),
        ],
        [
            Bad(Call(Operand(3), 0), ValueError, "at least 1", "0"),
            Bad(Call(Operand(3), 2.5), ValueError, "plain integer", "[]"),
            Bad(Call(Operand(3), 4, (2, 1)), ValueError, "low <= high", "(2, 1)"),
            Bad(Call(Operand(3), 4, (0, np.inf)), ValueError, "finite", "inf"),
            Bad(Call(Operand(3), 4, (0, 1, 2)), ValueError, "(low, high)", "3"),
            Bad(Call(Operand(3), Operand(37)), ValueError, "ascend"),
            Bad(Call(Operand(3), 100, (1e7, 1e7 + 1)), ValueError, "ascend"),
            Bad(Call(Operand(3), weights=Operand(4)), ValueError, "weights", "[4]", "[3]"),
        ],
        result=always("int64"),
        order=0,
        has_out=False,
        joined=lambda results: results.hist,
    ),
    Record(
        "bincount",
        lambda x, weights, size: np.array([weights[x == k].sum() for k in range(size)]),
        [
            Call(indices(length, high=4, dtype=dtype), Operand(length), size=size)
            for length, dtype, size in [(19, "int64", 5), (0, "int64", 2), (7, "uint8", 9)]
        ],
        [
            Bad(Call(Operand(3)), of.DTypeError, "integers", "float32"),
            Bad(Call(indices(2, 3, high=1)), ValueError, "1 axis", "[2, 3]"),
            Bad(Call(indices(3, high=1), Operand(4), size=2), ValueError, "weights", "[4]", "[3]"),
            Bad(Call(indices(3, low=-1, high=-1), size=2), IndexError, "-1", "[0, 2)"),
            Bad(Call(indices(3, low=2, high=2), size=2), IndexError, "2", "[0, 2)"),
            Bad(Call(indices(3, high=1), minlength=3, size=2), ValueError, "minlength", "2 and 3"),
        ],
        result=accumulated,
        peer=lambda torch, x, weights, size: weights.new_zeros(size).index_add(0, x.long(), weights),
        **SUMMED,
    ),
    Record(
        "cov",
        np.cov,
        [
            Call(Operand(19)),
            Call(Operand(3, 7)),
            Call(Operand(7, 2), Operand(7), rowvar=False, bias=True),
            Call(Operand(2, 7), ddof=2, fweights=indices(7, low=1, high=3)),
            Call(
                Operand(2, 7),
                fweights=indices(7, low=1, high=3),
                aweights=Operand(7, values=Values(0.25, 2), dtype="float64"),
            ),
        ],
        [
            Bad(Call(Operand(2, 3, 4)), ValueError, "2 axes", "[2, 3, 4]"),
            Bad(Call(Operand(2, 3), Operand(4)), ValueError, "observations", "[2, 3]", "[4]"),
            Bad(Call(Operand(2, 3), aweights=Operand(2)), ValueError, "aweights", "3 observations", "[2]"),
            Bad(Call(Operand(2, 3), fweights=Operand(3)), of.DTypeError, "fweights", "float32"),
            Bad(Call(Operand(2, 3), fweights=indices(3, low=-2, high=-2)), ValueError, "at least 0", "-2"),
        ],
        result=floating,
        peer=peer_cov,
        **SUMMED,
    ),
    Record(
        "interp",
        np.interp,
        interp_calls(),
        [
            Bad(Call(Operand(3), Operand(2), Operand(4)), ValueError, "one length", "[2]", "[4]"),
            Bad(Call(Operand(3), Operand(0), Operand(0)), ValueError, "at least 1", "[0]"),
            Bad(Call(Operand(3), Operand(2), Operand(2), period=0), ValueError, "period", "0"),
        ],
        result=lambda dtype: {"bfloat16": "float32"}.get(dtype, dtype if dtype in FLOATS else "float16"),
        ulps=16,
        cancels=True,
        peer=peer_interp,
    ),
    Record(
        "convolve",
        np.convolve,
        [
            Call(Operand(1), Operand(1)),
            Call(Operand(37), Operand(4)),
            Call(Operand(4), Operand(9), "same"),
            Call(Operand(9), Operand(3), "same"),
            Call(Operand(19), Operand(19), "full"),
            Call(Operand(3), Operand(9), "valid"),
        ],
        [
            Bad(Call(Operand(2, 3), Operand(2)), ValueError, "vectors", "[2, 3]"),
            Bad(Call(Operand(3), Operand(0)), ValueError, "not empty", "[0]"),
            Bad(Call(Operand(3), Operand(2), "wide"), ValueError, '"same"', '"wide"'),
        ],
        peer=peer_convolve,
        **SUMMED,
    ),
    Record(
        "nan_to_num",
        np.nan_to_num,
        [Call(Operand()), Call(Operand(0, 3)), Call(Operand(2, 19, values=ANY), nan=1, posinf=2.5, neginf=-2.5)],
        [Bad(Call(Operand(3), nan=Operand(3)), ValueError, "nan", "0-D", "[3]")],
        dtypes=DTYPES + COMPLEXES,
    ),
    closeness("isclose", np.isclose),
    closeness("allclose", np.allclose, has_out=False),
]
