"""The library keeps working at its limits. Each test has a process of its own, with caps on memory and time."""

import ctypes
import resource
import sys

import numpy as np
import pytest
from capping import SKIPPED, capped

import onefold as of


def repeated(*shape):
    return of.broadcast_to(of.ones(1), shape)


def assert_works():
    assert of.sum(of.softmax(of.zeros((2, 4)), -1), axis=0).tolist() == [0.5] * 4


IMPOSSIBLE = [
    (lambda: of.zeros((2**40, 2**40)), ValueError, r"zeros: .* more than 2\^56 elements"),
    (lambda: repeated(2**40, 1) + repeated(2**40), ValueError, r"add: .* more than 2\^56 elements"),
    (lambda: repeated(2**32, 2) @ repeated(2, 2**32), ValueError, r"matmul: .* more than 2\^56 elements"),
    (lambda: of.reshape(of.ones(4), (2**62 + 1, 4)), ValueError, "reshape: .* as many elements"),  # it wraps to 4
    (lambda: of.tile(of.ones(4), (2**62,)), ValueError, "tile: a number of repetitions"),
    (lambda: of.arange(0, 1e30), ValueError, "arange: .* too long"),
    (lambda: of.zeros((1,) * 13), ValueError, "zeros: .* at most 12 axes"),
    (lambda: of.expand_dims(of.zeros((1,) * 12), 0), ValueError, "expand_dims: .* at most 12 axes"),
    (lambda: of.asarray(np.zeros((1,) * 20)), ValueError, "asarray: .* at most 12 axes"),
    (lambda: of.ones(4)[2**32 + 1], IndexError, "got 4294967297"),
    (lambda: of.take(of.ones(4), of.asarray([2**32 + 1])), IndexError, "take: index 4294967297 is out of range"),
    (lambda: of.ones(4)[of.asarray([2**64 - 1], dtype=of.uint64)], IndexError, "18446744073709551615 is out of range"),
    (lambda: of.zeros(2**40), MemoryError, "zeros: cannot allocate 4398046511104 bytes"),
    (lambda: of.sort(repeated(2**38)), MemoryError, "sort: cannot allocate"),
    (lambda: repeated(2**40).tolist(), MemoryError, "tolist: cannot allocate"),
    (lambda: of.zeros((2**40, 0)).tolist(), MemoryError, "tolist: cannot allocate"),
]


@capped
def test_an_impossible_request_is_refused_and_the_library_goes_on():
    for request, error, words in IMPOSSIBLE:
        with pytest.raises(error, match=words):
            request()
        assert_works()


@pytest.mark.full
@capped
def test_a_tensor_of_more_than_2_to_the_31_elements():
    size, marked = 2**31 + 1000, 2**31 + 77
    x = of.zeros(size, dtype=of.int8)
    x[marked] = 5
    x += 1
    assert np.asarray(x)[[0, marked - 1, marked, -1]].tolist() == [1, 1, 6, 1]
    assert of.sum(x).item() == size + 5
    assert of.argmax(x).item() == marked
    assert of.take(x, of.asarray([marked, marked - size, 77])).tolist() == [6, 6, 1]


@capped
def test_a_chain_of_100_000_operators():
    def chain(sin, x):
        for _ in range(50_000):
            x = sin(x) * 1.0001
        return x

    resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))
    start = np.array([0.01, 1])
    want = chain(np.sin, start + 1e-30j)  # the imaginary part is the slope, by a complex step
    both = of.value_and_grad(lambda x: of.sum(chain(of.sin, x)))
    for function in (both, of.compile(both)):
        value, slopes = function(of.asarray(start))
        np.testing.assert_allclose(value, want.real.sum(), rtol=1e-9)
        np.testing.assert_allclose(slopes, want.imag * 1e30, rtol=1e-8)
    del function
    assert_works()


@capped
def test_long_chains_of_writes_joins_and_views():
    def written(x):
        y = x * 1
        for i in range(10_000):
            y[i % 4] = i % 8
        return y

    def joined(x):
        for _ in range(2000):
            x = of.concat([x, x[:1]])
        return x

    def viewed(x):
        for _ in range(20_001):
            x = of.reshape(of.reshape(x, (2, 2)).T, (4,))
        return x

    resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))
    x = of.arange(4.0)
    for chain, want in ((written, [4, 5, 6, 7]), (joined, [0, 1, 2, 3] + [0] * 2000), (viewed, [0, 2, 1, 3])):
        assert of.compile(lambda x, chain=chain: of.astype(chain(x + 0), of.float16))(x).tolist() == want


@capped
def test_a_million_calls_with_changing_shapes_hold_memory_flat():
    memory = of.ones(250)

    def peak_after(numbers):
        """Each number gives a shape of its own, for 20 calls."""
        for number in numbers:
            rows, columns = divmod(number, 250)
            x = of.broadcast_to(memory[:columns], (rows, columns))
            for _ in range(20):
                of.negative(x)
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10

    settled = peak_after(range(50_000, 40_000, -1))
    assert peak_after(range(40_000, 0, -1)) < settled + (8 << 20)


@capped
def test_a_host_that_forbids_executable_memory_gets_the_portable_path():
    set_mdwe, refuse_gaining_execution = 65, 1
    if ctypes.CDLL(None).prctl(set_mdwe, *map(ctypes.c_ulong, (refuse_gaining_execution, 0, 0, 0))) != 0:
        print("it needs Linux 6.3")
        sys.exit(SKIPPED)
    assert of.cpu_paths() == ["portable"]
    assert_works()
    for dtype in (of.float32, of.float64):
        np.testing.assert_array_equal(of.ones((64, 64), dtype=dtype) @ of.ones((64, 64), dtype=dtype), 64)
