"""What frameworks ask of a device. The references of the gradients are whole Jacobians."""

import numpy as np
from checking import COMPLEXES, DTYPES, FLOATS, NUMBERS
from scipy import special

import onefold as of

from .elementwise import BY_ZERO, arithmetic
from .record import (
    ANY,
    DTYPE,
    NONZERO,
    POSITIVE,
    SHAPES,
    SMALL,
    Bad,
    Call,
    Operand,
    Record,
    Values,
    binary,
    floating,
    indices,
)


def at_least_single(dtype):
    return "float64" if dtype == "float64" else "float32"


def norm_statistics(x, axis=-1, keepdims=False, eps=1e-5):
    return np.stack([np.mean(x, axis, keepdims=keepdims), (np.var(x, axis, keepdims=keepdims) + eps) ** -0.5])


def peer_statistics(torch, x, axis=-1, keepdims=False, eps=1e-5):
    variance, mean = torch.var_mean(x, axis, correction=0, keepdim=keepdims)
    return torch.stack([mean, torch.rsqrt(variance + eps)])


def inverse_rms(x, axis=-1, keepdims=False, eps=1e-5):
    return ((x * x).mean(axis, keepdims=keepdims) + eps) ** -0.5


def scores_of(xp, query, key, attn_mask=None, is_causal=False, scale=None, enable_gqa=False):
    if enable_gqa:
        key = key[..., [head * key.shape[-3] // query.shape[-3] for head in range(query.shape[-3])], :, :]
    scores = query @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    if attn_mask is not None:
        scores = xp.where(attn_mask, scores, -np.inf) if attn_mask.dtype == xp.bool else scores + attn_mask
    return xp.where(xp.asarray(np.tri(*scores.shape[-2:], dtype=bool)), scores, -np.inf) if is_causal else scores


def nll_total_weight(target, weight=None, ignore_index=-100, dtype=None):
    counted = [label for label in target.ravel().tolist() if label != ignore_index]
    return float(len(counted)) if weight is None else weight[counted].sum()


def peer_total_weight(torch, target, weight, ignore_index=-100):
    return weight[target[target != ignore_index]].sum()


def softmax_gradient(gradient, y, axis=-1):
    g, p = (np.moveaxis(np.atleast_1d(x), axis, -1) for x in (gradient, y))
    jacobian = p[..., None] * (np.eye(p.shape[-1]) - p[..., None, :])
    return np.moveaxis((g[..., None, :] @ jacobian)[..., 0, :], -1, axis).reshape(y.shape)


def norm_gradients(gradient, x, mean, rstd, weight=1):
    """d rows[i] / d x[j] is rstd * (δ[i, j] - (1 + rows[i] * rows[j]) / n) within a group of n, without the 1 for RMS.

    It takes PyTorch's tensors too.
    """
    as_operand = lambda values: x.new_tensor(values) if hasattr(x, "new_tensor") else values
    members = lambda shape: np.eye(int(np.prod(shape)))[
        np.broadcast_to(np.arange(np.prod(shape, dtype=int)).reshape(shape), x.shape).ravel()
    ]
    groups, parameters = members(tuple(rstd.shape)), as_operand(members(tuple(getattr(weight, "shape", ()))))
    together = as_operand(groups @ groups.T / np.maximum(groups.sum(0).max(initial=0), 1))
    rows = ((x if mean is None else x - mean) * rstd).ravel()
    jacobian = as_operand(np.eye(len(rows))) - together * (float(mean is not None) + rows[:, None] * rows)
    return [
        (gradient * weight * rstd).ravel() @ jacobian,
        (gradient.ravel() * rows) @ parameters,
        gradient.ravel() @ parameters,
    ]


def trunc_divide(x1, x2):
    return np.trunc(x1 / x2) if x1.dtype.kind == "f" else (x1 - np.fmod(x1, x2)) // x2


def gather(x, axis, index):
    x, places = np.atleast_1d(x, index)
    where = list(np.indices(places.shape))
    where[axis] = places
    return x[tuple(where)].reshape(index.shape)


def peer_gather(torch, x, axis, index):
    return torch.gather(x, axis, index % (x.shape[axis] if x.ndim else 1))


def norm_call(shape, statistics, *weight, has_mean=True):
    saved = Operand(*statistics) if has_mean else None, Operand(*statistics, values=POSITIVE)
    return Call(Operand(*shape), Operand(*shape), *saved, *(Operand(*each) for each in weight))


def from_result(name, slope, values):
    return Record(
        f"{name}_gradient",
        lambda gradient, y: gradient * np.conj(slope(y)),
        [Call(Operand(*shape), Operand(*shape, values=values)) for shape in SHAPES],
        [OTHER_SHAPE],
        dtypes=DTYPES + COMPLEXES,
        result=floating,
        ulps=4,
        cancels=True,
        peer=lambda torch, gradient, y: getattr(torch.ops.aten, f"{name}_backward")(gradient, y),
    )


SHARES = Values(0, 1)
OTHER_SHAPE = Bad(Call(Operand(3), Operand(2, 3)), ValueError, "gradient", "[2, 3]", "[3]")
ROWS = [
    Call(Operand(3, 37)),
    Call(Operand(131), 0, True, 0.1),
    Call(Operand(2, 3, 5), (0, 2), eps=0.5),
    Call(Operand(7, 19), 0, True),
    Call(Operand(0, 3)),
]
BAD_ROWS = [Bad(Call(Operand(2, 3), 2), of.AxisError, "axis 2"), Bad(Call(Operand(3), eps=-1), ValueError, "eps", "-1")]
SAVED = {"dtypes": FLOATS, "result": at_least_single, "ulps": 8, "cancels": True}

RECORDS = [
    Record(
        "norm_statistics",
        norm_statistics,
        ROWS,
        BAD_ROWS,
        peer=peer_statistics,
        has_out=False,
        joined=of.stack,
        **SAVED,
    ),
    Record(
        "inverse_rms",
        inverse_rms,
        ROWS,
        BAD_ROWS,
        peer=lambda _, *args, **kwargs: inverse_rms(*args, **kwargs),
        **SAVED,
    ),
    Record(
        "attention_logsumexp",
        lambda *args, **kwargs: special.logsumexp(scores_of(np, *args, **kwargs), -1),
        [
            Call(Operand(2, 3, 5), Operand(2, 7, 5)),
            Call(Operand(4, 3), Operand(2, 5, 3), Operand(4, 5), scale=0.3),
            Call(Operand(4, 3, 2), Operand(2, 5, 2), is_causal=True, enable_gqa=True),
            Call(Operand(259, 1), Operand(3, 1), Operand(259, 1), True),
            Call(Operand(0, 2), Operand(3, 2)),
        ],
        [
            Bad(Call(Operand(3), Operand(3)), ValueError, "2 axes", "[3]"),
            Bad(Call(Operand(2, 3), Operand(2, 4)), ValueError, "wide", "[2, 3]", "[2, 4]"),
            Bad(Call(Operand(2, 3), Operand(2, 3), Operand(3, 2)), ValueError, "[3, 2]", "[2, 2]"),
            Bad(Call(Operand(2, 3), Operand(2, 3), indices(2, 2, high=1)), of.DTypeError, "attn_mask", "int64"),
            Bad(Call(Operand(3, 1, 1), Operand(2, 1, 1), enable_gqa=True), ValueError, "heads", "[2, 1, 1]"),
        ],
        peer=lambda torch, *args, **kwargs: scores_of(torch, *args, **kwargs).logsumexp(-1),
        **SAVED,
    ),
    Record(
        "nll_total_weight",
        nll_total_weight,
        [
            Call(indices(37, high=4), Operand(5)),
            Call(indices(2, 3, 5, low=-1, high=2), Operand(3), -1),
            Call(indices(high=2), Operand(3)),
            Call(indices(0, high=2), Operand(3)),
            Call(indices(131, high=2), None, 1, DTYPE),
        ],
        [
            Bad(Call(Operand(3)), of.DTypeError, "integers", "float32"),
            Bad(Call(indices(3, high=1), Operand(2, 2)), ValueError, "weight", "[2, 2]"),
            Bad(Call(indices(3, low=2, high=2), Operand(2)), IndexError, "2"),
            Bad(Call(indices(3, low=-1, high=-1), Operand(2)), IndexError, "-1"),
        ],
        dtypes=FLOATS,
        ulps=2,
        cancels=True,
        peer=peer_total_weight,
        has_out=False,
    ),
    from_result("tanh", lambda y: 1 - y**2, Values(-1, 1)),
    from_result("sigmoid", lambda y: y - y**2, SHARES),
    Record(
        "softmax_gradient",
        softmax_gradient,
        [
            Call(Operand(*shape), Operand(*shape, values=SHARES), axis)
            for shape, axis in [((3, 37), -1), ((), 0), ((2, 0), 1), ((7, 19), 0), ((2, 3, 5), 1)]
        ],
        [OTHER_SHAPE, Bad(Call(Operand(3), Operand(3), 1), of.AxisError, "axis 1")],
        result=floating,
        ulps=8,
        cancels=True,
        peer=lambda torch, gradient, y, axis: y * (gradient - (gradient * y).sum(axis, keepdim=True)),
    ),
    Record(
        "norm_gradients",
        lambda *args: np.concatenate(norm_gradients(*args)),
        [
            norm_call((3, 19), (3, 1), (19,)),
            norm_call((2, 3, 5), (2, 1, 1), (3, 5), has_mean=False),
            norm_call((2, 2, 3, 4), (2, 2, 1, 1), (2, 3, 1)),
            norm_call((2, 3, 5), (1, 3, 1), (3, 1)),
            norm_call((7,), (1,)),
            norm_call((0, 3), (0, 1), (3,)),
        ],
        [
            Bad(norm_call((2, 3), (3,)), ValueError, "rstd", "[3]", "[2, 3]"),
            Bad(norm_call((2, 3), (2, 1), (2,)), ValueError, "weight", "[2]", "[2, 3]"),
            Bad(Call(Operand(3), Operand(3), Operand(3), Operand(1)), ValueError, "mean", "[3]", "[1]"),
            Bad(Call(Operand(1), Operand(3), None, Operand(1)), ValueError, "gradient", "[3]", "[1]"),
        ],
        dtypes=FLOATS,
        ulps=16,
        cancels=True,
        peer=lambda torch, *args: torch.cat(norm_gradients(*args)),
        has_out=False,
        joined=lambda parts: of.concat(parts, None),
    ),
    arithmetic(
        "trunc_divide",
        trunc_divide,
        ANY,
        NONZERO,
        [BY_ZERO],
        dtypes=NUMBERS,
        peer=lambda torch, x1, x2: torch.div(x1, x2, rounding_mode="trunc"),
    ),
    binary(
        "polar",
        lambda length, angle: length * np.exp(1j * angle),
        POSITIVE,
        SMALL,
        result=lambda dtype: "complex128" if dtype == "float64" else "complex64",
        ulps=4,
    ),
    Record(
        "gather",
        gather,
        [
            Call(Operand(3, 37, values=ANY), 1, indices(2, 19, low=-37, high=36)),
            Call(Operand(2, 3, 5, values=ANY), -3, indices(4, 3, 2, high=1)),
            Call(Operand(7, values=ANY), 0, indices(high=6)),
            Call(Operand(values=ANY), 0, indices(3, high=0)),
            Call(Operand(2, 3), 0, indices(0, 2, high=1)),
        ],
        [
            Bad(Call(Operand(2, 3), 0, indices(2, high=1)), ValueError, "one rank", "[2, 3]", "[2]"),
            Bad(Call(Operand(2, 3), 0, indices(1, 4, high=1)), ValueError, "no larger", "[1, 4]", "[2, 3]"),
            Bad(Call(Operand(3), 0, indices(2, low=3, high=3)), IndexError, "3"),
        ],
        dtypes=DTYPES + COMPLEXES,
        peer=peer_gather,
    ),
]
