"""The torch.compile back end against eager, on special values, half types, extreme ranges and bad indices."""

import itertools
import math

import numpy as np
import pytest
import torch
from short_suite import short_on
from torch.nn import functional
from torch_checking import assert_same, check, compiled, fresh_compiler  # noqa: F401

pytestmark = pytest.mark.peers

INF, NAN = math.inf, math.nan
DTYPES = short_on([torch.float32, torch.bfloat16, torch.float16], torch.float32, torch.bfloat16)


def check_with_gradients(functions, *operands, options=None, **tolerances):
    """Each function has operands of its own, and all share one graph."""

    def run_all(copies):
        return [function(*own) for function, own in zip(functions, copies, strict=True)]

    found = []
    for run in (compiled(run_all, {"strict": True} if options is None else options, dynamic=False), run_all):
        copies = [[x.clone().requires_grad_(x.is_floating_point()) for x in operands] for _ in functions]
        results = run(copies)
        torch.autograd.backward(results, [torch.linspace(1, 2, y.numel()).view(y.shape).to(y) for y in results])
        found.append([(y, [x.grad for x in own]) for y, own in zip(results, copies, strict=True)])
    for number, (ours, theirs) in enumerate(zip(*found, strict=True)):
        assert_same(ours, theirs, f"function {number}", **tolerances)


def assert_close(actual, expected, **tolerances):
    np.testing.assert_allclose(np.ravel(actual.tolist()), expected, **{"rtol": 1e-5, **tolerances})


NO_NEGATIVE_INDEX = {
    "scatter": lambda x, i: x.scatter(0, i, 9.0),
    "scatter_add": lambda x, i: x.scatter_add(0, i, x),
    "scatter_reduce": lambda x, i: x.scatter_reduce(0, i, x, "amax"),
    "index_add": lambda x, i: x.index_add(0, i, x[:1]),
    "index_copy": lambda x, i: x.index_copy(0, i, x[:1]),
    "index_select": lambda x, i: x.index_select(0, i.int()),
    "gather": lambda x, i: x.gather(0, i),
    "max_unpool": lambda x, i: functional.max_unpool2d(x.view(3, 1, 1), i.expand(3, 1, 1), (1, 3)),
}


@pytest.mark.parametrize("function", NO_NEGATIVE_INDEX.values(), ids=NO_NEGATIVE_INDEX)
def test_an_index_that_eager_refuses_is_refused(function):
    x, run = torch.tensor([1.0, 2, 3]), compiled(function)
    assert_same(run(x, torch.tensor([2])), function(x, torch.tensor([2])))
    for index in (-1, 3):
        with pytest.raises((IndexError, RuntimeError)):
            function(x, torch.tensor([index]))
        with pytest.raises(IndexError, match=f"{index} is out of range"):
            run(x, torch.tensor([index]))


def test_other_negative_indices_count_from_the_end():
    check(
        lambda x, i: (x.index_fill(0, i, 9), x.take(i), x[i], x.index_put((i,), x[:1])),
        torch.randn(3),
        -torch.ones(1).long(),
    )


def test_bags_refuse_bad_offsets():
    run = compiled(lambda offsets: functional.embedding_bag(torch.arange(3), torch.ones(3, 1), offsets, mode="sum"))
    assert_close(run(torch.tensor([0, 1, 3])), [1, 2, 0])
    for offsets in ([1, 1, 2], [0, 2, 1], [0, 1, 4]):
        with pytest.raises(IndexError):
            run(torch.tensor(offsets))


def test_bernoulli_refuses_what_is_no_probability():
    run = compiled(lambda p: torch.bernoulli(p))
    assert run(torch.tensor([0.0, 1.0])).tolist() == [0, 1]
    for p in (NAN, 1.5):
        with pytest.raises(RuntimeError, match="must lie in"):
            run(torch.tensor([0, p]))


def test_binary_cross_entropy_refuses_what_is_no_probability():
    with pytest.raises(ValueError, match="1.5"):
        compiled(lambda p: functional.binary_cross_entropy(p, torch.ones(1)))(torch.tensor([1.5]))


