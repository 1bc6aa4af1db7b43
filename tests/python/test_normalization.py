"""Running statistics, and the range and kernels of the norm layers. Their records cover values and gradients."""

import numpy as np
import pytest
from checking import FLOATS, array, assert_close, fetched, limits

import onefold as of

NORMS = {"batch_norm": (0, 2), "instance_norm": (2,)}


def batch(seed, dtype="float64"):
    return array(np.random.default_rng(seed).normal(3, 2, (4, 3, 19)), dtype)


def followed(name, batches, momentum):
    mean, var = np.zeros(3), np.ones(3)
    for x in (x.astype(np.float64) for x in batches):
        mean += momentum * (x.mean(NORMS[name], keepdims=True).mean((0, 2)) - mean)
        var += momentum * (x.var(NORMS[name], ddof=1, keepdims=True).mean((0, 2)) - var)
    return mean, var


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize(("dtype", "kept"), [("float32", "float32"), ("float16", "float32"), ("float64", "float64")])
def test_running_statistics(name, dtype, kept, device):
    running = [of.full(3, value, dtype=getattr(of, kept), device=device) for value in (0, 1)]
    batches = [batch(seed, dtype) for seed in range(2)]
    for x in batches:
        result = getattr(of, name)(of.asarray(x, device=device), *running, None, None, True, 0.3)
    wide, axes = x.astype(np.float64), NORMS[name]
    want = (wide - wide.mean(axes, keepdims=True)) / np.sqrt(wide.var(axes, keepdims=True) + 1e-5)
    assert_close(fetched(result, device), want, dtype, 8, 1)
    for got, want in zip(running, followed(name, batches, 0.3), strict=True):
        assert_close(fetched(got, device), want, kept, 8)


TRANSFORMS = {
    "grad": of.grad,
    "compile of grad": lambda loss: of.compile(of.grad(loss)),
    "grad of compile": lambda loss: of.grad(of.compile(loss)),
}


@pytest.mark.peers
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("name", NORMS)
def test_training_under_transforms_against_pytorch(name, transform):
    import torch

    def loss(library, norm, weight, x, mean, var):
        hidden = norm(x * weight[:, None], mean, var, weight, None, True)
        return library.sum(norm(hidden * hidden, mean, var, weight, None, True) ** 3)  # this writes to them again

    gradient = TRANSFORMS[transform](lambda *args: loss(of, getattr(of, name), *args))
    ours = [of.zeros(3, dtype=of.float64), of.ones(3, dtype=of.float64)]
    theirs = [torch.tensor(np.array(x.tolist())) for x in ours]
    for seed in range(3):
        weight = torch.tensor([0.5, -1, 2], dtype=torch.float64, requires_grad=True)
        loss(torch, getattr(torch.nn.functional, name), weight, torch.tensor(batch(seed)), *theirs).backward()
        got = gradient(of.asarray(weight.detach()), of.asarray(batch(seed)), *ours)
        np.testing.assert_allclose(got.tolist(), weight.grad, 1e-9)
        np.testing.assert_allclose([x.tolist() for x in ours], torch.stack(theirs), 1e-12)


@pytest.mark.parametrize("transform", ["grad", "compile of grad"])
def test_the_statistics_are_written_to_the_callers_memory(transform):
    loss = lambda x, mean, var: of.sum(of.batch_norm(x, mean, var, training=True) ** 3)
    memory = np.concatenate([np.zeros(3), np.ones(3)])
    TRANSFORMS[transform](loss)(of.asarray(batch(0)), of.asarray(memory[:3]), of.asarray(memory[3:]))
    np.testing.assert_allclose(memory, np.concatenate(followed("batch_norm", [batch(0)], 0.1)), 1e-14)


def test_inference_an_empty_batch_and_an_error_leave_the_statistics():
    running = of.zeros(3), of.ones(3)
    of.batch_norm(batch(0), *running)
    assert of.batch_norm(of.ones((0, 3)), *running, training=True).shape == (0, 3)
    with pytest.raises(ValueError, match="batch_norm: weight"):
        of.batch_norm(batch(0), *running, of.ones(2), training=True)
    assert [x.tolist() for x in running] == [[0, 0, 0], [1, 1, 1]]


@pytest.mark.parametrize("name", NORMS)
def test_statistics_whose_update_would_be_lost_are_refused(name):
    train = lambda x, mean, var: getattr(of, name)(x, mean, var, None, None, True)
    with pytest.raises(of.DTypeError, match=f"{name}: running_mean .* must be a tensor, got list"):
        train(batch(0), [0.0] * 3, of.ones(3))
    with pytest.raises(ValueError, match=f"{name}: .*overlap"):
        of.compile(lambda x, both: train(x, both, both))(batch(0), of.ones(3))


