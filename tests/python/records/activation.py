import numpy as np
from checking import NUMBERS
from scipy import special

from .record import ANY, SHAPES, Bad, Call, Operand, Record, Values, floating, unary

WIDE = Values(-8, 8)
ROUNDED = {"result": floating, "ulps": 8}
MISFIT = Bad(Call(Operand(2, 3), Operand(4)), ValueError, "[2, 3]", "[4]")


def activation(name, reference, *more_calls, bad=(), ulps=8, **options):
    calls = [Call(Operand(*shape, values=WIDE)) for shape in [(), (2, 0, 3), (3, 37)]]
    return Record(name, reference, [*calls, *more_calls], list(bad), result=floating, ulps=ulps, **options)


def gelu(x, approximate="none"):
    if approximate == "none":
        return x * special.ndtr(x)
    return x * special.expit(2 * np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))


def softplus(x, beta=1, threshold=np.inf):
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


def tanhshrink(x):
    """Lambert's continued fraction near 0, where the difference cancels."""
    rest = 0
    for odd in range(25, 1, -2):
        rest = x * x / (odd + rest)
    return np.where(np.abs(x) < 1, x * rest / (1 + rest), x - np.tanh(x))


def elu(x, alpha=1):
    return np.where(x > 0, x, alpha * np.expm1(x))


def hardsigmoid(x):
    return np.clip(x + 3, 0, 6) / 6


def prelu(x, weight):
    return np.where(x > 0, x, x * weight.reshape((-1, *[1] * (x.ndim - 2)) if x.ndim > 1 else ()))


def glu(x, axis=-1):
    a, b = np.split(x, 2, axis)
    return a * special.expit(b)


def peer_softplus(torch, x, beta=1, threshold=np.inf):
    return torch.nn.functional.softplus(x, beta, threshold)


def peer_hardsigmoid(torch, x):
    """PyTorch's own has a gradient of 1 / 6 in float32, and no second one."""
    return torch.nn.functional.relu6(x + 3) / 6


X = Operand(37, values=WIDE)
RECORDS = [
    unary("relu", lambda x: np.maximum(x, 0), ANY, dtypes=NUMBERS),
    Record("relu6", lambda x: np.clip(x, 0, 6), [Call(Operand()), Call(Operand(0)), Call(X)], dtypes=NUMBERS),
    unary("sigmoid", special.expit, **ROUNDED),
    unary("silu", lambda x: x * special.expit(x), **ROUNDED),
    Record(
        "gelu",
        gelu,
        [Call(Operand(*shape), approximate=form) for shape in SHAPES for form in ("none", "tanh")],
        [Bad(Call(Operand(2), "fast"), ValueError, "approximate", "fast")],
        result=floating,
        ulps=16,
    ),
    activation("softplus", softplus, Call(X, 2.0, 5.0), Call(X, beta=-0.5), bad=[MISFIT], peer=peer_softplus),
    activation("logsigmoid", special.log_expit),
    activation("softsign", lambda x: x / (1 + np.abs(x))),
    activation("tanhshrink", tanhshrink),
    activation("mish", lambda x: x * np.tanh(np.logaddexp(0, x))),
    activation("leaky_relu", lambda x, slope=0.01: np.where(x > 0, x, slope * x), Call(X, 1.5), bad=[MISFIT]),
    activation("elu", elu, Call(X, alpha=0.3)),
    activation("celu", lambda x, alpha=1: alpha * elu(x / alpha), Call(X, alpha=0.25)),
    activation("selu", lambda x: 1.0507009873554804934 * elu(x, 1.6732632423543772848)),
    activation("hardtanh", lambda x, low=-1, high=1: np.clip(x, low, high), Call(X, -2.5, 4), ulps=0),
    activation("hardsigmoid", hardsigmoid, peer=peer_hardsigmoid),
    activation("hardswish", lambda x: x * hardsigmoid(x)),
    activation("hardshrink", lambda x, lambd=0.5: np.where(np.abs(x) <= lambd, 0, x), Call(X, lambd=2.5), ulps=0),
    activation("softshrink", lambda x, lambd=0.5: x - np.clip(x, -lambd, lambd), Call(X, lambd=2.5), ulps=1),
    Record(
        "threshold",
        lambda x, threshold, value: np.where(x <= threshold, value, x),
        [Call(Operand(*shape), 1.5, -7) for shape in [(), (0,), (3, 37)]],
        result=floating,
    ),
    Record(
        "prelu",
        prelu,
        [
            Call(Operand(*shape), Operand(*weight))
            for shape, weight in [((), (1,)), ((37,), ()), ((0, 3), (3,)), ((3, 37), (37,)), ((2, 3, 5), (3,))]
        ],
        [
            Bad(Call(Operand(2, 3, 5), Operand(5)), ValueError, "weight", "3 channels", "[5]"),
            Bad(Call(Operand(2, 3), Operand(1, 3)), ValueError, "weight", "[1, 3]"),
        ],
        result=floating,
        ulps=1,
    ),
    Record(
        "glu",
        glu,
        [Call(Operand(2)), Call(Operand(3, 0)), Call(Operand(2, 74)), Call(Operand(2, 4, 5), 1)],
        [
            Bad(Call(Operand(2, 3)), ValueError, "even", "[2, 3]"),
            Bad(Call(Operand()), ValueError, "axis", "[]"),
            Bad(Call(Operand(2, 4), 2), IndexError, "axis", "2"),
        ],
        **ROUNDED,
    ),
]