def test_the_maximum_of_a_bag_with_nan_is_one_of_its_rows():
    ids = torch.tensor([[1, 2], [2, 1], [3, 1], [1, 4], [2, 2]])
    bags = lambda weight: functional.embedding_bag(ids, weight, mode="max")
    check_with_gradients([bags], torch.tensor([[1.0], [NAN], [3.0], [-INF], [INF]]), options={})


def test_activations_that_give_nan_no_gradient():
    activations = [functional.hardtanh, functional.relu6, functional.hardshrink, functional.softshrink]
    check_with_gradients(activations, torch.tensor([NAN, 2, 0.25, -INF]).repeat(16))


def test_losses_of_no_elements():
    losses = [functional.mse_loss, functional.smooth_l1_loss, functional.huber_loss, functional.l1_loss]
    check_with_gradients(losses, torch.ones(0, 3), torch.ones(0, 3))


@pytest.mark.parametrize("dtype", DTYPES)
def test_activations_at_their_kinks(dtype):
    """A half type holds 0.3 only roughly. Some operators round it before they compare, and some do not."""
    activations = [
        lambda x: functional.threshold(x, 0.3, 5.0),
        lambda x: functional.hardshrink(x, 0.3),
        lambda x: functional.softshrink(x, 0.3),
        lambda x: functional.hardtanh(x, -0.3, 0.3),
        lambda x: functional.celu(x, 0.3),
        lambda x: functional.elu_(x * 1, 0.3),
        lambda x: functional.softplus(x, 2, 5),
        lambda x: functional.gelu(x, approximate="tanh"),
        lambda x: functional.prelu(x, x[1:2]),
        lambda x: x * (x <= 0.3) + x % 0.3,
        *(functional.relu, functional.leaky_relu, functional.selu, functional.gelu, functional.silu, functional.mish),
        *(functional.hardsigmoid, functional.hardswish, functional.logsigmoid, functional.glu),
    ]
    x = torch.tensor([-3, -0.3, 0, 0.3, 1, 3], dtype=dtype)
    check_with_gradients(activations, x, rtol=max(4 * torch.finfo(dtype).eps, 1e-5), atol=1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
def test_losses(dtype):
    labels = torch.tensor([2, -100, 0, 1])

    def losses(**how):
        return [
            lambda x, y: functional.mse_loss(x, y, **how),
            lambda x, y: functional.huber_loss(x, y, delta=0.25, **how),
            lambda x, y: functional.smooth_l1_loss(x, y, beta=0.25, **how),
            lambda x, y: functional.binary_cross_entropy(x, y.detach(), y[0].detach(), **how),
            lambda x, y: functional.binary_cross_entropy_with_logits(x, y.detach(), pos_weight=y[0].detach(), **how),
            lambda x, y: functional.nll_loss(x, labels, y[0].detach(), **how),
            lambda x, y: functional.nll_loss(x[0], labels[0], **how),
            lambda x, y: functional.nll_loss(x.view(1, 3, 2, 2), labels.view(1, 2, 2), **how),
        ]

    tolerance = max(4 * torch.finfo(dtype).eps, 1e-5)
    operands = torch.rand(2, 4, 3).to(dtype) * 0.9
    check_with_gradients(losses(reduction="mean") + losses(reduction="none"), *operands, rtol=tolerance, atol=tolerance)


def test_a_float16_loss_over_more_labels_than_the_dtype_can_count():
    x = torch.full((70_000, 1), -2.0, dtype=torch.float16)
    assert compiled(lambda x, labels: functional.nll_loss(x, labels))(x, torch.zeros(70_000).long()) == 2


def test_a_deviation_fits_though_its_square_does_not():
    x = torch.tensor([3e19, -3e19, 0.0], requires_grad=True)
    deviation, (again, _), tiny = compiled(lambda x: (x.std(), torch.std_mean(x), (x * 1e-30 * 1e-19).std()))(x)
    assert_close(torch.stack([deviation, again, tiny]), [3e19, 3e19, 3e-30])
    assert_close(torch.autograd.grad(deviation, x)[0], [0.5, -0.5, 0])


def test_a_norms_weight_has_its_gradient_where_the_variance_does_not_fit():
    x, weights = torch.tensor([3e19, -3e19]), [torch.ones(2, requires_grad=True) for _ in range(2)]
    compiled(lambda x, a, b: functional.layer_norm(x, (2,), a) + functional.rms_norm(x, (2,), b))(
        x, *weights
    ).sum().backward()
    assert_close(weights[0].grad, [1, -1])


@pytest.mark.parametrize("dtype", DTYPES)
def test_norms_and_their_gradients(dtype):
    norms = [
        lambda x, w: functional.layer_norm(x, (3, 4), w, w * 2),
        lambda x, w: functional.layer_norm(x.mT, (3,), None, w[:, 0]),
        lambda x, w: functional.layer_norm(x[:0], (4,), w[0]),
        lambda x, w: torch.ops.aten._fused_rms_norm(x, (3, 4), w, 0.1)[0],
        lambda x, w: functional.group_norm(x.mT, 2, w[0], w[1]),
    ]
    tolerance = max(4 * torch.finfo(dtype).eps, 1e-5)
    operands = torch.randn(2, 3, 4).to(dtype), torch.randn(3, 4).to(dtype)
    check_with_gradients(norms, *operands, rtol=tolerance, atol=tolerance)


def test_a_float16_weight_norm_whose_norm_does_not_fit():
    check(lambda v, g: torch._weight_norm(v, g), torch.full((2, 4), 6e4).half(), torch.ones(2, 1).half())


def test_a_product_with_zero_alpha_is_left_out():
    def sums(c, a):
        return (
            torch.addmm(c, a, a, alpha=0, beta=2),
            torch.addmv(c[0], a, a[0], alpha=0, beta=2),
            torch.baddbmm(c[None], a[None], a[None], alpha=0, beta=2),
            torch.addr(c, a[0], a[0], alpha=0, beta=2),
        )

    for result in compiled(sums)(torch.tensor([[1.0, 2.0], [3.0, 4.0]]), torch.full((2, 2), 1e30)):
        assert_close(result, [2, 4, 6, 8][: result.numel()])


@pytest.mark.parametrize(("dtype", "large", "small"), [(torch.float32, 1e30, 1e-10), (torch.float16, 1e3, 1e-3)])
def test_addcdiv_and_addcmul_apply_their_factor_first(dtype, large, small):
    def updates(a, b, c, factor):
        return (
            torch.addcdiv(a, b, c, value=1e-4),
            torch.addcdiv(a, b, c, value=factor),
            a.addcdiv(b, c, value=1e-4),
            a.clone().addcdiv_(b, c, value=1e-4),
            a.clone().addcmul_(b, 1 / c, value=1e-4),
            a.clone().addcmul_(b, 1 / c, value=factor),
            *torch._foreach_addcdiv([a], [b], [c], 1e-4),
        )

    operands = (torch.tensor([x], dtype=dtype) for x in (0, large, small))
    assert torch.cat(check(updates, *operands, torch.tensor(1e-4))).isfinite().all()


def test_steps_that_the_user_spells_out_keep_their_order():
    check(lambda a, b, c: torch.add(a, torch.mul(torch.div(b, c), 1e10)), *torch.tensor([[0], [1e30], [1e30]]))


def test_lerp_between_ends_whose_difference_does_not_fit():
    ends = torch.tensor([[-3e38], [3e38]])
    assert_close(compiled(lambda a, b, w: a.lerp(b, w))(*ends, torch.tensor([0.0, 1])), [-3e38, 3e38])


@pytest.mark.parametrize(("spectrum", "length"), [([complex(1, NAN), 2 + 1j, 1], 5), ([1, 2 + 1j, complex(1, INF)], 4)])
def test_irfft_ignores_the_imaginary_parts_that_must_be_zero(spectrum, length):
    run = compiled(lambda z: (torch.fft.irfft(z, length), torch.fft.irfft2(z[None], (1, length))))
    for result in run(torch.tensor(spectrum)):
        assert_close(result, np.fft.irfft([1, 2 + 1j, 1], length), atol=1e-6)


def test_grid_sample_reads_no_pixel_for_a_point_outside():
    image = torch.arange(9.0).reshape(1, 1, 3, 3)
    image[0, 0, 0, 0] = NAN

    def samples(grid):
        modes = ("bilinear", "nearest", "bicubic")
        return [functional.grid_sample(image, grid, mode, align_corners=True) for mode in modes]

    for result in compiled(samples)(torch.tensor([[[[4.0, 4.0], [1.0, 1.0]]]])):
        assert_close(result, [0, 8])


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_grid_sample_and_its_gradients_at_and_beyond_the_edges(mode):
    settings = itertools.product(("zeros", "border", "reflection"), (False, True))
    samples = [lambda x, grid, how=how: functional.grid_sample(x, grid, mode, *how) for how in settings]
    grid = torch.tensor([[[[1, 0.1], [-1, 0.3], [0.4, 1], [-1.7, 2.6], [5.1, -0.2], [0.35, -0.6]]]])
    check_with_gradients(samples, torch.randn(1, 2, 3, 4).double(), grid.double())


def test_a_linear_resize_that_keeps_the_sizes_is_the_identity():
    resize = compiled(lambda x: functional.interpolate(x, scale_factor=1.2, mode="bilinear"))
    assert_close(resize(torch.arange(16.0).reshape(1, 1, 4, 4)), range(16))


def test_a_halved_mask_is_still_a_mask():
    halve = compiled(lambda x: functional.interpolate(x, (2, 2), mode="bilinear"))
    assert_close(halve(torch.tensor([[[[-INF, -INF, 0.0, 0.0]] * 4]])), [-INF, 0, -INF, 0])


@pytest.mark.parametrize(
    ("shape", "modes"),
    [
        ((1, 2, 4), "nearest-exact linear"),
        ((1, 2, 4, 5), "nearest bilinear bicubic"),
        ((1, 1, 4, 2, 3), "nearest-exact trilinear"),
    ],
)
def test_resizes_and_their_gradients(shape, modes):
    resizes = [
        lambda x, mode=mode, how=how: functional.interpolate(x, mode=mode, **how)
        for mode in modes.split()
        for how in ({"size": 7}, {"scale_factor": 1.6}, {"scale_factor": 2.1}, {"size": 3, "align_corners": True})
        if "nearest" not in mode or "align_corners" not in how
    ]
    check_with_gradients(resizes, torch.randn(shape).double())


def test_resizes_of_an_empty_batch_and_of_bytes():
    def resizes(empty, image):
        return [functional.interpolate(x, 5, mode=mode) for x in (empty, image) for mode in ("nearest", "bilinear")]

    check(resizes, torch.ones(0, 2, 3, 3), torch.randint(256, (1, 3, 4, 4), dtype=torch.uint8), options={})


def test_resizes_of_sizes_that_vary():
    def resize(x):
        larger = functional.interpolate(x, scale_factor=2, mode="bilinear")
        return functional.interpolate(functional.interpolate(larger, scale_factor=2), x.shape[2:], mode="bicubic")

    run, before = compiled(resize, dynamic=True), dict(torch.ops.aten.upsample_bilinear2d.vec.py_kernels)
    for stance, shape in (("default", (2, 3, 4, 5)), ("fail_on_recompile", (3, 2, 7, 6))):
        x = torch.randn(shape).double().requires_grad_()
        with torch.compiler.set_stance(stance):
            ours, theirs = run(x), resize(x)
        assert_same(*[(y, torch.autograd.grad(y.square().sum(), x)) for y in (ours, theirs)])
    assert torch.ops.aten.upsample_bilinear2d.vec.py_kernels == before  # other back ends need them
