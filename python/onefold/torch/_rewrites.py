"""Puts together again the addcmul and addcdiv that Dynamo splits before a back end sees them.

Its steps multiply by the factor last, and round to a half type in between, so they overflow where eager does not.
"""

import operator
import re
from typing import Any

import torch
from torch.fx import GraphModule, Node

ADDS = (torch.add, "add_")
SPELLED_OUT = re.compile(r"\btorch\.mul\(")


def _add_scaled(x: Any, first: Any, second: Any, factor: Any, divides: bool, dtype: Any) -> Any:
    if isinstance(factor, int | float | complex):
        return (torch.addcdiv if divides else torch.addcmul)(x, first, second, value=factor)
    working = torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype
    scaled, second = first.to(working) * factor, second.to(working)
    return (x.to(working) + (scaled / second if divides else scaled * second)).to(dtype)


def _place(node: Node) -> str:
    return node.meta.get("stack_trace") or ""


def _is_step(step: Any, targets: tuple[Any, ...], last: Node) -> bool:
    """The steps of one call share its place in the source, and that spells out none of them."""
    if not isinstance(step, Node) or step.target not in targets or step.kwargs or len(step.users) > 1:
        return False
    return _place(step) == _place(last) and not SPELLED_OUT.search(_place(last).rpartition('File "')[2])


def _parts(node: Node) -> tuple[Node, Node, Any] | None:
    """If the node ends such a call: what is added to, the product or quotient, and the factor."""
    if str(node.target) == "prims.fma.default":
        pair, factor, x = node.args
        return (x, pair, factor) if _is_step(pair, (torch.mul, torch.div), node) else None
    if node.target not in ADDS or node.kwargs or len(node.args) != 2:
        return None
    is_product = node.op == "call_method" and "addcmul_" in _place(node)  # as PyTorch 2.11 writes it
    inner, outer = (operator.mul, operator.mul) if is_product else (torch.div, torch.mul)
    if not _is_step(node.args[1], (outer,), node):
        return None
    pair, factor = node.args[1].args
    return (node.args[0], pair, factor) if _is_step(pair, (inner,), node) else None


def _is_tensor(operand: Any) -> bool:
    return isinstance(operand, Node) and isinstance(operand.meta.get("example_value"), torch.Tensor)


def rejoin_scaled_updates(module: GraphModule) -> None:
    graph, has_changed = module.graph, False
    for node in list(graph.nodes):
        if (parts := _parts(node)) is None:
            continue
        x, pair, factor = parts
        if not all(map(_is_tensor, (node, x, *pair.args))):
            continue
        arguments = (x, *pair.args, factor, pair.target is torch.div, node.meta["example_value"].dtype)
        if node.op == "call_method":
            with graph.inserting_before(node):
                node.target, node.args = "copy_", (x, graph.call_function(_add_scaled, arguments))
        else:
            node.target, node.args = _add_scaled, arguments
        has_changed = True
    if has_changed:
        module.recompile()
