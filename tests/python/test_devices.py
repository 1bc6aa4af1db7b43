"""Where tensors go, how they move, and what may not be mixed."""

import copy
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from checking import DTYPES, GPU, assert_exact, fetched, special_values
from commands import attempt

import onefold as of

pytestmark = pytest.mark.opencl

MIXED = f"one device, got (cpu and {GPU}|{GPU} and cpu): move one with to_device"
ROWS = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]


@pytest.fixture
def x():
    return of.asarray(ROWS, device=GPU)


def values(tensor):
    return fetched(tensor, GPU).tolist()


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_round_trip_keeps_every_bit(dtype):
    data = special_values(dtype)
    assert_exact(fetched(of.asarray(data).to_device(GPU), GPU), data, dtype)


def test_reading(x):
    assert GPU in of.devices()
    assert x.to_device(f"{GPU}:0") is x
    assert of.asarray(x) is of.asarray(x, device=GPU, copy=False) is x
    assert (x.tolist(), x.T[::-1, 1].tolist(), x[1, 2].item(), float(x[0, 1])) == (ROWS, [6, 5, 4], 6, 2)
    assert values(x.T) == np.transpose(ROWS).tolist()
    assert repr(x[0]) == f"Tensor([1.0, 2.0, 3.0], dtype=float32, device='{GPU}')"


MAKERS = {
    "asarray": lambda **where: of.asarray([1, 2], of.int8, **where),
    "asarray of a number": lambda **where: of.asarray(2.5, **where),
    "empty": lambda **where: of.empty((0, 2), **where),
    "zeros": lambda **where: of.zeros(3, **where),
    "full": lambda **where: of.full((2, 2), [7.0, 8.0], **where),
    "arange": lambda **where: of.arange(3, **where),
    "linspace": lambda **where: of.linspace(0, 1, 3, **where),
    "eye": lambda **where: of.eye(2, **where),
    "rotary_tables": lambda **where: of.rotary_tables(1, 2, **where)[0],
    "random_bits": lambda **where: of.random_bits(2, 1, **where),
}


@pytest.mark.parametrize("name", MAKERS)
def test_creation_takes_the_device_or_else_the_default(name):
    make = MAKERS[name]
    want = fetched(make(), "cpu").tolist()
    assert values(make(device=GPU)) == want
    with of.default_device(GPU):
        assert values(make()) == want
        assert fetched(make(device="cpu"), "cpu").tolist() == want


FOLLOWERS = {
    "asarray": lambda x, **where: of.asarray(x, of.int32, **where),
    "from_dlpack": of.from_dlpack,
    "astype": lambda x, **where: of.astype(x, of.int32, **where),
    "empty_like": lambda x, **where: of.empty_like(x[:0], **where),
    "zeros_like": of.zeros_like,
    "ones_like": of.ones_like,
    "full_like": lambda x, **where: of.full_like(x, x[0], **where),
}


@pytest.mark.parametrize("name", FOLLOWERS)
def test_conversion_takes_the_device_or_else_that_of_its_input(name, x):
    follow, on_cpu = FOLLOWERS[name], of.asarray(ROWS)
    with of.default_device(GPU):
        want = fetched(follow(on_cpu), "cpu")
    for result, device in [
        (follow(x), GPU),
        (follow(on_cpu, device=GPU), GPU),
        (follow(x, device="cpu"), "cpu"),
    ]:
        np.testing.assert_array_equal(fetched(result, device), want, strict=True)


def test_the_default_nests_belongs_to_a_thread_and_survives_errors():
    current = lambda: of.empty(()).device
    with pytest.raises(KeyError), of.default_device(GPU):
        with of.default_device("cpu"):
            assert current() == "cpu"
        assert current() == GPU
        assert of.asarray(np.ones(2)).device == "cpu"
        with ThreadPoolExecutor() as pool:
            assert pool.submit(current).result() == "cpu"
        raise KeyError
    assert current() == "cpu"


def assigned(x):
    y = of.copy(x)
    y[[1], 1:] = [[8, 9]]
    return y


FOLLOWING_NUMBERS = {
    "list": lambda x: [1.0, 2.0, 3.0] - x,
    "NumPy scalar": lambda x: x * np.float32(2),
    "compare with a list": lambda x: x < [2, 2, 9],
    "compare with a huge integer": lambda x: x < 2**70,
    "compare beyond the dtype": lambda x: of.astype(x, of.int8) < 300,
    "indices": lambda x: x[[1, 0], [2, 2]],
    "take": lambda x: of.take(x, [5, 0]),
    "concat": lambda x: of.concat([[[7.0, 8.0, 9.0]], x]),
    "asarray": lambda x: of.asarray([0.5, x[1, 1]]),
    "assignment": assigned,
    "deep copy": copy.deepcopy,
    "gradient by a float": lambda x: of.grad(lambda a, b: of.sum(a * b), 1)(x, 2.0),
    "gradient by nothing": of.grad(lambda x: 1.0),
}


@pytest.mark.parametrize("name", FOLLOWING_NUMBERS)
def test_numbers_and_lists_follow_the_tensor(name, x):
    function = FOLLOWING_NUMBERS[name]
    want = function(of.asarray(ROWS)).tolist()
    assert values(function(x)) == values(of.compile(function)(x)) == want
    with of.default_device(GPU):
        assert fetched(function(of.asarray(ROWS, device="cpu")), "cpu").tolist() == want


