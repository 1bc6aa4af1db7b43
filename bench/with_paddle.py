"""The cases for which Paddle has an operator, in its dynamic mode."""

import functools
from collections.abc import Callable
from typing import Any

import paddle
from paddle import Tensor
from paddle.incubate.nn.functional import fused_rms_norm
from paddle.nn import functional

from .cases import ADAM_EPS, BETA1, BETA2, DECAY, EPS, RATE, Array, Call, viewed

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "divide": paddle.divide,
    "less": paddle.less_than,
    "diag": paddle.diag,
    "norm2": lambda x: paddle.linalg.vector_norm(x, 2, -1),
    "norm2.5": lambda x: paddle.linalg.vector_norm(x, 2.5, -1),
    "layer_norm": lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias, EPS),
    "softmax": functional.softmax,
    "swiglu": functional.swiglu,
    "column_sum": lambda x: paddle.sum(x, 0),
    "add": paddle.add,
    "row_sum": lambda x: paddle.sum(x, -1),
    "middle_sum": lambda x: paddle.sum(x, 1),
    "middle_softmax": lambda x: functional.softmax(x, 1),
    "gather": paddle.index_sample,
    "gather_rows": lambda x, index: paddle.gather(x, index, 0),
    "scatter_add": lambda x, source, index: paddle.put_along_axis(x, index, source, 1, "add", broadcast=False),
    "scatter_add_rows": lambda x, source, index: paddle.index_add(x, index, 0, source),
    "cross_entropy": functional.cross_entropy,
}
if paddle.base.core.supports_avx512f():  # elsewhere its one CPU kernel dies of an illegal instruction
    FUNCTIONS["rms_norm"] = lambda x, weight: fused_rms_norm(x, weight, None, EPS, 1)[0]


def start(threads: int) -> str:
    paddle.set_device("cpu")
    paddle.base.core.set_num_threads(threads)
    return f"Paddle {paddle.__version__}"


def to_numpy(x: Tensor) -> Any:
    return x.numpy()


def _cross_entropy_grad(logits: Tensor, targets: Tensor) -> Any:
    loss = functional.cross_entropy(logits, targets)
    return loss, *paddle.grad(loss, logits)


def _adamw(weight: Tensor, mean: Tensor, mean_square: Tensor, gradient: Tensor, step: Tensor) -> Call:
    """The kernel behind paddle.optimizer.AdamW, told to leave the powers of the betas as they are."""
    rate, *powers = (paddle.to_tensor([value]) for value in (RATE, BETA1 ** step.item(), BETA2 ** step.item()))
    tensors = weight, gradient, rate, mean, mean_square, None, *powers, None, None
    settings = BETA1, BETA2, ADAM_EPS, 1.0, DECAY, True, False, 1000, False, True, False

    def call() -> Any:
        paddle._C_ops.adamw_(*tensors, *settings)
        return weight, mean, mean_square

    return Call(call, paddle.no_grad)


def eager(case: str, inputs: list[Array]) -> Call | None:
    if inputs[0].dtype.name == "bfloat16":  # it has no CPU kernels for these rows
        return None
    case, tensors = viewed(case, [paddle.to_tensor(array) for array in inputs])
    if case == "adamw":
        return _adamw(*tensors)
    function = FUNCTIONS.get(case.removesuffix("_grad"))
    if function is None:
        return None
    if not case.endswith("_grad"):
        return Call(functools.partial(function, *tensors), paddle.no_grad)
    primals = list(tensors[:-1])
    for tensor in primals:
        tensor.stop_gradient = False
    if case == "cross_entropy_grad":
        return Call(functools.partial(_cross_entropy_grad, *tensors))
    return Call(lambda: tuple(paddle.grad(function(*primals), primals, tensors[-1])))
