import numpy as np
from checking import FLOATS, NUMBERS
from scipy import special

import onefold as of

from .random import KEY, dropout
from .record import DTYPE, SHAPES, Bad, Call, Operand, Record, floating, indices


def along_axis(reference):
    return lambda x, axis=-1: reference(x.reshape(x.shape or 1), axis).reshape(x.shape) if x.size else x


def trailing_axes(x, *parameters):
    count = max((np.ndim(parameter) for parameter in parameters), default=0)
    return tuple(range(-max(count, 1), 0)) if x.ndim else ()


def rms_norm(x, weight, eps):
    rows = x / np.sqrt(np.mean(x * x, trailing_axes(x, weight), keepdims=True) + eps)
    return rows if weight is None else rows * weight


def layer_norm(x, weight=None, bias=None, eps=1e-5):
    axes = trailing_axes(x, weight, bias)
    rows = (x - np.mean(x, axes, keepdims=True)) / np.sqrt(np.var(x, axes, keepdims=True) + eps)
    return rows * (1 if weight is None else weight) + (0 if bias is None else bias)


def peer_norm(name):
    def call(torch, x, *parameters):
        rows = x.reshape(x.shape or 1)
        shape = rows.shape[-len(trailing_axes(rows, *(p for p in parameters if torch.is_tensor(p)))) :]
        if parameters and parameters[0] is None:  # PyTorch cannot differentiate twice by a bias without a weight
            parameters = (rows.new_ones(shape), *parameters[1:])
        return getattr(torch.nn.functional, name)(rows, shape, *parameters).reshape(x.shape)

    return call


