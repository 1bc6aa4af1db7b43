"""torch.compile on graphs that write to an input whose memory another input shares."""

import pytest
import torch
from torch_checking import assert_same, compiled, fresh_compiler  # noqa: F401

import onefold.torch

pytestmark = pytest.mark.peers


def scale_and_subtract(a, b):
    return a.mul_(5) - b, b[1:]


PAIRS = {
    "apart": lambda memory: (memory[:3], memory[3:6]),
    "ahead": lambda memory: (memory[:3], memory[1:4]),
    "behind": lambda memory: (memory[2:5], memory[:3]),
    "equal": lambda memory: (memory[:3], memory[:3]),
    "through NumPy": lambda memory: (memory[:3], torch.from_numpy(memory.numpy()[1:4])),
}


@pytest.mark.parametrize("first", ["apart", "ahead", "through NumPy"])
def test_every_later_call_is_eagers_whatever_the_first_was(first):
    run = compiled(scale_and_subtract, options={})
    for name in (first, *PAIRS):
        ours, theirs = torch.arange(1.0, 7), torch.arange(1.0, 7)
        assert_same((run(*PAIRS[name](ours)), ours), (scale_and_subtract(*PAIRS[name](theirs)), theirs), name)


def test_other_columns_of_the_same_matrix():
    run = compiled(scale_and_subtract, options={})
    ours, theirs = (torch.arange(12.0).view(3, 4) for _ in range(2))
    for i, j in ((0, 1), (3, 2)):
        assert_same((run(ours[:, i], ours[:, j]), ours), (scale_and_subtract(theirs[:, i], theirs[:, j]), theirs))


def test_gradients_follow_the_write():
    run, found = compiled(lambda a, b: a.mul_(5) + b, options={}), []
    for function in (run, lambda a, b: a.mul_(5) + b):
        x = torch.arange(6.0, requires_grad=True)
        found.append([torch.autograd.grad(function(*PAIRS[name](x * 1)).sum(), x) for name in ("apart", "ahead")])
    assert_same(*found)


def test_it_is_reported_and_strict_mode_refuses_it_before_it_writes():
    run, memory = compiled(lambda a, b: a.mul_(5) - b, options={}), torch.ones(4)
    run(torch.ones(3), torch.ones(3))
    assert not onefold.torch.fallbacks()
    assert run(memory[:3], memory[1:]).tolist() == [0, 0, 4]
    assert [case.count for case in onefold.torch.fallbacks() if "shares memory" in case.reason] == [1]

    run, memory = compiled(scale_and_subtract), torch.ones(4)
    run(torch.ones(3), torch.ones(3))
    with pytest.raises(RuntimeError, match="strict mode .* shares memory"):
        run(memory[:3], memory[1:])
    assert memory.tolist() == [1] * 4


def test_inputs_that_are_only_read_or_only_interleaved_stay_in_onefold():
    memory, total = torch.arange(8.0), torch.zeros(3)
    assert compiled(lambda total, a, b: total.add_(a * b))(total, memory[:3], memory[1:4]).tolist() == [0, 2, 6]
    compiled(lambda a, b: a.add_(b))(*memory.view(2, 4).chunk(2, 1))
    assert memory.tolist() == [2, 4, 2, 3, 10, 12, 6, 7]
