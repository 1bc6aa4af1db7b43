"""Calls on the device that ONEFOLD_DIOPI_DEVICE names. test_diopi_devices.py runs it in a process of its own."""

import ctypes
import sys
from ctypes import byref, c_size_t, c_void_p

import numpy as np
from diopi_host import ERROR, ON_HOST, call, handle, last_error, status_of

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def unusable():
    out = np.ones_like(X)
    assert status_of("Neg", out, X) == ERROR
    assert (out == 1).all()
    print(last_error())


def plugin():
    def there(x):
        """The sample's addresses have a bit set, with which the CPU would crash."""
        made = handle(x)
        made.data ^= 1 << 55
        return made

    total, on_host = np.empty_like(X), np.empty_like(X)
    call("Add", there(total), there(X), handle(np.array(10, np.float32), ON_HOST), 2)
    assert (total == X + 20).all()
    call("CopyInp", there(total), handle(on_host, ON_HOST))
    assert (on_host == total).all()
    call("Softmax", there(total), there(X), 1)
    np.testing.assert_allclose(total, np.exp(X) / np.exp(X).sum(1, keepdims=True), 1e-6)
    assert status_of("Sgd", handle(on_host, ON_HOST), there(X), None, 0.1, 0, 0, 0, False) == ERROR
    assert "CPU" in last_error()


def cuda():
    """Nothing here waits, so the mock driver reports a race unless the library uses this stream."""
    driver = ctypes.CDLL("libcuda.so.1")
    context, stream, address, size = c_void_p(), c_void_p(), c_void_p(), c_size_t(X.nbytes)
    driver.cuInit(0)
    driver.cuDevicePrimaryCtxRetain(byref(context), 0)
    driver.cuCtxPushCurrent_v2(context)
    driver.cuStreamCreate(byref(stream), 1)
    driver.cuMemAlloc_v2(byref(address), size)
    x, result = handle(X), np.empty_like(X)
    x.data = address.value
    assert driver.cuMemcpyHtoDAsync_v2(address, c_void_p(X.ctypes.data), size, stream) == 0
    call("MulInpScalar", x, 3, stream=stream)
    assert driver.cuMemcpyDtoHAsync_v2(c_void_p(result.ctypes.data), address, size, stream) == 0
    assert (result == 3 * X).all()


globals()[sys.argv[1]]()
