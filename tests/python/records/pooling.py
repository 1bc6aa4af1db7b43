import functools

import numpy as np
from checking import FLOATS, NUMBERS

import onefold as of

from .record import Bad, Call, Operand, Record, indices
from .windows import per_axis, taps_inside, window_counts

# A reference takes the result's spatial shape, and for each window the row-major positions in it and its divisor.


@functools.cache
def sliding(sizes, kernel, stride=None, padding=0, dilation=1, ceil_mode=False, count_include_pad=True, divisor=None):
    given = (sizes, kernel, stride or kernel, padding, dilation)
    sizes, kernel, stride, padding, dilation = (per_axis(value, len(sizes)) for value in given)
    counts = window_counts(sizes, kernel, stride, padding, padding, dilation, ceil_mode)
    windows = []
    for window in np.ndindex(*counts):
        inside = [
            np.ravel_multi_index(at, sizes) for _, at in taps_inside(window, sizes, kernel, stride, padding, dilation)
        ]
        with_padding = list(taps_inside(window, sizes + 2 * padding, kernel, stride, 0, dilation))
        windows.append((inside, divisor or len(with_padding if count_include_pad else inside)))
    return counts, windows


@functools.cache
def adaptive(sizes, output_size):
    counts = [count or size for count, size in zip(per_axis(output_size, len(sizes)), sizes, strict=True)]
    plane, windows = np.arange(np.prod(sizes)).reshape(sizes), []
    for window in np.ndindex(*counts):
        bounds = zip(window, sizes, counts, strict=True)
        inside = plane[tuple(slice(i * size // n, -(-(i + 1) * size // n)) for i, size, n in bounds)].ravel()
        windows.append((inside, len(inside)))
    return counts, windows


def averaged(sizes, kernel, stride=None, padding=0, ceil_mode=False, count_include_pad=True, divisor_override=None):
    return sliding(sizes, kernel, stride, padding, 1, ceil_mode, count_include_pad, divisor_override)


def maximum(values, positions, divisor):
    return values.max(-1)


def maximum_and_position(values, positions, divisor):
    return np.stack([values.max(-1), np.array(positions)[values.argmax(-1)]])


def mean(values, positions, divisor):
    return values.sum(-1) / divisor


def pooling(windows_of, pool, rank):
    def reference(x, *args, **kwargs):
        counts, windows = windows_of(x.shape[-rank:], *args, **kwargs)
        planes = x.reshape(*x.shape[:-rank], np.prod(x.shape[-rank:]))
        pooled = np.stack([pool(planes[..., positions], positions, divisor) for positions, divisor in windows], -1)
        return pooled.reshape(*pooled.shape[:-1], *counts)

    return reference


def joined(results):
    values, positions = results
    assert positions.dtype == of.int64
    return of.stack([values, of.astype(positions, values.dtype)])


def maxima(stem, windows_of, rank, calls, bad=()):
    """The records of the operator and of its twin with indices."""
    name = f"{stem}{rank}d"

    def peer(torch, *args, **kwargs):
        values, positions = getattr(torch.nn.functional, name)(*args, **kwargs, return_indices=True)
        return torch.stack([values, positions.to(values.dtype)])

    with_indices = pooling(windows_of, maximum_and_position, rank)
    return [
        Record(name, pooling(windows_of, maximum, rank), calls, list(bad), dtypes=NUMBERS),
        Record(
            f"{name}_with_indices",
            with_indices,
            calls[:2],
            dtypes=NUMBERS,
            order=1,
            peer=peer,
            has_out=False,
            joined=joined,
        ),
    ]


def means(stem, windows_of, rank, calls, bad=()):
    reference = pooling(windows_of, mean, rank)
    return Record(f"{stem}{rank}d", reference, calls, list(bad), dtypes=FLOATS, ulps=4, cancels=True)


def max_pool_gradient(gradient, positions, input_size, *window, **options):
    """It takes PyTorch's tensors too."""
    planes = gradient.shape[: -len(input_size)]
    lines = (*planes, int(np.prod(gradient.shape[len(planes) :])), 1)
    is_chosen = np.asarray(positions).reshape(lines) == np.arange(np.prod(input_size))
    is_chosen = gradient.new_tensor(is_chosen) if hasattr(gradient, "new_tensor") else is_chosen
    return (gradient.reshape(lines) * is_chosen).sum(-2).reshape(*planes, *input_size)


RECORDS = [
    # Every window holds the positions that are drawn. test_spatial.py takes them from max pooling.
    Record(
        "max_pool_gradient",
        max_pool_gradient,
        [
            Call(Operand(2, 3, 2), indices(2, 3, 2, low=2, high=4), (7,), 5, 2),
            Call(Operand(2, 2, 2), indices(2, 2, 2, high=3), (2, 2), 3, 1, 1),
            Call(Operand(3, 2), indices(3, 2, low=10, high=29), (40,), 30, 10),
            Call(Operand(2, 1, 1), indices(2, 1, 1, high=5), (2, 3), (2, 3)),
            Call(Operand(0, 2), indices(0, 2, high=0), (4,), 2),
        ],
        [
            Bad(Call(Operand(1, 3), indices(1, 3, high=0), (4,), 2), ValueError, "[1, 2]", "[1, 3]"),
            Bad(Call(Operand(1, 2), indices(1, 2, high=0), (4, 4), 2), ValueError, "input_size", "[4, 4]"),
            Bad(Call(Operand(1, 2), Operand(1, 2), (4,), 2), TypeError, "int64"),
        ],
        dtypes=FLOATS,
        ulps=4,
        cancels=True,
        peer=lambda torch, *args: max_pool_gradient(*args),
    ),
    *maxima(
        "max_pool",
        sliding,
        1,
        [
            Call(Operand(2, 2, 11), 3, 2, 1, 2),
            Call(Operand(1, 37), 30, 8, 3, ceil_mode=True),  # too many taps to write out
            Call(Operand(0, 2, 4), 2),
        ],
        [
            Bad(Call(Operand(1, 5), 2, padding=2), ValueError, "half", "[2]"),
            Bad(Call(Operand(1, 2), 2, 1, 1, 3), ValueError, "each window", "[1, 2]"),
            Bad(Call(Operand(1, 0), 2, padding=1), ValueError, "empty", "[1, 0]"),
        ],
    ),
    *maxima(
        "max_pool",
        sliding,
        2,
        [Call(Operand(1, 2, 5, 6), (2, 3), 2, 1, ceil_mode=True)],  # the last window would start in the padding
        [
            Bad(Call(Operand(4, 4), 2), ValueError, "4 axes", "[4, 4]"),
            Bad(Call(Operand(1, 4, 4), 5), ValueError, "fit", "[5, 5]", "[4, 4]"),
            Bad(Call(Operand(1, 4, 4), (2, 2, 2)), ValueError, "kernel_size", "[2, 2, 2]"),
        ],
    ),
    *maxima("max_pool", sliding, 3, [Call(Operand(2, 2, 3, 5), (2, 1, 2))]),
    means(
        "avg_pool",
        averaged,
        1,
        [Call(Operand(2, 2, 10), 3, 2, 1, True), Call(Operand(1, 37), 30, 4, 2), Call(Operand(0, 2, 4), 2)],
    ),
    means(
        "avg_pool",
        averaged,
        2,
        [Call(Operand(1, 2, 5, 6), (2, 3), 2, 1, True, False)],
        [Bad(Call(Operand(1, 4, 4), 2, divisor_override=0), ValueError, "divisor_override", "0")],
    ),
    means("avg_pool", averaged, 3, [Call(Operand(2, 2, 3, 5), (2, 1, 2), divisor_override=3)]),
    means("adaptive_avg_pool", adaptive, 1, [Call(Operand(2, 2, 11), 4), Call(Operand(2, 3), 7)]),
    means(
        "adaptive_avg_pool",
        adaptive,
        2,
        [Call(Operand(2, 3, 4, 5), 1), Call(Operand(2, 5, 7), (3, 2))],
        [Bad(Call(Operand(1, 4, 4), (2, -2)), ValueError, "output_size", "-2")],
    ),
    means("adaptive_avg_pool", adaptive, 3, [Call(Operand(1, 3, 2, 4), (2, None, 2))]),
    *maxima("adaptive_max_pool", adaptive, 1, [Call(Operand(2, 2, 8), 2)]),
    *maxima("adaptive_max_pool", adaptive, 2, [Call(Operand(2, 5, 7), (3, 2))]),
    *maxima("adaptive_max_pool", adaptive, 3, [Call(Operand(1, 1, 3, 2, 4), (2, None, 1))]),
]
