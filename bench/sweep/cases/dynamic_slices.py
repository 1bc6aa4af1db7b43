"""Slices from a computed start. The peers take plain slices, and copy."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..case import Case, case
from ..operands import Operand, Size


def _box(starts: Sequence[int], sizes: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))


def _copy(x: Any) -> Any:
    return x.clone() if hasattr(x, "clone") else x.copy()


def _slice(x: Any, starts: Sequence[int], sizes: Sequence[int]) -> Any:
    return _copy(x[_box(starts, sizes)])


def _update(x: Any, update: Any, starts: Sequence[int]) -> Any:
    result = _copy(x)
    result[_box(starts, update.shape)] = update
    return result


def cases(size: Size) -> Iterator[Case]:
    x, (rows, columns) = Operand(size.matrix), size.matrix
    boxes = {"rows": ([7, 0], (rows // 2, columns)), "a block": ([7, 9], (rows // 2, columns // 2))}
    for variant, (starts, sizes) in boxes.items():
        yield case("dynamic_slice", x, starts, sizes, variant=variant, numpy=_slice, torch=_slice)
        yield case("dynamic_update_slice", x, Operand(sizes), starts, variant=variant, numpy=_update, torch=_update)
