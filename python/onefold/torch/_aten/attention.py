"""PyTorch's fused attention kernels, as Onefold's one operator.

The backward passes compute the weights again, and do not use the saved logarithms of the softmax's sums: beside a large
score, such as a mask of the lowest float, those have lost the sum. The forward passes still give the true ones, in case
PyTorch gets to run the backward.
"""

import math
from typing import Any, NamedTuple

import onefold as of

from .._values import static_shape
from .table import gradients_of, lowers


class Attention(NamedTuple):
    query: of.Tensor
    key: of.Tensor
    value: of.Tensor
    mask: of.Tensor | None
    dropout_p: float
    is_causal: bool
    scale: float | None

    def result(self) -> of.Tensor:
        if self.dropout_p:
            raise NotImplementedError("the kernel's own dropout cannot be reproduced")
        is_grouped = self.query.shape[1] != self.key.shape[1]
        return of.scaled_dot_product_attention(*self[:4], 0, self.is_causal, scale=self.scale, enable_gqa=is_grouped)

    def gradients(self, gradient: of.Tensor, by_mask: bool = False) -> tuple[of.Tensor, ...]:
        def result(query: of.Tensor, key: of.Tensor, value: of.Tensor, mask: Any = self.mask) -> of.Tensor:
            return self._replace(query=query, key=key, value=value, mask=mask).result()

        varied: Any = self[: 3 + by_mask]
        return gradients_of(result, gradient, *varied)

    def log_sums(self) -> of.Tensor:
        """PyTorch has 0 for a query that sees no key."""
        sums = of.attention_logsumexp(self.query, self.key, self.mask, self.is_causal, self.scale, True, self.value)
        return of.where(sums == -math.inf, 0, sums)


def _of(operands: Any, mask: of.Tensor | None, options: Any, scale: float | None) -> Attention:
    """The options start with dropout_p and is_causal, unless those have their defaults."""
    return Attention._make((*operands, mask, *(*options, *(0, False)[len(options) :])[:2], scale))


def _of_flash(operands: Any, options: Any, scale: float | None) -> Attention:
    attention = _of(operands, None, options, scale)
    if attention.is_causal and attention.query.shape[2] != attention.key.shape[2]:
        raise NotImplementedError("this kernel aligns a causal mask at the last key")
    return attention


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def _on_cpu(*args: Any, attn_mask: of.Tensor | None = None, scale: float | None = None) -> Any:
    attention = _of(args[:3], attn_mask, args[3:], scale)
    return attention.result(), attention.log_sums()


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward")
def _on_cpu_backward(gradient: of.Tensor, *args: Any, attn_mask: Any = None, scale: float | None = None) -> Any:
    return _of(args[:3], attn_mask, args[5:], scale).gradients(gradient)


def _with_bookkeeping(attention: Attention, log_sums: of.Tensor, like: Any) -> list[Any]:
    """The CUDA kernels also return the two lengths, and tensors that only dropout and ragged batches use."""
    lengths = iter((attention.query.shape[2], attention.key.shape[2]))

    def filler(fake: Any) -> Any:
        if hasattr(fake, "shape"):
            return of.zeros([size or 0 for size in static_shape(fake)], of.int64)
        return None if fake is None else next(lengths)

    return [attention.result(), log_sums, *map(filler, like[2:])]


@lowers("_scaled_dot_product_flash_attention")
def _flash(*args: Any, scale: float | None = None, like: Any) -> Any:
    attention = _of_flash(args[:3], args[3:], scale)
    return _with_bookkeeping(attention, attention.log_sums(), like)


@lowers("_scaled_dot_product_efficient_attention")
def _efficient(*args: Any, scale: float | None = None, like: Any) -> Any:
    attention = _of(args[:3], args[3], args[5:], scale)
    padded = of.pad(attention.log_sums(), (0, -attention.query.shape[2] % 32))
    return _with_bookkeeping(attention, padded if args[4] else padded[..., :0], like)


@lowers("_scaled_dot_product_cudnn_attention")
def _cudnn(*args: Any, scale: float | None = None, like: Any) -> Any:
    attention = _of(args[:3], args[3], args[5:], scale)
    return _with_bookkeeping(attention, attention.log_sums()[..., None], like)


@lowers("_scaled_dot_product_flash_attention_backward")
def _flash_backward(gradient: of.Tensor, *args: Any, scale: float | None = None) -> Any:
    return _of_flash(args[:3], args[9:], scale).gradients(gradient)


@lowers("_scaled_dot_product_efficient_attention_backward")
def _efficient_backward(gradient: of.Tensor, *args: Any, scale: float | None = None) -> Any:
    dropout_p, wanted, *is_causal = args[8:]
    gradients = _of(args[:3], args[3], (dropout_p, *is_causal), scale).gradients(gradient, by_mask=wanted[3])
    return *gradients, None


@lowers("_scaled_dot_product_cudnn_attention_backward")
def _cudnn_backward(gradient: of.Tensor, *args: Any, scale: float | None = None) -> Any:
    return _of(args[:3], args[7], args[12:], scale).gradients(gradient)
