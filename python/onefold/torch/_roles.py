"""Decides how each node of an ATen graph is run."""

import operator
from enum import Enum, auto

import torch
from torch.fx import Node

from .._core import support
from ._aten import LOWERINGS, reads_data
from ._exchange import DEVICE_TYPES, DTYPES
from ._values import NUMBERS, is_dense, parts_of, tensors_of, value_of

WRITE = torch.ops.aten.copy_.default
# They read a number or a layout, test one, or change the size of a storage.
BOOKKEEPING = {
    *("aten._local_scalar_dense", "aten._assert_async", "aten._assert_scalar", "aten._assert_tensor_metadata"),
    *("aten.sym_constrain_range", "aten.sym_constrain_range_for_size", "aten.sym_is_contiguous"),
    *("aten.sym_storage_offset", "aten.sym_stride", "aten.is_same_size", "aten.resize"),
}


class Role(Enum):
    COMPUTE = auto()
    WRITE = auto()
    """Copies a value into an input."""
    VIEW = auto()
    """Onefold takes it within a segment. PyTorch takes it again for any other user, and so it aliases as in eager."""
    NUMBER = auto()
    """Arithmetic on sizes, which is done while a segment is traced."""
    UNTRACED = auto()
    """Onefold computes it by itself, since its shape depends on data."""
    HOST = auto()
    """PyTorch runs it, but it computes no element: it is a view of storage, a transfer or bookkeeping."""


def name_of(node: Node) -> str:
    return str(node.target if isinstance(node.target, torch._ops.OperatorBase) else node.target.__name__)


def _obstacle_in(value: object) -> str | None:
    if not isinstance(value, torch.Tensor):
        return None if value is None or isinstance(value, NUMBERS) else f"Onefold takes no {type(value).__name__}"
    if value.dtype not in DTYPES:
        return f"Onefold has no {value.dtype}"
    if value.layout != torch.strided:
        return f"Onefold has no {value.layout} tensors"
    return f"Onefold has at most {support.max_rank} axes" if value.ndim > support.max_rank else None


def _is_transfer(node: Node) -> bool:
    copies = name_of(node) in ("aten._to_copy.default", "aten.copy.default", "aten.copy_.default")
    devices = {tensor.device for user in (node, *node.all_input_nodes) for tensor in tensors_of(user)}
    return copies and len(devices) > 1


def role_of(node: Node) -> Role | str:
    """For a call other than getitem: its role, or why it must fall back."""
    name = name_of(node)
    if not isinstance(node.target, torch._ops.OperatorBase):
        on_numbers = all(isinstance(value_of(each), NUMBERS) for each in (node, *node.all_input_nodes))
        return Role.NUMBER if on_numbers else "it is not an operator"
    if name.rpartition(".")[0] in BOOKKEEPING or _is_transfer(node) or node.kwargs.get("pin_memory"):
        return Role.HOST
    if name == "aten.empty_strided.default" and not is_dense(value_of(node)):
        return Role.HOST

    lowering = LOWERINGS.get(name)
    obstacle = None if lowering or node.target is WRITE else "Onefold has no such operator"
    for each in (*node.all_input_nodes, node):
        obstacle = obstacle or next(filter(None, map(_obstacle_in, parts_of(each))), None)
    results = tensors_of(node)
    if results and results[0].device.type not in DEVICE_TYPES:
        obstacle = obstacle or f"Onefold cannot use the memory of the device {results[0].device.type!r}"
    if obstacle:
        return Role.HOST if getattr(node.target, "is_view", False) else obstacle
    if lowering is None:
        return Role.WRITE if node.args[0].op == "placeholder" else "it writes to a tensor that is not an input"
    if lowering.is_view:
        return Role.VIEW
    return Role.UNTRACED if reads_data(name, node) else Role.COMPUTE if results else Role.NUMBER


def is_item(node: Node) -> bool:
    return node.target is operator.getitem
