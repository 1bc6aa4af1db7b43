"""Views, copies and joins."""

from collections.abc import Sequence
from typing import Any

import onefold as of

from .table import Dims, add, along, cast, lowers, with_axis


def _transpose(x: of.Tensor, dim0: int, dim1: int) -> of.Tensor:
    order = list(range(x.ndim))
    if order:
        order[dim0], order[dim1] = order[dim1], order[dim0]
    return of.permute_dims(x, order)


def _expand(x: of.Tensor, size: Dims, implicit: bool = False) -> of.Tensor:
    return of.broadcast_to(x, [x.shape[axis - len(size)] if n == -1 else n for axis, n in enumerate(size)])


def _squeeze(x: of.Tensor, dim: int | Dims | None = None) -> of.Tensor:
    dims = range(x.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    return of.squeeze(x, tuple(axis for axis in dims if x.ndim and x.shape[axis] == 1))


def _slice(x: of.Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> of.Tensor:
    return x[along(x, dim, slice(start, end, step))]


def _diagonal(x: of.Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> of.Tensor:
    return of.linalg.diagonal(of.moveaxis(x, (dim1, dim2), (-2, -1)), offset=offset)


def _unfold(x: of.Tensor, dimension: int, size: int, step: int) -> of.Tensor:
    if x.ndim == 0:
        return with_axis(x)[:size]
    axis = dimension % x.ndim
    starts = of.arange(0, x.shape[axis] - size + 1, step)
    return of.moveaxis(of.take(x, starts[:, None] + of.arange(size), axis), axis + 1, -1)


def _broadcast_in_dim(x: of.Tensor, shape: Dims, dims: Dims) -> of.Tensor:
    sizes = dict(zip(dims, x.shape, strict=True))
    return of.broadcast_to(of.reshape(x, [sizes.get(axis, 1) for axis in range(len(shape))]), shape)


VIEWS: dict[str, Any] = {
    "alias detach lift_fresh": lambda x: x,
    "view _unsafe_view": of.reshape,
    "as_strided": lambda x, size, *_layout: of.reshape(x, size),  # its role admits only those that reshape
    "permute": of.permute_dims,
    "t": lambda x: _transpose(x, 0, -1),
    "transpose.int": _transpose,
    "expand": _expand,
    "unsqueeze": of.expand_dims,
    "squeeze squeeze.dim squeeze.dims": _squeeze,
    "slice.Tensor": _slice,
    "select.int": lambda x, dim, index: x[along(x, dim, index)],
    "split.Tensor split_with_sizes": lambda x, sizes, dim=0: of.split(x, sizes, dim),
    "unbind.int": lambda x, dim=0: of.unstack(x, dim),
    "diagonal": _diagonal,
    "unfold": _unfold,
    "view_as_real": lambda x: of.stack([of.real(x), of.imag(x)], -1),
    "view_as_complex": lambda x: of.complex(x[..., 0], x[..., 1]),
    "_conj": of.conj,
    "_neg_view": of.negative,
    "prims::broadcast_in_dim": _broadcast_in_dim,
}
for names, view in VIEWS.items():
    lowers(names, is_view=True)(view)


def _with_part(x: of.Tensor, key: Any, source: of.Tensor) -> of.Tensor:
    result = of.copy(x)
    result[key] = cast(source, x.dtype)
    return result


@lowers("slice_scatter")
def _slice_scatter(
    x: of.Tensor, source: of.Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> of.Tensor:
    return _with_part(x, along(x, dim, slice(start, end, step)), source)


@lowers("diagonal_scatter")
def _diagonal_scatter(x: of.Tensor, source: of.Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> of.Tensor:
    steps = of.arange(source.shape[-1])
    key = (..., steps + max(-offset, 0), steps + max(offset, 0))
    return of.moveaxis(_with_part(of.moveaxis(x, (dim1, dim2), (-2, -1)), key, source), (-2, -1), (dim1, dim2))


@lowers("cat")
def _cat(tensors: Sequence[of.Tensor], dim: int = 0, *, dtype: of.DType) -> of.Tensor:
    """An empty vector may stand beside tensors of any shape."""
    parts = [cast(x, dtype) for x in tensors if x.shape != (0,)]
    return of.concat(parts, dim) if parts else tensors[0]


add(
    {
        # What leaves a segment is always new memory, so a copy is at most a cast.
        "clone _to_copy lift_fresh_copy": lambda x: x,
        "prims::convert_element_type": lambda x, _dtype: x,
        "copy": lambda x, source, _non_blocking=False: of.broadcast_to(source, x.shape),
        "as_strided_scatter": lambda x, source, *_layout: of.reshape(source, x.shape),  # as for as_strided
        "select_scatter": lambda x, source, dim, index: _with_part(x, along(x, dim, index), source),
        "flip prims::rev": lambda x, dims: of.flip(x, tuple(dims)) if x.ndim else x,
        "repeat": of.tile,
        "roll": lambda x, shifts, dims=(): of.roll(x, tuple(shifts), tuple(dims) or None),
        "tril": of.tril,
        "triu": of.triu,
        "constant_pad_nd": lambda x, pad, value=0: of.pad(x, pad, value=value),
        "sym_size.int": lambda x, dim: x.shape[dim],
        "sym_numel": lambda x: x.size,
    }
)
