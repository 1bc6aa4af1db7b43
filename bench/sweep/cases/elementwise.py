"""Elementwise operators that need a domain, more arguments, or a peer of another name."""

from collections.abc import Iterator

import numpy as np
import torch

from ..case import Case, case
from ..operands import Operand, Size


def _arithmetic(size: Size) -> Iterator[Case]:
    x, positive = Operand(size.matrix), Operand(size.matrix, 0.25, 4)
    dividend, divisor = Operand(size.matrix, -100, 100), Operand(size.matrix, 0.5, 9)
    row, column = Operand(size.matrix[1:]), Operand((size.matrix[0], 1))
    yield case("add", x, x)
    yield case("add", x, row, variant="a row")
    yield case("add", x, column, variant="a column")
    yield case("multiply", x, x)
    yield case("multiply", x, 3, variant="a number")
    for name in ("divide", "floor_divide", "remainder"):
        yield case(name, dividend, divisor)
        yield case(name, dividend, 7, variant="a number")
    yield case("trunc_divide", dividend, divisor, torch=lambda a, b: torch.div(a, b, rounding_mode="trunc"))
    yield case("pow", positive, Operand(size.matrix, -3, 3, integers=(0, 3)))
    yield case("pow", x, 3, variant="cube")
    # The peers return the operand or a view from these, and Onefold a new tensor. So the peers copy.
    yield case("positive", x, torch="clone")
    yield case("conj", x, torch=lambda x: torch.conj_physical(x) if x.is_complex() else x.clone())
    yield case("real", x, numpy=lambda x: x.real.copy(), torch=lambda x: torch.real(x).clone())
    yield case(
        "imag",
        x,
        numpy=lambda x: x.imag.copy(),
        torch=lambda x: x.imag.clone() if x.is_complex() else torch.zeros_like(x),
    )
    yield case("reciprocal", positive, numpy=lambda x: np.reciprocal(x, dtype=x.dtype if x.dtype.kind in "fc" else "f"))
    yield case("clip", x, 1, 3)
    yield case("lerp", x, x, Operand(size.matrix, 0, 1))


def _functions(size: Size) -> Iterator[Case]:
    x, positive = Operand(size.matrix), Operand(size.matrix, 0.01, 100)
    for name in ("log", "log1p", "log2", "log10", "sqrt", "rsqrt"):
        yield case(name, positive)
    for name in ("asin", "acos", "atanh", "erfinv"):
        yield case(name, Operand(size.matrix, -0.99, 0.99))
    yield case("acosh", Operand(size.matrix, 1, 20))
    yield case("round", x, numpy=lambda x: np.rint(x) if x.dtype.kind in "fc" else x.copy())
    yield case("polar", positive, x)


def _logic(size: Size) -> Iterator[Case]:
    x, mask = Operand(size.matrix), Operand(size.matrix, dtype="bool")
    yield case("equal", x, x, torch="eq")
    yield case("bitwise_invert", x, torch="bitwise_not")
    for name in ("bitwise_left_shift", "bitwise_right_shift"):
        yield case(name, Operand(size.matrix, -100, 100), Operand(size.matrix, 0, 7))
    yield case("where", mask, x, x)
    yield case("masked_fill", x, mask, 1, numpy=lambda x, mask, value: np.where(mask, x.dtype.type(value), x))


def _activations(size: Size) -> Iterator[Case]:
    x, slope = Operand(size.matrix), Operand(size.matrix, -1, 1)
    yield case("relu", x, numpy=lambda x: np.maximum(x, x.dtype.type(0)))
    yield case("gelu", x)
    yield case("gelu", x, keywords={"approximate": "tanh"}, variant="tanh")
    yield case("prelu", Operand(size.image), Operand(size.image[1:2], 0, 1))
    yield case("threshold", x, 1, 2)
    yield case("tanh_gradient", x, slope, torch=torch.ops.aten.tanh_backward.default)
    yield case("sigmoid_gradient", x, slope, torch=torch.ops.aten.sigmoid_backward.default)


def cases(size: Size) -> Iterator[Case]:
    for family in (_arithmetic, _functions, _logic, _activations):
        yield from family(size)
