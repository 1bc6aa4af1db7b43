"""torchvision's operators for object detection."""

import onefold as of

from .table import gradients_of, lowers, wide

lowers("torchvision::nms", reads_data=True)(of.nms)


@lowers("torchvision::roi_align")
def _roi_align(
    x: of.Tensor, boxes: of.Tensor, scale: float, rows: int, columns: int, ratio: int, aligned: bool
) -> of.Tensor:
    return of.roi_align(x, boxes, (rows, columns), scale, ratio, aligned)


@lowers("torchvision::_roi_align_backward")
def _roi_align_backward(
    gradient: of.Tensor,
    boxes: of.Tensor,
    scale: float,
    rows: int,
    columns: int,
    batch: int,
    channels: int,
    height: int,
    width: int,
    ratio: int,
    aligned: bool,
) -> of.Tensor:
    gradient = wide(gradient)
    zeros = of.zeros((batch, channels, height, width), gradient.dtype)
    return gradients_of(lambda x: _roi_align(x, boxes, scale, rows, columns, ratio, aligned), gradient, zeros)[0]
