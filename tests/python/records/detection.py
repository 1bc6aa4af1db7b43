import numpy as np
from checking import FLOATS

import onefold as of

from .record import Bad, Call, Operand, Record, Values, always


def pooling_matrix(start, end, bins, size, ratio, aligned):
    """The share of each pixel in each bin, along one axis."""
    step = (end - start if aligned else max(end - start, 1)) / bins
    count = ratio if ratio > 0 else max(int(np.ceil(step)), 0)
    places = start - 0.5 * aligned + step * (np.arange(bins)[:, None] + (np.arange(count) + 0.5) / count)[..., None]
    shares = np.maximum(1 - np.abs(places.clip(0, size - 1) - np.arange(size)), 0) * (places >= -1) * (places <= size)
    return shares.sum(1) / max(count, 1)


def roi_align(x, boxes, output_size, spatial_scale=1.0, sampling_ratio=-1, aligned=False):
    rows, columns = np.broadcast_to(output_size, 2)
    result = np.empty((len(boxes), x.shape[1], rows, columns))
    for k, (left, top, right, bottom) in enumerate(boxes[:, 1:] * spatial_scale):
        down = pooling_matrix(top, bottom, rows, x.shape[2], sampling_ratio, aligned)
        across = pooling_matrix(left, right, columns, x.shape[3], sampling_ratio, aligned)
        result[k] = down @ x[int(boxes[k, 0])] @ across.T
    return result


def peer_roi_align(torch, *args, **kwargs):
    import torchvision

    return torchvision.ops.roi_align(*args, **kwargs)


def nms(boxes, scores, iou_threshold, size=None):
    low, high = boxes[:, :2], boxes[:, 2:]
    shared = (np.minimum(high, high[:, None]) - np.maximum(low, low[:, None])).clip(0).prod(-1)
    areas = (high - low).prod(-1)
    overlaps, kept = shared / (areas + areas[:, None] - shared) > iou_threshold, []
    for i in np.argsort(-scores, stable=True):
        kept += [] if overlaps[i, kept].any() else [i]
    return np.array(kept if size is None else [*kept, *[-1] * size][:size], np.int64)


def regions(count, low=0, high=1.9):
    """The first column names image 0 or 1."""
    return Operand(count, 5, values=Values(low, high), dtype="float32")


# test_layers.py has the calls without a size or a sampling ratio, which cannot be traced.
RECORDS = [
    Record(
        "nms",
        nms,
        [
            Call(Operand(67, 4), Operand(67), 0.03, size=70),
            Call(Operand(67, 4), Operand(67), 0.0, size=30),
            Call(Operand(0, 4), Operand(0), 0.5, size=2),
        ],
        [
            Bad(Call(Operand(3, 5), Operand(3), 0.5, size=2), ValueError, "[N, 4]", "[3, 5]"),
            Bad(Call(Operand(3, 4), Operand(2), 0.5, size=2), ValueError, "[3, 4]", "[2]"),
            Bad(Call(Operand(3, 4), Operand(3), np.nan, size=2), ValueError, "iou_threshold", "nan"),
            Bad(Call(Operand(3, 4), Operand(3), 0.5, size=-1), ValueError, "size", "-1"),
        ],
        dtypes=FLOATS,
        result=always("int64"),
        order=0,
    ),
    Record(
        "roi_align",
        roi_align,
        [
            Call(Operand(2, 3, 4, 5), regions(7), (2, 3), 4.0, 2),
            Call(Operand(2, 2, 5, 1), regions(3), 2, 2.0, 1, True),
            Call(Operand(2, 1, 6, 5), regions(2), (1, 2), 4.0, 5, True),
            Call(Operand(2, 3, 4, 5), regions(0), 2, sampling_ratio=2),
        ],
        [
            Bad(Call(Operand(2, 3, 4, 5), regions(3, 2, 2), 2, 1.0, 2), IndexError, "2"),
            Bad(Call(Operand(3, 4, 5), regions(3), 2, 1.0, 2), ValueError, "[3, 4, 5]"),
            Bad(Call(Operand(2, 3, 0, 5), regions(3), 2, 1.0, 2), ValueError, "pixel", "[2, 3, 0, 5]"),
            Bad(Call(Operand(2, 3, 4, 5), Operand(3, 4), 2, 1.0, 2), ValueError, "[K, 5]", "[3, 4]"),
            Bad(Call(Operand(2, 3, 4, 5), Operand(3, 5, dtype="int64"), 2, 1.0, 2), of.DTypeError, "boxes", "int64"),
            Bad(Call(Operand(2, 3, 4, 5), regions(3), 0, 1.0, 2), ValueError, "output_size", "[0]"),
            Bad(Call(Operand(2, 3, 4, 5), regions(3), 2, 1.0, 2**40), ValueError, "sampling_ratio"),
        ],
        dtypes=FLOATS,
        ulps=24,
        cancels=True,
        order=1,  # torchvision's has no second derivative
        peer=peer_roi_align,
    ),
]
