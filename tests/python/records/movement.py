import numpy as np
from checking import COMPLEXES, DTYPES, INTEGERS

import onefold as of

from .record import ANY, Bad, Call, Operand, Record, Values, always, indices


def x(*shape):
    return Operand(*shape, values=ANY)


def moving(*args, **options):
    return Record(*args, dtypes=DTYPES + COMPLEXES, **options)


def view(name, reference, calls, bad, **options):
    return moving(name, reference, calls, bad, has_out=False, **options)


def diag(x, offset=0, padding_value=0):
    if x.ndim == 2:
        return np.diagonal(x, offset)
    on_diagonal = np.diag(np.ones(x.size, bool), offset)
    return np.where(on_diagonal, np.diag(x.reshape(-1), offset), np.asarray(padding_value, x.dtype))


def peer_diag(torch, x, offset=0, padding_value=0):
    if x.ndim == 2:
        return torch.diagonal(x, offset)
    on_diagonal = torch.diag(torch.ones(x.numel(), dtype=bool), offset)
    return torch.where(on_diagonal, torch.diag(x.reshape(-1), offset), padding_value)


def peer_take(torch, x, positions, axis=None):
    return (
        x.reshape(-1)[positions.long()] if axis is None else x[(slice(None),) * (axis % x.ndim) + (positions.long(),)]
    )


def peer_concat(torch, arrays, axis=0):
    return torch.cat([x.reshape(-1) for x in arrays]) if axis is None else torch.cat(arrays, axis)


def split(x, sizes, axis=0):
    """The parts in reverse order, which shows where the cuts are."""
    cuts = range(sizes, x.shape[axis], sizes) if isinstance(sizes, int) else np.cumsum(sizes)[:-1]
    return np.concatenate(np.split(x, cuts, axis)[::-1], None)


def flatten(x, start_axis=0, end_axis=-1):
    shape = x.shape or (1,)
    start, end = start_axis % len(shape), end_axis % len(shape) + 1
    return x.reshape(*shape[:start], np.prod(shape[start:end]), *shape[end:])


def peer_roll(torch, x, shift, axis=None):
    return (
        x.roll(shift)
        if axis is None
        else x.roll(
            *(part.tolist() for part in np.broadcast_arrays([shift] if isinstance(shift, int) else shift, axis))
        )
    )


def classes(*shape, high):
    return Operand(*shape, values=Values(0, high))


def no_axis(*args, **kwargs):
    return Bad(Call(*args, **kwargs), of.AxisError, "axis 5", "rank")


TRIANGLES = [Call(x(*shape), k) for shape in [(0, 3), (1, 1), (7, 37), (2, 5, 3)] for k in (0, -2, 40)]
NOT_A_MATRIX = Bad(Call(x(3)), ValueError, "2 axes", "[3]")
PARTS = Bad(Call([x(2, 3), x(2, 4)]), ValueError, "[2, 3]", "[2, 4]")
NO_PARTS = Bad(Call([]), ValueError, "at least one")

