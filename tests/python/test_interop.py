import array
import ctypes
import gc
import hashlib
import sys
import weakref

import ml_dtypes
import numpy as np
import pytest
from commands import attempt

import onefold as of

NUMPY_DTYPES = [dtype.name for dtype in of.DType if dtype != of.bfloat16]
LAYOUTS = {
    "contiguous": lambda a: a,
    "transposed": lambda a: a.T,
    "reversed": lambda a: a[::-1, ::-2],
    "one element": lambda a: a[1, 2, ...],
}
IMPORTS = pytest.mark.parametrize("borrow", [of.asarray, of.from_dlpack])
EXPORTS = pytest.mark.parametrize("lend", [np.asarray, np.from_dlpack])


def run_python(source):
    result = attempt(sys.executable, "-c", source, timeout=120)
    # A build without an optional library says so once.
    complaints = [line for line in result.stderr.splitlines() if not line.startswith("onefold: this build")]
    return result.returncode, result.stdout, complaints


@IMPORTS
@EXPORTS
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_a_round_trip_keeps_the_memory_and_strides(borrow, lend, layout, dtype):
    source = LAYOUTS[layout](np.arange(12).reshape(3, 4).astype(dtype))
    x = borrow(source)
    assert (x.dtype.name, x.tolist()) == (dtype, source.tolist())
    back = lend(x)
    assert (back.dtype, back.strides, back.ctypes.data) == (source.dtype, source.strides, source.ctypes.data)


@IMPORTS
@EXPORTS
def test_empty_arrays_cross(borrow, lend):
    assert lend(borrow(np.ones((0, 3)))).shape == (0, 3)


@IMPORTS
def test_writes_are_seen_on_both_sides(borrow):
    source = np.zeros(4)
    x = borrow(source[::2])
    source[0] = 5
    x += 1
    assert source.tolist() == [6, 0, 1, 0]


@IMPORTS
def test_borrowed_memory_lives_as_long_as_its_last_view(borrow):
    source = np.arange(4.0)
    alive = weakref.ref(source)
    view = borrow(source)[2:]
    del source
    gc.collect()
    assert alive() is not None
    assert view.tolist() == [2, 3]
    del view
    assert alive() is None


@EXPORTS
def test_lent_memory_outlives_the_tensor(lend):
    lent = lend(of.full(1000, 7.0))
    of.full(1000, 8.0)
    assert lent.tolist() == [7] * 1000


@IMPORTS
@EXPORTS
def test_read_only_memory_stays_so(borrow, lend):
    source = np.ones(3)
    source.flags.writeable = False
    x = borrow(source)
    with pytest.raises(ValueError, match="read-only"):
        x += 1
    with pytest.raises(ValueError, match="read-only"):
        x[0] = 2
    assert not lend(x).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        x.__dlpack__()
    assert source.tolist() == [1, 1, 1]


def test_copy_argument():
    source = np.ones(3)
    x = of.asarray(source, copy=False)
    assert of.asarray(x) is x
    for copied in (
        of.asarray(source, copy=True),
        of.from_dlpack(source, copy=True),
        np.array(x),
        np.from_dlpack(x, copy=True),
    ):
        assert not np.shares_memory(np.asarray(copied), source)
    for needs_copy in (source, [1.0]):
        with pytest.raises(ValueError, match=r"asarray: .*copy"):
            of.asarray(needs_copy, dtype=of.float32, copy=False)


def misaligned():
    values = np.zeros(25, np.uint8)[1:].view(np.float64)
    values[:] = [1, 2, 3]
    return values


def packed_field():
    return np.array([(1, 0), (2, 0), (3, 0)], dtype=[("value", "f4"), ("tag", "u1")])["value"]


def swapped():
    return np.array([3, 2, 1], np.dtype("i4").newbyteorder())[::-1]


@pytest.mark.parametrize("make", [misaligned, packed_field, swapped])
def test_memory_that_cannot_be_shared_is_copied(make):
    assert of.asarray(make()).tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="copy=False"):
        of.asarray(make(), copy=False)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 2)])
