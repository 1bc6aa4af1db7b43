import numpy as np
from checking import COMPLEXES, DTYPES, from_parts

from .record import ANY, SMALL, Values, binary, floating, real_valued, unary

EVERY = DTYPES + COMPLEXES


def peer_imag(torch, x):
    return x.imag if x.is_complex() else 0 * x


RECORDS = [
    unary("real", np.real, ANY, dtypes=EVERY, result=real_valued),
    unary("imag", np.imag, ANY, dtypes=EVERY, result=real_valued, peer=peer_imag),
    unary("conj", lambda x: np.conj(x).astype(x.dtype), ANY, dtypes=EVERY),
    unary(
        "angle", np.angle, Values(nonzero=True), dtypes=EVERY, result=lambda dtype: real_valued(floating(dtype)), ulps=4
    ),
    binary(
        "complex",
        lambda real, imag: from_parts(real, imag, "complex128"),
        SMALL,
        SMALL,
        result=lambda dtype: "complex128" if dtype == "float64" else "complex64",
    ),
]