MIXES = {
    "array": lambda x, host: x + np.asarray(host),
    "array first": lambda x, host: np.asarray(host) + x,
    "out": lambda x, host: of.exp(x, out=host),
    "out of a like": lambda x, host: of.zeros_like(x, out=host),
    "assignment": lambda x, host: x.__setitem__(..., host),
    "assignment to the CPU": lambda x, host: host.__setitem__(0, x[1]),
    "index": lambda x, host: x[of.asarray([0])],
    "concat": lambda x, host: of.concat([x, host]),
    "compiled": lambda x, host: of.compile(of.add)(x, host),
    "captured": lambda x, host: of.compile(lambda x: x + host)(x),
    "gradient": lambda x, host: of.grad(lambda x: of.sum(x * host))(x),
}


@pytest.mark.parametrize("name", MIXES)
def test_mixing_is_refused_and_changes_nothing(name, x):
    host = of.asarray(ROWS)
    with pytest.raises(ValueError, match=MIXED):
        MIXES[name](x, host)
    assert x.tolist() == host.tolist() == ROWS


@pytest.mark.parametrize(
    ("work", "error", "message"),
    [
        (lambda x: x.to_device(f"{GPU}:99"), ValueError, "to_device: .*no device 99"),
        (lambda x: x.to_device(0), TypeError, "to_device: .*name.*got 0"),
        (lambda x: x.to_device("cpu", stream=1), ValueError, "to_device: .*stream"),
        (lambda x: of.synchronize("abacus"), ValueError, "synchronize: .*cpu, .*'abacus'"),
        (lambda x: of.default_device("abacus").__enter__(), ValueError, "default_device: .*'abacus'"),
        (lambda x: of.asarray(x, device="cpu", copy=False), ValueError, f"asarray: copy=False .* {GPU} to cpu"),
        (lambda x: of.zeros((2, 3), out=x, device="cpu"), ValueError, f"zeros: out .*cpu.*{GPU}"),
        (of.compile(lambda x: x.to_device("cpu")), RuntimeError, "to_device: .*one device"),
        (np.asarray, TypeError, f"numpy.asarray: .*{GPU}.*to_device"),
        (np.array, TypeError, f"numpy.asarray: .*{GPU}.*to_device"),
        (memoryview, BufferError, f"{GPU}.*to_device"),
        (np.from_dlpack, BufferError, f"{GPU}.*to_device"),
        (lambda x: np.from_dlpack(x, device="cpu", copy=False), BufferError, f"{GPU}.*to_device"),
    ],
)
def test_refusals(work, error, message, x):
    with pytest.raises(error, match=message):
        work(x)


def test_dlpack_names_the_device_and_copies_on_request(x):
    assert x.__dlpack_device__() == ({"opencl": 4, "cuda": 2}[GPU], 0)
    assert np.from_dlpack(x, device="cpu").tolist() == ROWS


def test_a_missing_driver_is_named(tmp_path):
    program = "import onefold as of; print(of.devices()); of.zeros(1, device='opencl')"
    result = attempt(sys.executable, "-c", program, OCL_ICD_VENDORS=tmp_path, OCL_ICD_FILENAMES="")
    assert (result.returncode, "cpu" in result.stdout, "opencl" in result.stdout) == (1, True, False)
    last = result.stderr.splitlines()[-1]
    assert last.startswith("RuntimeError: zeros: ")
    assert "OpenCL driver" in last


@pytest.mark.parametrize("wait", [lambda x: of.synchronize(GPU), of.Tensor.tolist, lambda x: x.to_device("cpu")])
def test_an_error_on_the_device_is_raised_once_at_the_next_synchronisation(wait, x):
    of.take(x, [1, 17])
    later = x + 1
    with pytest.raises(IndexError, match="take: .*index 17 .*size 6"):
        wait(x)
    assert later[0].tolist() == [2, 3, 4]


def test_a_failed_assignment_leaves_the_tensor_alone(x):
    with pytest.raises(IndexError, match="index 2 "):
        x[[0, 2]] = 9.0
    assert x.tolist() == ROWS


def test_gradients_flow_through_to_device(x):
    def cubes(host, weight):
        return of.sum(((host.to_device(GPU) * weight).to_device("cpu")) ** 3)

    host, rows = of.asarray(ROWS), np.array(ROWS)
    by_host, by_weight = of.grad(cubes, (0, 1))(host, x)
    assert fetched(by_host, "cpu").tolist() == values(by_weight) == (3 * rows**5).tolist()
    again = of.grad(lambda host: of.sum(of.grad(cubes)(host, x)))(host)
    assert fetched(again, "cpu").tolist() == (6 * rows**4).tolist()


def test_a_compiled_function_is_traced_once_for_each_device(x):
    seen = []

    @of.compile
    def ramp(like, scale):
        seen.append(of.empty(()).device)
        return of.arange(3) * scale

    for _ in range(2):
        assert fetched(ramp(of.asarray(ROWS), 2.0), "cpu").tolist() == values(ramp(x, 2.0)) == [0, 2, 4]
        assert ramp(None, 2.0).device == "cpu"
        with of.default_device(GPU):
            assert ramp(None, 2.0).device == GPU
    assert seen == ["cpu", GPU] * 2


@pytest.mark.parametrize("body", [lambda w, rate: w * rate + [1, 1, 1], lambda w, rate: of.ones_like(w) + w * rate])
def test_a_compiled_function_without_tensor_arguments_makes_tensors_on_the_default_device(body, x):
    with of.default_device(GPU):
        assert values(of.compile(lambda rate: body(x, rate))(2.0)) == [[3, 5, 7], [9, 11, 13]]


def test_each_device_has_its_own_cached_memory():
    of.release_cached_memory(GPU)
    of.empty(1 << 20, device=GPU)
    of.release_cached_memory("cpu")
    with of.default_device(GPU):
        assert of.cached_memory() == of.cached_memory(GPU) >= 4 << 20 > of.cached_memory("cpu")
    of.release_cached_memory(GPU)
    assert of.cached_memory(GPU) == 0
