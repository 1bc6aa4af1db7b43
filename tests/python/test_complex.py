"""What the records do not say of complex numbers: promotion, exchange, range, fusion and transforms."""

import itertools

import numpy as np
import pytest
from checking import COMPLEXES, DTYPES, PARTS, all_pairs, assert_close, assert_exact, fetched, from_parts, limits, wide

import onefold as of

INF, NAN = np.inf, np.nan
VALUES = np.array([[1 + 2j, -3 + 0.5j, 4j], [0.25, -1 - 1j, 2 - 7j]])


def drawn(*shape, dtype="complex64", seed=0):
    return from_parts(*np.random.default_rng(seed).integers(-4, 5, (2, *shape)), dtype)


@pytest.mark.parametrize("other", DTYPES + COMPLEXES)
def test_promotion(other):
    x = of.ones(2, getattr(of, other))
    needed = of.complex128 if other in ("float64", "complex128") else of.complex64
    assert (x * 1j).dtype == (1j * x).dtype == of.result_type(x, 1j) == needed
    assert (x + of.ones((), of.complex64)).dtype == of.result_type(of.complex64, x.dtype) == needed
    assert (x + of.ones((), of.complex128)).dtype == of.complex128


def test_python_numbers_and_lists():
    assert (of.asarray(1j).dtype, of.asarray(1j).item()) == (of.complex64, 1j)
    assert of.asarray([[True, 2], [0.5, np.complex64(1j)]]).tolist() == [[1, 2], [0.5, 1j]]
    assert of.asarray([0.1j, 2**70], dtype=of.complex128).tolist() == [0.1j, 2**70]
    assert of.asarray([0j, 1j], dtype=of.bool).tolist() == [False, True]
    assert of.stack([1j, 2.0]).tolist() == [1j, 2]
    assert (of.ones(1, of.complex128) * 2**70).tolist() == [2**70]
    assert (of.asarray([2**70 + 1j, 2**70], dtype=of.complex128) == 2**70).tolist() == [False, True]
    assert_exact(of.ones(1, of.float64) * 0.1j, [0.1j], "complex128")
    assert_exact(of.full(2, 1 - 2j), [1 - 2j] * 2, "complex64")
    assert_exact(of.linspace(1j, 2 - 3j, 5), np.linspace(1j, 2 - 3j, 5), "complex64")


@pytest.mark.parametrize(
    "work",
    [
        lambda z: of.asarray([1j], dtype=of.float32),
        lambda z: of.asarray(z, dtype=of.int8),
        lambda z: of.compile(lambda z: of.astype(z, of.float64))(z),
        lambda z: of.full(2, 1j, of.float32),
        lambda z: of.linspace(0, 1j, 3, dtype=of.float32),
        lambda z: of.arange(3j),
        lambda z: of.zeros(2).__setitem__(0, 1j),
        lambda z: of.zeros(2).__iadd__(z),
        lambda z: of.ones(2) < 1j,
        lambda z: of.var(of.ones(2), correction=z[0]),
        lambda z: of.grad(of.sum)(z),
        lambda z: of.vjp(of.real, z)[1](z),
    ],
)
def test_what_would_drop_an_imaginary_part_is_refused(work):
    with pytest.raises(of.DTypeError, match="complex"):
        work(of.asarray([1j, 2]))


def test_casts(device):
    z = from_parts([0, -0.0, 0, 1e-300, NAN], [0, 0, 0.1, 0, 0], "complex128")
    x = of.asarray(z, device=device)
    assert_exact(fetched(of.astype(x, of.bool), device), z != 0, "bool")
    assert_exact(fetched(of.astype(x, of.complex64), device), z, "complex64")


