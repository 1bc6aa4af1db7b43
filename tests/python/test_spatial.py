"""What the records of convolution, pooling, padding and resizing cannot say."""

import functools
import itertools

import numpy as np
import pytest
from checking import HALVES, assert_exact, gradient_of_sum, limits, pull_back, tensor

import onefold as of


def steps(function, *shapes, **options):
    return of.explain(functools.partial(function, **options), *map(of.ones, shapes)).kernels


def test_kernel_counts():
    image = (2, 8, 16, 16)
    assert len(steps(of.conv2d, image, (4, 8, 1, 1))) == 1
    assert len(steps(of.conv2d, image, (4, 8, 3, 3))) == (2 if of.cpu_path() == "portable" else 1)
    assert len(steps(of.conv2d, image, (8, 1, 3, 3), (8,), groups=8)) == 1
    assert len(steps(of.conv_transpose2d, image, (8, 4, 2, 2), stride=2)) <= 2
    for pool in (of.max_pool2d, of.max_pool2d_with_indices, of.avg_pool2d):
        assert len(steps(pool, image, kernel_size=3, stride=2)) == 1
    assert len(steps(of.adaptive_avg_pool2d, image, output_size=1)) == 1
    assert len(steps(of.unfold, image, kernel_size=3)) == 1
    assert len(steps(of.interpolate, image, scale_factor=2)) == 1


@pytest.mark.parametrize("width", [3, 30], ids=["written out", "reduced"])
def test_the_first_maximum_or_nan_takes_the_gradient(width, cpu_path):
    x = np.full((4, width), -np.inf, np.float32)
    x[1, 1:], x[2, :2], x[3] = 5, [7, np.nan], np.nan
    pool = functools.partial(of.max_pool1d_with_indices, kernel_size=width + 1, stride=1, padding=1)
    values, indices = pool(of.asarray(x))
    assert_exact(values, np.repeat([[-np.inf], [5], [np.nan], [np.nan]], 2, 1), "float32")
    assert indices.tolist() == [[0, 0], [1, 1], [1, 1], [0, 0]]
    assert_exact(gradient_of_sum(lambda x: pool(x)[0])(of.asarray(x)), 2 * np.eye(width)[[0, 1, 1, 0]], "float32")


@pytest.mark.parametrize("dtype", [*HALVES, "float32", "float64"])
def test_a_mean_that_fits_does_not_overflow(dtype):
    largest = float(limits(dtype).max)
    x = tensor(np.full((1, 6), largest), dtype)
    assert of.avg_pool1d(x, 2).tolist() == [[largest] * 3]
    assert of.adaptive_avg_pool1d(x, 4).tolist() == [[largest] * 4]


@pytest.mark.parametrize("dtype", HALVES)
def test_half_types_sum_in_float32(dtype):
    x = tensor(np.ones((1, 4096, 2)), dtype)
    assert of.conv1d(x, x).tolist() == [[[8192]]]
    assert of.conv_transpose1d(x, of.moveaxis(x, 0, 1), stride=2).tolist() == [[[4096] * 4]]


def test_a_nan_reaches_only_the_windows_that_hold_it():
    x = of.asarray([[[1, np.nan, 1]]])
    assert np.isnan(of.conv_transpose1d(x, of.ones((1, 1, 3)), stride=2)).nonzero()[-1].tolist() == [2, 3, 4]
    assert np.isnan(of.adaptive_avg_pool1d(of.asarray([[1, 1, np.nan, 1, 1]]), 3)).tolist() == [[False, True, False]]


def test_adaptive_pooling_to_a_size_of_zero_is_empty():
    x = of.ones((2, 5, 4))
    results = [of.adaptive_avg_pool2d(x, (3, 0)), *of.adaptive_max_pool2d_with_indices(x, (3, 0))]
    assert [result.shape for result in results] == [(2, 3, 0)] * 3
    assert of.grad(lambda a: of.sum(of.adaptive_max_pool2d(a, 0)))(x).tolist() == of.zeros_like(x).tolist()


def test_operands_promote():
    pixels = of.asarray([[[200, 100]]], of.uint8)
    assert_exact(of.conv1d(pixels, of.ones((1, 1, 2), of.float16), of.ones(1, of.float64)), [[[301]]], "float64")


def test_the_value_of_padding():
    assert gradient_of_sum(lambda value: of.pad(of.ones((2, 3)), (1, 2), value=value))(of.asarray(0.5)).tolist() == 6
    assert of.pad(of.asarray([1, 2]), (1, 0), "reflect", 0).tolist() == [2, 1, 2]
    with pytest.raises(OverflowError, match="pad: .*int8.*300"):
        of.pad(of.ones(2, of.int8), (1, 1), value=300)


