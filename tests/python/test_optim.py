import contextlib
import io
import re
import sys

import numpy as np
import pytest
from checking import FLOATS, HALVES, array, assert_close, fetched
from commands import attempt
from manual import snippets

import onefold as of

SHAPE = (3, 37)
STEPS = 6

# The function, its class in torch.optim and in of.optim, and the settings.
OPTIMISERS = [
    ("sgd", "SGD", {"lr": 0.1}),
    ("sgd", "SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("sgd", "SGD", {"lr": 0.1, "momentum": 0.0, "dampening": 0.3}),
    ("sgd", "SGD", {"lr": 0.1, "momentum": 0.8, "nesterov": True}),
    ("adam", "Adam", {}),
    ("adam", "Adam", {"lr": 0.1, "beta1": 0.0, "beta2": 0.9, "eps": 0.1, "weight_decay": 0.2}),
    ("adamw", "AdamW", {}),
    ("adamw", "AdamW", {"lr": 0.1, "beta1": 0.5, "beta2": 0.99, "weight_decay": 0.2}),
]


def drawn(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def state_for(name, param, dtype=None):
    return [of.zeros_like(param, dtype=dtype) for _ in range(1 if name == "sgd" else 2)]


def textbook(name, param, grads, lr=1e-3, momentum=0, dampening=0, weight_decay=None, nesterov=False, **adam):
    beta1, beta2, eps = adam.get("beta1", 0.9), adam.get("beta2", 0.999), adam.get("eps", 1e-8)
    decay = weight_decay or (0.01 if name == "adamw" else 0)
    average = squares = 0
    for step, grad in enumerate(grads, 1):
        param, grad = (param * (1 - lr * decay), grad) if name == "adamw" else (param, grad + decay * param)
        if name == "sgd":
            average = momentum * average + (1 - dampening) * grad if momentum and step > 1 else grad
            param = param - lr * (grad + momentum * average if nesterov else average)
        else:
            average, squares = beta1 * average + (1 - beta1) * grad, beta2 * squares + (1 - beta2) * grad**2
            param = param - lr * average / (1 - beta1**step) / (np.sqrt(squares / (1 - beta2**step)) + eps)
    return param


@pytest.mark.peers
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("name", "kind", "settings"), OPTIMISERS)
def test_against_pytorch(name, kind, settings, compiled):
    import torch

    params = {"weight": of.asarray(drawn(*SHAPE)), "rest": [of.asarray(drawn()), of.asarray(drawn(0, 2))]}
    ours = [params["weight"], *params["rest"]]
    theirs = [torch.tensor(np.asarray(x)) for x in ours]
    options = {key: value for key, value in settings.items() if not key.startswith("beta")}
    betas = {"betas": (settings["beta1"], settings["beta2"])} if "beta1" in settings else {}
    optimiser, state = getattr(torch.optim, kind)(theirs, **options, **betas), getattr(of.optim, kind).init(params)
    update = lambda state, params, grads, settings: state.step(params, grads, **settings)
    update = of.compile(update) if compiled else update
    for step in range(STEPS):
        grads = [drawn(*x.shape, seed=step + 1) for x in ours]
        for x, grad in zip(theirs, grads, strict=True):
            x.grad = torch.tensor(grad)
        optimiser.step()
        update(state, params, {"rest": list(map(of.asarray, grads[1:])), "weight": of.asarray(grads[0])}, settings)
        for got, want in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(got, want, 1e-12, 1e-14)
    assert state.steps.item() == STEPS


@pytest.mark.parametrize(("name", "kind", "settings"), OPTIMISERS)
def test_steps_in_float32(name, kind, settings, device):
    start, grads = drawn(*SHAPE).astype(np.float32), drawn(STEPS, *SHAPE, seed=1).astype(np.float32)
    param = of.asarray(start.copy(), device=device)
    state = state_for(name, param)
    for step, grad in enumerate(grads, 1):
        getattr(of.optim, name)(param, of.asarray(grad, device=device), *state, step, **settings)
    want = textbook(name, start.astype(np.float64), grads.astype(np.float64), **settings)
    assert_close(fetched(param, device), want, "float32", 8, 1)


@pytest.mark.parametrize("step", [1, 1.0, np.int64(1), np.float32(1)], ids=repr)
def test_the_bias_correction_keeps_its_digits_in_float32(step, cpu_path):
    """The first step moves by the rate. With 1 - 0.99999 taken in float32, it would be off by 0.07%."""
    param = of.zeros(2)
    of.optim.adam(param, of.asarray([3.0, -0.01]), *state_for("adam", param), step, 1.0, 0.9999, 0.99999, 0.0)
    assert_close(param, np.array([-1, 1]), "float32", 4)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("name", ["sgd", "adam", "adamw"])
def test_a_half_parameter_is_rounded_once(name, dtype, cpu_path):
    """The squares of these gradients, and eps, are 0 in float16."""
    start, grad = array(drawn(*SHAPE), dtype), array(drawn(*SHAPE, seed=1) * 1e-4, dtype)
    want = textbook(name, start.astype(np.float64), [grad.astype(np.float64)], lr=0.3, weight_decay=1e-5)
    for state_dtype in (of.float32, None):
        param = of.asarray(start.copy())
        getattr(of.optim, name)(param, grad, *state_for(name, param, state_dtype), 1, lr=0.3, weight_decay=1e-5)
        assert_close(param, want, dtype, 16, 1)
    assert of.optim.Adam.init([param]).exp_avg_sq[0].dtype == of.float32


def test_a_step_writes_through_strides_and_to_nothing_else(cpu_path):
    memory, grad = drawn(6, 37), drawn(37, 3, seed=1)
    want = memory.copy()
    want[::2] = textbook("adam", memory[::2].T, [grad]).T
    param = of.asarray(memory)[::2].T
    of.optim.adam(param, grad, *state_for("adam", param), 1)
    np.testing.assert_allclose(memory, want, 1e-14)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("name", "kind", "settings"), OPTIMISERS[1::2])
