"""A tensor as text."""

import math
from collections.abc import Iterator
from typing import Any

from ._core import Tensor, stop_gradient
from ._dtype_info import FloatInfo, finfo

_OPENING = "Tensor("
_LINE_WIDTH = 100
_MOST_ELEMENTS = 1000
_MOST_DECIMALS = 8


def _edge_for(shape: tuple[int, ...]) -> int:
    """How many items to show at each end of an axis."""
    if math.prod(shape) <= _MOST_ELEMENTS:
        return _MOST_ELEMENTS
    return next((edge for edge in (3, 2) if math.prod(min(size, 2 * edge) for size in shape) <= _MOST_ELEMENTS), 1)


def _shown(x: Tensor, edge: int) -> Any:
    """Nested lists of the numbers to show, with Ellipsis for each run that is left out. Only these are read."""
    if all(size <= 2 * edge for size in x.shape):
        return x.tolist()
    if len(x) <= 2 * edge:
        return [_shown(item, edge) for item in x]
    return [*_shown(x[:edge], edge), ..., *_shown(x[-edge:], edge)]


def _numbers(nested: Any) -> Iterator[Any]:
    if isinstance(nested, list):
        for item in nested:
            yield from _numbers(item)
    elif nested is not ...:
        yield nested


def _rounded(value: float, limits: FloatInfo) -> float:
    """The nearest number of the dtype, as if its range had no upper end."""
    if limits.bits == 64:
        return value
    spacing = max(math.ldexp(0.5, math.frexp(value)[1]), limits.smallest_normal) * limits.eps
    return round(value / spacing) * spacing


def _decimals(value: float, notation: str, limits: FloatInfo, most: int) -> int:
    """The fewest decimals that tell the value from its neighbours in the dtype, or that say all that `most` would."""
    fullest = float(f"{value:.{most}{notation}}")
    for decimals in range(1, most):
        written = float(f"{value:.{decimals}{notation}}")
        if written == fullest or _rounded(written, limits) == value:
            return decimals
    return most


def _float_texts(values: list[float], limits: FloatInfo, most: int, sign: str = "-") -> list[str]:
    """In one notation, padded on the right so that the points line up when the right ends do."""
    sizes = [abs(value) for value in values if math.isfinite(value) and value != 0] or [1.0]
    scientific = max(sizes) >= 1e8 or min(sizes) < 1e-4 or max(sizes) > 1e6 * min(sizes)
    notation = "e" if scientific else "f"
    needed = [_decimals(value, notation, limits, most) if math.isfinite(value) else 0 for value in values]
    widest = max(needed)
    if scientific:
        return [f"{value:{sign}.{widest}e}" for value in values]
    texts = [f"{value:{sign}.{decimals}f}" for value, decimals in zip(values, needed, strict=True)]
    return [
        text + " " * (widest - decimals) if decimals else text for text, decimals in zip(texts, needed, strict=True)
    ]


def _aligned(texts: list[str]) -> list[str]:
    width = max(map(len, texts))
    return [text.rjust(width) for text in texts]


def _texts(x: Tensor, values: list[Any]) -> list[str]:
    """One text for each value, all of one width."""
    if isinstance(values[0], int):
        return _aligned([str(value) for value in values])
    most = _MOST_DECIMALS if x.ndim > 0 else 21  # which is enough for any float64
    reals = _aligned(_float_texts([value.real for value in values], finfo(x), most))
    if isinstance(values[0], float):
        return reals
    imaginaries = _float_texts([value.imag for value in values], finfo(x), most, sign="+")
    width = max(map(len, imaginaries)) + 1
    return [real + f"{imaginary.rstrip()}j".ljust(width) for real, imaginary in zip(reals, imaginaries, strict=True)]


def _row(items: list[str], indent: int) -> str:
    room = _LINE_WIDTH - 2 * indent + len(_OPENING)  # as many brackets may close after it as opened before it
    lines = [items[0]]
    for item in items[1:]:
        if len(lines[-1]) + len(f", {item},") <= room:
            lines[-1] += f", {item}"
        else:
            lines.append(item)
    return (",\n" + " " * indent).join(lines)


def _layout(nested: Any, ndim: int, texts: Iterator[str], indent: int) -> str:
    if nested is ...:
        return "..."
    if ndim == 0:
        return next(texts)
    items = [_layout(item, ndim - 1, texts, indent + 1) for item in nested]
    if ndim == 1:
        return f"[{_row(items, indent + 1)}]"
    separator = "," + "\n" * min(ndim - 1, 2) + " " * (indent + 1)
    return f"[{separator.join(items)}]"


def describe(x: Tensor, traced: bool) -> str:
    """The values, the shape unless they show it, the dtype, and the device unless that is the CPU."""
    if traced or x.size == 0:
        body = "traced" if traced else "[]"
    else:
        nested = _shown(stop_gradient(x), _edge_for(x.shape))
        body = _layout(nested, x.ndim, iter(_texts(x, list(_numbers(nested)))), len(_OPENING))
    details = [f"dtype={x.dtype}"]
    if traced or not 0 < x.size <= _MOST_ELEMENTS:
        details.insert(0, f"shape={x.shape}")
    if x.device != "cpu":
        details.append(f"device={x.device!r}")
    text, closing = f"{_OPENING}{body},", f"{', '.join(details)})"
    fits = len(text.rpartition("\n")[2]) + len(closing) < _LINE_WIDTH
    return text + (" " if fits else "\n" + " " * len(_OPENING)) + closing
