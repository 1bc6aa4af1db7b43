"""The five operator families and their gradients, checked and timed against NumPy."""

import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import onefold as of

Array = NDArray[Any]

ROWS, WIDTH = 256, 1024
TOLERANCE = 1e-5  # of the largest magnitude in the result


@dataclass(frozen=True)
class Case:
    name: str
    ours: Callable[..., of.Tensor]
    numpy: Callable[..., Array]
    arguments: tuple[Array, ...]


def _with_gradient(case: Case, numpy_gradient: Callable[..., Array], random: np.random.Generator) -> list[Case]:
    """The case, and its gradient by its first argument. Both gradients take the output's gradient first."""

    def gradient(upstream: of.Tensor, first: of.Tensor, *rest: of.Tensor) -> of.Tensor:
        result: of.Tensor = of.vjp(lambda varied: case.ours(varied, *rest), first)[1](upstream)[0]
        return result

    upstream = random.standard_normal(case.numpy(*case.arguments).shape, dtype=np.float32)
    return [case, Case("  gradient", of.compile(gradient), numpy_gradient, (upstream, *case.arguments))]


def _rotate(x: Array, cos: Array, sin: Array) -> Array:
    a, b = np.split(x, 2, axis=-1)
    return np.concatenate([a * cos - b * sin, a * sin + b * cos], axis=-1)


def _norm(p: float, x: Array) -> Array:
    return np.asarray(np.linalg.norm(x, p, axis=-1))


def _norm_gradient(p: float, g: Array, x: Array) -> Array:
    return np.asarray(g[:, None] * np.sign(x) * (np.abs(x) / _norm(p, x)[:, None]) ** (p - 1))


def _cases() -> list[Case]:
    random = np.random.default_rng(0)
    x, y = random.standard_normal((2, ROWS, WIDTH), dtype=np.float32)
    per_row = 1 + random.random(ROWS, dtype=np.float32)
    cos, sin = (np.asarray(table) for table in of.rotary_tables(ROWS, WIDTH))

    cases = _with_gradient(
        Case("rotary_embedding", of.rotary_embedding, _rotate, (x, cos, sin)),
        lambda g, x, cos, sin: _rotate(g, cos, -sin),
        random,
    )
    cases += _with_gradient(
        Case("diag, offset=1", partial(of.diag, offset=1), partial(np.diag, k=1), (x[0],)),
        lambda g, x: np.diagonal(g, 1).copy(),
        random,
    )
    cases.append(Case("less", of.less, np.less, (x, y[0])))
    cases += _with_gradient(
        Case("divide, axis=0", lambda d, x: of.divide(x, d, axis=0), lambda d, x: x / d[:, None], (per_row, x)),
        lambda g, d, x: -(g * x).sum(axis=1) / (d * d),
        random,
    )
    for p in (2.0, 2.5):
        norm = Case(f"p_norm, p={p:g}", partial(of.p_norm, porder=p), partial(_norm, p), (x,))
        cases += _with_gradient(norm, partial(_norm_gradient, p), random)
    return cases


def _microseconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=5, repeat=7)) / 5 * 1e6


def report(case: Case) -> bool:
    """Prints one row, and says whether our result is right."""
    tensors = [of.asarray(argument) for argument in case.arguments]
    exact = case.numpy(*(argument.astype(np.float64) for argument in case.arguments))
    result = np.asarray(case.ours(*tensors), dtype=np.float64)
    error = np.abs(result - exact).max() / np.abs(exact).max() if result.shape == exact.shape else np.inf
    right = bool(error <= TOLERANCE)
    ours = _microseconds(partial(case.ours, *tensors))
    theirs = _microseconds(partial(case.numpy, *case.arguments))
    kernels = " + ".join(f"{kernel.schedule} ({kernel.path})" for kernel in of.explain(case.ours, *tensors).kernels)
    print(
        f"{case.name:<18}{ours:>10.1f}{theirs:>10.1f}{theirs / ours:>9.1f}x{error:>9.0e}  {kernels}"
        + ("" if right else "  WRONG")
    )
    return right


def run() -> bool:
    print(f"Onefold {of.__version__}, {of.cpu_path()} path, {of.get_num_threads()} threads; NumPy {np.__version__}")
    print(f"float32, {ROWS} x {WIDTH}. Times are in microseconds. Errors are against NumPy in float64.\n")
    print(f"{'':<18}{'Onefold':>10}{'NumPy':>10}{'speed-up':>10}{'error':>9}  fused kernels")
    wrong = sum(not report(case) for case in _cases())

    print("\nWhat of.explain(of.p_norm, x) shows:\n")
    print(of.explain(of.p_norm, of.ones((ROWS, WIDTH))))
    print(f"{wrong} results differ from NumPy's." if wrong else "Every result agrees with NumPy.")
    return wrong == 0
