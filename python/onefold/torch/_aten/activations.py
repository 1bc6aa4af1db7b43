"""Activations, and their gradients by Onefold's own rules."""

from typing import Any

import onefold as of

from .._values import static_shape
from .table import Function, add, gradients_of, in_working_dtype, lowers, rounded, times


def _backward_of(activation: Function) -> Function:
    return lambda gradient, x, *args, **options: gradients_of(
        lambda x: activation(x, *args, **options), *of.broadcast_arrays(gradient, x)
    )[0]


def _elu(x: of.Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> of.Tensor:
    return of.where(x > 0, times(x, scale), of.expm1(times(x, input_scale)) * (alpha * scale))


def _elu_backward(
    gradient: of.Tensor, alpha: float, scale: float, input_scale: float, is_result: bool, x: of.Tensor
) -> of.Tensor:
    below = x + alpha * scale if is_result else of.exp(times(x, input_scale)) * (alpha * scale)
    return gradient * of.where(x > 0, scale, times(below, input_scale))


def _hardtanh(x: of.Tensor, min_val: Any = -1, max_val: Any = 1) -> of.Tensor:
    return of.minimum(of.maximum(x, min_val), max_val)


def _threshold(x: of.Tensor, threshold: Any, value: Any) -> of.Tensor:
    if of.isdtype(x.dtype, "integral"):
        return of.where(x <= int(threshold), int(value), x)
    return of.threshold(x, threshold, value)


def _shrinking(shrink: Function) -> Function:
    return lambda x, lambd=0.5: shrink(x, rounded(lambd, x.dtype))


def _shrink_backward(gradient: of.Tensor, x: of.Tensor, lambd: float) -> of.Tensor:
    """Unlike Onefold's own gradient, eager's is 0 at NaN. So is that of its hardtanh."""
    return of.where(of.abs(x) > rounded(lambd, x.dtype), gradient, 0)


@lowers("log_sigmoid_forward")
def _log_sigmoid(x: of.Tensor, *, like: Any) -> tuple[of.Tensor, of.Tensor]:
    """The second result is for PyTorch's backward, which on CUDA needs none."""
    return of.logsigmoid(x), of.zeros(0) if static_shape(like[1]) == (0,) else of.exp(-of.abs(x))


@lowers("_prelu_kernel_backward")
def _prelu_backward(gradient: of.Tensor, x: of.Tensor, weight: of.Tensor) -> tuple[of.Tensor, ...]:
    """PyTorch sums the gradient of the weight afterwards."""
    return gradients_of(of.leaky_relu, *of.broadcast_arrays(gradient, x, weight))


add(
    {f"{name}_backward": _backward_of(getattr(of, name)) for name in ("gelu", "hardswish", "mish", "silu", "softplus")},
    in_working_dtype,
)
add(
    {
        "elu": _elu,
        "elu_backward": _elu_backward,
        "glu": of.glu,
        "glu_backward": lambda gradient, x, dim: gradients_of(lambda x: of.glu(x, dim), gradient, x)[0],
        "hardsigmoid_backward": lambda gradient, x: of.where(of.abs(x) < 3, gradient / 6, 0),
        "hardswish": of.hardswish,
        "hardtanh": _hardtanh,
        "hardtanh_backward": lambda gradient, x, low, high: of.where((x > low) & (x < high), gradient, 0),
        "_prelu_kernel": of.leaky_relu,
        "leaky_relu_backward": _backward_of(lambda x, slope, _is_result: of.leaky_relu(x, slope)),
        "log_sigmoid_backward": _backward_of(lambda x, _buffer: of.logsigmoid(x)),
        "sigmoid_backward": of.sigmoid_gradient,
        "tanh_backward": of.tanh_gradient,
        "threshold": _threshold,
        "threshold_backward": lambda gradient, x, threshold: of.where(x <= threshold, 0, gradient),
    },
    in_working_dtype,
)
add(
    {
        "hardshrink": _shrinking(of.hardshrink),
        "softshrink": _shrinking(of.softshrink),
        "hardshrink_backward softshrink_backward": _shrink_backward,
    }
)