def test_nearest_is_exact_on_a_long_axis():
    size = 2**24 + 3
    x = of.broadcast_to(of.arange(size, dtype=of.float64), (1, 1, size))
    assert of.interpolate(x, 3, mode="nearest-exact").tolist() == [[[size // 6, size // 2, 5 * size // 6]]]


def random_calls(rng):
    """(name, shapes, options), in which every parameter varies. PyTorch refuses some of them."""
    for rank in itertools.cycle((1, 2, 3, 1, 2)):
        draw = lambda low, high, count=rank: tuple(rng.integers(low, high, count, endpoint=True).tolist())
        flip = lambda: bool(rng.integers(2))
        batch, groups, channels, out = draw(1, 3, 4)
        out *= 1 + 4 * (flip() and flip())
        x, kernel = (batch, groups * channels, *draw(1, 12 - 2 * rank)), draw(1, 4)
        layer = {"stride": draw(1, 1 + 2 * flip()), "padding": draw(0, 3), "dilation": draw(1, 3), "groups": groups}
        yield f"conv{rank}d", [x, (groups * out, channels, *kernel), (groups * out,)], layer
        yield f"conv{rank}d", [x, (groups * out, channels, *kernel)], layer | {"stride": 1, "padding": "same"}
        yield f"conv_transpose{rank}d", [x, (x[1], out, *kernel)], layer | {"output_padding": draw(0, 1)}
        pool = {"kernel_size": kernel, "stride": draw(1, 3), "padding": draw(0, 1), "ceil_mode": flip()}
        yield f"max_pool{rank}d", [x], pool | {"dilation": draw(1, 2)}
        yield f"avg_pool{rank}d", [x], pool | {"count_include_pad": flip()}
        yield f"adaptive_{rng.choice(['avg', 'max'])}_pool{rank}d", [x], {"output_size": draw(1, 7)}
        mode = str(rng.choice(["constant", "reflect", "replicate", "circular"]))
        yield "pad", [x], {"pad": draw(-1, 3, 2 * rank), "mode": mode}
        linear = ["linear", "bilinear", "trilinear"][rank - 1]
        mode = str(rng.choice(["nearest", "nearest-exact", "area", linear, "bicubic" if rank == 2 else linear]))
        target = {"size": draw(1, 11)} if flip() else {"scale_factor": tuple(k / 4 for k in draw(2, 12))}
        if mode == "nearest":  # where a factor gives the same size or twice it, PyTorch's kernels disagree
            target = {"size": draw(1, 11)}
        yield "interpolate", [x], target | {"mode": mode, "align_corners": flip() if mode[0] in "lbt" else None}


@pytest.mark.peers
@pytest.mark.filterwarnings("ignore::UserWarning")  # PyTorch's, on an odd padding
def test_random_calls_match_pytorch():
    import torch

    rng, compared = np.random.default_rng(0), 0
    for name, shapes, options in itertools.islice(random_calls(rng), 400):
        arrays = [rng.integers(-4, 5, shape).astype(np.float64) for shape in shapes]  # with many ties
        theirs = [torch.tensor(x, requires_grad=True) for x in arrays]
        try:
            want = getattr(torch.nn.functional, name)(*theirs, **options)
        except RuntimeError:
            continue
        if not want.numel() or want.isinf().any():
            continue
        cotangent = rng.normal(size=want.shape)
        function, ours = functools.partial(getattr(of, name), **options), list(map(of.asarray, arrays))
        got = [function(*ours), *pull_back(function, of.asarray(cotangent), *ours)]
        for a, b in zip(got, [want, *torch.autograd.grad(want, theirs, torch.tensor(cotangent))], strict=True):
            np.testing.assert_allclose(a, b.detach(), atol=1e-10, err_msg=f"{name} {shapes} {options}", strict=True)
        compared += 1
    assert compared > 280


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "complex64"])
def test_the_nearest_modes_resize_labels_and_masks(dtype):
    x = np.array([[[2**62 + 1, 0, 3]]]).astype(dtype)
    assert_exact(of.interpolate(x, scale_factor=2), x.repeat(2, -1), dtype)
    assert_exact(of.interpolate(x, 4, mode="nearest-exact"), x[..., [0, 1, 1, 2]], dtype)


def test_nearest_follows_a_factor_that_keeps_or_doubles_a_size():
    """PyTorch gives these too, but for small 2-D results."""
    x = of.reshape(of.arange(5.0), (1, 1, 1, 5))
    assert of.interpolate(x, scale_factor=(1, 1.1))[0, 0, 0].tolist() == [0, 0, 1, 2, 3]
    assert of.interpolate(x, scale_factor=(1, 2.1))[0, 0, 0].tolist() == [0, 0, 0, 1, 1, 2, 2, 3, 3, 4]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64"])
def test_lerp_between_ends_whose_difference_does_not_fit(dtype):
    end = float(limits(dtype).max)
    start, weights = tensor(np.array(-end), dtype), tensor(np.array([0, 0.5, 1]), dtype)
    assert of.lerp(start, -start, weights).tolist() == [-end, 0, end]
    assert gradient_of_sum(lambda start: of.lerp(start, tensor(np.array(end), dtype), weights))(start).tolist() == 1.5


def test_lerp_is_exact_at_both_of_its_wide_ends():
    ends = np.float32([-3e38, 3e38])
    assert of.lerp(*map(of.asarray, ends), of.asarray([0.0, 1.0])).tolist() == ends.tolist()


def random_pools(rng):
    """(name, shape, options), with windows of every size against the image and the stride."""
    for rank in itertools.cycle((1, 2, 2, 3)):
        draw = lambda low, high, rank=rank: tuple(rng.integers(low, high, rank, endpoint=True).tolist())
        side = (70, 16, 8)[rank - 1]
        x, kernel = (2, 2, *draw(1, side)), draw(1, rng.choice([3, side, 2 * side]))
        padding = tuple(int(rng.integers(k // 2 + 1)) for k in kernel)
        stride = draw(1, rng.choice([1, 3, side]))
        pool = {"kernel_size": kernel, "stride": stride, "padding": padding, "ceil_mode": bool(rng.integers(2))}
        yield f"max_pool{rank}d", x, pool | {"dilation": draw(1, rng.choice([1, 3]))}
        yield f"avg_pool{rank}d", x, pool | {"count_include_pad": bool(rng.integers(2))}
        yield (
            f"adaptive_{rng.choice(['avg', 'max'])}_pool{rank}d",
            x,
            {"output_size": draw(1, rng.choice([3, 2 * side]))},
        )


@pytest.mark.peers
def test_random_pools_match_pytorch():
    import torch

    rng, compared = np.random.default_rng(0), 0
    for name, shape, options in itertools.islice(random_pools(rng), 300):
        is_max, x = "max" in name, rng.integers(-4, 5, shape).astype(np.float64)
        x[rng.random(shape) < is_max * rng.choice([0, 0.8])] = -np.inf  # it ties with the padding
        theirs, ours = torch.tensor(x, requires_grad=True), of.asarray(x)
        function = functools.partial(getattr(of, name), **options)
        try:
            want = getattr(torch.nn.functional, name)(theirs, **options)
        except RuntimeError:
            continue
        if is_max and getattr(torch.nn.functional, name)(torch.ones(shape), **options).isinf().any():
            continue  # a window holds nothing but padding
        cotangent = of.asarray(rng.normal(size=want.shape))
        (gradient,) = torch.autograd.grad(want, theirs, torch.tensor(np.asarray(cotangent)))
        pairs = [(function(ours), want), (*pull_back(function, cotangent, ours), gradient)]
        if is_max:
            indices = getattr(of, f"{name}_with_indices")(ours, **options)[1]
            pairs.append((indices, getattr(torch.nn.functional, name)(theirs, **options, return_indices=True)[1]))
        if name.startswith("max"):
            pairs.append((of.max_pool_gradient(cotangent, indices, shape[2:], **options), gradient))
        for a, b in pairs:
            np.testing.assert_allclose(a, b.detach(), atol=1e-10, err_msg=f"{name} {shape} {options}", strict=True)
        compared += 1
    assert compared > 200


@pytest.mark.parametrize("dtype", [*HALVES, "float32", "float64"])
def test_a_mean_of_a_large_window_neither_overflows_nor_underflows(dtype):
    for value in (float(limits(dtype).max), float(limits(dtype).smallest_subnormal)):
        x = tensor(np.full((1, 9, 9), value), dtype)
        assert of.avg_pool2d(x, 8, 1).tolist() == [[[value] * 2] * 2]


def test_small_windows_are_one_elementwise_kernel(cpu_path):
    pools = [functools.partial(pool, kernel_size=2) for pool in (of.max_pool2d, of.avg_pool2d)]
    x, gradient = of.ones((2, 8, 16, 16)), of.ones((2, 8, 8, 8))
    for pool in pools:
        assert [step.schedule for step in of.explain(pool, x).kernels] == ["map"]
        backward = of.explain(functools.partial(pull_back, pool), gradient, x).kernels
        assert {step.schedule for step in backward} == {"map"}
        assert len(backward) <= 2
    if cpu_path == "portable":
        depthwise = steps(of.conv2d, x.shape, (8, 1, 3, 3), (8,), groups=8)
        assert [step.schedule for step in depthwise] == ["map"]


@pytest.mark.peers
@pytest.mark.parametrize(
    ("shape", "window"),
    [((2, 3, 9, 8), (3, 2, 1)), ((3, 9, 8), ((2, 3), None, 0, 2, True)), ((1, 2, 7, 8, 9), (4, 1, 2))],
)
def test_pytorchs_backward_graph_routes_by_its_saved_indices(shape, window):
    import torch

    import onefold.torch

    pool = getattr(torch.nn.functional, "max_pool3d" if len(shape) == 5 else "max_pool2d")
    squares = lambda x: pool(x, *window).square().sum()
    x = torch.randint(-4, 5, shape, generator=torch.Generator().manual_seed(0)).float().requires_grad_()
    torch.compiler.reset()
    with of.profile() as profile:
        (got,) = torch.autograd.grad(torch.compile(squares, backend=onefold.torch.backend, dynamic=False)(x), x)
    assert "max_pool_gradient" in str(profile)
    assert torch.equal(got, *torch.autograd.grad(squares(x), x))
