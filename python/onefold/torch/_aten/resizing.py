"""The upsampling operators, as Onefold's interpolate."""

from typing import Any

import onefold as of

from .table import Dims, Function, gradients_of, lowers

MODES = {
    **{f"upsample_nearest{rank}d": "nearest" for rank in (1, 2, 3)},
    **{f"_upsample_nearest_exact{rank}d": "nearest-exact" for rank in (1, 2, 3)},
    "upsample_linear1d": "linear",
    "upsample_bilinear2d": "bilinear",
    "upsample_trilinear3d": "trilinear",
    "upsample_bicubic2d": "bicubic",
}
ANTIALIASED = {f"_upsample_{mode}2d_aa": mode for mode in ("bilinear", "bicubic", "lanczos")}


def _resizing(mode: str, antialias: bool) -> Function:
    def resize(x: of.Tensor, size: Dims, *options: Any) -> of.Tensor:
        align_corners, factors = (None, options) if mode.startswith("nearest") else (options[0], options[1:])
        if align_corners or not any(factors):
            return of.interpolate(x, size, mode=mode, align_corners=align_corners, antialias=antialias)
        given = (*factors, *[None] * (len(size) - len(factors)))
        factors = tuple(factor or new / old for factor, old, new in zip(given, x.shape[2:], size, strict=True))
        result = of.interpolate(x, scale_factor=factors, mode=mode, antialias=antialias)
        if result.shape[2:] != tuple(size):
            raise NotImplementedError(f"the factors {factors} do not give the size {size}")
        return result

    return resize


def _backward_of(resize: Function) -> Function:
    def lowering(gradient: of.Tensor, size: Dims, shape: Dims, *options: Any) -> of.Tensor:
        return gradients_of(lambda x: resize(x, size, *options), gradient, of.zeros(shape, gradient.dtype))[0]

    return lowering


for name, mode in (MODES | ANTIALIASED).items():
    lowers(name)(_resizing(mode, name in ANTIALIASED))
    lowers(f"{name}_backward")(_backward_of(_resizing(mode, name in ANTIALIASED)))
