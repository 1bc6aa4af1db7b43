import numpy as np
import pytest

import onefold as of

# The function, how many tensors of state it has, its settings, and the class and settings of torch.optim.
STEPS = [
    ("adadelta", 2, {}, "Adadelta", {}),
    ("adadelta", 2, {"lr": 0.5, "rho": 0.7, "eps": 0.1, "weight_decay": 0.2}, "Adadelta", {}),
    ("rmsprop", 1, {}, "RMSprop", {}),
    ("rmsprop", 3, {"alpha": 0.8, "eps": 0.1, "weight_decay": 0.2, "momentum": 0.5}, "RMSprop", {"centered": True}),
    ("amsgrad", 3, {"lr": 0.1, "weight_decay": 0.2}, "Adam", {"amsgrad": True, "betas": (0.9, 0.5)}),
    ("amsgrad", 3, {"lr": 0.1, "weight_decay": 0.2}, "AdamW", {"amsgrad": True, "betas": (0.9, 0.5)}),
]


@pytest.mark.peers
@pytest.mark.parametrize(("name", "count", "settings", "peer", "peer_settings"), STEPS)
def test_against_pytorch(name, count, settings, peer, peer_settings):
    import torch

    start, *grads = np.random.default_rng(0).normal(size=(7, 3, 37))
    param, theirs = of.asarray(start.copy()), torch.tensor(start)
    state = [of.zeros_like(param) for _ in range(count)]
    optimiser = getattr(torch.optim, peer)([theirs], **settings, **peer_settings)
    for step, grad in enumerate(grads, 1):
        more = {"step": step, "beta2": 0.5, "decoupled": peer == "AdamW"} if name == "amsgrad" else {}
        getattr(of.optim, name)(param, grad, *state, **settings, **more)
        theirs.grad = torch.tensor(grad)
        optimiser.step()
    np.testing.assert_allclose(param, theirs.numpy(), rtol=1e-11)


@pytest.mark.parametrize(("name", "count", "more"), [("adadelta", 2, []), ("rmsprop", 3, []), ("amsgrad", 3, [1])])
def test_a_step_is_one_kernel(name, count, more):
    step = lambda *tensors: getattr(of.optim, name)(*tensors, *more)
    assert len(of.explain(step, *(of.ones(37) for _ in range(2 + count))).kernels) == 1


@pytest.mark.parametrize(
    ("name", "shapes", "settings", "words"),
    [
        ("adadelta", [3, 3], {"rho": 2}, "rho"),
        ("adadelta", [3, 4], {}, "acc_delta"),
        ("rmsprop", [3], {"momentum": 0.5}, "momentum_buffer"),
        ("rmsprop", [3], {"lr": -1}, "lr"),
        ("amsgrad", [3, 3, 3], {"step": 0}, "step"),
        ("amsgrad", [3, 3, 4], {"step": 1}, "max_exp_avg_sq"),
    ],
)
def test_a_refused_step_writes_nothing(name, shapes, settings, words):
    param, *state = (of.ones(shape) for shape in [3, *shapes])
    with pytest.raises(ValueError, match=f"{name}: .*{words}"):
        getattr(of.optim, name)(param, of.full(3, 2.0), *state, **settings)
    assert all(of.all(x == 1) for x in (param, *state))
