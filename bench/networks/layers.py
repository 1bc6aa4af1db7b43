"""Convolution, products and attention, in Onefold and in its peers."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

import onefold as of

from .. import with_onefold, with_torch
from ..cases import Array, Call
from ..measure import EAGER_CHANNELS_LAST, OURS, TOLERANCES, Row, check_results
from ..options import Options
from ..results import Result
from ..rows import DTYPES, Workload
from .rows import (
    ATTENTIONS,
    CHANNELS_LAST,
    CONVOLUTIONS,
    GRADIENTS,
    LENGTH_FACTORS,
    PRODUCTS,
    Attention,
    Convolution,
    Product,
    Shape,
)
from .timing import timed

Function = Callable[..., Any]
OURS_CHANNELS_LAST = OURS + CHANNELS_LAST


class Case(NamedTuple):
    workload: Workload
    calls: dict[str, Call]
    reference: Call | None = None
    """Gives the right results, if the peers' own are random."""


def _normal(*shapes: Shape, dtype: str = "float32") -> list[Array]:
    generator = np.random.default_rng(0)
    return [generator.standard_normal(shape, np.float32).astype(DTYPES[dtype]) for shape in shapes]


def _with_gradients(function: Function) -> Function:
    """The cotangent comes last. The result is returned too, since PyTorch cannot leave it out."""

    def both(*arguments: of.Tensor) -> tuple[of.Tensor, ...]:
        result, pull_back = of.vjp(function, *arguments[:-1])
        return result, *pull_back(arguments[-1])

    return both


def _in_onefold(function: Function, tensors: Sequence[of.Tensor], gradients: bool) -> Call:
    if gradients:
        return Call(functools.partial(of.compile(_with_gradients(function)), *tensors))
    return Call(functools.partial(function, *tensors[:-1]))


def _in_torch(function: Function, tensors: Sequence[Any], gradients: bool) -> Call:
    if not gradients:
        return Call(functools.partial(function, *tensors[:-1]), torch.inference_mode)
    primals = [tensor.detach().requires_grad_() for tensor in tensors[:-1]]

    def both() -> tuple[Any, ...]:
        result = function(*primals)
        return result, *torch.autograd.grad(result, primals, tensors[-1])

    return Call(both)


def _channels_last(tensor: Any) -> Any:
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1) if tensor.ndim > 2 else tensor


def _convolution(name: str, layer: Convolution, gradients: bool) -> Case:
    arrays = _normal(layer.image, layer.weight(), (layer.out_channels,), layer.result())
    first = list(map(torch.tensor, arrays))
    last = list(map(_channels_last, first))

    def operator(library: Any, rank: int = layer.rank()) -> Function:
        settings = {"stride": layer.stride, "padding": layer.padding(), "dilation": layer.dilation}
        flat = {"stride": 1, "padding": 0, "dilation": 1}
        per_axis = {key: (flat[key], value) if rank > layer.rank() else value for key, value in settings.items()}
        convolve = getattr(library, f"conv{'_transpose' * layer.transposed}{rank}d")
        return functools.partial(convolve, groups=layer.groups, **per_axis)

    peer_last = _in_torch(operator(functional), last, gradients)
    if layer.rank() == 1:  # PyTorch has its channels-last kernels only for images
        images = [_channels_last(tensor.unsqueeze(2)) if tensor.ndim > 1 else tensor for tensor in first]
        peer_last = _in_torch(operator(functional, 2), images, gradients)
    calls = {
        OURS: _in_onefold(operator(of), list(map(of.from_dlpack, first)), gradients),
        OURS_CHANNELS_LAST: _in_onefold(operator(of), list(map(of.from_dlpack, last)), gradients),
        "eager": _in_torch(operator(functional), first, gradients),
        EAGER_CHANNELS_LAST: peer_last,
    }
    return Case(Workload(name + GRADIENTS * gradients, layer.size()), calls)


def _product(name: str, product: Product, dtype: str) -> Case:
    arrays = _normal(product.left, product.right, *[product.right[:1]] * product.is_linear, dtype=dtype)
    in_numpy: Function = (lambda x, weight, bias: x @ weight.T + bias) if product.is_linear else np.matmul

    def widened(*operands: Array) -> Any:
        """OpenBLAS has no half types in NumPy."""
        return in_numpy(*(operand.astype(np.float32) for operand in operands)).astype(DTYPES[dtype])

    ours, theirs = (of.linear, functional.linear) if product.is_linear else (of.matmul, torch.matmul)
    calls = {
        OURS: Call(functools.partial(ours, *(of.asarray(array, copy=True) for array in arrays))),
        "eager": Call(functools.partial(theirs, *map(with_torch.from_numpy, arrays)), torch.inference_mode),
        "numpy": Call(functools.partial(widened if arrays[0].itemsize == 2 else in_numpy, *arrays)),
    }
    return Case(Workload(name, product.size(), dtype), calls)


