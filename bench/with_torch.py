"""The cases in PyTorch, eager and compiled by Inductor, with its native fused operators wherever it has them."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch
import torch._inductor.cpu_vec_isa
from torch import Tensor
from torch.nn import functional

from .cases import ADAM_EPS, BETA1, BETA2, DECAY, EPS, RATE, Array, Call, with_cotangent


def rotary(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x.chunk(2, -1)
    return torch.cat((a * cos - b * sin, a * sin + b * cos), -1)


def fused_adamw(weight: Tensor, mean: Tensor, mean_square: Tensor, gradient: Tensor, step: Tensor) -> Any:
    settings = {"lr": RATE, "beta1": BETA1, "beta2": BETA2, "weight_decay": DECAY, "eps": ADAM_EPS}
    torch._fused_adamw_(
        [weight], [gradient], [mean], [mean_square], [], [step], amsgrad=False, maximize=False, **settings
    )
    return weight, mean, mean_square


def traceable_adamw(weight: Tensor, mean: Tensor, mean_square: Tensor, gradient: Tensor, step: Tensor) -> Any:
    mean.lerp_(gradient, 1 - BETA1)
    mean_square.lerp_(gradient * gradient, 1 - BETA2)
    scale = (mean_square / (1 - BETA2**step)).sqrt() + ADAM_EPS
    weight.mul_(1 - RATE * DECAY).sub_(RATE / (1 - BETA1**step) * mean / scale)
    return weight, mean, mean_square


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "divide": torch.div,
    "less": torch.lt,
    "diag": torch.diag,
    "norm2": lambda x: torch.linalg.vector_norm(x, 2, -1),
    "norm2.5": lambda x: torch.linalg.vector_norm(x, 2.5, -1),
    "rotary": rotary,
    "rms_norm": lambda x, weight: functional.rms_norm(x, weight.shape, weight, EPS),
    "layer_norm": lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias, EPS),
    "softmax": lambda x: torch.softmax(x, -1),
    "swiglu": lambda a, b: functional.silu(a) * b,
    "column_sum": lambda x: x.sum(0),
    "adamw": fused_adamw,
}


def start(threads: int) -> str:
    torch.set_num_threads(threads)
    warnings.filterwarnings("ignore", category=FutureWarning, module="torch")  # about its own internals
    return f"PyTorch {torch.__version__} ({torch.backends.cpu.get_cpu_capability().lower()})"


def eager(case: str, inputs: list[Array]) -> Call:
    function = FUNCTIONS[case.removesuffix("_grad")]
    tensors = [torch.tensor(array) for array in inputs]
    if not case.endswith("_grad"):
        return Call(functools.partial(function, *tensors), torch.inference_mode)
    primals, cotangent = [tensor.requires_grad_() for tensor in tensors[:-1]], tensors[-1]
    return Call(lambda: torch.autograd.grad(function(*primals), primals, cotangent))


def inductor(case: str, inputs: list[Array]) -> Call:
    if not torch._inductor.cpu_vec_isa.pick_vec_isa():
        raise RuntimeError("Inductor found no vector instruction set, so it would be timed on scalar code")
    function = traceable_adamw if case == "adamw" else FUNCTIONS[case.removesuffix("_grad")]
    if case.endswith("_grad"):
        function = with_cotangent(torch.func.vjp, function)  # one graph, so an unused forward result is dropped
    # The guards of earlier rows would slow each call, and count toward the limit on recompiling.
    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, dynamic=False)
    return Call(functools.partial(compiled, *(torch.tensor(array) for array in inputs)))
