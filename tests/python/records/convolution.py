import functools

import numpy as np
from checking import FLOATS

from .record import Bad, Call, Operand, Record
from .windows import per_axis, taps_inside, window_counts


@functools.cache
def incidence(sizes, kernel, stride, before, after, dilation):
    """[windows..., taps, positions]: 1 where a tap of a window lies on a position."""
    geometry = [per_axis(value, len(sizes)) for value in (sizes, kernel, stride, before, after, dilation)]
    counts = window_counts(*geometry)
    table = np.zeros((*counts, *geometry[1], *sizes))
    for window in np.ndindex(*counts):
        for tap, position in taps_inside(window, *geometry[:4], geometry[5]):
            table[(*window, *tap, *position)] = 1
    return table.reshape(*counts, np.prod(geometry[1]), np.prod(sizes))


def flat(x, count):
    return x.reshape(*x.shape[:-count], np.prod(x.shape[-count:]))


def as_one_group(weight, groups):
    """[first, second / groups, taps...] as a block-diagonal [first, second, taps]."""
    blocks = flat(weight, weight.ndim - 2)
    own = np.arange(len(weight))[:, None] // (len(weight) // groups) == np.arange(groups)
    return (own[:, :, None, None] * blocks[:, None]).reshape(len(weight), groups * weight.shape[1], blocks.shape[-1])