def test_a_step_is_one_kernel(name, kind, settings, dtype, cpu_path):
    param, grad = (of.ones((64, 1024), dtype=getattr(of, dtype)) for _ in range(2))
    for step in (2.0, of.asarray(2)):
        explanation = of.explain(getattr(of.optim, name), param, grad, *state_for(name, param), step, **settings)
        assert [(kernel.schedule, kernel.path) for kernel in explanation.kernels] == [("map", cpu_path)]


PLANS = """
import sys
import onefold as of

param, grad, average, squares = (of.ones((4, 25)) for _ in range(4))
state, label = of.optim.AdamW.init([param]), of.arange(4)

@of.compile
def train(state, params, label, rate):
    grads = of.grad(lambda params: of.cross_entropy(of.linear(grad, params[0]), label))(params)  # this may fail
    of.optim.clip_grad_norm(grads, 10 * rate)
    state.step(params, grads, lr=rate)

compiled = of.compile(of.optim.adam)
for step in range(1, 6):
    rate = 0.1 / step
    of.optim.sgd(param, grad, average, step, rate, 0.9 - rate)
    of.optim.adam(param, grad, average, squares, step, rate, 0.9 - rate)
    of.optim.adamw(param, grad, average, squares, step, rate, weight_decay=rate)
    of.optim.clip_grad_norm([grad], rate)
    compiled(param, grad, average, squares, float(step), rate)
    train(state, [param], label, rate)
    print("stepped", file=sys.stderr)
"""


def test_a_new_step_or_rate_makes_no_new_plan():
    """Every trace or kernel of a call is made for a plan, and ONEFOLD_DEBUG prints each plan as it is made."""
    log = attempt(sys.executable, "-c", PLANS, ONEFOLD_DEBUG=1)
    assert log.returncode == 0, log.stderr
    first, *later = (re.findall(r"^== (.*)", part, re.MULTILINE) for part in log.stderr.split("stepped"))
    assert {"sgd", "adam", "adamw", "clip_grad_norm", "train"} <= set(first)
    # This plan would copy a result that could not be written in place.
    assert "== cast\ntraced:\n%0 = input 0 : float32[4, 25]" not in log.stderr
    assert later == [[]] * 5


def global_norm(grads, order):
    return np.linalg.norm(np.concatenate([np.ravel(grad).astype(np.float64) for grad in grads]), order)


@pytest.mark.parametrize(("max_norm", "order"), [(1.5, 2), (1000.0, 2), (1.5, 1), (1.5, np.inf)])
def test_clipping(max_norm, order, device):
    arrays = [array(drawn(*SHAPE), "float32"), array(drawn(5), "bfloat16"), array(drawn(0), "float32")]
    grads = [of.asarray(x.copy(), device=device) for x in arrays]
    norm = of.optim.clip_grad_norm({"first": grads[0], "rest": [None, *grads[1:]]}, max_norm, order)
    want = global_norm(arrays, order)
    assert_close(fetched(norm, device), want, "float32")
    for got, x in zip(grads, arrays, strict=True):
        assert_close(fetched(got, device), x.astype(np.float64) * min(1, max_norm / (want + 1e-6)), x.dtype.name)


