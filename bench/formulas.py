"""Functions that no library has an operator for, each written once over a library's `Namespace`."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

Function = Callable[..., Any]


class Namespace(NamedTuple):
    """A library's own operator for each name. Those that work along an axis take the last, and reductions keep it."""

    asin: Function
    cos: Function
    erf: Function
    exp: Function
    log: Function
    sin: Function
    sqrt: Function
    tanh: Function
    sigmoid: Function
    softplus: Function
    gelu: Function
    sum: Function
    mean: Function
    softmax: Function
    log_softmax: Function
    layer_norm: Function


def entropy(xp: Namespace, logits: Any) -> Any:
    logs = xp.log_softmax(logits)
    return -xp.sum(xp.exp(logs) * logs)


def distillation(xp: Namespace, teacher: Any, student: Any) -> Any:
    """The Kullback-Leibler divergence at a temperature of 2."""
    logs = xp.log_softmax(teacher * 0.5)
    return xp.sum(xp.exp(logs) * (logs - xp.log_softmax(student * 0.5)))


def capped_softmax(xp: Namespace, scores: Any, bias: Any) -> Any:
    return xp.softmax(xp.tanh(scores * 0.2) * 5 + bias)


def correlation(xp: Namespace, a: Any, b: Any) -> Any:
    a, b = a - xp.mean(a), b - xp.mean(b)
    return xp.sum(a * b) / xp.sqrt(xp.sum(a * a) * xp.sum(b * b))


def moments(xp: Namespace, x: Any) -> Any:
    """The skewness and the kurtosis."""
    centred = x - xp.mean(x)
    square = centred * centred
    variance = xp.mean(square)
    return xp.mean(square * centred) / (variance * xp.sqrt(variance)), xp.mean(square * square) / (variance * variance)


def gelu_norm(xp: Namespace, x: Any, residual: Any, weight: Any, bias: Any) -> Any:
    return xp.layer_norm(xp.gelu(x) + residual, weight, bias)


def lstm_cell(xp: Namespace, keep: Any, write: Any, show: Any, candidate: Any, cell: Any) -> Any:
    cell = xp.sigmoid(keep) * cell + xp.sigmoid(write) * xp.tanh(candidate)
    return xp.sigmoid(show) * xp.tanh(cell), cell


def haversine(xp: Namespace, latitude1: Any, longitude1: Any, latitude2: Any, longitude2: Any) -> Any:
    north, east = xp.sin((latitude2 - latitude1) * 0.5), xp.sin((longitude2 - longitude1) * 0.5)
    return xp.asin(xp.sqrt(north * north + xp.cos(latitude1) * xp.cos(latitude2) * east * east)) * 2


def black_scholes(xp: Namespace, spot: Any, strike: Any, years: Any) -> Any:
    """The price of a call, at a rate of 0.05 and a volatility of 0.3."""
    spread = xp.sqrt(years) * 0.3
    upper = (xp.log(spot / strike) + years * (0.05 + 0.3**2 / 2)) / spread
    gain, cost = xp.erf(upper * math.sqrt(0.5)) + 1, xp.erf((upper - spread) * math.sqrt(0.5)) + 1
    return (spot * gain - strike * xp.exp(years * -0.05) * cost) * 0.5


def focal_loss(xp: Namespace, logits: Any, targets: Any) -> Any:
    miss = targets - xp.sigmoid(logits)
    return xp.mean(miss * miss * (xp.softplus(logits) - logits * targets))


def stencil(xp: Namespace, x: Any) -> Any:
    return x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:] - x[1:-1, 1:-1] * 4


FUSED: list[Function] = [
    entropy,
    distillation,
    capped_softmax,
    correlation,
    moments,
    gelu_norm,
    lstm_cell,
    haversine,
    black_scholes,
    focal_loss,
]


def written_in(xp: Namespace) -> dict[str, Function]:
    return {formula.__name__: functools.partial(formula, xp) for formula in (*FUSED, stencil)}
