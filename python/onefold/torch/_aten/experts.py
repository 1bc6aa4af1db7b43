"""The grouped products of a mixture of experts.

They read the ends of the groups, so that each row meets only its own expert. What lies after the last group gives 0.
"""

import itertools
from typing import Any

import onefold as of

from .table import lowers


def _groups(ends: of.Tensor, length: int) -> list[slice]:
    bounds = [0, *ends.tolist()]
    if bounds != sorted(bounds) or bounds[-1] > length:
        raise IndexError(f"the offsets of the groups must rise from 0 to at most {length}, got {bounds[1:]}")
    return list(itertools.starmap(slice, itertools.pairwise(bounds)))


@lowers("transformers::grouped_mm_fallback", reads_data=True)
def _by_rows(x: of.Tensor, weights: of.Tensor, ends: of.Tensor) -> of.Tensor:
    result = of.zeros((x.shape[0], weights.shape[2]), x.dtype)
    for expert, rows in enumerate(_groups(ends, x.shape[0])):
        if rows.start < rows.stop:
            of.matmul(x[rows], weights[expert], out=result[rows])
    return result


def _by_terms(a: of.Tensor, b: of.Tensor, ends: of.Tensor) -> of.Tensor:
    result = of.empty((ends.size, a.shape[0], b.shape[1]), a.dtype)
    for expert, terms in enumerate(_groups(ends, a.shape[1])):
        of.matmul(a[:, terms], b[terms], out=result[expert])
    return result


@lowers("transformers::grouped_mm_fallback_backward", reads_data=True)
def _by_rows_backward(x: of.Tensor, weights: of.Tensor, ends: of.Tensor, gradient: of.Tensor) -> Any:
    return _by_rows(gradient, weights.mT, ends), _by_terms(gradient.mT, x, ends).mT


@lowers("_grouped_mm", reads_data=True)
def _grouped_mm(a: of.Tensor, b: of.Tensor, ends: Any = None, bias: Any = None, _dtype: Any = None) -> of.Tensor:
    if bias is not None:
        raise NotImplementedError("a grouped product takes no bias")
    if a.ndim == 2:
        return _by_rows(a, b, ends) if b.ndim == 3 else _by_terms(a, b, ends)
    return of.matmul(a, b) if b.ndim == 3 else _by_rows(b.mT, a.mT, ends).mT
