"""Bags of embeddings, and the layers for sequences and for object detection."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ...cases import Array
from ..case import Case, case
from ..operands import Operand, Size, indices


def _offsets(starts: Array) -> Array:
    return np.sort(starts - starts.min())


def _bags(size: Size) -> Iterator[Case]:
    count, width, length = math.prod(size.matrix) // 64, 64, 20
    table, ids = Operand((count, width)), indices((count,), count)
    offsets = Operand((max(count // length, 1),), 0, count, "int64", then=_offsets)
    yield case("embedding_bag", indices((max(count // length, 1), length), count), table, variant="equal bags")
    for mode in ("sum", "max"):
        yield case("embedding_bag", ids, table, offsets, keywords={"mode": mode}, variant=f"{mode}, with offsets")


def _torch_lstm(x: Any, *weights: Any) -> Any:
    zeros = x.new_zeros(1, x.shape[1], weights[1].shape[1])
    output, hidden, cell = torch.lstm(x, (zeros, zeros), weights, True, 1, 0.0, False, False, False)
    return output, hidden[0], cell[0]


def _torch_gru(x: Any, *weights: Any) -> Any:
    zeros = x.new_zeros(1, x.shape[1], weights[1].shape[1])
    output, hidden = torch.gru(x, zeros, weights, True, 1, 0.0, False, False, False)
    return output, hidden[0]


def _sequences(size: Size) -> Iterator[Case]:
    steps, width = size.side, 2 * size.side
    for name, gates, peer in (("lstm", 4, _torch_lstm), ("gru", 3, _torch_gru)):
        matrix, bias = Operand((gates * width, width), -(width**-0.5), width**-0.5), Operand((gates * width,), -1, 1)
        for batch in (1, 16):
            x = Operand((steps, batch, width), -1, 1)
            yield case(name, x, matrix, matrix, bias, bias, variant=f"batch of {batch}", torch=peer, tolerance=1e-3)
    batch, classes, frames, labels = 16, 32, 3 * size.side, size.side // 2
    lengths = [Operand((batch,), longest * 3 // 4, longest, "int64") for longest in (frames, labels)]
    targets = Operand((batch, labels), 1, classes - 1, "int64")
    yield case("ctc_loss", Operand((frames, batch, classes), -6, 0), targets, *lengths, torch=functional.ctc_loss)


def _torchvision(name: str) -> Any:
    def call(*arguments: Any) -> Any:
        import torchvision  # takes a second

        return getattr(torchvision.ops, name)(*arguments)

    return call


def _boxes(count: int, reach: float, images: int = 0) -> Operand:
    """Their sides are up to half of the reach. With images, each starts with the number of one."""

    def arranged(x: Array) -> Array:
        corners = np.concatenate([x[:, :2], x[:, :2] + x[:, 2:]], 1) * x.dtype.type(reach / 2)
        return np.concatenate([(np.arange(count)[:, None] % images).astype(x.dtype), corners], 1) if images else corners

    return Operand((count, 4), 0, 1, then=arranged)


def _detection(size: Size) -> Iterator[Case]:
    floats = ("float32", "float64")
    count = 15 * size.side
    yield case("nms", _boxes(count, 500), Operand((count,)), 0.5, torch=_torchvision("nms"), dtypes=floats)
    x, boxes = Operand(size.image), _boxes(size.side, size.image[2], size.image[0])
    for variant, ratio in (("2 by 2 samples", 2), ("adaptive", -1)):
        yield case(
            "roi_align",
            x,
            boxes,
            7,
            1.0,
            ratio,
            variant=variant,
            torch=_torchvision("roi_align"),
            dtypes=floats,
            tolerance=1e-3,
        )


def cases(size: Size) -> Iterator[Case]:
    for family in (_bags, _sequences, _detection):
        yield from family(size)