def test_a_real_result_is_rounded_before_it_goes_to_a_complex_out():
    x, out = of.asarray([1, 3], dtype=of.float16), of.full(2, 1j)
    of.divide(x, 7, out=out)
    assert_exact(out, np.asarray(x / 7).astype(np.float32), "complex64")


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_memory_is_shared_with_numpy(dtype):
    z = VALUES.astype(dtype)[::-1, ::2]
    for x in (of.asarray(z, copy=False), of.from_dlpack(z)):
        for back in (np.asarray(x), np.from_dlpack(x), np.asarray(memoryview(x))):
            assert np.shares_memory(back, z)
            assert_exact(back, z, dtype)


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_awkward_buffers(dtype):
    assert_exact(of.asarray(VALUES.astype(np.dtype(dtype).newbyteorder())), VALUES, dtype)
    records = np.zeros(3, [("weight", PARTS[dtype]), ("z", dtype)])  # its strides are one and a half elements
    records["z"] = VALUES[0]
    assert_exact(of.asarray(records["z"]), VALUES[0], dtype)
    between = np.arange(5, dtype=PARTS[dtype])[1:].view(dtype)
    assert_exact(of.conj(of.asarray(between, copy=False)), [1 - 2j, 3 - 4j], dtype)


def test_views_move_between_devices(device):
    x = of.asarray(VALUES).mT[::-1].to_device(device)[:, ::-1]
    assert x.tolist() == fetched(x, device).tolist() == VALUES.T[::-1, ::-1].tolist()


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_division_over_the_whole_range(dtype, device):
    info = limits(PARTS[dtype])
    sizes = [7 * info.smallest_subnormal, info.smallest_normal, 1e-25, 0.3, 1e25, info.max / 3, info.max]
    parts = np.array([0, *sizes, *(-0.9 * size for size in sizes[::2])], PARTS[dtype])
    values = from_parts(*all_pairs(parts, parts), dtype)
    x, y = all_pairs(values, values[1:])
    want = wide(x) / wide(y)
    fits = np.abs(want) < info.max / 1.001
    got = fetched(of.asarray(x, device=device) / of.asarray(y, device=device), device)
    assert_close(got[fits], want[fits], dtype, 4, inputs=(x[fits], y[fits]))


def test_division_by_zero_and_infinity():
    x, y = np.array([1 - 2j, 0, 1, 1 + 1j, 1]), np.array([0, 0, 0, INF, complex(1, NAN)])
    assert_close(of.asarray(x) / of.asarray(y), x / y, "complex128")


def test_a_real_operand_has_no_imaginary_part(device):
    z = of.asarray([complex(INF, 1), complex(2, -0.0)], device=device)
    for work, real, imag in [
        (lambda z: z * 2, [INF, 4], [2, -0.0]),
        (lambda z: z / 2, [INF, 1], [0.5, -0.0]),
        (lambda z: 1 + z, [INF, 3], [1, -0.0]),
        (lambda z: 1 - z, [-INF, -1], [-1, 0]),
        (lambda z: z * of.astype(of.ones_like(z, of.float32), z.dtype), [INF, 2], [NAN, 0]),
    ]:
        for function in (work, of.compile(work)):
            assert_exact(fetched(function(z), device), from_parts(real, imag, "complex64"), "complex64")


def test_predicates_see_both_parts():
    z = from_parts(*all_pairs(*[np.array([0, 1, -INF, NAN])] * 2), "complex64")
    for name in ("isnan", "isinf", "isfinite", "logical_not"):
        assert_exact(getattr(of, name)(z), getattr(np, name)(z), "bool", [z])
    x, y = all_pairs(z, z)
    assert_exact(of.equal(x, y), x == y, "bool", [x, y])
    assert_exact(of.not_equal(x, y), x != y, "bool", [x, y])


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_reductions_keep_their_range(dtype, cpu_path):
    info = limits(PARTS[dtype])
    big, tiny = float(info.max) / 2, float(info.smallest_normal)
    z = from_parts([big, big, big, -big, -big], [tiny] * 5, dtype)
    assert_exact(of.sum(z), complex(big, 5 * tiny), dtype)
    assert_exact(of.mean(from_parts([1, 3], [NAN, 0], dtype)), complex(2, NAN), dtype)
    factors = np.array([big * 1j, 1 / big, big, (1 + 1j) / big] * 12, dtype)
    assert_close(of.prod(factors), np.prod(wide(factors)), dtype, 16)
    for size, ord in itertools.product((big / 8, tiny), (2, 3)):
        z = (size * np.array([1 + 2j, -2j, 3])).astype(dtype)
        assert_close(of.linalg.vector_norm(z, ord=ord), np.linalg.norm(wide(z) / size, ord) * size, PARTS[dtype], 8)
        assert_close(of.std(z), np.std(wide(z)), PARTS[dtype], 8)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x + y,
        lambda x, y: x * of.conj(y) + 2j,
        lambda x, y: x / y,
        lambda x, y: of.complex(of.imag(x), of.real(y)),
        lambda x, y: of.sum(x * y, axis=1),
        lambda x, y: of.linalg.vector_norm(x - y, axis=1),
    ],
)
def test_both_parts_share_one_kernel(function):
    x, y = of.asarray(drawn(8, 64)), of.asarray(drawn(8, 64, seed=1))
    assert len(of.explain(function, x, y).kernels) == 1


