"""Bags, antialiasing, weighted draws, and the layers for sequences and detection, through torch.compile."""

import pytest
import torch
from torch.nn import functional
from torch_checking import check, check_with_gradients, compiled, fresh_compiler  # noqa: F401

import onefold as of
import onefold.torch

pytestmark = pytest.mark.peers


def test_bags():
    ids, offsets = torch.randint(6, (11,)), torch.tensor([0, 3, 3, 11])

    def bags(table, factors):
        options = [{"mode": mode, "padding_idx": 2} for mode in ("sum", "mean", "max")]
        options.append({"mode": "sum", "per_sample_weights": factors, "include_last_offset": True, "padding_idx": 1})
        options.append({"scale_grad_by_freq": True})
        return [functional.embedding_bag(ids, table, offsets, **each) for each in options]

    check_with_gradients(bags, torch.randn(6, 3), torch.randn(11))


def test_antialiasing():
    def resized(x):
        options = [{"size": (3, 14)}, {"scale_factor": (1.7, 0.45)}, {"size": (4, 5), "align_corners": True}]
        results = [
            functional.interpolate(x, mode=mode, antialias=True, **each)
            for mode in ("bilinear", "bicubic")
            for each in options
        ]
        return [*results, functional.interpolate(x, (3, 14), mode="lanczos", antialias=True)]

    check_with_gradients(resized, torch.randn(1, 2, 9, 11, dtype=torch.float64))


def test_integer_max_pooling():
    check(lambda x: functional.max_pool2d(x, 3, 2, 1, return_indices=True), torch.randint(-9, 0, (1, 2, 5, 6)).int())


def test_multinomial():
    weights = torch.tensor([1.0, 0, 3]).expand(4000, 3)
    again, once = compiled(lambda p: (p.multinomial(2, True), p.multinomial(3)))(weights)
    for first in (again[:, 0], again[:, 1], once[:, 0]):
        torch.testing.assert_close(first.bincount() / 4000, weights[0] / 4, atol=0.03, rtol=0)
    assert (once[:, 2] == 1).all() and (once.sum(1) == 3).all()
    with pytest.raises(ValueError, match="weights over 0"):
        compiled(lambda p: p.multinomial(1))(torch.zeros(3))


def test_roi_align():
    from torchvision.ops import roi_align

    boxes = torch.cat([torch.randint(2, (6, 1)), torch.rand(6, 2) * 9 - 2, torch.rand(6, 2) * 20], 1)
    pooled = lambda x: [
        roi_align(x, boxes, (2, 3), 0.7, ratio, aligned) for ratio in (2, -1) for aligned in (False, True)
    ]
    check_with_gradients(pooled, torch.randn(2, 3, 9, 11))


def test_nms():
    from torchvision.ops import nms

    corners = torch.randint(9, (200, 2)).float()  # whole numbers, so that some overlaps are just the threshold
    boxes = torch.cat([corners, corners + torch.randint(1, 6, (200, 2))], 1)
    check(lambda boxes, scores: nms(boxes, scores, 0.3), boxes, torch.rand(200))


@pytest.mark.parametrize("bias", [True, False])
def test_an_lstm_stays_whole(bias):
    model, x = torch.nn.LSTM(3, 4, 2, bias, batch_first=True, bidirectional=True), torch.randn(2, 5, 3)

    def run(function):
        output, (hidden, cell) = function(x)
        return output, hidden, torch.autograd.grad(output.sin().sum() + cell.sum(), [*model.parameters()])

    with torch._dynamo.config.patch(allow_rnn=True):
        torch.testing.assert_close(run(compiled(model)), run(model))


def test_behind_a_log_softmax_the_ctc_loss_has_the_gradient_of_pytorch():
    logits = torch.randn(60, 4, 7, dtype=torch.float64, requires_grad=True)
    rest = torch.randint(1, 7, (4, 20)), torch.tensor([60, 41, 50, 9]), torch.tensor([20, 0, 17, 3])
    ours, theirs = (
        loss(logits.log_softmax(2), *rest) for loss in (onefold.torch.function(of.ctc_loss), functional.ctc_loss)
    )
    torch.testing.assert_close(*((loss, torch.autograd.grad(loss, logits)) for loss in (ours, theirs)))
