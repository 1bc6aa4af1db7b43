"""A vendor's library that needs memory of its own when there is little."""

import ctypes

import numpy as np
import pytest
from hosting import Mock, isolated
from test_vendor_operators import draw, fetched, rotated

import onefold as of

MIB = 1 << 20


def set_workspace(mock, size):
    mock.library.mock_set_workspace(ctypes.c_size_t(size))


@isolated
def test_the_cache_is_emptied_for_a_workspace():
    mock = Mock("ascend")
    x = mock.put(np.float32([1, 2]))
    x * x
    mock.put(np.zeros(2 * MIB, np.uint8))  # which goes to the cache
    mock.leave_room_for(0)
    set_workspace(mock, MIB)
    assert (x * x).tolist() == [1, 4]


@isolated
def test_a_workspace_that_cannot_be_had_is_an_error_and_the_device_goes_on():
    mock = Mock("ascend")
    x = mock.put(np.float32([1, 2]))
    x * x
    mock.leave_room_for(MIB)
    set_workspace(mock, 2 * MIB)
    with pytest.raises(RuntimeError, match=f"multiply: .* no memory for a temporary of {2 * MIB} bytes"):
        x * x
    assert (x + x).tolist() == [2, 4]  # on the host, since its trial lacks the memory too
    set_workspace(mock, 4096)
    assert (x * x).tolist() == [1, 4]


@isolated
def test_so_is_a_tensor_that_the_library_asks_for():
    mock, arrays = Mock("ascend"), [draw(1024, 64), draw(1024, 32), draw(32, 1024).T.copy()]
    x, cos, sin = mock.put(*arrays)
    out = of.empty_like(x)
    mock.leave_room_for(x.size)
    with pytest.raises(RuntimeError, match=f"no memory for a temporary of {4 * x.size} bytes"):
        of.rotary_embedding(x, cos, sin, out=out)
    mock.leave_room_for(MIB)
    np.testing.assert_allclose(fetched(of.rotary_embedding(x, cos, sin)), rotated(*arrays), atol=1e-5)
