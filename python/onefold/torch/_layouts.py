"""Passes the saved images of a convolutional network from the forward graph to the backward one channels-last.

The compiler wants them so, but cannot change the layout of a graph's inputs and outputs. Their recorded values stay
row-major, and `partition` restores that layout for any operator that PyTorch runs.
"""

import torch
from torch.fx import Graph, Node

import onefold as of

from ._roles import Role, is_item, role_of
from ._values import CHANNELS_LAST, is_row_major, static_shape, tensors_of, value_of
from ._writes import readers_of

aten = torch.ops.aten
ALIASES = (aten.alias.default, aten.detach.default)
LEAST_CHANNELS = 8
"""Fewer do not fill a vector."""


def _is_computed(node: Node) -> bool:
    return node.op == "call_function" and role_of(node.args[0] if is_item(node) else node) is Role.COMPUTE


def _images_in(graph: Graph) -> set[Node]:
    """What convolutions take and give, and what is made of that with no view in between."""
    images: set[Node] = set()
    for node in graph.nodes:
        if node.target is aten.convolution.default:
            images.update((node.args[0], node))
        elif not images.isdisjoint(node.all_input_nodes) and (node.target in ALIASES or _is_computed(node)):
            images.add(node)
    return images


def _gains(node: Node) -> bool:
    value = value_of(node)
    if not isinstance(value, torch.Tensor) or not value.is_cpu or value.ndim not in (4, 5):
        return False
    has_channels = (static_shape(value)[1] or 0) >= LEAST_CHANNELS
    return has_channels and is_row_major(value.shape, value.stride()) and _is_computed(node)


def _is_read_by_onefold_alone(node: Node) -> bool:
    readers = (reader for reader in readers_of(node) if tensors_of(reader) and not is_item(reader))
    return all(reader.op == "call_function" and role_of(reader) in (Role.COMPUTE, Role.VIEW) for reader in readers)


def _origin(node: Node) -> Node:
    return _origin(node.args[0]) if node.target in ALIASES else node


def _is_seen_through(node: Node, results: set[Node]) -> bool:
    """Whether one of the results is the node, or a view of it."""
    views = (user for user in node.users if is_item(user) or getattr(user.target, "is_view", False))
    return node in results or any(_is_seen_through(view, results) for view in views)


def save_channels_last(forward: Graph, backward: Graph, result_count: int) -> None:
    """The forward graph's outputs are the results that the user sees, and then the saved values."""
    if of.cpu_path() == "portable":  # only the other paths choose layouts
        return
    (output,) = forward.find_nodes(op="output")
    results, saved = list(output.args[0][:result_count]), list(output.args[0][result_count:])
    inputs = {node.name: node for node in backward.find_nodes(op="placeholder")}
    images = _images_in(forward)
    origins = {node: _origin(node) for node in saved if node in images and node.name in inputs}
    refused = {origin for node, origin in origins.items() if not _is_read_by_onefold_alone(inputs[node.name])}
    seen = {*results, *(node for node in saved if node not in origins)}
    for node, origin in origins.items():
        if origin not in refused and _gains(origin) and not _is_seen_through(origin, seen):
            saved[saved.index(node)] = origin
            for each in (origin, inputs[node.name]):
                each.meta = each.meta | {CHANNELS_LAST: True}
    output.args = ((*results, *saved),)
