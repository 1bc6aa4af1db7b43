import array
import ctypes
import gc
import hashlib
import subprocess
import sys
import weakref

import ml_dtypes
import numpy as np
import pytest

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
    result = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, timeout=120)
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


@pytest.mark.peers
def test_values_cross_to_and_from_jax():
    import jax.numpy as jnp

    assert jnp.from_dlpack(of.from_dlpack(jnp.arange(3.0)) + 1).tolist() == [1, 2, 3]
    assert of.asarray(jnp.ones(2, jnp.bfloat16)).dtype == of.bfloat16
