import numpy as np

from .record import ANY, Bad, Call, Operand, Record

NUMPY_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def pad(x, pad, mode="constant", value=0):
    widths = np.array([*pad, *[0] * (2 * x.ndim - len(pad))]).reshape(-1, 2)[::-1]
    kept = tuple(slice(max(-before, 0), after if after < 0 else None) for before, after in widths)
    added = np.maximum(widths, 0)
    if mode == "constant":
        return np.pad(x, added, constant_values=value)[kept]
    return np.pad(x[kept], added, "wrap") if mode == "circular" else np.pad(x, added, NUMPY_MODES[mode])[kept]


def operand(*shape):
    return Operand(*shape, values=ANY)


RECORDS = [
    Record(
        "pad",
        pad,
        [
            Call(operand(3, 37), (2, -3, 0, 1), value=1),
            Call(operand(2, 0), (1, 2)),
            Call(operand(2, 3, 5), (-2, 4, 2, 1), "reflect"),
            Call(operand(1, 2, 7), (3, 0, -1, 4), "replicate"),
            Call(operand(2, 2, 6), (4, -1, 1, 2), "circular"),
        ],
        [
            Bad(Call(Operand(3), (1,)), ValueError, "pairs", "[1]"),
            Bad(Call(Operand(3), (1, 1, 1, 1)), ValueError, "pairs", "[3]"),
            Bad(Call(Operand(3), (-2, -2)), ValueError, "negative", "[-2, -2]", "[3]"),
            Bad(Call(Operand(3), (2**62, 2**62)), ValueError, "2^60"),
            Bad(Call(Operand(3), (1, 1), "edge"), ValueError, "mode", "edge"),
            Bad(Call(Operand(3), (1, 1), "reflect", 2), ValueError, "value", "reflect"),
            Bad(Call(Operand(3), (1, 1), value=Operand(2)), ValueError, "value", "[2]"),
            Bad(Call(Operand(3), (0, 3), "reflect"), ValueError, "less than", "3"),
            Bad(Call(Operand(3), (4, 0), "circular"), ValueError, "at most", "4"),
            Bad(Call(Operand(2, 0), (1, 0), "replicate"), ValueError, "empty", "[2, 0]"),
        ],
    )
]
