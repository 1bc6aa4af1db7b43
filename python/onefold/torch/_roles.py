"""Decides how each node of an ATen graph is run."""

import math
import operator
from enum import Enum, auto

import torch
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .._core import support
from ._aten import LOWERINGS, reads_data
from ._exchange import DEVICE_TYPES, DTYPES
from ._values import NUMBERS, is_dense, is_row_major, parts_of, tensors_of, value_of

WRITE = torch.ops.aten.copy_.default
ON_STORAGE = {"aten.as_strided.default": 1, "aten.as_strided_scatter.default": 2}
"""With the position of the sizes, which the strides and the offset follow."""
# They read a number or a layout, test one, or change the size of a storage.
BOOKKEEPING = {
    *("aten._local_scalar_dense", "aten._assert_async", "aten._assert_scalar", "aten._assert_tensor_metadata"),
    *("aten.sym_constrain_range", "aten.sym_constrain_range_for_size", "aten.sym_is_contiguous"),
    *("aten.sym_storage_offset", "aten.sym_stride", "aten.is_same_size", "aten.resize"),
    "aten._linalg_check_errors",
}
WRAPPERS = {
    "with_effects": (1, "it has side effects"),
    "auto_functionalized": (0, "it writes to its arguments"),
    "auto_functionalized_v2": (0, "it writes to its arguments"),
}
"""They call an operator. With the position of that operator, and the reason why it falls back."""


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
    """Of the operator that it calls, through any wrapper."""
    if wrapper := WRAPPERS.get(str(node.target)):
        return str(node.args[wrapper[0]])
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


def _only_reshapes(node: Node) -> bool:
    """Whether an operator on storage covers the whole of a new row-major tensor, in order. Adaptive pooling of a
    channels-last image has such operators, as does its gradient.
    """
    base = value_of(node.args[0])
    sizes, strides, *offset = map_arg(node.args[ON_STORAGE[name_of(node)] :], value_of)
    is_new = node.args[0].op == "call_function" and role_of(node.args[0]) is Role.COMPUTE
    is_whole = statically_known_true(math.prod(sizes) == base.numel()) and all(
        start is None or statically_known_true(start == 0) for start in (*offset, base.storage_offset())
    )
    in_order = is_row_major(sizes, strides) and is_row_major(base.shape, base.stride())
    return is_new and is_whole and in_order and not node.kwargs


def role_of(node: Node) -> Role | str:
    """For a call other than getitem: its role, or why it must fall back."""
    name = name_of(node)
    if not isinstance(node.target, torch._ops.OperatorBase):
        on_numbers = all(isinstance(value_of(each), NUMBERS) for each in (node, *node.all_input_nodes))
        return Role.NUMBER if on_numbers else "it is not an operator"
    if name.rpartition(".")[0] in BOOKKEEPING or _is_transfer(node) or node.kwargs.get("pin_memory"):
        return Role.HOST
    if wrapper := WRAPPERS.get(str(node.target)):
        return wrapper[1]
    if name in ("aten.empty_strided.default", "aten.new_empty_strided.default") and not is_dense(value_of(node)):
        return Role.HOST

    lowering = None if name in ON_STORAGE and not _only_reshapes(node) else LOWERINGS.get(name)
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