def test_every_dtype_is_read_in_the_other_byte_order_and_off_its_alignment(dtype, shape):
    values = np.asarray((np.arange(np.prod(shape)) + 2 - 1j * ("complex" in dtype)).reshape(shape))
    values = (values if "complex" in dtype else values.real).astype(dtype)
    for order in "=S":
        source = np.ndarray(shape, values.dtype.newbyteorder(order), np.zeros(values.nbytes + 1, np.uint8), offset=1)
        source[...] = values
        np.testing.assert_array_equal(np.asarray(of.copy(source.T)), values.T, strict=True)


def test_bfloat16_in_the_other_byte_order_is_read():
    values = np.array([1.5, -2], ml_dtypes.bfloat16)
    assert of.asarray(values.byteswap().view(values.dtype.newbyteorder())).tolist() == [1.5, -2]


@pytest.mark.parametrize(("make", "message"), [(misaligned, "aligned"), (packed_field, "strides"), (swapped, "order")])
def test_dlpack_refuses_memory_that_cannot_be_shared(make, message):
    with pytest.raises((ValueError, BufferError), match=message):
        of.from_dlpack(make())


@pytest.mark.parametrize("make", [misaligned, packed_field, lambda: np.array([1, 2, 3], np.dtype("f4").newbyteorder())])
def test_a_write_that_would_miss_an_array_is_refused(make):
    def increment(x):
        x += 1

    source = make()
    with pytest.raises(ValueError, match="read-only"):
        of.compile(increment)(source)
    with pytest.raises(ValueError, match="read-only"):
        of.batch_norm(of.ones((2, 3)), source, make(), training=True)
    increment(of.asarray(source))  # a copy that the caller asked for
    assert source.tolist() == [1, 2, 3]


def test_operators_and_gradients_read_awkward_arrays(cpu_path):
    values = np.random.default_rng(0).normal(size=(19, 37)).astype("f4")
    frozen = values.copy()
    frozen.flags.writeable = False
    awkward = [frozen, values[::-1, ::-1], np.broadcast_to(values[0], values.shape), values.astype(">f4")]
    for source in awkward:
        np.testing.assert_allclose(of.matmul(source, source.T), source @ source.T, 1e-4, 1e-4)
        np.testing.assert_allclose(of.sum(source, axis=0), source.sum(axis=0), 1e-5, 1e-5)
        np.testing.assert_array_equal(of.sort(source), np.sort(source))
        np.testing.assert_array_equal(of.grad(lambda x: of.sum(x * x))(source), 2 * source)


@IMPORTS
def test_a_gradient_keeps_borrowed_memory_alive(borrow):
    source = np.arange(3.0)
    alive = weakref.ref(source)
    pullback = of.vjp(of.square, borrow(source))[1]
    del source
    assert pullback(of.ones(3))[0].tolist() == [0, 2, 4]
    del pullback
    assert alive() is None


def test_an_unused_capsule_gives_its_memory_back():
    source = np.ones(3)
    alive = weakref.ref(source)
    capsule = of.asarray(source).__dlpack__()
    del source
    assert alive() is not None
    del capsule
    assert alive() is None


@pytest.mark.parametrize(
    "source", [np.ones(2, np.clongdouble), np.array(["a"]), np.array([None]), np.ones(2, np.longdouble)]
)
def test_other_element_types_are_refused(source):
    with pytest.raises(TypeError, match=r"asarray: .*format"):
        of.asarray(source)


def test_a_date_is_not_taken_for_its_bytes():
    with pytest.raises(TypeError, match=r"asarray: .*datetime64"):
        of.asarray(np.datetime64(5, "ns"))


def test_from_dlpack_refuses_what_it_cannot_hold():
    with pytest.raises(TypeError, match=r"from_dlpack: .*list"):
        of.from_dlpack([1])


def test_buffers_of_the_standard_library():
    assert of.asarray(array.array("h", [1, -2])).dtype == of.int16
    assert of.asarray(b"ab").tolist() == [97, 98]
    assert of.asarray((ctypes.c_double * 2)(1, 2)).tolist() == [1, 2]
    x = of.asarray([[1, 2], [3, 4]], dtype=of.uint8)
    assert memoryview(x.T).tolist() == [[1, 3], [2, 4]]
    assert hashlib.sha256(x[0]).digest() == hashlib.sha256(b"\1\2").digest()
    with pytest.raises(BufferError, match="contiguous"):
        hashlib.sha256(x[:, 0])