RECORDS = [
    view(
        "reshape",
        np.reshape,
        [Call(x(), ()), Call(x(1), ()), Call(x(0, 3), (3, 0)), Call(x(3, 37), (-1,)), Call(x(2, 3, 4), (4, -1))],
        [Bad(Call(x(2, 3), (4, -1)), ValueError, "[4, -1]", "[2, 3]"), Bad(Call(x(4), (-1, -1)), ValueError, "-1")],
    ),
    view(
        "permute_dims",
        np.permute_dims,
        [Call(x(), ()), Call(x(0, 3), (1, 0)), Call(x(19, 37), (1, 0)), Call(x(2, 3, 5), (-1, 0, 1))],
        [Bad(Call(x(2, 3), (0,)), of.AxisError, "[0]", "[2, 3]"), no_axis(x(2, 3), (0, 5))],
        peer=lambda torch, x, axes: x.permute(axes),
    ),
    view(
        "matrix_transpose",
        np.matrix_transpose,
        [Call(x(0, 3)), Call(x(19, 37)), Call(x(2, 3, 5))],
        [NOT_A_MATRIX],
        peer=lambda torch, x: x.mT,
    ),
    view(
        "moveaxis",
        np.moveaxis,
        [Call(x(0, 3), 0, 1), Call(x(2, 3, 5), 0, -1), Call(x(2, 3, 4, 5), (0, 3), (2, 0))],
        [no_axis(x(2, 3), 5, 0), Bad(Call(x(2, 3), (0, 1), 0), of.AxisError, "[0, 1]")],
    ),
    view(
        "expand_dims",
        np.expand_dims,
        [Call(x(), 0), Call(x(0), 1), Call(x(3, 37), -1), Call(x(2, 3), (0, -2))],
        [no_axis(x(2), 5)],
        peer=lambda torch, x, axis: x.reshape(np.expand_dims(np.empty(x.shape), axis).shape),
    ),
    view(
        "squeeze",
        np.squeeze,
        [Call(x()), Call(x(1, 0), 0), Call(x(1, 37, 1)), Call(x(1, 3, 1, 1), (0, -1))],
        [no_axis(x(1), 5), Bad(Call(x(2, 3), 1), ValueError, "size 1", "[2, 3]")],
    ),
    view(
        "flip",
        np.flip,
        [Call(x()), Call(x(0, 3)), Call(x(131)), Call(x(3, 37), 0), Call(x(2, 3, 5), (0, -1))],
        [no_axis(x(2), 5)],
        peer=lambda torch, x, axis=None: x.flip(list(range(x.ndim)) if axis is None else np.ravel(axis).tolist()),
    ),
    view(
        "broadcast_to",
        np.broadcast_to,
        [Call(x(), ()), Call(x(), (131,)), Call(x(1), (0,)), Call(x(37), (3, 37)), Call(x(3, 1), (2, 3, 7))],
        [Bad(Call(x(2, 3), (3,)), ValueError, "[2, 3]", "[3]")],
    ),
    view(
        "unstack",
        lambda x, axis=0: np.stack(np.unstack(x, axis=axis)),
        [Call(x(3)), Call(x(2, 0)), Call(x(3, 37)), Call(x(2, 3, 5), -2)],
        [no_axis(x(2), 5)],
        joined=of.stack,
        peer=lambda torch, x, axis=0: torch.stack(x.unbind(axis)),
    ),
    moving(
        "concat",
        np.concatenate,
        [
            Call([x(7)]),
            Call([x(37), x(0), x(131), x(1)]),
            Call([x(0, 3), x(0, 2)], 1),
            Call([x(3, 37), x(2, 37)]),
            Call([x(2, 3, 19), x(2, 3, 1), x(2, 3, 7)], -1),
            Call([x(), x(2, 3)], None),
        ],
        [PARTS, NO_PARTS, no_axis([x(2), x(2)], 5)],
        peer=peer_concat,
    ),
    moving(
        "stack",
        np.stack,
        [Call([x(), x()]), Call([x(0), x(0)]), Call([x(131), x(131)], -1), Call([x(2, 37), x(2, 37), x(2, 37)], 1)],
        [PARTS, NO_PARTS, no_axis([x(2), x(2)], 5)],
    ),
    moving("tril", np.tril, TRIANGLES, [NOT_A_MATRIX]),
    moving("triu", np.triu, TRIANGLES, [NOT_A_MATRIX]),
    moving(
        "diag",
        diag,
        [
            Call(x()),
            Call(x(0), 2, 1),
            Call(x(0, 3)),
            Call(x(37)),
            Call(x(7), -2, x()),
            Call(x(19), 3, 1),
            Call(x(37, 37)),
            Call(x(3, 37), 35),
            Call(x(7, 3), -2),
            Call(x(2, 3), 9),
        ],
        [
            Bad(Call(x(2, 3, 4)), ValueError, "2 axes", "[2, 3, 4]"),
            Bad(Call(x(2), 0, x(2)), ValueError, "padding_value", "[2]"),
            Bad(Call(x(2), 2**62), ValueError, str(2**62)),
            Bad(Call(Operand(2, dtype="int8"), 0, 200), OverflowError, "int8", "200"),
        ],
        order=3,
        peer=peer_diag,
    ),
    moving(
        "take",
        np.take,
        [
            Call(x(5), indices(high=4)),
            Call(x(5), indices(0, high=4)),
            Call(x(37), indices(131, low=-37, high=36)),
            Call(x(3, 5), indices(7, high=14, dtype="uint8")),
            Call(x(5, 37), indices(2, 3, low=-5, high=4, dtype="int32"), 0),
            Call(x(2, 3, 7), indices(19, low=-7, high=6, dtype="int8"), -1),
        ],
        [
            Bad(Call(x(5), indices(37, low=5, high=5)), IndexError, "index 5", "size 5"),
            Bad(Call(x(5), indices(2, low=-6, high=-6)), IndexError, "index -6", "size 5"),
            Bad(Call(x(0), indices(2, high=0)), IndexError, "index", "[0]"),
            Bad(Call(x(5), x(2)), of.DTypeError, "integers", "float32"),
        ],
        peer=peer_take,
    ),
    moving(
        "take_along_axis",
        np.take_along_axis,
        [
            Call(x(7), indices(131, low=-7, high=6), 0),
            Call(x(3, 5), indices(3, 0, high=4), 1),
            Call(x(3, 37), indices(3, 19, high=36), -1),
            Call(x(5, 37), indices(2, 1, high=4), 0),
            Call(x(1, 3, 4), indices(2, 5, 4, high=2), 1),
        ],
        [
            Bad(Call(x(2, 3), indices(2, 1, low=3, high=3)), IndexError, "index 3", "size 3"),
            Bad(Call(x(2, 3), indices(2, high=0)), ValueError, "[2, 3]", "[2]"),
        ],
        peer=lambda torch, x, positions, axis: torch.take_along_dim(x, positions % x.shape[axis], axis),
    ),
    moving(
        "embedding",
        lambda ids, weight: weight[ids],
        [
            Call(indices(high=4), x(5, 7)),
            Call(indices(0, high=4), x(5, 7)),
            Call(indices(2, 7, high=2, dtype="int32"), x(3, 37)),
            Call(indices(37, high=6), x(7, 1)),
        ],
        [
            Bad(Call(indices(2, low=-1, high=-1), x(5, 3)), IndexError, "-1", "[0, 5)"),
            Bad(Call(indices(2, low=5, high=5), x(5, 3)), IndexError, "position 5", "[0, 5)"),
            Bad(Call(indices(2, high=1), x(5)), ValueError, "2 axes", "[5]"),
        ],
        peer=lambda torch, ids, weight: weight[ids],
    ),
    view(
        "split",
        split,
        [Call(x(0), 2), Call(x(7), 3), Call(x(4, 19), 2), Call(x(2, 7, 3), [2, 0, 5], -2)],
        [
            no_axis(x(2), 1, 5),
            Bad(Call(x(7), 0), ValueError, "positive", "0"),
            Bad(Call(x(7), [3, 3]), ValueError, "[7]", "6"),
            Bad(Call(x(7), [4, 4]), ValueError, "[7]", "8"),
            Bad(Call(x(7), [-1, 8]), ValueError, "-1"),
        ],
        joined=lambda parts: of.concat(parts[::-1], None),
        peer=lambda torch, x, *args: peer_concat(torch, x.split(*args)[::-1], None),
    ),
    view(
        "flatten",
        flatten,
        [Call(x()), Call(x(2, 0, 3), 1), Call(x(3, 7)), Call(x(2, 3, 4, 2), 1, -2)],
        [no_axis(x(2), 5), Bad(Call(x(2, 3), 1, 0), of.AxisError, "1 and 0")],
    ),
    view(
        "broadcast_arrays",
        lambda *arrays: np.stack(np.broadcast_arrays(*arrays)),
        [Call(x()), Call(x(0), x(1)), Call(x(3, 1), x(19), x())],
        [Bad(Call(x(2), x(3)), ValueError, "[2]", "[3]")],
        joined=of.stack,
        peer=lambda torch, *arrays: torch.stack(torch.broadcast_tensors(*arrays)),
    ),
    moving(
        "meshgrid",
        lambda *arrays, indexing="xy": np.stack(np.meshgrid(*arrays, indexing=indexing)),
        [Call(x(3), x(19)), Call(x(7)), Call(x(0), x()), Call(x(2), x(3), x(4)), Call(x(2), x(5), indexing="ij")],
        [Bad(Call(x(2, 3)), ValueError, "1 axis", "[2, 3]"), Bad(Call(x(2), indexing="yx"), ValueError, "'yx'")],
        has_out=False,
        joined=of.stack,
        peer=lambda torch, *arrays, indexing="xy": torch.stack(torch.meshgrid(*arrays, indexing=indexing)),
    ),
    moving(
        "repeat",
        np.repeat,
        [
            Call(x(), 3),
            Call(x(3), 0),
            Call(x(0, 3), 2, 1),
            Call(x(3, 7), 2),
            Call(x(3, 19), 3, 0),
            Call(x(2, 5), 1, -1),
        ],
        [
            no_axis(x(2), 2, 5),
            Bad(Call(x(2), -1), ValueError, "-1"),
            Bad(Call(x(2), x(2)), of.DTypeError, "integers", "float32"),
            Bad(Call(x(512), 2**55), ValueError, str(2**55)),
        ],
        peer=lambda torch, x, repeats, axis=None: x.repeat_interleave(repeats, axis),
    ),
    moving(
        "tile",
        np.tile,
        [Call(x(), ()), Call(x(3), (0,)), Call(x(19), (2, 3)), Call(x(2, 3, 5), (2, 1)), Call(x(3, 2), (2, 5))],
        [Bad(Call(x(2), (-1,)), ValueError, "-1")],
    ),
    moving(
        "roll",
        np.roll,
        [
            Call(x(), 1),
            Call(x(0, 3), 1, 0),
            Call(x(3, 19), 5),
            Call(x(3, 19), -40, -1),
            Call(x(3, 5), 3, (0, 1)),
            Call(x(2, 3, 5), (1, -2, 1), (2, 1, -1)),
            Call(x(3, 5), (1, 2, 3), (1, -1, 0)),
        ],
        [no_axis(x(2), 1, 5), Bad(Call(x(2, 3), (1, 2), 0), ValueError, "[1, 2]", "[0]")],
        peer=peer_roll,
    ),
    Record(
        "one_hot",
        lambda x, num_classes: np.eye(num_classes, dtype=np.int64)[x],
        [Call(classes(high=4), 5), Call(classes(0, high=4), 5), Call(classes(2, 7, high=18), 19)],
        [
            Bad(Call(indices(2, low=5, high=5), 5), IndexError, "position 5", "[0, 5)"),
            Bad(Call(indices(2, low=-1, high=-1), 5), IndexError, "-1", "[0, 5)"),
            Bad(Call(indices(2, high=0), 0), ValueError, "num_classes", "0"),
            Bad(Call(indices(0, high=0)), ValueError, "num_classes", "[0]"),
        ],
        dtypes=INTEGERS,
        result=always("int64"),
        order=0,
    ),
]
