"""Losses, and their gradients by Onefold's own rules."""

from typing import Any

import onefold as of

from .table import Function, add, cast, lowers, wide

NONE, MEAN, SUM = range(3)
REDUCTIONS = ("none", "mean", "sum")


def _of_difference(loss: Function, *option_names: str) -> Function:
    def lowering(x: of.Tensor, target: of.Tensor, reduction: int = MEAN, *options: Any) -> Any:
        named = dict(zip(option_names, options, strict=False))
        return loss(*of.broadcast_arrays(x, target), reduction=REDUCTIONS[reduction], **named)

    return lowering


def _binary_cross_entropy(x: of.Tensor, target: of.Tensor, weight: Any = None, reduction: int = MEAN) -> of.Tensor:
    return of.binary_cross_entropy(x, target, weight, reduction=REDUCTIONS[reduction])


@lowers("binary_cross_entropy_with_logits")
def _with_logits(
    x: of.Tensor, target: of.Tensor, weight: Any = None, pos_weight: Any = None, reduction: int = MEAN
) -> of.Tensor:
    return of.binary_cross_entropy_with_logits(
        x, target, weight, reduction=REDUCTIONS[reduction], pos_weight=pos_weight
    )


def _nll_loss(x: of.Tensor, target: of.Tensor, weight: Any, reduction: int, ignore_index: int) -> of.Tensor:
    target = of.reshape(target, ()) if x.ndim == 1 else target
    return of.nll_loss(x, target, weight, ignore_index=ignore_index, reduction=REDUCTIONS[reduction])


@lowers("nll_loss_forward nll_loss2d_forward")
def _nll_loss_forward(x: of.Tensor, target: of.Tensor, weight: Any, reduction: int, ignore_index: int) -> Any:
    is_summed = reduction != NONE or x.ndim == 1
    total_weight = of.nll_total_weight(target, weight, ignore_index, x.dtype) if is_summed else of.zeros(())
    return _nll_loss(x, target, weight, reduction, ignore_index), total_weight


def _backward_of(loss: Function) -> Function:
    def lowering(gradient: of.Tensor, x: of.Tensor, *others: Any) -> of.Tensor:
        result, pullback = of.vjp(lambda x: loss(x, *others), wide(x))
        by_x: of.Tensor = pullback(of.broadcast_to(cast(gradient, result.dtype), result.shape))[0]
        return by_x

    return lowering


LOSSES: dict[str, Function] = {
    "mse_loss": _of_difference(of.mse_loss),
    "smooth_l1_loss": _of_difference(of.smooth_l1_loss, "beta"),
    "huber_loss": _of_difference(of.huber_loss, "delta"),
    "binary_cross_entropy": _binary_cross_entropy,
}
add(LOSSES)
add({f"{name}_backward": _backward_of(loss) for name, loss in LOSSES.items()})
add({"nll_loss_backward nll_loss2d_backward": _backward_of(lambda *args: _nll_loss(*args[:-1]))})