def convolve(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    rank, kernel = weight.ndim - 2, weight.shape[2:]
    before = after = 0 if padding == "valid" else padding
    if padding == "same":
        total = (np.array(kernel) - 1) * dilation
        before, after = tuple(total // 2), tuple(total - total // 2)
    table = incidence(x.shape[-rank:], kernel, stride, before, after, dilation)
    columns = np.tensordot(flat(x, rank), table.reshape(-1, *table.shape[-2:]), (-1, -1))
    y = np.einsum("...cwt,oct->...ow", columns, as_one_group(weight, groups)) + (0 if bias is None else bias[:, None])
    return y.reshape(*y.shape[:-1], *table.shape[:-2])


def convolve_back(x, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1):
    rank, kernel = weight.ndim - 2, weight.shape[2:]
    counts = np.array(x.shape[-rank:])
    sizes = tuple(
        (counts - 1) * stride + (np.array(kernel) - 1) * dilation + 1 - 2 * np.array(padding) + output_padding
    )
    table = incidence(sizes, kernel, stride, padding, padding, dilation)[tuple(map(slice, counts))]
    columns = np.einsum("...cw,cot->...owt", flat(x, rank), as_one_group(weight, groups))
    y = np.tensordot(columns, table.reshape(-1, *table.shape[-2:])) + (0 if bias is None else bias[:, None])
    return y.reshape(*y.shape[:-1], *sizes)


def image_incidence(sizes, kernel_size, dilation, padding, stride):
    table = incidence(sizes, kernel_size, stride, padding, padding, dilation)
    return table.reshape(-1, *table.shape[-2:])


def unfold(x, kernel_size, dilation=1, padding=0, stride=1):
    table = image_incidence(x.shape[-2:], kernel_size, dilation, padding, stride)
    columns = np.einsum("...cp,wtp->...ctw", flat(x, 2), table)
    return columns.reshape(*x.shape[:-3], x.shape[-3] * table.shape[1], len(table))


def fold(x, output_size, kernel_size, dilation=1, padding=0, stride=1):
    table = image_incidence(output_size, kernel_size, dilation, padding, stride)
    columns = x.reshape(*x.shape[:-2], x.shape[-2] // table.shape[1], table.shape[1], len(table))
    return np.einsum("...tw,wtp->...p", columns, table).reshape(*columns.shape[:-2], *output_size)


def layer(x, weight, *bias, **options):
    return Call(Operand(*x), Operand(*weight), *map(Operand, bias), **options)


SUMMED = {"dtypes": FLOATS, "ulps": 8, "cancels": True}

RECORDS = [
    Record(
        "conv1d",
        convolve,
        [
            layer((2, 2, 37), (3, 2, 3), 3, stride=2, padding=3, dilation=2),
            layer((2, 9), (2, 1, 4), padding="same", groups=2),  # depthwise, with no batch and an odd padding
            layer((2, 2, 33), (2, 1, 29), groups=2),  # with too many taps to write out
            layer((2, 1, 5), (6, 1, 2), padding="valid"),  # its gradient adds windows up
            layer((0, 2, 5), (3, 2, 2), 3),
        ],
        [
            Bad(layer((5,), (1, 1, 2)), ValueError, "3 axes", "[5]"),
            Bad(layer((1, 1, 5), (1, 2)), ValueError, "weight", "[1, 2]"),
            Bad(layer((1, 1, 5), (1, 1, 0)), ValueError, "kernel_size", "[0]"),
            Bad(layer((1, 1, 4), (1, 1, 3), dilation=2), ValueError, "fit", "[4]", "[3]"),
        ],
        **SUMMED,
    ),
    Record(
        "conv2d",
        convolve,
        [
            layer((2, 2, 4, 7), (3, 2, 3, 2), 3, padding=(1, 2)),
            layer((3, 4, 3, 4), (4, 2, 2, 3), stride=(1, 2), groups=2),  # the batch joins the windows
            layer((1, 3, 5, 6), (3, 1, 3, 3), 3, stride=2, padding=1, groups=3),
            layer((2, 3, 2, 5), (4, 3, 1, 1)),
        ],
        [
            Bad(layer((1, 3, 5, 5), (4, 2, 3, 3)), ValueError, "2 channels", "[1, 3, 5, 5]"),
            Bad(layer((1, 2, 5, 5), (3, 1, 3, 3), groups=2), ValueError, "groups", "[3, 1, 3, 3]"),
            Bad(layer((1, 2, 5, 5), (2, 2, 3, 3), groups=0), ValueError, "groups", "0"),
            Bad(layer((1, 2, 5, 5), (4, 2, 3, 3), 2), ValueError, "bias", "[4]", "[2]"),
            Bad(layer((1, 2, 5, 5), (4, 2, 3, 3), stride=(1, 1, 1)), ValueError, "stride", "[1, 1, 1]"),
            Bad(layer((1, 2, 5, 5), (4, 2, 3, 3), stride=0), ValueError, "stride", "[0]"),
            Bad(layer((1, 2, 5, 5), (4, 2, 3, 3), padding=-1), ValueError, "padding", "[-1]"),
            Bad(layer((1, 2, 5, 5), (4, 2, 3, 3), dilation=2**62), ValueError, "dilation", "2^31"),
            Bad(layer((1, 2, 5, 5), (4, 2, 3, 3), padding="full"), ValueError, "padding", "full"),
            Bad(layer((1, 2, 5, 5), (4, 2, 3, 3), padding="same", stride=2), ValueError, "same", "[2]"),
        ],
        **SUMMED,
    ),
    Record(
        "conv3d",
        convolve,
        [layer((2, 2, 3, 3, 4), (4, 1, 2, 2, 2), 4, stride=(2, 1, 1), padding=(1, 0, 1), dilation=(1, 1, 2), groups=2)],
        **SUMMED,
    ),
    Record(
        "conv_transpose1d",
        convolve_back,
        [
            layer((2, 2, 7), (2, 3, 3), 3, padding=5, output_padding=1, dilation=2),  # as a convolution that crops
            layer((3, 4), (3, 1, 2), stride=3, output_padding=2, groups=3),
            layer((0, 2, 3), (2, 3, 2), 3, stride=2),
        ],
        [
            Bad(layer((1, 2, 3), (2, 1, 3), stride=2, output_padding=2), ValueError, "output_padding", "[2]"),
            Bad(layer((1, 2, 2), (2, 1, 3), padding=2), ValueError, "padding", "[2]"),
            Bad(layer((1, 2, 0), (2, 1, 3)), ValueError, "empty", "[0]"),
            Bad(layer((1, 3, 4), (2, 3, 3)), ValueError, "2 channels", "[1, 3, 4]"),
        ],
        **SUMMED,
    ),
    Record(
        "conv_transpose2d",
        convolve_back,
        [layer((2, 4, 3, 2), (4, 3, 3, 2), 6, stride=2, padding=(1, 0), output_padding=(1, 0), groups=2)],
        **SUMMED,
    ),
    Record(
        "conv_transpose3d",
        convolve_back,
        [layer((2, 2, 2, 3), (2, 2, 2, 1, 2), stride=(2, 1, 2), dilation=(1, 1, 3))],
        **SUMMED,
    ),
    Record(
        "unfold",
        unfold,
        [Call(Operand(2, 2, 4, 5), (2, 3), (2, 1), 1, (1, 2)), Call(Operand(1, 3, 4), 2)],
        [Bad(Call(Operand(1, 3, 4), 4), ValueError, "fit", "[3, 4]")],
        dtypes=FLOATS,
    ),
    Record(
        "fold",
        fold,
        [Call(Operand(2, 6, 12), (4, 5), (2, 3), (2, 1), 1, (1, 2)), Call(Operand(8, 4), (4, 5), 2, stride=2)],
        [
            Bad(Call(Operand(5, 4), (3, 3), 2), ValueError, "multiple of 4", "[5, 4]"),
            Bad(Call(Operand(4, 6), (3, 3), 2), ValueError, "[2, 2]", "[4, 6]"),
        ],
        **SUMMED,
    ),
]
