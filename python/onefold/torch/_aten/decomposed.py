"""The operators that PyTorch's own decompositions turn into those of the table, which Onefold then fuses again."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import _core_aten_decompositions_post_autograd, get_decompositions

from .._values import static_shape
from .table import LOWERINGS

BEYOND_CORE = """
    dist rrelu_with_noise_backward narrow_copy permute_copy tril_indices triu_indices unbind_copy view_copy
    _batch_norm_no_update _batch_norm_with_update_functional batch_norm_backward native_batch_norm
"""
DIVIDING_BY_SIZE = "huber_loss_backward mse_loss_backward smooth_l1_loss_backward"
# The optimisers use these on lists of tensors.
FOR_EACH = "abs add addcdiv addcmul clamp_max clamp_min div lerp maximum minimum mul neg pow reciprocal sign sqrt sub"


def _for_each(name: str) -> Callable[..., Any]:
    def on_one(*args: Any, **kwargs: Any) -> Any:
        if name.startswith("addc") and len(args) == 4:
            return getattr(torch, name)(*args[:3], value=args[3])
        if name in ("maximum", "minimum"):  # which here take numbers too
            return (torch.clamp_min if name == "maximum" else torch.clamp_max)(*args)
        return getattr(torch, name)(*args, **kwargs)

    def on_lists(*args: Any, **kwargs: Any) -> Any:
        if name.startswith("addc") and isinstance(args[-1], torch.Tensor):
            return NotImplemented  # one tensor of all the factors
        count = next(len(arg) for arg in args if isinstance(arg, list | tuple))
        columns = [arg if isinstance(arg, list | tuple) else [arg] * count for arg in args]
        return [on_one(*row, **kwargs) for row in zip(*columns, strict=True)]

    return on_lists


def _norms(tensors: Any, ord: Any = 2, dtype: Any = None) -> Any:
    return [torch.linalg.vector_norm(x, ord, dtype=dtype) for x in tensors]


def _factors(a: Any) -> tuple[Any, Any, Any, Any]:
    """The factors and pivots, the diagonal of U, and the sign of the permutation. The gradients of the determinants
    expect those of the transpose if the matrix is real and contiguous, which a lowering cannot see.
    """
    factors, pivots, _ = torch.linalg.lu_factor_ex(a.mT if a.is_contiguous() and not a.is_complex() else a)
    swaps = (pivots != torch.arange(1, a.shape[-1] + 1, device=a.device)).sum(-1)
    return factors, pivots, factors.diagonal(0, -2, -1), 1 - 2 * (swaps % 2)


def _det(a: Any) -> Any:
    factors, pivots, diagonal, sign = _factors(a)
    return diagonal.prod(-1) * sign, factors, pivots


def _slogdet(a: Any) -> Any:
    factors, pivots, diagonal, sign = _factors(a)
    return diagonal.sgn().prod(-1) * sign, diagonal.abs().log().sum(-1), factors, pivots


def _bernoulli(probabilities: Any, *, generator: Any = None) -> Any:
    """PyTorch's own decomposition lacks eager's check, and would take NaN for 0."""
    if generator is not None:
        return NotImplemented
    is_valid = ((probabilities >= 0) & (probabilities <= 1)).all()
    torch.ops.aten._assert_async.msg(is_valid, "bernoulli: the probabilities must lie in [0, 1]")
    working = torch.promote_types(probabilities.dtype, torch.float32)
    return (torch.rand_like(probabilities, dtype=working) < probabilities).to(probabilities.dtype).contiguous()


def _gradient_if_empty(_gradient: Any, x: Any, *_others: Any) -> Any:
    """Tracing finds the shape of these by a formula that divides by the number of elements."""
    return torch.zeros_like(x) if 0 in static_shape(x) else NotImplemented


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    aten = torch.ops.aten
    table = _core_aten_decompositions_post_autograd()
    table |= get_decompositions([getattr(aten, name) for name in BEYOND_CORE.split() if hasattr(aten, name)])
    table |= {
        aten.bernoulli.default: _bernoulli,
        aten._foreach_norm.Scalar: _norms,
        aten._linalg_det.default: _det,
        aten._linalg_slogdet.default: _slogdet,
        aten.as_strided_copy.default: lambda *args: aten.as_strided(*args).clone(memory_format=torch.contiguous_format),
    }
    for name in FOR_EACH.split():
        packet = getattr(aten, f"_foreach_{name}")
        overloads = (overload for overload in packet.overloads() if not overload.endswith("out"))
        table |= {getattr(packet, overload): _for_each(name) for overload in overloads}
    if_empty = {getattr(aten, name).default: _gradient_if_empty for name in DIVIDING_BY_SIZE.split()}
    return {operator: rule for operator, rule in table.items() if str(operator) not in LOWERINGS} | if_empty
