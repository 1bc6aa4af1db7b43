"""New tensors, random ones among them. What PyTorch leaves uninitialised is zero."""

import math
from typing import Any

import onefold as of

from .table import COMPLEX, Dims, add, lowers, wide


@lowers("arange.start_step")
def _arange(start: Any, end: Any, step: Any = 1, *, dtype: of.DType) -> of.Tensor:
    if of.isdtype(dtype, "integral") and not all(isinstance(number, int) for number in (start, end, step)):
        raise NotImplementedError("an integer range needs integer bounds")
    return of.arange(start, end, step, dtype=dtype)


@lowers("linspace")
def _linspace(start: Any, end: Any, steps: int, *, dtype: of.DType) -> of.Tensor:
    if not of.isdtype(dtype, "integral"):
        return of.linspace(start, end, steps, dtype=dtype)
    # PyTorch truncates the ends first, and steps from the nearer one. That decides how the others are truncated.
    start, end, counts = int(start), int(end), of.arange(steps, dtype=of.float64)
    step = (end - start) / max(steps - 1, 1)
    return of.where(counts < max(steps // 2, 1), start + step * counts, end - step * (steps - 1 - counts))


add(
    {
        "arange": lambda end, *, dtype: _arange(0, end, dtype=dtype),
        "arange.start": _arange,
        "prims::iota": lambda length, *, start, step: of.arange(length) * step + start,
        "full": lambda size, value, *, dtype: of.full(size, value, dtype),
        "full_like fill.Scalar fill.Tensor": lambda x, value, *, dtype: of.full(x.shape, value, dtype),
        "scalar_tensor prims::scalar_tensor": lambda value, *, dtype: of.full((), value, dtype),
        "zeros _efficientzerotensor empty.memory_format": lambda size, *, dtype: of.zeros(size, dtype),
        "empty_strided empty_permuted": lambda size, _layout, *, dtype: of.zeros(size, dtype),
        "new_empty_strided": lambda _x, size, _strides, *, dtype: of.zeros(size, dtype),
        "zeros_like empty_like": lambda x, *, dtype: of.zeros(x.shape, dtype),
        "ones": lambda size, *, dtype: of.ones(size, dtype),
        "ones_like": lambda x, *, dtype: of.ones(x.shape, dtype),
    }
)


@lowers("rand")
def _rand(size: Dims, *, dtype: of.DType, random_key: of.Tensor) -> of.Tensor:
    return of.random.uniform(random_key, size, dtype=dtype)


@lowers("randn")
def _randn(size: Dims, *, dtype: of.DType, random_key: of.Tensor) -> of.Tensor:
    if dtype not in COMPLEX:
        return of.random.normal(random_key, size, dtype=dtype)
    parts = of.random.normal(random_key, (2, *size), std=math.sqrt(0.5), dtype=of.finfo(dtype).dtype)
    return of.complex(parts[0], parts[1])


@lowers("native_dropout")
def _dropout(x: of.Tensor, p: float, train: bool | None, *, random_key: of.Tensor) -> tuple[of.Tensor, of.Tensor]:
    if train is False:
        return x, of.ones(x.shape, of.bool)
    kept = of.random.bernoulli(random_key, 1 - p, x.shape)
    return wide(x) * kept * (1 / (1 - p) if p < 1 else 0), kept


add(
    {
        "rand_like": lambda x, *, dtype, random_key: _rand(x.shape, dtype=dtype, random_key=random_key),
        "randn_like": lambda x, *, dtype, random_key: _randn(x.shape, dtype=dtype, random_key=random_key),
        "randint": lambda high, size, *, random_key: of.random.randint(random_key, size, 0, high),
        "randint.low": lambda low, high, size, *, random_key: of.random.randint(random_key, size, low, high),
        "randperm": lambda n, *, random_key: of.random.permutation(random_key, of.arange(n)),
        "bernoulli.p": lambda x, p, *, random_key: of.random.bernoulli(random_key, p, x.shape),
        "uniform": lambda x, low=0.0, high=1.0, *, dtype, random_key: of.random.uniform(
            random_key, x.shape, low, high, dtype=dtype
        ),
        "normal_functional": lambda x, mean=0.0, std=1.0, *, dtype, random_key: (
            _randn(x.shape, dtype=dtype, random_key=random_key) * std + mean
        ),
    }
)
