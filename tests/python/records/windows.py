"""What the references of the operators with spatial axes share. They visit each window and each tap in turn."""

import numpy as np


def per_axis(value, rank):
    return np.broadcast_to(value, rank)


def window_counts(sizes, kernel, stride, before, after, dilation, ceil_mode=False):
    room = (sizes + before + after - dilation * (kernel - 1) - 1) / stride
    counts = (np.ceil if ceil_mode else np.floor)(room).astype(int) + 1
    return tuple(counts - (ceil_mode & ((counts - 1) * stride >= sizes + before)))


def taps_inside(window, sizes, kernel, stride, before, dilation):
    """Each tap of the window that is not in the padding, with its position."""
    for tap in np.ndindex(*kernel):
        position = np.array(window) * stride + np.array(tap) * dilation - before
        if ((position >= 0) & (position < sizes)).all():
            yield tap, tuple(position)