@pytest.mark.peers
def test_clipping_against_pytorch():
    import torch

    grads = [drawn(*SHAPE), drawn(5, seed=1)]
    params = [torch.zeros(grad.shape, dtype=torch.float64) for grad in grads]
    for param, grad in zip(params, grads, strict=True):
        param.grad = torch.tensor(grad)
    norm = of.optim.clip_grad_norm(list(map(of.asarray, grads)), 0.5, 3)
    np.testing.assert_allclose(norm, torch.nn.utils.clip_grad_norm_(params, 0.5, 3), 1e-14)
    for param, grad in zip(params, grads, strict=True):
        np.testing.assert_allclose(grad, param.grad, 1e-14)


def test_clipping_at_the_ends_of_the_range():
    grads = [of.asarray([3e30]), of.asarray([4e4], dtype=of.float16), of.asarray([4e30])]
    assert_close(of.optim.clip_grad_norm(grads, 10.0), np.float64(5e30), "float32")
    assert [grad.item() for grad in grads] == pytest.approx([6, 0, 8])
    assert of.optim.clip_grad_norm([], 1.0).item() == 0
    assert np.isnan(of.optim.clip_grad_norm([of.asarray([np.nan]), grads[0]], 1.0).item() + grads[0].item())


@pytest.mark.parametrize("compiled", [False, True])
def test_what_grad_returns_can_be_clipped(compiled):
    """These gradients come from views, a broadcast, and one tensor that reaches two arguments."""

    def clipped(params):
        grads = of.grad(lambda p: of.sum(p[0] + p[1]) + of.sum(p[2].T) + of.sum(of.reshape(p[3], -1)))(params)
        return grads, of.optim.clip_grad_norm(grads, 2.0)

    grads, norm = (of.compile(clipped) if compiled else clipped)([of.zeros((2, 2)) for _ in range(4)])
    assert norm.item() == 4
    np.testing.assert_allclose(grads, 0.5, 1e-6)


def test_clipping_fuses_with_the_steps():
    params = [of.ones((64, 1024)), of.ones(300), of.ones((5, 7))]

    def update(state, params, scale):
        grads = [scale * param for param in params]
        of.optim.clip_grad_norm(grads, 1.0)
        state.step(params, grads)

    # For each tensor, its norm and its step. Then the norm of the norms, and the count of steps.
    assert len(of.explain(update, of.optim.Adam.init(params), params, 0.5).kernels) <= 2 * len(params) + 2


def test_a_parameter_without_a_gradient_stays():
    params = [of.ones(2), of.ones(2), None]
    of.optim.AdamW.init(params).step(params, [None, of.ones(2), None])
    assert params[0].tolist() == [1, 1] != params[1].tolist()


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("name", "kind", "settings"), OPTIMISERS[1::2])
def test_a_skipped_step_does_not_count_for_that_parameter(name, kind, settings, compiled):
    start, grads = drawn(3), drawn(3, 3, seed=1)
    always, late = of.asarray(start.copy()), of.asarray(start.copy())
    state = getattr(of.optim, kind).init({"late": [late], "always": always})
    update = lambda state, params, grads: state.step(params, grads, **settings)
    for step, grad in enumerate(map(of.asarray, grads)):
        given = {"always": grad, "late": [grad] if step else None}
        (of.compile(update) if compiled else update)(state, {"always": always, "late": [late]}, given)
    np.testing.assert_allclose(always, textbook(name, start, grads, **settings), 1e-13)
    np.testing.assert_allclose(late, textbook(name, start, grads[1:], **settings), 1e-13)


@pytest.mark.parametrize("name", ["sgd", "adam", "adamw"])
def test_an_infinite_parameter_stays_without_weight_decay(name):
    """An additive mask may lie among the parameters."""
    param = of.asarray([-np.inf, 1.0])
    getattr(of.optim, name)(param, of.zeros(2), *state_for(name, param), 1, weight_decay=0.0)
    assert param.tolist() == [-np.inf, 1]


