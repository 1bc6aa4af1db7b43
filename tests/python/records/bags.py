import itertools

import numpy as np
from checking import FLOATS

import onefold as of

from .record import Bad, Call, Operand, Record, indices


def bags_of(ids, offsets, include_last_offset, padding_idx, rows):
    """The places of each bag in the flattened ids."""
    bounds = (
        np.arange(len(ids) + 1) * ids.shape[1]
        if offsets is None
        else [*offsets, *[ids.size] * (not include_last_offset)]
    )
    padding = -1 if padding_idx is None else padding_idx % rows
    return [[i for i in range(start, end) if ids.flat[i] != padding] for start, end in itertools.pairwise(bounds)]


def embedding_bag(
    ids, weight, offsets=None, mode="mean", per_sample_weights=None, include_last_offset=False, padding_idx=None
):
    rows = weight[ids.ravel()] * (1 if per_sample_weights is None else per_sample_weights.reshape(-1, 1))
    bags = bags_of(ids, offsets, include_last_offset, padding_idx, len(weight))
    results = [getattr(np, mode)(rows[bag], 0) if bag else np.zeros(weight.shape[1]) for bag in bags]
    return np.reshape(results, (len(bags), weight.shape[1]))


def peer(torch, ids, weight, offsets=None, **options):
    return torch.nn.functional.embedding_bag(ids, weight, None if offsets is None else torch.tensor(offsets), **options)


RECORDS = [
    Record(
        "embedding_bag",
        embedding_bag,
        [
            Call(indices(3, 4, high=6), Operand(7, 83), padding_idx=-2),
            Call(indices(2, 70, high=6), Operand(7, 3)),
            Call(indices(2, 3, high=6), Operand(7, 3), mode="max"),
            Call(indices(23, high=4), Operand(5, 3), (0, 0, 1, 20, 23), mode="max", padding_idx=1),
            Call(
                indices(23, high=6, dtype="int32"),
                Operand(7, 3),
                (0, 17, 17),
                mode="sum",
                per_sample_weights=Operand(23),
            ),
            Call(indices(9, high=6), Operand(7, 3), (0, 2, 9), include_last_offset=True, padding_idx=0),
            Call(indices(0, high=6), Operand(7, 3), (0, 0)),
        ],
        [
            Bad(Call(indices(2, 3, low=7, high=7), Operand(7, 3)), IndexError, "7"),
            Bad(Call(indices(2, 3, low=-1, high=-1), Operand(7, 3)), IndexError, "-1"),
            Bad(Call(indices(3, high=6), Operand(7, 3), (1, 2)), IndexError, "offsets", "got 1"),
            Bad(Call(indices(3, high=6), Operand(7, 3), (0, 2, 1)), IndexError, "offsets", "got 1"),
            Bad(Call(indices(3, high=6), Operand(7, 3), (0, 4)), IndexError, "offsets", "got 4"),
            Bad(Call(indices(3, high=6), Operand(7, 3)), ValueError, "offsets", "[3]"),
            Bad(Call(Operand(2, 3), Operand(7, 3)), of.DTypeError, "integers", "float32"),
            Bad(Call(indices(2, 3, high=6), Operand(7)), ValueError, "weight", "[7]"),
            Bad(Call(indices(2, 3, high=6), Operand(7, 3), mode="min"), ValueError, "mode", "min"),
            Bad(Call(indices(2, 3, high=6), Operand(7, 3), padding_idx=7), IndexError, "padding_idx", "7"),
            Bad(Call(indices(2, 3, high=6), Operand(7, 3), per_sample_weights=Operand(2, 3)), ValueError, "sum"),
            Bad(
                Call(indices(2, 3, high=6), Operand(7, 3), mode="sum", per_sample_weights=Operand(3)),
                ValueError,
                "[2, 3]",
                "[3]",
            ),
        ],
        dtypes=FLOATS,
        ulps=8,
        cancels=True,
        order=1,  # PyTorch's has no second derivative
        peer=peer,
    )
]
