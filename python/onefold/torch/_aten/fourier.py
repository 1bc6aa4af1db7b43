"""Fourier transforms, as small matrix products over the factors of the length."""

import math

import onefold as of

from .table import Dims, along, lowers

LONGEST_DIRECT = 32
LARGEST_PRIME = 1024
FORWARD, INVERSE = -1, 1


def _roots(rows: int, columns: int, length: int, sign: int, dtype: of.DType) -> of.Tensor:
    turns = of.arange(rows)[:, None] * of.arange(columns) % length
    angles = of.astype(turns, of.float64) * (sign * 2 * math.pi / length)
    return of.astype(of.complex(of.cos(angles), of.sin(angles)), dtype)


def _of_rows(x: of.Tensor, sign: int) -> of.Tensor:
    """Cooley and Tukey's split into two transforms, of about the root of the length each."""
    count, length = x.shape
    outer = max(factor for factor in range(1, math.isqrt(length) + 1) if length % factor == 0)
    if length <= LONGEST_DIRECT or outer == 1:
        if length > LARGEST_PRIME:
            raise NotImplementedError(f"the length has a prime factor over {LARGEST_PRIME}")
        return x @ _roots(length, length, length, sign, x.dtype)
    inner = length // outer
    columns = _of_last_axis(of.reshape(x, (count, outer, inner)).mT, sign)
    turned = columns.mT * _roots(outer, inner, length, sign, x.dtype)
    return of.reshape(_of_last_axis(turned, sign).mT, x.shape)


def _of_last_axis(x: of.Tensor, sign: int) -> of.Tensor:
    return of.reshape(_of_rows(of.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1])), sign), x.shape)


def _transformed(x: of.Tensor, dims: Dims, normalization: int, sign: int) -> of.Tensor:
    """normalization is 0 for none, 1 for the root of the length, and 2 for the length."""
    for dim in dims:
        x = of.moveaxis(_of_last_axis(of.moveaxis(x, dim, -1), sign), -1, dim)
    return x * math.prod(x.shape[dim] for dim in dims) ** (-normalization / 2) if normalization else x


@lowers("_fft_c2c")
def _complex_to_complex(x: of.Tensor, dims: Dims, normalization: int, forward: bool) -> of.Tensor:
    return _transformed(x, dims, normalization, FORWARD if forward else INVERSE)


@lowers("_fft_r2c")
def _real_to_complex(x: of.Tensor, dims: Dims, normalization: int, onesided: bool, *, dtype: of.DType) -> of.Tensor:
    result = _transformed(of.astype(x, dtype), dims, normalization, FORWARD)
    return result[along(x, dims[-1], slice(x.shape[dims[-1]] // 2 + 1))] if onesided else result


def _real_where_unpaired(x: of.Tensor, dims: Dims, last_length: int) -> of.Tensor:
    """A frequency that is its own negative has a real amplitude. Whatever its imaginary part holds is ignored."""
    is_unpaired = of.asarray(True)
    for dim, length in zip(dims, [*(x.shape[dim] for dim in dims[:-1]), last_length], strict=True):
        frequencies = of.reshape(of.arange(x.shape[dim]), (x.shape[dim], *[1] * (x.ndim - 1 - dim % x.ndim)))
        is_unpaired = is_unpaired & (2 * frequencies % length == 0)
    return of.complex(of.real(x), of.where(is_unpaired, 0, of.imag(x)))


@lowers("_fft_c2r")
def _complex_to_real(x: of.Tensor, dims: Dims, normalization: int, length: int) -> of.Tensor:
    last = dims[-1]
    x = _real_where_unpaired(x, dims, length)
    x = _real_where_unpaired(_transformed(x, dims[:-1], normalization, INVERSE), [last], length)
    mirrored = of.conj(of.flip(x[along(x, last, slice(1, (length + 1) // 2))], last))
    whole = of.concat([x[along(x, last, slice(length // 2 + 1))], mirrored], last)
    return of.real(_transformed(whole, [last], normalization, INVERSE))