def test_out_with_running_statistics():
    x, running = of.asarray(batch(0)), (of.zeros(3), of.ones(3))
    allocated = of.batch_norm(x, of.zeros(3), of.ones(3), training=True)
    assert of.batch_norm(x, *running, training=True, out=x) is x
    np.testing.assert_array_equal(x, allocated)
    centred = batch(0) - batch(0).mean((0, 2), keepdims=True)
    np.testing.assert_allclose(x, centred / np.sqrt(centred.var((0, 2), keepdims=True) + 1e-5), 0, 2e-15)
    np.testing.assert_allclose(running, followed("batch_norm", [batch(0)], 0.1), 1e-6)


def test_a_large_mean_does_not_swamp_the_variance(cpu_path):
    x = array(batch(0) + 1e6, "float32")
    running = of.zeros(3), of.ones(3)
    of.batch_norm(x, *running, training=True, momentum=1.0)
    assert_close(running[1], followed("batch_norm", [x], 1)[1], "float32")


@pytest.mark.parametrize("exponent", [-1074, -1060, -600, 0, 971])
def test_float64_rows_that_differ_in_their_last_bits(exponent, cpu_path):
    steps = np.random.default_rng(0).integers(-2, 3, (4, 1000)).astype(np.float64)
    want = (steps - steps.mean(-1, keepdims=True)) / steps.std(-1, keepdims=True)
    for mean in (7, 700, 2.0**53 - 3):
        got = of.layer_norm(of.asarray(np.ldexp(mean + steps, exponent)), eps=0.0)
        assert_close(got, want, "float64", 8, 1)


@pytest.mark.parametrize("dtype", FLOATS)
def test_no_intermediate_leaves_the_range(dtype, cpu_path):
    pattern = np.array([[[0.75, -1, 0.5, 1], [0.25, 1, -0.5, 0.75]]] * 2)
    for function in [
        lambda x: of.group_norm(x, 1, eps=0.0),
        lambda x: of.instance_norm(x, eps=0.0),
        lambda x: of.batch_norm(x, None, None, training=True, eps=0.0),
        lambda x: of.normalize(x, 2, -1, 0.0),
        lambda x: of.normalize(x, 3, -1, 0.0),
        lambda x: of.cosine_similarity(x[:, 0], x[:, 1], eps=0.0),
    ]:
        want = np.asarray(function(of.asarray(pattern)))
        for exponent in (limits(dtype).maxexp - 1, limits(dtype).minexp - 3):
            assert_close(function(of.asarray(array(np.ldexp(pattern, exponent), dtype))), want, dtype, 8, 1)


@pytest.mark.parametrize("p", [1, 2, 3])
def test_a_row_of_zeros_is_divided_by_eps(p):
    x = of.zeros((1, 3))
    assert of.normalize(x, p).tolist() == [[0, 0, 0]]
    assert of.grad(lambda x: of.sum(of.normalize(x, p, eps=0.25)))(x).tolist() == [[4, 4, 4]]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_kernel_counts(dtype, cpu_path):
    x = of.ones((8, 32, 14, 14), dtype=getattr(of, dtype))
    vectors = [of.ones(32) for _ in range(4)]
    count = lambda *call, **options: len(of.explain(*call, **options).kernels)
    assert count(of.batch_norm, x, *vectors) == 1
    assert count(of.batch_norm, x, None, None, *vectors[2:], training=True) == 1
    assert count(of.batch_norm, x, *vectors, training=True) <= 2
    assert count(of.instance_norm, x, None, None, *vectors[2:]) == 1
    assert count(of.group_norm, x, 4, *vectors[2:]) == 1
    assert count(of.normalize, x, axis=-1) == 1
    assert count(of.cosine_similarity, x, x + 1, axis=-1) == 1


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("layer_norm", 1),
        ("rms_norm", 1),
        ("normalize", 1),
        ("cosine_similarity", 2),
        ("poisson_nll_loss", 2),
        ("gaussian_nll_loss", 3),
    ],
)
def test_a_negative_eps_is_refused(name, count):
    with pytest.raises(ValueError, match=f"{name}: eps must be at least 0, got -1"):
        getattr(of, name)(*[of.ones((2, 3))] * count, eps=-1.0)
