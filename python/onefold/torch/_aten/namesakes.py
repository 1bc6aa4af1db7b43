"""A pointwise ATen operator that has no row is lowered to the Onefold operator with its name and its parameters.

tests/python/test_torch_namesakes.py holds each of them to eager. One that means something else needs a row of its own,
or a place in EXCLUDED.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch._C import DispatchKey

import onefold as of

from ..._registry import Operator, operators
from .table import COMPLEX, LOWERINGS, WORKING, Function, all_as, lowers

EXCLUDED: frozenset[str] = frozenset()
"""Overloads, such as "aten.sign.default", that are left to PyTorch's decomposition or kernel."""

# The types of ATen's schemas, as the registry names them. A Scalar is a "number".
TYPES = {"Tensor": "tensor", "number": "tensor", "bool": "boolean", "int": "integer", "float": "real", "str": "string"}


def _reaches_a_back_end(overload: Any) -> bool:
    """The others are for TorchScript alone, or tracing always replaces them."""
    has_kernel = torch._C._dispatch_has_kernel(overload.name())
    return has_kernel and not overload.has_kernel_for_dispatch_key(DispatchKey.CompositeImplicitAutograd)


def _parameters_match(schema: Any, ours: Operator) -> bool:
    """By position and type, since their names differ. Ours may have more, if those have defaults."""
    theirs = schema.arguments
    if len(theirs) > len(ours.parameters) or not all(extra.has_default for extra in ours.parameters[len(theirs) :]):
        return False
    for argument, parameter in zip(theirs, ours.parameters, strict=False):
        is_optional = isinstance(argument.type, torch.OptionalType)
        kind = argument.type.getElementType() if is_optional else argument.type
        if TYPES.get(str(kind)) != parameter.type or (is_optional and not parameter.is_optional):
            return False
    return ours.result == "tensor" and [str(result.type) for result in schema.returns] == ["Tensor"]


def _namesakes_of(ours: Operator) -> Iterator[Any]:
    packet = getattr(torch.ops.aten, ours.name.replace(".", "_"), None)
    for name in packet.overloads() if isinstance(packet, torch._ops.OpOverloadPacket) else ():
        overload = getattr(packet, name)
        is_pure_pointwise = torch.Tag.pointwise in overload.tags and not overload._schema.is_mutable
        if is_pure_pointwise and _reaches_a_back_end(overload) and _parameters_match(overload._schema, ours):
            yield overload


def _promoted(operands: tuple[Any, ...], dtype: of.DType) -> list[Any]:
    """In the dtype that PyTorch computes in, which is the result's. A predicate or an angle takes them as they are."""
    is_complex = any(isinstance(x, of.Tensor) and x.dtype in COMPLEX for x in operands)
    if dtype == of.bool or (is_complex and dtype not in COMPLEX):
        return list(operands)
    return all_as(operands, WORKING.get(dtype, dtype))


def _lowering(schema: Any, ours: Operator) -> Function:
    function = ours.function
    defaults = [(argument.name, argument.default_value) for argument in schema.arguments]
    positional = sum(not parameter.is_keyword_only for parameter in ours.parameters)
    keywords = [parameter.name for parameter in ours.parameters[positional:]]

    def lowering(*args: Any, dtype: of.DType, **named: Any) -> Any:
        rest = (named.get(name, default) for name, default in defaults[len(args) :])  # ATen's defaults, not ours
        operands = _promoted((*args, *rest), dtype)
        return function(*operands[:positional], **dict(zip(keywords, operands[positional:], strict=False)))

    return lowering


def add_namesakes() -> list[Any]:
    """Adds their rows to the table, and returns their overloads."""
    added = []
    for ours in operators().values():
        for overload in _namesakes_of(ours):
            if str(overload) not in LOWERINGS and str(overload) not in EXCLUDED:
                lowers(str(overload).removeprefix("aten."))(_lowering(overload._schema, ours))
                added.append(overload)
    return added