def test_writing_in_place_reads_both_parts_first(device):
    def swap(z):
        z[...] = of.complex(of.imag(z), of.real(z))

    values = drawn(3, 37)
    for view in (lambda z: z, lambda z: z[:, ::2]):
        want, z = values.copy(), of.asarray(values, device=device, copy=True)
        of.multiply(view(z), view(z), out=view(z))
        of.compile(swap)(view(z))
        view(want)[...] = 1j * np.conj(view(want) ** 2)
        np.testing.assert_array_equal(fetched(z, device), want)


def test_the_highest_rank():
    z = drawn(*[2] * 12)
    np.testing.assert_array_equal(of.sum(of.asarray(z) * 1j, axis=3, keepdims=True), np.sum(z * 1j, 3, keepdims=True))


def test_compile_takes_a_complex_number_as_a_variable(device):
    traces = []

    @of.compile
    def turn(x, factor):
        traces.append(None)
        return x * (factor * factor), factor + 1

    x = of.ones(2, of.float64, device=device)
    for factor in (0.1j, 2 - 1j):
        turned, number = turn(x, factor)
        assert_close(fetched(turned, device), [factor * factor] * 2, "complex128")
        assert (type(number), number) == (complex, factor + 1)
    assert len(traces) == 1


def test_compile_fixes_a_complex_number_whose_value_is_needed():
    signed = of.compile(lambda x, z: x * float(np.copysign(z.real, z.imag)))
    assert [signed(of.ones(()), complex(2, zero)).item() for zero in (0.0, -0.0, 0.0)] == [2, -2, 2]


def test_compile_notices_a_changed_complex_number():
    state = {"factor": 1j}
    scaled = of.compile(lambda x: x * state["factor"])
    assert scaled(of.ones(())).item() == 1j
    state["factor"] = 2j
    assert scaled(of.ones(())).item() == 2j


def test_a_gradient_points_uphill():
    assert of.grad(lambda z: of.real(z * of.conj(z)))(3 + 4j).item() == 6 + 8j
    assert of.grad(of.angle)(0j).item() == 0
    assert_exact(of.grad(of.linalg.vector_norm)(of.zeros(2, of.complex64)), [0, 0], "complex64")


def test_a_real_argument_gets_a_real_gradient():
    z = of.asarray(VALUES)
    gradient = of.grad(lambda x: of.sum(of.imag(x * z)))(of.ones(3, of.float16))
    assert_exact(gradient, VALUES.imag.sum(0), "float16")


def test_jvp_and_vmap():
    z, direction = of.asarray(VALUES), VALUES[::-1]
    function = lambda z: z * z + 1j * of.conj(z)
    assert_close(
        of.jvp(function, (z,), (of.asarray(direction),))[1],
        2 * VALUES * direction + 1j * direction.conj(),
        "complex128",
    )
    assert_close(of.vmap(lambda row: of.prod(row + 1j))(z), np.prod(VALUES + 1j, 1), "complex128")


def test_a_decomposed_graph_keeps_its_complex_literals():
    graph = of.graph_of(lambda x: x * (2 - 0.1j), of.ones(1, of.float64)).decompose()
    assert graph(of.ones(1, of.float64)).tolist() == [2 - 0.1j]