BAD = [
    (lambda p, g, m, v: of.optim.adam(p, g[:2], m, v, 1), ValueError, r"adam: grad .*\[3\].*\[2\]"),
    (lambda p, g, m, v: of.optim.adam(p, g, m, of.zeros(1), 1), ValueError, r"adam: exp_avg_sq .*\[3\].*\[1\]"),
    (lambda p, g, m, v: of.optim.adam(p, g, m, m, 1), ValueError, "adam: .*overlap"),
    (lambda p, g, m, v: of.optim.adam(p, g, m, v, 0), ValueError, "adam: step must be at least 1, got 0"),
    (lambda p, g, m, v: of.optim.adam(p, g, m, v, 1, g), ValueError, r"adam: lr .*0-D.*\[3\]"),
    (lambda p, g, m, v: of.optim.adamw(p, g, m, v, 1, beta2=1.0), ValueError, r"adamw: beta2 .*\[0, 1\), got 1"),
    (lambda p, g, m, v: of.optim.adamw(p, g, [0.0] * 3, v, 1), of.DTypeError, "adamw: exp_avg must be a Tensor"),
    (lambda p, g, m, v: of.optim.sgd(p, g, lr=np.nan), ValueError, "sgd: lr must be at least 0, got nan"),
    (lambda p, g, m, v: of.optim.sgd(p, g, momentum=0.9), ValueError, "sgd: momentum_buffer must be given"),
    (lambda p, g, m, v: of.optim.sgd(p, g, m, nesterov=True), ValueError, "sgd: nesterov needs momentum"),
    (lambda p, g, m, v: of.optim.sgd(of.arange(3), g), of.DTypeError, "sgd: param .*int64"),
    (lambda p, g, m, v: of.optim.sgd(p, g * 1j), of.DTypeError, "sgd: grad .*complex64"),
    (lambda p, g, m, v: of.optim.clip_grad_norm([p, p], 1.0), ValueError, "clip_grad_norm: .*overlap"),
    (lambda p, g, m, v: of.optim.clip_grad_norm([p], -1.0), ValueError, "clip_grad_norm: max_norm .*-1"),
    (lambda p, g, m, v: of.optim.clip_grad_norm([p], 1.0, 0), ValueError, "clip_grad_norm: norm_type .*0"),
    (lambda p, g, m, v: of.optim.clip_grad_norm([p, 2.0], 1.0), of.DTypeError, "clip_grad_norm: .*Tensor.*float"),
    (lambda p, g, m, v: of.optim.SGD.init([p]).step([p], [g, g]), ValueError, "step: .*nest alike"),
    (lambda p, g, m, v: of.optim.SGD.init({"a": p}).step({"a": p}, {"b": g}), ValueError, "step: .*'b'.*'a'"),
    (lambda p, g, m, v: of.optim.Adam.init([p, 1.0]), of.DTypeError, "init: .*Tensor.*float"),
]


@pytest.mark.parametrize(("call", "error", "pattern"), BAD, ids=[pattern for *_, pattern in BAD])
def test_bad_input_changes_nothing(call, error, pattern):
    tensors = [of.ones(3) for _ in range(4)]
    for function in (call, of.compile(call)):
        with pytest.raises(error, match=pattern):
            function(*tensors)
    assert [x.tolist() for x in tensors] == [[1, 1, 1]] * 4


def test_a_compiled_step_that_fails_changes_nothing(device):
    @of.compile
    def train(state, params, running, x, labels):
        loss = lambda params: of.cross_entropy(of.batch_norm(x, *running, *params, training=True), labels)
        state.step(params, of.grad(loss)(params))

    with of.default_device(device):
        params, running, x = [of.ones(2), of.ones(2)], [of.ones(2), of.ones(2)], of.eye(2)
        state = of.optim.Adam.init(params)
        with pytest.raises(IndexError, match="cross_entropy"):
            train(state, params, running, x, of.asarray([0, 2]))
        assert [y.tolist() for y in (*params, *running, *state.exp_avg)] == [[1, 1]] * 4 + [[0, 0]] * 2
        train(state, params, running, x, of.asarray([0, 1]))
    assert state.steps.item() == 1
    np.testing.assert_allclose([params[0].tolist(), running[0].tolist()], [[1.001] * 2, [0.95] * 2], 1e-6)


def test_the_examples_on_the_training_page():
    names = {}
    with contextlib.redirect_stdout(io.StringIO()):
        for block in snippets("docs/training.md", "python"):
            exec(block, names)
    assert names["optimiser"].steps.item() == 200
    assert names["accuracy"] > 0.95
