"""The calls of the sweep. An operator that none of these modules names gets a call from its declaration."""

from collections.abc import Iterator

from onefold._registry import Operator, operators

from ..case import EACH_AND_ALL, EACH_AXIS, Case, along, case
from ..operands import Operand, Size
from . import (
    arrays,
    dynamic_slices,
    elementwise,
    fourier,
    layers,
    linalg,
    networks,
    reductions,
    solvers,
    statistics,
    training,
)

UNTIMED = dict.fromkeys(
    ("random.key", "random.split", "random.fold_in"), "NumPy and PyTorch have generators with a state, and no keys"
)
"""The operators that have no row, each with the reason."""


def declared_cases(operator: Operator, size: Size) -> Iterator[Case]:
    """A matrix for each required tensor, along each axis, beside the peers' functions of the same name."""
    required = [parameter for parameter in operator.parameters if not parameter.has_default]
    if any(parameter.type != "tensor" for parameter in required):
        return
    operands = [Operand(size.matrix)] * len(required)
    axis = next((parameter for parameter in operator.parameters if parameter.name == "axis"), None)
    # The keyword `axis` of a binary operator only aligns operands of unlike ranks.
    if axis is None or (axis.is_keyword_only and len(required) == 2):
        yield case(operator.name, *operands)
    else:
        yield from along(
            EACH_AND_ALL if axis.type == "dims" and axis.is_optional else EACH_AXIS, operator.name, *operands
        )


def cases_of(size: Size) -> dict[str, list[Case]]:
    """For each operator of the registry that is not in UNTIMED. The list is empty if its call must be stated."""
    stated: dict[str, list[Case]] = {name: [] for name in operators()}
    for module in (
        arrays,
        dynamic_slices,
        elementwise,
        fourier,
        layers,
        linalg,
        networks,
        reductions,
        solvers,
        statistics,
        training,
    ):
        for each in module.cases(size):
            stated[each.operator].append(each)
    timed = (name for name in stated if name not in UNTIMED)
    return {name: stated[name] or list(declared_cases(operators()[name], size)) for name in timed}
