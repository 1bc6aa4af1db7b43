"""What torch.compile calls. AOTAutograd turns its graph into functional ATen graphs, one for each direction."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule

import onefold as of

from ._aten import decompositions
from ._partition import partition
from ._segment import Options
from ._writes import write_early


def _parsed(options: Mapping[str, Any]) -> Options:
    if unknown := [name for name in options if name not in Options._fields]:
        raise ValueError(f"onefold: the options are {' and '.join(map(repr, Options._fields))}, got {unknown[0]!r}")
    parsed = Options(**options)
    if not isinstance(parsed.strict, bool):
        raise TypeError(f"onefold: the option 'strict' must be True or False, got {parsed.strict!r}")
    if parsed.device is not None:
        of.synchronize(parsed.device)  # says what is missing, if the device cannot be used
    return parsed


def backend(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """The back end that torch.compile knows as "onefold".

    With options={"strict": True}, an operator that would run in PyTorch raises RuntimeError. With
    options={"device": name}, the graph runs on that Onefold device. The mode and the name have no effect.
    """
    parsed = _parsed(options or {})

    def compile_aten(module: GraphModule, _inputs: Sequence[Any]) -> Any:
        write_early(module.graph)
        return make_boxed_func(partition(module.graph, parsed, attributes=module))

    compiled: Callable[..., Any] = aot_autograd(
        fw_compiler=compile_aten,
        decompositions=decompositions(),
        partition_fn=min_cut_rematerialization_partition,
        keep_inference_input_mutations=True,
    )(graph, example_inputs)
    return compiled
