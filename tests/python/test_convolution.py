"""Convolutions as contractions, and the layouts around them. The right values come from the definition, in NumPy."""

import itertools
import random
import re
from typing import NamedTuple

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import onefold as of


class Layer(NamedTuple):
    """Each method is the definition, tap by tap. The three are transposes of one another."""

    image: tuple
    weight: tuple
    stride: list
    padding: list
    dilation: list
    groups: int

    def padded_shape(self):
        return (*self.image[:2], *(size + 2 * width for size, width in zip(self.image[2:], self.padding, strict=True)))

    def counts(self):
        spans = zip(self.padded_shape()[2:], self.weight[2:], self.dilation, self.stride, strict=True)
        return [(size - (taps - 1) * dilation - 1) // stride + 1 for size, taps, dilation, stride in spans]

    def taps(self):
        """Each one's index in the weight, and that of the elements which it meets in the padded image."""
        for tap in np.ndindex(*self.weight[2:]):
            axes = zip(tap, self.dilation, self.stride, self.counts(), strict=True)
            yield (..., *tap), (..., *(slice(k * d, k * d + (count - 1) * s + 1, s) for k, d, s, count in axes))

    def inside(self):
        return (..., *(slice(width, width + size) for size, width in zip(self.image[2:], self.padding, strict=True)))

    def padded(self, x):
        whole = np.zeros(self.padded_shape())
        whole[self.inside()] = x
        return whole

    def by_group(self, x):
        return x.reshape(len(x), self.groups, x.shape[1] // self.groups, -1)

    def matrices(self, weight):
        return weight.reshape(self.groups, -1, weight.shape[1])

    def forward(self, x, weight):
        x = self.padded(x)
        y = sum(self.matrices(weight[tap]) @ self.by_group(x[met]) for tap, met in self.taps())
        return y.reshape(len(x), -1, *self.counts())

    def by_image(self, y, weight):
        x = np.zeros(self.padded_shape())
        for tap, met in self.taps():
            x[met] += (self.matrices(weight[tap]).mT @ self.by_group(y)).reshape(x[met].shape)
        return x[self.inside()]

    def by_weight(self, x, y):
        x, weight = self.padded(x), np.zeros(self.weight)
        for tap, met in self.taps():
            weight[tap] = (self.by_group(y) @ self.by_group(x[met]).mT).sum(0).reshape(self.weight[:2])
        return weight

    def ours(self, x, weight):
        convolve = getattr(of, f"conv{len(self.stride)}d")
        return convolve(x, weight, None, self.stride, self.padding, self.dilation, self.groups)


def some_layer(rng):
    rank = rng.choice([1, 2, 2, 2, 3])
    groups = rng.choice([1, 1, 1, 2, 9, 16, 35])
    channels = rng.choice([1, 2, 3, 8, 17, 32, 128] if groups < 3 else [1, 1, 1, 4])
    made = rng.choice([1, 2, 5, 16, 33, 70] if groups < 3 else [1, 1, 1, 2, 4])

    def each(*values):
        return rng.choices(values, k=rank)

    taps, dilation = each(1, 2, 3, 3, 4, 5, *[9, 31] * (rank == 1)), each(1, 1, 1, 2, 3)
    sizes = [rng.randint(1, [150, 34, 6][rank - 1]) + (k - 1) * d for k, d in zip(taps, dilation, strict=True)]
    image = (rng.randint(1, 2), groups * channels, *sizes)
    return Layer(image, (groups * made, channels, *taps), each(1, 1, 1, 2, 2, 3), each(0, 1, 2), dilation, groups)


def whole_numbers(seed, *shapes):
    """Their sums are exact in any order."""
    generator = np.random.default_rng(seed)
    return [generator.integers(-3, 4, shape).astype(float) for shape in shapes]


def in_some_layout(rng, array, dtype):
    if rng.random() < 0.6:
        return of.asarray(array.astype(dtype))
    return of.moveaxis(of.asarray(np.moveaxis(array, 1, -1).astype(dtype, order="C")), -1, 1)


@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(60, 1000), marks=pytest.mark.full)], ids=["few", "many"]
)
def test_any_layer_and_its_gradients_of_two_orders_are_exact(cpu_path, seeds):
    for seed in seeds:
        rng = random.Random(seed)
        layer, dtype = some_layer(rng), rng.choice([np.float32, np.float64])
        result = (layer.image[0], layer.weight[0], *layer.counts())
        x, weight, y, u, v = arrays = whole_numbers(seed, layer.image, layer.weight, result, layer.image, layer.weight)

        def everything(x, weight, y, u, v, layer=layer):
            gradients, pull_back = of.vjp(lambda x, weight: of.vjp(layer.ours, x, weight)[1](y), x, weight)
            return layer.ours(x, weight), *gradients, *pull_back((u, v))

        run = of.compile(everything) if rng.random() < 0.7 else everything
        got = run(*(in_some_layout(rng, array, dtype) for array in arrays))
        first = layer.forward(x, weight), layer.by_image(y, weight), layer.by_weight(x, y)
        for ours, right in zip(got, (*first, layer.by_image(y, v), layer.by_weight(u, y)), strict=True):
            np.testing.assert_array_equal(np.asarray(ours), right, f"seed {seed}: {layer}")


def convolved(xp, x, weight, stride=1, groups=1):
    padding = weight.shape[-1] // 2
    if xp is of:
        return of.conv2d(x, weight, stride=stride, padding=padding, groups=groups)
    return Layer(x.shape, weight.shape, [stride] * 2, [padding] * 2, [1, 1], groups).forward(x, weight)


