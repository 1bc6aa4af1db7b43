import numpy as np
from checking import COMPLEXES, DTYPES

import onefold as of

from .record import ANY, WHOLE, Bad, Call, Operand, Record, Values, always

# Their results differ in shape and dtype. See test_data_dependent_shapes.py.
NOT_OPERATORS = {"unique_all", "unique_counts", "unique_inverse"}


class Ascending(Values):
    def draw(self, rng, shape, dtype):
        values = super().draw(rng, shape, dtype)
        return values[np.argsort(values.astype(np.float64))]


def few(*shape):
    return Operand(*shape, values=WHOLE)


def spread(*shape):
    return Operand(*shape, values=Values(-40, 40, whole=True))


def ascending(length):
    return Operand(length, values=Ascending(-30, 30, whole=True))


def nonzero(x, size, fill_value=-1):
    found = np.stack(np.nonzero(x))[:, :size]
    return np.pad(found, [(0, 0), (0, size - found.shape[1])], constant_values=fill_value)


RECORDS = [
    Record(
        "nonzero",
        nonzero,
        [
            Call(few(37), size=37),
            Call(few(0, 3), size=2),
            Call(few(7), size=0),
            Call(few(2, 3, 5), size=9),
            Call(few(3, 5), size=19, fill_value=7),
        ],
        [Bad(Call(few()), ValueError, "1 axis", "[]"), Bad(Call(few(3), size=-1), ValueError, "size", "-1")],
        dtypes=DTYPES + COMPLEXES,
        result=always("int64"),
        order=0,
        has_out=False,
        joined=of.stack,
    ),
    Record(
        "count_nonzero",
        np.count_nonzero,
        [
            Call(few()),
            Call(few(0, 3), 0),
            Call(few(131)),
            Call(few(3, 37), -1),
            Call(few(2, 3, 5), (0, 2), keepdims=True),
        ],
        [Bad(Call(few(2, 3), 2), of.AxisError, "axis 2", "rank 2")],
        dtypes=DTYPES + COMPLEXES,
        result=always("int64"),
        order=0,
    ),
    Record(
        "searchsorted",
        np.searchsorted,
        [
            Call(ascending(0), spread(3)),
            Call(ascending(1), spread()),
            Call(ascending(7), spread(0)),
            Call(ascending(37), spread(3, 7)),
            Call(ascending(16), spread(37), side="right"),
        ],
        [
            Bad(Call(few(2, 3), few(2)), ValueError, "1 axis", "[2, 3]"),
            Bad(Call(few(2), few(2), side="up"), ValueError, "'left'", "'up'"),
            Bad(Call(few(2), few(2), sorter=Operand(3, dtype="int64")), ValueError, "sorter", "[3]", "[2]"),
        ],
        result=always("int64"),
        order=0,
    ),
    Record(
        "isin",
        np.isin,
        [
            Call(few(7), few()),
            Call(few(), few(2)),
            Call(Operand(3, values=ANY), few(0)),
            Call(spread(3, 7), spread(2, 9), invert=True),
            Call(spread(37), spread(37)),
        ],
        dtypes=DTYPES + COMPLEXES,
        result=always("bool"),
        order=0,
    ),
    Record(
        "unique_values",
        np.unique,
        [Call(Operand()), Call(Operand(0, 3)), Call(Operand(3, 5))],
        dtypes=DTYPES + COMPLEXES,
        traceable=False,
        peer=lambda torch, x: x.reshape(-1)[np.unique(x.numpy(force=True), return_index=True)[1]],
    ),
]
