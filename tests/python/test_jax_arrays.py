"""Memory shared with JAX. test_interop.py has NumPy."""

import gc
import weakref

import numpy as np
import pytest

import onefold as of

pytestmark = pytest.mark.peers

IMPORTS = pytest.mark.parametrize("borrow", [of.asarray, of.from_dlpack])


@pytest.fixture
def jax():
    import jax

    with jax.enable_x64():
        yield jax


def address(x):
    return np.asarray(x).ctypes.data


@IMPORTS
@pytest.mark.parametrize("dtype", [dtype.name for dtype in of.DType])
def test_a_round_trip_keeps_the_memory(jax, borrow, dtype):
    source = jax.device_put(np.arange(6).reshape(2, 3).astype(jax.numpy.dtype(dtype)))
    x = borrow(source)
    assert (x.dtype.name, x.tolist(), address(x)) == (dtype, source.tolist(), source.unsafe_buffer_pointer())
    back = jax.numpy.from_dlpack(x)
    assert (back.dtype, back.unsafe_buffer_pointer()) == (source.dtype, source.unsafe_buffer_pointer())


@IMPORTS
@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_0d_and_empty_arrays_cross(jax, borrow, shape):
    x = borrow(jax.numpy.full(shape, 2.0))
    np.testing.assert_array_equal(jax.numpy.from_dlpack(x), np.full(shape, 2.0), strict=True)
    np.testing.assert_array_equal(jax.numpy.from_dlpack(x + 1), np.full(shape, 3.0), strict=True)


@IMPORTS
def test_an_array_of_jax_is_never_written_to(jax, borrow):
    source = jax.numpy.ones(3)
    x = borrow(source)
    with pytest.raises(ValueError, match="read-only"):
        x += 1
    assert not np.from_dlpack(x).flags.writeable
    own = borrow(source, copy=True)
    own += 1
    assert (source.tolist(), own.tolist()) == ([1, 1, 1], [2, 2, 2])


@IMPORTS
def test_borrowed_memory_outlasts_deletion_and_donation(jax, borrow):
    deleted, donated = jax.numpy.full(1000, 1.0), jax.numpy.full(1000, 2.0)
    borrowed = borrow(deleted), borrow(donated)
    deleted.delete()
    jax.jit(lambda x: x + 5, donate_argnums=0)(donated).block_until_ready()
    jax.numpy.full(1000, 9.0).block_until_ready()
    assert [set(x.tolist()) for x in borrowed] == [{1}, {2}]
    with pytest.raises(RuntimeError, match="deleted"):
        borrow(deleted)


def test_an_array_that_is_still_being_computed_is_waited_for(jax):
    ones = jax.numpy.ones((300, 300))
    assert of.min(ones @ ones @ ones).item() == 300**2


def test_lent_memory_is_shared_and_lives_as_long_as_jax_needs_it(jax):
    x = of.full((10, 100), 7.0)
    lent = jax.numpy.from_dlpack(x, copy=False)
    assert lent.unsafe_buffer_pointer() == address(x)
    del x
    of.full((10, 100), 8.0)
    assert set(np.asarray(lent).flat) == {7}


def test_jax_gives_lent_memory_back(jax):
    source = np.asarray(of.ones(100))
    alive = weakref.ref(source)
    lent = jax.numpy.from_dlpack(of.asarray(source), copy=False)
    del source
    assert alive() is not None
    del lent
    gc.collect()
    assert alive() is None


def test_views_are_right_in_jax_or_refused(jax):
    values = np.arange(64.0).reshape(8, 8)
    frozen = values.copy()
    frozen.flags.writeable = False
    x = of.asarray(values, copy=True)
    taken = [(x.T, values.T), (x[0, 1:], values[0, 1:])]
    refused = [
        (x[::-1], values[::-1], "strid"),
        (x[0, ::-1], values[0, ::-1], "strid"),
        (x[:, ::2], values[:, ::2], "strid"),
        (of.broadcast_to(x[0], (8, 8)), values[[0] * 8], "strid"),
        (of.asarray(frozen), values, "read-only"),
    ]
    for view, expected in taken:
        np.testing.assert_array_equal(jax.numpy.from_dlpack(view), expected)
    for view, expected, message in refused:
        with pytest.raises((RuntimeError, BufferError), match=message):
            jax.numpy.from_dlpack(view)
        np.testing.assert_array_equal(jax.numpy.asarray(view), expected)


def test_what_has_no_elements_of_ours_is_refused(jax):
    with pytest.raises(TypeError, match="asarray: .*dtypes"):
        of.asarray(jax.numpy.ones(2, jax.numpy.float8_e4m3fn))
    with pytest.raises(TypeError, match="traced array"):
        jax.jit(lambda x: of.exp(x))(1.0)
