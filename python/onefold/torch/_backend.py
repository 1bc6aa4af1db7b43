"""What torch.compile calls. AOTAutograd turns its graph into functional ATen graphs, one for each direction."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.utils import flatten_graph_inputs
from torch._functorch.aot_autograd import make_boxed_func
from torch._guards import TracingContext
from torch.fx import GraphModule

import onefold as of

from ._aten import decompositions, without_formulas
from ._overlap import guarded
from ._partition import partition
from ._rewrites import rejoin_scaled_updates
from ._saving import forward_and_backward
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


def _compile(graph: Any, example_inputs: Sequence[Any], options: Options) -> Callable[..., Any]:
    writes: list[bool] = []

    def compile_aten(module: GraphModule, _inputs: Sequence[Any]) -> Any:
        write_early(module.graph)
        return make_boxed_func(partition(module.graph, options, attributes=module))

    def compile_forward(module: GraphModule, inputs: Sequence[Any]) -> Any:
        if context := TracingContext.try_get():
            writes.extend(info.mutates_data for info in context.fw_metadata.input_info)
        return compile_aten(module, inputs)

    with without_formulas():
        compiled = aot_autograd(
            fw_compiler=compile_forward,
            bw_compiler=compile_aten,
            decompositions=decompositions(),
            partition_fn=partial(forward_and_backward, device=options.device),
            keep_inference_input_mutations=True,
        )(graph, example_inputs)
    return guarded(compiled, graph, example_inputs, writes, options.strict)


def backend(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """The back end that torch.compile knows as "onefold".

    With options={"strict": True}, what would run in PyTorch, or what a device would leave to the host, raises
    RuntimeError. With options={"device": name}, the graph runs on that Onefold device.
    The mode and the name have no effect.
    """
    compile_flat = partial(_compile, options=_parsed(options or {}))
    rejoin_scaled_updates(graph)
    if not any(isinstance(example, list | tuple | dict) for example in example_inputs):
        return compile_flat(graph, example_inputs)
    nested: Callable[..., Any] = flatten_graph_inputs(graph, example_inputs, compile_flat)  # for compiled autograd
    return nested