def _attention_inputs(layer: Attention, make: Function) -> tuple[list[Array], Array | None]:
    """The query, key, value and cotangent, and the mask. `make` gives an array for each of its shapes."""
    batch, heads, length, width = layer.query
    keys = (batch, layer.key_heads, length, width)
    mask = None
    if layer.mask == "padding":
        mask = np.arange(length) < np.linspace(length / 2, length, batch).reshape(batch, 1, 1, 1)
    elif layer.mask == "bias":
        (mask,) = make((1, heads, length, length))
    return make(layer.query, keys, keys, layer.query), mask


def _attention_settings(layer: Attention) -> dict[str, Any]:
    return {"dropout_p": layer.dropout, "is_causal": layer.is_causal, "enable_gqa": layer.key_heads != layer.query[1]}


def _our_attention(layer: Attention, mask: Array | None) -> Function:
    extras: dict[str, Any] = {"attn_mask": None if mask is None else of.asarray(mask)}
    if layer.dropout:
        extras["dropout_key"] = of.random.key(0)
    return functools.partial(of.scaled_dot_product_attention, **extras, **_attention_settings(layer))


def _attention_with_our_dropout(layer: Attention) -> Function:
    """In PyTorch, by the definition. The layer must be causal, with no other mask and no grouped heads."""
    *_, length, width = layer.query
    kept = torch.from_dlpack(
        of.dropout(of.ones((*layer.query[:3], length), of.float32), layer.dropout, key=of.random.key(0))
    )
    future = torch.full((length, length), -math.inf).triu(1)
    return lambda query, key, value: ((query @ key.mT / math.sqrt(width) + future).softmax(-1) * kept) @ value


def _attention(name: str, layer: Attention, gradients: bool) -> Case:
    arrays, mask = _attention_inputs(layer, _normal)
    tensors = list(map(torch.tensor, arrays))
    theirs = functools.partial(
        functional.scaled_dot_product_attention,
        attn_mask=None if mask is None else torch.tensor(mask),
        **_attention_settings(layer),
    )
    calls = {
        OURS: _in_onefold(_our_attention(layer, mask), list(map(of.from_dlpack, tensors)), gradients),
        "eager": _in_torch(theirs, tensors, gradients),
    }
    reference = _in_torch(_attention_with_our_dropout(layer), tensors, gradients) if layer.dropout else None
    return Case(Workload(name + GRADIENTS * gradients, layer.size()), calls, reference)


def _count_kernels(layer: Attention, gradients: bool) -> int:
    """Nothing runs, and so the zeros take no memory."""
    arrays, mask = _attention_inputs(layer, lambda *shapes: [np.zeros(shape, np.float32) for shape in shapes])
    function, tensors = _our_attention(layer, mask), list(map(of.asarray, arrays))
    plan = of.explain(_with_gradients(function), *tensors) if gradients else of.explain(function, *tensors[:-1])
    return len(plan.kernels)


def cases(section: str, name: str) -> Iterator[Case]:
    if section == "products":
        yield from (_product(name, PRODUCTS[name], dtype) for dtype in PRODUCTS[name].dtypes)
    elif section == "convolution":
        yield from (_convolution(name, CONVOLUTIONS[name], gradients) for gradients in (False, True))
    else:
        yield from (_attention(name, ATTENTIONS[name], gradients) for gradients in (False, True))


def _results_of(call: Call) -> list[Array]:
    def as_array(part: Any) -> Array:
        array = with_torch.to_numpy(part) if isinstance(part, torch.Tensor) else np.asarray(part)
        return np.squeeze(array)  # PyTorch may have run a 1-D convolution as a 2-D one

    with call.mode():
        result = call.run()
    return list(map(as_array, result if isinstance(result, tuple) else (result,)))


def _checked_calls(case: Case, options: Options, row: Row) -> dict[str, Call]:
    calls = {name: call for name, call in case.calls.items() if options.wants(name)}
    compared = {OURS: calls[OURS], "eager": case.reference} if case.reference else calls
    results = {name: _results_of(call) for name, call in compared.items()}
    check_results(row.label(), results, TOLERANCES[row.workload.dtype])
    return calls


def _by_layout(row: Row) -> Iterator[Row]:
    """A row for each layout of our input, against the same turns of the peers."""
    peers = {name: row.turns[name] for name in row.peers()}
    for ours in (name for name in (OURS, OURS_CHANNELS_LAST) if name in row.turns):
        workload = row.workload._replace(case=row.workload.case + ours.removeprefix(OURS))
        faults = {OURS: row.page_faults[ours]} | {name: row.page_faults[name] for name in peers}
        yield dataclasses.replace(row, workload=workload, turns={OURS: row.turns[ours]} | peers, page_faults=faults)


def measure(section: str, names: Sequence[str], options: Options, result: Result) -> None:
    result.versions = [module.start(1) for module in (with_onefold, with_torch)]
    if section == "products":
        result.versions.append(f"NumPy {np.__version__}")
    for name in names:
        for case in cases(section, name):
            for row in timed(case.workload, options, functools.partial(_checked_calls, case, options)):
                result.rows += _by_layout(row)
            for factor in LENGTH_FACTORS if section == "attention" else ():
                count = _count_kernels(ATTENTIONS[name].longer(factor), case.workload.case != name)
                result.figures[f"{case.workload.case} {factor} kernels"] = count
