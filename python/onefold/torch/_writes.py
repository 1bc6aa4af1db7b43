"""Moves each write to an input from the end of the graph to where its value is made.

The two then share a segment however the graph is cut, which lets Onefold update a cache where it lies.
"""

from collections.abc import Iterator

from torch.fx import Graph, Node
from torch.multiprocessing.reductions import StorageWeakRef

from ._aten import LOWERINGS
from ._roles import WRITE, Role, is_item, name_of, role_of
from ._values import example_layout, value_of


def _may_alias(node: Node) -> bool:
    if node.op != "call_function":
        return False
    lowering = LOWERINGS.get(name_of(node))
    return is_item(node) or lowering is None or lowering.is_view


def readers_of(node: Node) -> Iterator[Node]:
    """Of its memory, directly or through views."""
    seen, pending = {node}, [node]
    while pending:
        for user in pending.pop().users.keys() - seen:
            seen.add(user)
            yield user
            if _may_alias(user):
                pending.append(user)


def write_early(graph: Graph) -> None:
    writes = [node for node in graph.find_nodes(op="call_function", target=WRITE) if role_of(node) is Role.WRITE]
    if not writes:
        return
    position = {node: i for i, node in enumerate(graph.nodes)}
    sharers: dict[StorageWeakRef, list[Node]] = {}
    for node in graph.find_nodes(op="placeholder"):
        if hasattr(value_of(node), "untyped_storage") and not value_of(node).is_sparse:
            sharers.setdefault(StorageWeakRef(value_of(node).untyped_storage()), []).append(node)
    for write in writes:
        target, source = write.args[:2]
        if source.op != "call_function" or _may_alias(source):
            continue
        old, new = value_of(target), value_of(source)
        is_alike = old.dtype == new.dtype and example_layout(old)[:2] == example_layout(new)[:2]
        inputs = sharers[StorageWeakRef(old.untyped_storage())]
        readers = {reader for each in inputs for reader in readers_of(each)} - {write, *readers_of(write)}
        is_read_later = any(position[reader] > position[source] for reader in readers)
        escapes = any(user.op == "output" or user.target is WRITE for user in set(readers_of(source)) - {write})
        if is_alike and not is_read_later and not escapes:
            source.append(write)
            for user in source.users.keys() - {write}:
                user.replace_input_with(source, write)
