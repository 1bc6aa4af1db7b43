import numpy as np
from checking import COMPLEXES, DTYPES, FLOATS

import onefold as of

from .record import ANY, DTYPE, Bad, Call, Operand, Record

EVERY = DTYPES + COMPLEXES


def complex_result(dtype):
    return "complex128" if dtype in ("float64", "complex128") else "complex64"


def real_result(dtype):
    return "float64" if dtype in ("float64", "complex128") else "float32"


def peer(name):
    def call(torch, x, *args, **kwargs):
        kwargs = {"dim" if key in ("axis", "axes") else key: value for key, value in kwargs.items()}
        if x.numel() > 0:
            return getattr(torch.fft, name)(x, *args, **kwargs)
        empty = getattr(np.fft, name)(x.detach().numpy(), *args)  # MKL refuses an empty batch
        return torch.tensor(empty) + x.sum().real

    return call


def transform(name, calls, bad):
    takes_reals, gives_reals = name.startswith(("rfft", "ihfft")), name.startswith(("irfft", "hfft"))
    return Record(
        f"fft.{name}",
        getattr(np.fft, name),
        calls,
        [*bad, Bad(Call(Operand(4), norm="none"), ValueError, "norm", "'none'")],
        dtypes=DTYPES if takes_reals else EVERY,
        result=real_result if gives_reals else complex_result,
        ulps=4,
        cancels=True,
        peer=peer(name),
    )


ALONG_AN_AXIS = [
    Call(Operand(12)),
    Call(Operand(0, 3)),
    Call(Operand(3, 2), 1),
    Call(Operand(5, 9), 11, norm="ortho"),
    Call(Operand(2, 13, 3), n=6, axis=1, norm="forward"),
]
BAD_ALONG_AN_AXIS = [
    Bad(Call(Operand()), IndexError, "axis"),
    Bad(Call(Operand(4), axis=1), IndexError, "axis", "1"),
    Bad(Call(Operand(4), -1), ValueError, "length", "-1"),
    Bad(Call(Operand(4), 2**31 + 1), ValueError, "2^31"),
    Bad(Call(Operand(3, 0)), ValueError, "length"),
]
ALONG_AXES = [
    Call(Operand(4, 6)),
    Call(Operand(3, 2, 5), axes=(2, 0), norm="ortho"),
    Call(Operand(2, 5, 4), s=(4, 7), axes=(1, -1), norm="forward"),
]
BAD_ALONG_AXES = [
    Bad(Call(Operand(4, 4), axes=(0, -2)), IndexError, "axis"),
    Bad(Call(Operand(4, 4), s=(4,), axes=(0, 1)), ValueError, "[4]", "[0, 1]"),
    Bad(Call(Operand(4), s=(4, 4)), ValueError, "[4, 4]", "[0]"),
    Bad(Call(Operand(4, 4), s=(4, 0)), ValueError, "length", "0"),
]
NO_AXIS = Bad(Call(Operand(4), axes=()), IndexError, "needs an axis")


def frequencies(name):
    return Record(
        f"fft.{name}",
        lambda n, d=1.0, dtype=None: getattr(np.fft, name)(n, d),
        [Call(n, dtype=DTYPE) for n in (1, 2, 7)] + [Call(38, 0.3, dtype=DTYPE), Call(131, d=2, dtype=DTYPE)],
        [
            Bad(Call(0), ValueError, "length", "0"),
            Bad(Call(4, Operand(2)), ValueError, "0-D", "[2]"),
            Bad(Call(4, 1j), of.DTypeError, "complex"),
            Bad(Call(4, dtype=of.complex64), of.DTypeError, "complex64"),
        ],
        dtypes=FLOATS,
        ulps=2,
        order=0,
    )


def shift(name):
    operand = lambda *shape: Operand(*shape, values=ANY)
    return Record(
        f"fft.{name}",
        getattr(np.fft, name),
        [Call(operand(37)), Call(operand(5, 6)), Call(operand(3, 4, 5), axes=(2, 0)), Call(operand(0, 3), axes=-1)],
        [Bad(Call(Operand(4), axes=1), IndexError, "axis", "1")],
        dtypes=EVERY,
        peer=lambda torch, x, axes=None: getattr(torch.fft, name)(x, axes),
    )


RECORDS = [
    *(transform(name, ALONG_AN_AXIS, BAD_ALONG_AN_AXIS) for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")),
    *(transform(name, ALONG_AXES, BAD_ALONG_AXES) for name in ("fftn", "ifftn")),
    *(transform(name, ALONG_AXES, [*BAD_ALONG_AXES, NO_AXIS]) for name in ("rfftn", "irfftn")),
    *map(frequencies, ("fftfreq", "rfftfreq")),
    *map(shift, ("fftshift", "ifftshift")),
]
