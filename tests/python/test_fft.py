"""Fourier transforms at the lengths, layouts and sizes that reach each algorithm."""

import numpy as np
import pytest
from checking import GPU, WIDE, fetched
from test_operators import LAYOUTS

import onefold as of

KINDS = ["fft", "ifft", "rfft", "ihfft", "irfft", "hfft"]
TAKE_REALS, GIVE_REALS = KINDS[2:4], KINDS[4:]


def operand(name, shape, dtype="float32", axis=-1):
    """For a transform whose length is that of the axis."""
    shape = list(shape)
    shape[axis] = shape[axis] // 2 + 1 if name in GIVE_REALS else shape[axis]
    real, imag = np.random.default_rng(shape).standard_normal((2, *shape)).astype(dtype)
    return real if name in TAKE_REALS else real + 1j * imag


def check(name, x, n, axis=-1, device="cpu"):
    """Against the bound of docs/fft.md, on each line."""
    got = fetched(getattr(of.fft, name)(of.asarray(x, device=device), n, axis), device)
    precise = np.float64 if got.real.dtype == np.float32 else WIDE
    want = getattr(np.fft, name)(x.astype(np.result_type(x, precise)), n, axis)
    assert got.shape == want.shape
    error, size = (np.linalg.norm(values, axis=axis) for values in (got - want, want))
    bound = np.finfo(got.dtype).eps * (2 + np.log2(n) / 4)
    assert (error <= bound * size).all(), (name, x.shape, x.dtype, n, (error / size).max() / bound)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_short_length(dtype, cpu_path):
    for n in [*range(1, 72), 96, 122, 128, 134, 210, 256, 343, 512, 1009]:
        for name in KINDS[n // 2 % 2 :: 2]:
            check(name, operand(name, (19, n), dtype), n)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("n", [64, 130, 257, 305, 1000, 1024, 1155, 2 * 1009, 8 * 1009, 44100, 1 << 16, 65537])
def test_one_line(n, dtype, cpu_path):
    for name in KINDS[:: 1 if n < 10000 else 2]:
        check(name, operand(name, (n,), dtype), n)


@pytest.mark.parametrize("name", KINDS[::2])
def test_each_count_of_lines_on_each_axis(name, cpu_path):
    for count in range(1, 19):
        for shape, axis in [((count, 20), 1), ((20, count), 0), ((5, 9, count), 1)]:
            check(name, LAYOUTS[-1](operand(name, shape, axis=axis)), shape[axis], axis)


@pytest.mark.one_cpu_path
@pytest.mark.parametrize("name", KINDS[::2])
@pytest.mark.parametrize(("shape", "axis"), [((21, 36), 1), ((36, 21), 0), ((2, 1200), 1), ((1200, 2), 0)], ids=str)
def test_layouts(name, shape, axis, cpu_path):
    for layout in LAYOUTS:
        check(name, layout(operand(name, shape, axis=axis)), shape[axis], axis)


@pytest.mark.one_cpu_path
@pytest.mark.parametrize("name", KINDS[::2])
@pytest.mark.parametrize(("shape", "dtype"), [((33000, 19), "float32"), ((40000, 3), "float64")], ids=str)
def test_long_columns(name, shape, dtype, cpu_path):
    check(name, LAYOUTS[-1](operand(name, shape, dtype, 0)), shape[0], 0)


@pytest.mark.opencl
@pytest.mark.parametrize(
    ("name", "n", "dtype"), [pytest.param("fft", 840, "float32", marks=pytest.mark.full), ("irfft", 42, "float64")]
)
def test_on_a_gpu(name, n, dtype):
    check(name, operand(name, (2, n, 3), dtype, 1), n, 1, GPU)


@pytest.mark.parametrize("shape", [(20, 32), (2049, 1), (1009, 1), (20000, 3)], ids=str)
def test_parts_that_lie_apart(shape):
    def transforms(fft, a, b, z):
        return fft.fftn(a + 1j * b), fft.fft(a * 2 + 1j * b, axis=0), fft.irfft(z.conj(), axis=0), fft.fft(a, axis=0)

    a, b = operand("rfft", (2, *shape))
    got = of.compile(lambda *x: transforms(of.fft, *x))(*map(of.asarray, (a, b, a + 1j * b)))
    for ours, theirs in zip(got, transforms(np.fft, a, b, a + 1j * b), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5 * np.abs(theirs).max())


@pytest.mark.parametrize("n", [16, 15, 67, 2048, 1009])
def test_terms_that_are_their_own_conjugates_are_real(n):
    ends = [0, n // 2] if n % 2 == 0 else [0]
    spectrum = np.array(of.fft.rfft(operand("rfft", (n,))))
    assert spectrum.imag[ends].tobytes() == bytes(4 * len(ends))  # not even -0, which would turn an angle
    want = of.fft.irfft(spectrum, n)
    spectrum.imag[ends] = np.nan
    np.testing.assert_array_equal(of.fft.irfft(spectrum, n), want)


@pytest.mark.parametrize("name", KINDS[::2])
@pytest.mark.parametrize("n", [15, 16, 67])
def test_a_nan_stays_in_its_line(name, n):
    x = operand(name, (8, n))
    want = np.array(getattr(of.fft, name)(x, n))
    x[3, 1] = np.nan
    got = np.asarray(getattr(of.fft, name)(x, n))
    assert np.isnan(got[3]).any()
    np.testing.assert_array_equal(np.delete(got, 3, 0), np.delete(want, 3, 0))


@pytest.mark.parametrize("name", KINDS[::2])
@pytest.mark.parametrize("shape", [(1 << 17,), (3, 1 << 16), (300, 360), (30011,), (1 << 15, 3)], ids=str)
def test_threads_do_not_change_the_bits(name, shape, set_threads):
    x, results = operand(name, shape), set()
    for count in (1, 2, 5):
        set_threads(count)
        results.add(np.asarray(getattr(of.fft, name)(x, axis=np.argmax(shape))).tobytes())
    assert len(results) == 1


def schedules(function, x):
    return [kernel.schedule for kernel in of.explain(function, of.asarray(x)).kernels]


def test_the_cpu_takes_each_axis_whole_with_no_copy():
    x = operand("fft", (3, 4, 16))
    assert schedules(of.fft.fft, x) == schedules(of.fft.irfft, x) == ["fourier_transform"]
    assert schedules(of.vmap(of.vmap(of.fft.fft)), x) == ["vmap(vmap(fourier_transform))"]
    assert schedules(of.fft.rfftn, x.real.copy()) == ["fourier_transform"] * 3


def test_a_compiled_gradient_does_not_repeat_a_transform():
    power = of.composite(lambda x: of.sum(of.abs(of.fft.rfft(x)) ** 4))
    assert schedules(of.value_and_grad(power), operand("rfft", (16,))).count("fourier_transform") == 2


def test_nested_vmap():
    x = operand("fft", (3, 10, 4))
    got = of.vmap(of.vmap(of.fft.irfft, in_axes=1))(of.asarray(x))
    np.testing.assert_allclose(got, np.fft.irfft(x, axis=1).transpose(0, 2, 1), atol=1e-6)


def test_defaults_for_lengths_and_axes():
    x = operand("fft", (3, 4, 5), "float64")
    np.testing.assert_allclose(of.fft.fftn(x, s=(-1, 6)), np.fft.fftn(x, (4, 6), (1, 2)), atol=1e-13)
    np.testing.assert_allclose(of.fft.irfftn(x, s=(2, -1)), np.fft.irfftn(x, (2, 8), (1, 2)), atol=1e-13)
    np.testing.assert_array_equal(of.fft.fftn(x.real, axes=()), x.real + 0j, strict=True)
    assert of.fft.fft(of.ones((2, 0)), 3).tolist() == [[0j] * 3] * 2
    assert of.fft.fftshift(of.asarray(2)).tolist() == 2


def test_twelve_axes():
    x = operand("fft", (2,) * 12)
    np.testing.assert_allclose(of.fft.fftn(x, axes=(3, 11)), np.fft.fftn(x, axes=(3, 11)), atol=1e-5)


def test_the_spacing_of_frequencies_has_a_gradient():
    slope = of.grad(lambda d: of.sum(of.fft.rfftfreq(8, d)))(of.asarray(0.5))
    assert slope.item() == -(1 + 2 + 3 + 4) / 8 / 0.5**2
