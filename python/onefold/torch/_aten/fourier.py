"""Fourier transforms."""

import onefold as of

from .table import Dims, add, lowers

# By ATen's normalization, which divides by nothing, by the root of the length, or by the length.
FORWARD_NORMS = ("backward", "ortho", "forward")
INVERSE_NORMS = ("forward", "ortho", "backward")


@lowers("_fft_c2c")
def _complex_to_complex(x: of.Tensor, dims: Dims, normalization: int, forward: bool) -> of.Tensor:
    if forward:
        return of.fft.fftn(x, axes=dims, norm=FORWARD_NORMS[normalization])
    return of.fft.ifftn(x, axes=dims, norm=INVERSE_NORMS[normalization])


@lowers("_fft_r2c")
def _real_to_complex(x: of.Tensor, dims: Dims, normalization: int, onesided: bool) -> of.Tensor:
    return (of.fft.rfftn if onesided else of.fft.fftn)(x, axes=dims, norm=FORWARD_NORMS[normalization])


@lowers("_fft_c2r")
def _complex_to_real(x: of.Tensor, dims: Dims, normalization: int, length: int) -> of.Tensor:
    lengths = [*(x.shape[dim] for dim in dims[:-1]), length]
    return of.fft.irfftn(x, s=lengths, axes=dims, norm=INVERSE_NORMS[normalization])


add(
    {
        "fft_fftfreq": lambda n, d=1.0, *, dtype: of.fft.fftfreq(n, d, dtype=dtype),
        "fft_rfftfreq": lambda n, d=1.0, *, dtype: of.fft.rfftfreq(n, d, dtype=dtype),
    }
)