def test_bfloat16_is_shared_with_ml_dtypes():
    source = np.array([1.5, -2, 3], ml_dtypes.bfloat16)[::-1]
    x = of.asarray(source)
    assert (x.dtype, x.tolist()) == (of.bfloat16, [3, -2, 1.5])
    back = np.asarray(x)
    assert back.dtype == source.dtype
    assert np.shares_memory(back, source)


def test_out_is_written_and_returned():
    memory = np.zeros((2, 4), np.float32)
    out = of.asarray(memory)[:, ::-2]
    assert of.add(of.asarray([[1.0], [2.0]]), of.asarray([10.0, 20.0]), out=out) is out
    assert memory.tolist() == [[0, 21, 0, 11], [0, 22, 0, 12]]
    flags = of.zeros(2, dtype=of.bool)
    assert of.less(of.asarray([1, 3]), 2, out=flags) is flags
    assert flags.tolist() == [True, False]


@pytest.mark.parametrize(
    ("read", "written"),
    [(np.s_[:-1], np.s_[1:]), (np.s_[1:], np.s_[:-1]), (np.s_[::-1], np.s_[:]), (np.s_[3:4], np.s_[:])],
)
def test_out_may_overlap_an_input_that_was_borrowed_apart(read, written):
    memory, expected = np.arange(100.0), np.arange(100.0)
    expected[written] = expected[written] + expected[read]
    target = of.asarray(memory[written])
    of.add(target, of.asarray(memory[read]), out=target)
    np.testing.assert_array_equal(memory, expected)


def test_out_is_unchanged_by_an_error():
    out = of.full(3, 9)
    with pytest.raises(ZeroDivisionError):
        of.floor_divide(of.asarray([4, 4, 4]), of.asarray([2, 2, 0]), out=out)
    with pytest.raises(ValueError, match="add: "):
        of.add(of.ones(2, dtype=of.int64), 1, out=out)
    with pytest.raises(ValueError, match="overlap"):
        of.add(out, 1, out=of.broadcast_to(out[0], (3,)))
    assert out.tolist() == [9, 9, 9]


def test_numpy_is_optional():
    source = "import sys; sys.modules['numpy'] = None; import onefold as of; print(of.grad(of.square)(3.0).item())"
    assert run_python(source) == (0, "6.0\n", [])


def test_no_framework_is_imported():
    source = """
import sys
class Watcher:
    def find_spec(name, *_):
        if name.partition(".")[0] in ("torch", "paddle", "jax", "jaxlib", "numpy"):
            print(name)
sys.meta_path.insert(0, Watcher)
import onefold as of
of.compile(of.grad(of.square))(of.asarray(3.0))
"""
    assert run_python(source) == (0, "", [])


def test_exit_is_clean_with_everything_still_alive():
    source = """
import ctypes, numpy as np, onefold as of
x, y = of.asarray(np.ones(3)), of.from_dlpack(np.ones(3))
op = of.custom_vjp(lambda a: a * y, lambda g, out, a: g * y)
compiled = of.compile(lambda a: op(a) + x)
kept = [of.vjp(compiled, x), np.asarray(x), x.__dlpack__()]
ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept[0]))
"""
    assert run_python(source) == (0, "", [])


@pytest.mark.peers
@pytest.mark.parametrize("dtype", ["bool", "int64", "float32", "bfloat16"])
def test_memory_is_shared_with_pytorch(dtype):
    import torch

    source = torch.arange(6).reshape(2, 3).to(getattr(torch, dtype)).T
    x = of.asarray(source)
    assert (x.dtype.name, x.tolist()) == (dtype, source.tolist())
    back = torch.from_dlpack(x)
    assert (back.dtype, back.stride(), back.data_ptr()) == (source.dtype, source.stride(), source.data_ptr())
