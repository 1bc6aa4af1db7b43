"""The cases in Onefold: a plain call for one operator, and compile for the rest."""

import functools
from collections.abc import Callable
from typing import Any

import onefold as of
from onefold import Tensor

from .cases import ADAM_EPS, BETA1, BETA2, DECAY, EPS, RATE, Array, Call, with_cotangent


def adamw(weight: Tensor, mean: Tensor, mean_square: Tensor, gradient: Tensor, step: Tensor) -> tuple[Tensor, ...]:
    mean += (1 - BETA1) * (gradient - mean)
    mean_square += (1 - BETA2) * (gradient * gradient - mean_square)
    weight *= 1 - RATE * DECAY
    weight -= RATE / (1 - BETA1**step) * mean / (of.sqrt(mean_square / (1 - BETA2**step)) + ADAM_EPS)
    return weight, mean, mean_square


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "divide": of.divide,
    "less": of.less,
    "diag_grad": of.compile(with_cotangent(of.vjp, of.diag)),
    "norm2": lambda x: of.linalg.vector_norm(x, axis=-1),
    "norm2.5": lambda x: of.linalg.vector_norm(x, axis=-1, ord=2.5),
    "norm2.5_grad": of.compile(with_cotangent(of.vjp, lambda x: of.linalg.vector_norm(x, axis=-1, ord=2.5))),
    "rotary": of.rotary_embedding,
    "rms_norm": lambda x, weight: of.rms_norm(x, weight, EPS),
    "layer_norm": lambda x, weight, bias: of.layer_norm(x, weight, bias, EPS),
    "layer_norm_grad": of.compile(with_cotangent(of.vjp, lambda x, weight, bias: of.layer_norm(x, weight, bias, EPS))),
    "softmax": lambda x: of.softmax(x, -1),
    "swiglu": of.compile(lambda a, b: of.silu(a) * b),
    "column_sum": lambda x: of.sum(x, 0),
    "adamw": of.compile(adamw),
}


def start(threads: int) -> str:
    of.set_num_threads(threads)
    return f"Onefold {of.__version__} ({of.cpu_path()})"


def onefold(case: str, inputs: list[Array]) -> Call:
    return Call(functools.partial(FUNCTIONS[case], *(of.asarray(array, copy=True) for array in inputs)))
