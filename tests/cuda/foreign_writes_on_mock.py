"""Gradients beside another user of CUDA. test_on_mock.py runs these where the mock driver emulates kernels."""

import ctypes

import numpy as np
import pytest
from dlpack_on_mock import Producer, address_in, driver, stream  # noqa: F401

import onefold as of

pytestmark = pytest.mark.usefixtures("stream")


def overwrite(capsule, values):
    """From the start of the memory, on the default stream."""
    address, size = ctypes.c_void_p(address_in(capsule).value), ctypes.c_size_t(values.nbytes)
    assert driver.cuMemcpyHtoDAsync_v2(address, ctypes.c_void_p(values.ctypes.data), size, None) == 0


def pullback_through(*weights):
    x = of.ones(3, device="cuda")
    pullback = of.vjp(lambda x: [x * weight for weight in weights], x)[1]
    return lambda: pullback([x] * len(weights))[0].tolist()


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_a_write_to_borrowed_memory_is_noticed(dtype):
    values = np.array([1, 0, 1], dtype)
    owners = [of.asarray(values, device="cuda") for _ in range(2)]
    gradient = pullback_through(*(of.from_dlpack(Producer(owner, 1)) for owner in owners))
    for owner in owners:
        assert gradient() == [2, 0, 2]
        overwrite(owner.__dlpack__(), values[[1, 0]])  # the same elements in other places
        with pytest.raises(RuntimeError, match="multiply: .*written to"):
            gradient()
        overwrite(owner.__dlpack__(), values)


@pytest.mark.parametrize("lent_before", [False, True])
@pytest.mark.parametrize("given_back", [False, True])
def test_a_write_to_lent_memory_is_noticed(given_back, lent_before):
    weight = of.asarray([1.0, 2, 3], device="cuda")
    capsule = weight.__dlpack__() if lent_before else None
    gradient = pullback_through(weight)
    weight.__dlpack__()  # a loan that only reads does no harm
    capsule = capsule if lent_before else weight.__dlpack__()
    assert gradient() == [1, 2, 3]
    overwrite(capsule, np.float32([-1, -2]))
    if given_back:
        del capsule
    later = pullback_through(weight)
    with pytest.raises(RuntimeError, match="written to"):
        gradient()
    assert later() == [-1, -2, 3]


def test_a_pullback_that_is_traced_checks_too():
    owner = of.asarray([1.0, 2, 3], device="cuda")
    weight = of.from_dlpack(Producer(owner, 1))
    pullback = of.vmap(of.vjp(lambda x: x * weight, owner)[1])
    assert pullback(owner[None])[0].tolist() == [[1, 4, 9]]
    overwrite(owner.__dlpack__(), np.float32([5]))
    with pytest.raises(RuntimeError, match="written to"):
        pullback(owner[None])
