"""Creation, views, joins, indexing and padding."""

import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from ...cases import Array
from ..case import EACH_AND_ALL, EACH_AXIS, Case, Stand, along, case
from ..operands import Operand, Size, distinct_indices, indices

IN_DTYPE = {"dtype": Stand.DTYPE}


def _shapes(results: list[Array]) -> list[Array]:
    return [np.array(result.shape) for result in results]


def _creation(size: Size) -> Iterator[Case]:
    x, count = Operand(size.matrix), math.prod(size.matrix)
    yield case("empty", size.matrix, keywords=IN_DTYPE, compared=_shapes)
    yield case("empty_like", x, compared=_shapes)
    yield case("zeros", size.matrix, keywords=IN_DTYPE)
    yield case("ones", size.matrix, keywords=IN_DTYPE)
    yield case("full", size.matrix, 1, keywords=IN_DTYPE)
    yield case("full_like", x, 1)
    yield case("arange", count, keywords=IN_DTYPE, dtypes=("int32", "int64", "uint32", "uint64", "float32", "float64"))
    yield case("linspace", 0, 100, count, keywords=IN_DTYPE)
    yield case("eye", *size.matrix, keywords=IN_DTYPE)
    convert = {"numpy": np.ndarray.astype, "torch": lambda x, dtype: x.to(dtype, copy=True)}
    for source in ("uint8", "int64", "float32"):
        yield case("astype", Operand(size.matrix, 0, 100, source), Stand.DTYPE, variant=f"from {source}", **convert)
    yield case("copy", x, numpy=np.ndarray.copy, torch="clone")
    yield case("stop_gradient", x, numpy=np.ndarray.view, torch=torch.Tensor.detach)
    yield case("diag", Operand(size.matrix[:1]), variant="of a vector")
    yield case("diag", x, variant="of a matrix", numpy=lambda x: x.diagonal().copy())
    yield case("linalg.diagonal", x, numpy=lambda x: x.diagonal().copy(), torch="diagonal_copy")


def _views(size: Size) -> Iterator[Case]:
    x, row = Operand(size.matrix), Operand(size.matrix[1:])
    yield case("reshape", x, size.matrix[::-1], numpy=np.ndarray.reshape)
    yield case("permute_dims", x, (1, 0), numpy=np.ndarray.transpose, torch="permute")
    yield case("matrix_transpose", x, numpy=operator.attrgetter("mT"), torch=operator.attrgetter("mT"))
    yield case("moveaxis", x, 0, 1)
    yield case("expand_dims", x, 1, numpy=lambda x, _: x[:, None], torch="unsqueeze")
    yield case("squeeze", Operand((1, *size.matrix)), 0, numpy=np.ndarray.squeeze)
    yield case("flatten", x, numpy=np.ndarray.ravel)
    yield case("broadcast_to", row, size.matrix)
    yield from along(EACH_AND_ALL, "flip", x, torch=None)  # PyTorch's is a copy
    yield from along(EACH_AXIS, "unstack", x, torch="unbind")
    yield from along(
        EACH_AXIS, "split", x, 100, numpy=lambda x, step, axis: np.split(x, range(step, x.shape[axis], step), axis)
    )


def _joins(size: Size) -> Iterator[Case]:
    x, row, column = Operand(size.matrix), Operand(size.matrix[1:]), Operand(size.matrix[:1])
    yield case("broadcast_arrays", x, row, torch="broadcast_tensors")
    yield case("meshgrid", column, row, keywords={"indexing": "ij"}, torch=_torch_meshgrid)
    yield from along(EACH_AXIS, "concat", [x, x])
    yield from along((0, 1, 2), "stack", [x, x])
    yield from along(EACH_AXIS, "repeat", x, 2, torch="repeat_interleave")
    for axis, repetitions in enumerate([(2, 1), (1, 2)]):
        yield case("tile", x, repetitions, variant=f"axis {axis}")
    yield from along(EACH_AND_ALL, "roll", x, 5, torch=lambda x, shift, dim=(): torch.roll(x, shift, dim))
    for mode, numpy_mode in {
        "constant": "constant",
        "reflect": "reflect",
        "replicate": "edge",
        "circular": "wrap",
    }.items():
        yield case(
            "pad",
            Operand(size.image),
            (2, 2, 2, 2),
            mode,
            variant=mode,
            numpy=lambda x, *_, mode=numpy_mode: np.pad(x, ((0, 0), (0, 0), (2, 2), (2, 2)), mode),
        )


def _torch_meshgrid(*vectors: Any, indexing: str) -> list[Any]:
    """It gives views, where Onefold and NumPy give new memory."""
    return [grid.contiguous() for grid in torch.meshgrid(*vectors, indexing=indexing)]


def _numpy_scatter(x: Array, axis: int, index: Array, source: Array) -> Array:
    result = x.copy()
    np.put_along_axis(result, index, source, axis)
    return result


def _numpy_index_copy(x: Array, axis: int, index: Array, source: Array) -> Array:
    result = x.copy()
    result[(slice(None),) * axis + (index,)] = source
    return result


def _numpy_index_put(x: Array, index: list[Array], values: Array) -> Array:
    result = x.copy()
    result[tuple(index)] = values
    return result


def _numpy_masked_scatter(x: Array, mask: Array, source: Array) -> Array:
    result = x.copy()
    np.place(result, mask, source)
    return result


def _indexing(size: Size) -> Iterator[Case]:
    x, (rows, columns) = Operand(size.matrix), size.matrix
    for axis, length in enumerate(size.matrix):
        variant = f"axis {axis}"
        each, slices = indices(size.matrix, length), indices((length,), length)
        yield case("take", x, slices, axis, variant=variant, torch=lambda x, i, dim: torch.index_select(x, dim, i))
        yield case("take_along_axis", x, each, axis, variant=variant, torch=lambda x, i, dim: torch.gather(x, dim, i))
        yield case("gather", x, axis, each, variant=variant, numpy=lambda x, axis, i: np.take_along_axis(x, i, axis))
        yield case("scatter", x, axis, distinct_indices(size.matrix, axis), x, variant=variant, numpy=_numpy_scatter)
        yield case("scatter_add", x, axis, each, x, variant=variant)
        yield case("scatter_reduce", x, axis, each, x, "amax", variant=variant)
        yield case("index_add", x, axis, slices, x, variant=variant)
        yield case("index_copy", x, axis, distinct_indices((length,)), x, variant=variant, numpy=_numpy_index_copy)
        yield case("index_fill", x, axis, indices((length // 2,), length), 1, variant=variant, numpy=_numpy_index_copy)
    yield case("take", Operand((rows * columns,)), indices((rows * columns,), rows * columns), variant="vector")
    yield case("embedding", indices((rows,), rows), x, numpy=lambda index, weight: weight.take(index, 0))
    yield case("one_hot", indices((rows,), columns), columns, dtypes=("int64",))
    pairs = [distinct_indices(size.matrix, 0), Operand(size.matrix, dtype="int64", then=_column_numbers)]
    yield case("index_put", x, pairs, x, numpy=_numpy_index_put)
    yield case("masked_scatter", x, Operand(size.matrix, dtype="bool"), x, numpy=_numpy_masked_scatter)


def _column_numbers(x: Array) -> Array:
    return np.broadcast_to(np.arange(x.shape[1]), x.shape)


def cases(size: Size) -> Iterator[Case]:
    for family in (_creation, _views, _joins, _indexing):
        yield from family(size)