def pair_channels(width, interleaved):
    return (slice(0, width, 2), slice(1, width, 2)) if interleaved else (slice(width // 2), slice(width // 2, width))


def rotary_embedding(x, cos, sin, conj=False, interleaved=False, position_ids=None, rotary_dim=None):
    """A pair is a complex number, and a rotation is a product."""
    turn = cos + (-1j if conj else 1j) * sin
    real, imaginary = pair_channels(x.shape[-1] if rotary_dim is None else rotary_dim, interleaved)
    turned = (x[..., real] + 1j * x[..., imaginary]) * (turn if position_ids is None else turn[position_ids])
    result = x * 1
    result[..., real], result[..., imaginary] = turned.real, turned.imag
    return result


def rotary_tables(length, dim, base=10000.0, dtype=None):
    angles = np.outer(np.arange(length), np.longdouble(base) ** (-np.arange(0, dim, 2) / np.longdouble(dim)))
    return np.stack([np.cos(angles), np.sin(angles)])


def attention(
    query, key, value, attn_mask=None, dropout_p=0, is_causal=False, scale=None, enable_gqa=False, dropout_key=None
):
    if enable_gqa:
        key, value = (np.repeat(x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = query @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    if attn_mask is not None:
        scores = np.where(attn_mask, scores, -np.inf) if attn_mask.dtype == bool else scores + attn_mask
    if is_causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    sees_nothing = (scores == -np.inf).all(-1, keepdims=True)
    weights = np.where(sees_nothing, 0, along_axis(special.softmax)(scores))
    return dropout(weights, dropout_p, key=dropout_key) @ value


def peer_attention(torch, *args, dropout_key=None, **kwargs):
    if dropout_key is not None:  # only this form takes a mask for the dropout
        query, key = args[:2]
        kept = dropout(np.ones((*query.shape[:-1], key.shape[-2])), kwargs["dropout_p"], key=dropout_key) != 0
        return torch._scaled_dot_product_attention_math(*args, dropout_mask=torch.tensor(kept), **kwargs)[0]
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):  # the others differentiate only once
        return torch.nn.functional.scaled_dot_product_attention(*args, **kwargs)


def rotation(shape, table_shape, **options):
    return Call(Operand(*shape), Operand(*table_shape), Operand(*table_shape), **options)


def qkv(query, key, value, *mask, **options):
    return Call(Operand(*query), Operand(*key), Operand(*value), *mask, **options)


ROWS = [
    *(Call(Operand(*shape), -1) for shape in SHAPES),
    Call(Operand(2, 0), -1),
    Call(Operand(7, 37), 0),
    Call(Operand(2, 3, 5), 1),
]
BAD_AXIS = Bad(Call(Operand(2, 3), 2), of.AxisError, "axis 2", "rank 2")
BAD_WEIGHT = Bad(Call(Operand(2, 3), Operand(4)), ValueError, "weight", "[3]", "[4]")
NORMALIZED = [((1,), (1,)), ((2, 7), (7,)), ((3, 37), (37,)), ((131,), (131,)), ((2, 3, 5), (3, 5)), ((0, 3), (3,))]
ROUNDED = {"result": floating, "ulps": 8}

RECORDS = [
    Record("softmax", along_axis(special.softmax), ROWS, [BAD_AXIS], **ROUNDED),
    Record("log_softmax", along_axis(special.log_softmax), ROWS, [BAD_AXIS], cancels=True, **ROUNDED),
    Record(
        "linear",
        lambda x, weight, bias=0: x @ weight.T + bias,
        [
            Call(Operand(7), Operand(3, 7)),
            Call(Operand(1, 37), Operand(19, 37), Operand(19)),
            Call(Operand(2, 3, 7), Operand(37, 7), Operand(37)),
            Call(Operand(0, 3), Operand(2, 3), Operand(2)),
            Call(Operand(3, 0), Operand(2, 0), Operand(2)),
        ],
        [
            Bad(Call(Operand(2, 3), Operand(3, 4)), ValueError, "[2, 3]", "[3, 4]"),
            Bad(Call(Operand(2, 3), Operand(4, 3), Operand(5)), ValueError, "bias", "[5]"),
        ],
        dtypes=NUMBERS,
        ulps=8,
        cancels=True,
    ),
    Record(
        "rms_norm",
        rms_norm,
        [
            *(Call(Operand(*shape), Operand(*row), 0.1) for shape, row in NORMALIZED),
            *(Call(Operand(*shape), None, 1e-3) for shape in [(), (2, 0), (3, 37)]),
        ],
        [BAD_WEIGHT, Bad(Call(Operand(3), None, Operand(3)), ValueError, "eps", "[3]")],
        peer=peer_norm("rms_norm"),
        **ROUNDED,
    ),
    Record(
        "layer_norm",
        layer_norm,
        [
            *(Call(Operand(*shape), Operand(*row), Operand(*row), 0.1) for shape, row in NORMALIZED),
            *(Call(Operand(*shape)) for shape in [(), (2, 0), (3, 37)]),
            Call(Operand(3, 7), None, Operand(7)),
        ],
        [BAD_WEIGHT, Bad(Call(Operand(2, 3), Operand(3), Operand(2)), ValueError, "bias", "[3]", "[2]")],
        cancels=True,
        peer=peer_norm("layer_norm"),
        **ROUNDED,
    ),
    Record(
        "rotary_embedding",
        rotary_embedding,
        [
            rotation((2,), (1,)),
            rotation((0, 4), (2,)),
            rotation((3, 0), (0,)),
            rotation((2, 74), (2, 37), conj=True),
            rotation((2, 74), (37,), interleaved=True),
            rotation((2, 3, 2, 6), (3, 1, 3), conj=True, interleaved=True),
            rotation((3, 11), (3, 3), rotary_dim=6),
            rotation((2, 3, 8), (5, 2), position_ids=indices(2, 3, high=4), rotary_dim=4, interleaved=True),
            rotation((2, 3, 14), (2, 7), position_ids=indices(3, high=1, dtype="int32"), conj=True),
        ],
        [
            Bad(rotation((), ()), ValueError, "[]"),
            Bad(rotation((2, 5), (2,)), ValueError, "even", "5"),
            Bad(rotation((2, 4), (2, 4)), ValueError, "half", "[2, 4]"),
            Bad(rotation((2, 4), (3, 2)), ValueError, "broadcast", "[3, 2]"),
            Bad(rotation((2, 4), (3,), rotary_dim=6), ValueError, "6", "[2, 4]"),
            Bad(Call(Operand(2, 4), Operand(2, 2), Operand(1, 2)), ValueError, "[2, 2]", "[1, 2]"),
            Bad(rotation((2, 4), (5, 2), position_ids=indices(2, low=5, high=5)), IndexError, "position 5", "[0, 5)"),
            Bad(rotation((2, 4), (5, 2), position_ids=indices(2, low=-1, high=-1)), IndexError, "-1", "[0, 5)"),
            Bad(rotation((2, 4), (5, 2), position_ids=Operand(2)), of.DTypeError, "integers", "float32"),
        ],
        result=floating,
        ulps=4,
        cancels=True,
        order=3,
        peer=lambda torch, *args, **kwargs: rotary_embedding(*args, **kwargs),
    ),
    Record(
        "rotary_tables",
        rotary_tables,
        [Call(0, 4, dtype=DTYPE), Call(3, 0, dtype=DTYPE), Call(7, 74, dtype=DTYPE), Call(5, 6, 500.0, DTYPE)],
        [Bad(Call(4, 5), ValueError, "even", "5"), Bad(Call(4, 4, -2.0), ValueError, "base", "-2")],
        dtypes=FLOATS,
        ulps=8,
        cancels=True,
        order=0,
        has_out=False,
        joined=of.stack,
    ),
    Record(
        "scaled_dot_product_attention",
        attention,
        [
            qkv((3, 4), (5, 4), (5, 2)),
            qkv((2, 1, 7), (2, 37, 7), (2, 37, 19), scale=0.125),
            qkv((2, 5, 4), (1, 7, 4), (1, 7, 3), is_causal=True),
            qkv((2, 7, 4), (2, 2, 4), (2, 2, 3), Operand(7, 2, dtype="bool")),
            qkv((2, 3, 4), (2, 5, 4), (2, 5, 3), Operand(2, 1, 5, dtype="float16")),
            qkv((1, 4, 3, 2), (1, 2, 3, 2), (1, 2, 3, 5), is_causal=True, enable_gqa=True),
            qkv((2, 3, 4), (2, 5, 4), (2, 5, 3), dropout_p=0.25, is_causal=True, dropout_key=KEY),
            qkv((0, 4), (5, 4), (5, 2)),
            qkv((3, 4), (0, 4), (0, 2)),
        ],
        [
            Bad(qkv((3, 4), (5, 6), (5, 2)), ValueError, "[3, 4]", "[5, 6]"),
            Bad(qkv((3, 4), (5, 4), (6, 2)), ValueError, "[5, 4]", "[6, 2]"),
            Bad(qkv((3, 4), (5, 4), (5, 2), Operand(3, 4)), ValueError, "attn_mask", "[3, 5]", "[3, 4]"),
            Bad(qkv((3, 4), (5, 4), (5, 2), indices(3, 5, high=1)), of.DTypeError, "attn_mask", "int64"),
            Bad(qkv((3, 1, 4), (2, 5, 4), (2, 5, 4), enable_gqa=True), ValueError, "heads", "[2, 5, 4]"),
            Bad(qkv((3, 4), (5, 4), (5, 2), dropout_p=0.5), ValueError, "dropout_key"),
            Bad(qkv((3, 4), (5, 4), (5, 2), dropout_p=2, dropout_key=KEY), ValueError, "dropout_p", "[0, 1]", "2"),
        ],
        result=floating,
        ulps=16,
        cancels=True,
        peer=peer_attention,
    ),
]
