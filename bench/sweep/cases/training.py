"""Losses, optimiser steps and random numbers."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch.optim.adadelta import adadelta
from torch.optim.rmsprop import rmsprop

from ...cases import Array
from ..case import EACH_AXIS, Case, Stand, along, case
from ..operands import Operand, Size, indices

STEP = 10
TORCH_STEP = [torch.tensor(float(STEP))]
NUMPY_SOURCE = np.random.default_rng(0)


def _signs(x: Array) -> Array:
    return np.where(x > 0, 1, -1).astype(x.dtype)


def _torch_focal_loss(x: Any, target: Any) -> Any:
    from torchvision.ops import sigmoid_focal_loss  # takes a second

    return sigmoid_focal_loss(x, target)


def _losses(size: Size) -> Iterator[Case]:
    x, (rows, columns) = Operand(size.matrix), size.matrix
    probability, classes = Operand(size.matrix, 0.01, 0.99), indices((rows,), columns)
    yield case("cross_entropy", x, classes)
    yield case("nll_loss", x, classes)
    weights = Operand((columns,), 0, 1)
    yield case(
        "nll_total_weight",
        indices((rows * columns,), columns),
        weights,
        numpy=lambda target, weight: weight.take(target[target != -100]).sum(),
        torch=lambda target, weight: weight.take(target[target != -100]).sum(),
    )
    yield case("binary_cross_entropy", probability, probability)
    yield case("binary_cross_entropy_with_logits", x, probability, torch=functional.binary_cross_entropy_with_logits)
    yield case("sigmoid_focal_loss", x, probability, torch=_torch_focal_loss)
    yield case("kl_div", x, probability, keywords={"reduction": "mean"})
    yield case("poisson_nll_loss", x, Operand(size.matrix, 0, 4))
    yield case("gaussian_nll_loss", x, x, Operand(size.matrix, 0.5, 4))
    yield case("margin_ranking_loss", x, x, Operand(size.matrix, then=_signs))
    yield case("cosine_embedding_loss", x, x, Operand((rows,), then=_signs))


def _torch_sgd(param: Any, grad: Any, buffer: Any, momentum: float) -> None:
    flags = dict.fromkeys(("nesterov", "maximize", "is_first_step"), False)
    torch._fused_sgd_([param], [grad], [buffer], weight_decay=0.0, momentum=momentum, lr=1e-3, dampening=0.0, **flags)


def _torch_adam(fused: Any, decay: float) -> Any:
    rates = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": decay, "maximize": False}

    def step(param: Any, grad: Any, mean: Any, square: Any, *rest: Any) -> None:
        largest = list(rest[:-1])
        fused([param], [grad], [mean], [square], largest, TORCH_STEP, amsgrad=bool(largest), **rates)

    return step


def _torch_adadelta(*tensors: Any) -> None:
    rates = {"lr": 1.0, "rho": 0.9, "eps": 1e-6, "weight_decay": 0.0}
    adadelta(*([tensor] for tensor in tensors), [torch.zeros(())], foreach=False, maximize=False, **rates)


def _torch_rmsprop(*tensors: Any) -> None:
    rates = {"lr": 1e-2, "alpha": 0.99, "eps": 1e-8, "weight_decay": 0.0, "momentum": 0.0}
    rmsprop(*([tensor] for tensor in tensors), [], [], [torch.zeros(())], foreach=False, centered=False, **rates)


def _torch_clip(grads: list[Any], max_norm: float) -> None:
    norm = torch.nn.utils.get_total_norm(grads)
    torch._foreach_mul_(grads, (max_norm / (norm + 1e-6)).clamp_(max=1))


def _steps(size: Size) -> Iterator[Case]:
    x, square = Operand(size.matrix), Operand(size.matrix, 1, 4)
    adam, adamw = _torch_adam(torch._fused_adam_, 0.0), _torch_adam(torch._fused_adamw_, 0.01)
    yield case("optim.clip_grad_norm", [x], 100.0, torch=_torch_clip, writes=True, tolerance=1e-3)
    yield case("optim.sgd", x, x, x, keywords={"momentum": 0.9}, torch=_torch_sgd, writes=True)
    yield case("optim.adam", x, x, x, square, STEP, torch=adam, writes=True)
    yield case("optim.adamw", x, x, x, square, STEP, torch=adamw, writes=True)
    yield case("optim.amsgrad", x, x, x, square, square, STEP, torch=adam, writes=True)
    yield case("optim.adadelta", x, x, square, square, torch=_torch_adadelta, writes=True)
    yield case("optim.rmsprop", x, x, square, torch=_torch_rmsprop, writes=True)


def _moments(results: list[Array]) -> list[Array]:
    values = results[0].ravel()[:200_000].astype(np.float64)
    return [np.array(results[0].shape), np.array([values.mean(), values.std()])]


def _numpy_bits(shape: tuple[int, ...], _seed: int) -> Any:
    return NUMPY_SOURCE.integers(0, 2**32, shape, np.uint32)


def _torch_categorical(source: Any, logits: Any, dim: int) -> Any:
    return torch.multinomial(logits.softmax(dim).movedim(dim, -1), 1, True, generator=source)[:, 0]


def _random(size: Size) -> Iterator[Case]:
    x, shape, key, in_dtype = Operand(size.matrix), size.matrix, Stand.KEY, {"dtype": Stand.DTYPE}
    drawn: dict[str, Any] = {"compared": _moments, "tolerance": 0.05}
    yield case("random_bits", shape, 1, numpy=_numpy_bits, dtypes=("int32",), **drawn)
    yield case("dropout", x, keywords={"key": key}, torch=lambda x, key: functional.dropout(x), numpy=None, **drawn)
    yield case(
        "random.uniform",
        key,
        shape,
        keywords=in_dtype,
        numpy=np.random.Generator.random,
        torch=lambda source, shape, dtype: torch.rand(shape, dtype=dtype, generator=source),
        **drawn,
    )
    yield case(
        "random.normal",
        key,
        shape,
        keywords=in_dtype,
        numpy=np.random.Generator.standard_normal,
        torch=lambda source, shape, dtype: torch.randn(shape, dtype=dtype, generator=source),
        **drawn,
    )
    yield case(
        "random.exponential",
        key,
        shape,
        keywords=in_dtype,
        numpy=np.random.Generator.standard_exponential,
        torch=lambda source, shape, dtype: torch.empty(shape, dtype=dtype).exponential_(generator=source),
        **drawn,
    )
    yield case(
        "random.randint",
        key,
        shape,
        0,
        100,
        keywords=in_dtype,
        numpy=lambda source, shape, low, high, dtype: source.integers(low, high, shape, dtype),
        torch=lambda source, shape, low, high, dtype: torch.randint(low, high, shape, dtype=dtype, generator=source),
        **drawn,
    )
    yield case(
        "random.bernoulli",
        key,
        Operand(shape, 0, 1),
        numpy=lambda source, p: source.random(p.shape, np.float64 if p.dtype == np.float64 else np.float32) < p,
        torch=lambda source, p: torch.bernoulli(p, generator=source),
        **drawn,
    )
    yield from along(
        EACH_AXIS, "random.categorical", key, x, numpy=None, torch=_torch_categorical, compared=_moments, tolerance=0.2
    )
    yield from along(
        EACH_AXIS,
        "random.permutation",
        key,
        x,
        numpy=np.random.Generator.permutation,
        torch=lambda source, x, dim: x.index_select(dim, torch.randperm(x.shape[dim], generator=source)),
        **drawn,
    )
    yield case(
        "random.permutation",
        key,
        math.prod(shape),
        variant="of a count",
        numpy=np.random.Generator.permutation,
        torch=lambda source, count: torch.randperm(count, generator=source),
        dtypes=("int64",),
        **drawn,
    )
    count, weights = math.prod(shape), Operand(shape, 0, 1)
    for replace, variant in ((True, "with replacement"), (False, "without replacement")):
        yield case(
            "random.choice",
            key,
            count,
            count // 4,
            replace,
            variant=variant,
            numpy=np.random.Generator.choice,
            torch=None,
            dtypes=("int64",),
            **drawn,
        )
        yield case(
            "random.choice",
            key,
            shape[1],
            shape[1] // 8,
            replace,
            weights,
            variant=f"weighted, {variant}",
            numpy=None,
            torch=lambda source, _, count, replace, p: torch.multinomial(p, count, replace, generator=source),
            **drawn,
        )


def cases(size: Size) -> Iterator[Case]:
    for family in (_losses, _steps, _random):
        yield from family(size)
