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


@pytest.mark.parametrize("dtype", [of.float32, of.float64, of.bfloat16])
@pytest.mark.parametrize("eps", [1e-8, 0.0])
def test_centred_rmsprop_survives_a_steady_gradient(dtype, eps):
    """After t steps the variance is (1 - alpha^t) alpha^t g^2, so no step is over lr / sqrt of that factor."""
    gradient = of.asarray(np.linspace(0.1, 50, 64, dtype=np.float32))
    param, squares, average = of.zeros(64), of.zeros(64, dtype=dtype), of.zeros(64, dtype=dtype)
    for _ in range(300):
        of.optim.rmsprop(param, gradient, squares, average, alpha=0.9, eps=eps)
    decay = 0.9 ** np.arange(1, 301)
    assert np.all((np.asarray(param) < 0) & (np.asarray(param) > -np.sum(0.01 / np.sqrt((1 - decay) * decay))))


@pytest.mark.parametrize(
    ("name", "count", "change"),
    [("rmsprop", 1, 0.1), ("rmsprop", 2, 0.1 / 0.99**0.5), ("adadelta", 2, 1e-3 / 0.1**0.5)],
)
def test_a_gradient_whose_square_overflows_takes_its_step(name, count, change):
    param = of.zeros(1)
    getattr(of.optim, name)(param, of.full(1, 5e19), *(of.zeros(1) for _ in range(count)))
    assert param.item() == pytest.approx(-change, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "more", "setting", "bad"),
    [("adam", [1], "lr", -0.5), ("adam", [1], "beta2", 1), ("rmsprop", [], "alpha", 2), ("adadelta", [], "eps", -1)],
)
def test_a_tensor_outside_its_range_writes_nothing(name, more, setting, bad):
    tensors = [of.ones(3) for _ in range(4)]
    with pytest.raises(ValueError, match=f"{name}: .*must be .*got {bad}"):
        getattr(of.optim, name)(*tensors, *more, **{setting: of.asarray(float(bad))})
    assert all(of.all(x == 1) for x in tensors)


@pytest.mark.parametrize(("name", "count"), [("sgd", 3), ("adam", 4), ("adamw", 4), ("amsgrad", 5)])
def test_a_step_that_is_a_tensor_counts_from_one(name, count):
    tensors = [of.ones(3, device="cpu") for _ in range(count)]
    with pytest.raises(ValueError, match=f"{name}: step must be at least 1, got 0"):
        getattr(of.optim, name)(*tensors, of.asarray(0, device="cpu"))
    assert all(of.all(x == 1) for x in tensors)


def test_the_check_of_a_tensor_rate_is_a_kernel_of_its_own():
    """Within the step's kernel, it would make that write to copies."""
    step = lambda rate, *tensors: of.optim.adam(*tensors, 1, lr=rate)
    assert len(of.explain(step, of.ones(()), *(of.ones(37) for _ in range(4))).kernels) == 2