def network(xp, x, stem, widen, depthwise, narrow, dense, spread):
    """The blocks of a MobileNet, a ResNet and a U-Net."""

    def normed(y):
        return xp.maximum(y / xp.sqrt(spread[: y.shape[1], None, None] + 1), 0)

    x = normed(convolved(xp, x, stem, stride=2))
    wide = normed(convolved(xp, normed(convolved(xp, x, widen)), depthwise, groups=len(depthwise)))
    x = xp.concat([x, x + convolved(xp, wide, narrow)], axis=1)
    return xp.mean(normed(convolved(xp, x, dense)), axis=(2, 3))


def network_arrays(channels=32, side=28):
    generator, wide = np.random.default_rng(0), 4 * channels
    shapes = [(2, 3, side, side), (channels, 3, 3, 3), (wide, channels, 1, 1), (wide, 1, 3, 3), (channels, wide, 1, 1)]
    return [generator.standard_normal(shape) for shape in [*shapes, (48, 2 * channels, 3, 3)]] + [
        generator.random(wide)
    ]


@pytest.mark.parametrize(("channels", "side"), [(32, 28), (13, 9), (64, 60)])
def test_a_network_is_right_in_the_layouts_that_are_chosen(cpu_path, channels, side):
    arrays = network_arrays(channels, side)
    got = of.compile(lambda *x: network(of, *x))(*map(of.asarray, arrays))
    np.testing.assert_allclose(np.asarray(got), network(np, *arrays), rtol=1e-11)


def test_a_network_keeps_its_channels_innermost_and_copies_no_window(cpu_path):
    if cpu_path == "portable":
        pytest.skip("it has no contractions")
    tensors = [of.asarray(array.astype(np.float32)) for array in network_arrays()]
    kernels = of.explain(lambda *x: network(of, *x), *tensors).kernels
    products = [kernel.code for kernel in kernels if kernel.schedule == "matmul"]
    assert [int(re.search(r"by (\d+) columns", code)[1]) for code in products] == [32, 128, 128, 32, 48]
    assert ["lanewise" in code for code in products] == [False, False, True, False, False]
    assert all("epilogue:" in code and "sqrt" not in code for code in products[:4])
    assert not any("transposed" in kernel.code for kernel in kernels)


def test_a_channels_last_output_is_written_once(cpu_path):
    x, weight = whole_numbers(0, (1, 16, 9, 9), (24, 16, 3, 3))

    @of.compile
    def layer(x, weight):
        y = of.conv2d(x, weight)
        return of.moveaxis(y, 1, 3), of.sum(y, axis=(0, 2, 3))

    expected = np.einsum("nchwij,ocij->nhwo", sliding_window_view(x, (3, 3), (2, 3)), weight)
    got = layer(of.asarray(x), of.asarray(weight))
    np.testing.assert_array_equal(np.asarray(got[0]), expected)
    np.testing.assert_array_equal(np.asarray(got[1]), expected.sum((0, 1, 2)))
    if cpu_path != "portable":
        assert "tmp" not in "".join(
            kernel.code for kernel in of.explain(layer, of.asarray(x), of.asarray(weight)).kernels
        )


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_updating_a_copy_leaves_the_output_that_it_came_from(cpu_path, order):
    def function(xp, x, weight):
        y = xp.maximum(convolved(xp, x, weight), 0)
        z = xp.copy(y)
        z[:, :, 2:5] = y[:, :, 1:4] + 7
        return xp.permute_dims(y, order), z * 2

    arrays = whole_numbers(0, (1, 16, 9, 9), (24, 16, 3, 3))
    got = of.compile(lambda *x: function(of, *x))(*map(of.asarray, arrays))
    for ours, right in zip(got, function(np, *arrays), strict=True):
        np.testing.assert_array_equal(np.asarray(ours), right)


def test_the_thread_count_changes_no_bit_of_a_training_step(cpu_path):
    if cpu_path == "portable":
        pytest.skip("a library does the products")
    step = of.compile(of.value_and_grad(lambda tensors: of.sum(network(of, *tensors))))
    tensors = [of.asarray(array.astype(np.float32)) for array in network_arrays(48, 44)]
    before, results = of.get_num_threads(), set()
    try:
        for count in (1, 2, 3, 7):
            of.set_num_threads(count)
            loss, gradients = step(tensors)
            results.add(b"".join(np.asarray(y).tobytes() for y in (loss, *gradients)))
    finally:
        of.set_num_threads(before)
    assert len(results) == 1


@pytest.mark.parametrize(("groups", "stride", "bad"), list(itertools.product([1, 24], [1, 2], [np.inf, np.nan])))
def test_a_value_that_is_not_finite_reaches_only_its_windows(cpu_path, groups, stride, bad):
    layer = Layer((1, 24, 13, 26), (24, 24 // groups, 3, 3), [stride] * 2, [1, 1], [1, 1], groups)
    x, y, weight = np.ones(layer.image), np.ones((1, 24, *layer.counts())), np.ones(layer.weight)
    x[0, 17, 6, 25] = y[0, 17, 6, 0] = bad
    result, pull_back = of.vjp(layer.ours, of.asarray(x), of.asarray(weight))
    np.testing.assert_array_equal(np.asarray(result), layer.forward(x, weight))
    np.testing.assert_array_equal(np.asarray(pull_back(of.asarray(y))[0]), layer.by_image(y, weight))
