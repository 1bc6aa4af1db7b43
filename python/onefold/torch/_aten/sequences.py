"""The CPU's LSTM layer, with its gradient."""

from typing import Any

import onefold as of

from .table import lowers, wide

LSTM = 2


def _layer(operands: tuple[of.Tensor, ...], reverse: bool, mode: int, has_biases: bool) -> tuple[of.Tensor, ...]:
    """The states keep the shapes that they came in."""
    x, weight_ih, weight_hh, bias_ih, bias_hh, *first = operands
    if mode != LSTM:
        raise NotImplementedError("the only layer that stays whole is the LSTM")
    hidden, cell = (of.reshape(state, state.shape[-2:]) for state in first)
    biases = (bias_ih, bias_hh) if has_biases else (None, None)
    output, *last = of.lstm(x, weight_ih, weight_hh, *biases, hidden=hidden, cell=cell, reverse=reverse)
    return output, *(of.reshape(new, old.shape) for new, old in zip(last, first, strict=True))


@lowers("mkldnn_rnn_layer")
def _lstm(*arguments: Any) -> tuple[of.Tensor, ...]:
    reverse, batch_sizes, mode, _width, _layers, has_biases, _is_bidirectional, batch_first, _train = arguments[7:]
    if batch_sizes or batch_first:
        raise NotImplementedError("the sequences must have time as their first axis")
    return *_layer(arguments[:7], reverse, mode, has_biases), of.zeros(0, of.uint8)


@lowers("mkldnn_rnn_layer_backward")
def _lstm_backward(*arguments: Any) -> Any:
    operands, results, given = tuple(map(wide, arguments[:7])), arguments[7:10], arguments[10:13]
    reverse, mode, _width, _layers, has_biases = arguments[13:18]
    gradients = tuple(wide(of.zeros_like(x) if g is None else g) for x, g in zip(results, given, strict=True))
    found = list(of.vjp(lambda *each: _layer(each, reverse, mode, has_biases), *operands)[1](gradients))
    if not has_biases:
        found[3] = found[4] = of.zeros(operands[3].shape[:1])
    return found
