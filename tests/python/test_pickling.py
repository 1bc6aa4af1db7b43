import copy
import pickle
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from checking import GPU

import onefold as of

# Written by the first release with pickling. Never write it again: every later release must open these bytes.
FORMAT_1 = Path(__file__).parent / "data" / "format1.pickle"


def again(value, protocol=None):
    return pickle.loads(pickle.dumps(value, protocol))


def described(x):
    return x.dtype, x.shape, x.device, np.asarray(x.to_device("cpu")).tobytes()


def fields_of(x):
    load, fields = x.__reduce__()
    return load, dict(zip(["format", "dtype", "shape", "device", "data", "checksum"], fields, strict=True))


def test_format_1_still_opens():
    saved = pickle.loads(FORMAT_1.read_bytes())
    integers = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    for name in ["bool", *integers, "float16", "bfloat16", "float32", "float64"]:
        assert (saved[name].dtype.name, saved[name].tolist()) == (name, [[0, 1], [1 if name == "bool" else 100, 0]])
    for name in ("complex64", "complex128"):
        assert (saved[name].dtype.name, saved[name].tolist()) == (name, [1.5 - 2j])
    assert (saved["0-D"].tolist(), saved["empty"].shape) == (-2, (0, 3))
    assert saved["others"] == [of.bfloat16, of.finfo(of.float32), of.iinfo(of.uint8)]


def test_the_format_is_as_documented():
    load, fields = fields_of(of.asarray([[1, 2], [3, -4]], dtype=of.int16).T)
    data = struct.pack("<4h", 1, 3, 2, -4)
    assert (load.__module__, load.__name__) == ("onefold._pickling", "load_tensor")
    assert list(fields.values()) == [1, "int16", (2, 2), "cpu", data, zlib.crc32(b"int16,2,2" + data)]


@pytest.mark.parametrize("dtype", of.DType, ids=str)
def test_every_bit_of_every_dtype_survives(dtype):
    drawn = np.random.default_rng(0).integers(0, 2 if dtype == of.bool else 256, 24 * dtype.itemsize, np.uint8)
    drawn[: dtype.itemsize] = 1 if dtype == of.bool else 255  # a NaN with a payload
    x = of.asarray(drawn.view(np.asarray(of.empty(0, dtype=dtype)).dtype).reshape(4, 6))
    for view in (x, x.T, x[::-1, 1::2], x[1, 2], x[:0], of.broadcast_to(x[0], (2, 6))):
        assert described(again(view)) == described(view)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_protocol(protocol):
    x, dtype = again([of.asarray([1.5, -2]), of.complex64], protocol)
    assert (x.tolist(), dtype) == ([1.5, -2], of.complex64)


def test_a_view_holds_only_its_own_elements_and_comes_back_writable():
    source = np.arange(10_000.0)
    source.flags.writeable = False
    view = of.asarray(source)[5:7]
    assert len(pickle.dumps(view)) < 200
    first, second = again([view, view])
    first += 1
    assert first is second
    assert (first.tolist(), view.tolist()) == ([6, 7], [5, 6])


def test_dtypes_limits_and_operators():
    for value in [*of.DType, of.sum, of.linalg.vector_norm, of.finfo]:
        assert again(value) is copy.deepcopy(value) is value
    for limits in (of.finfo(of.bfloat16), of.iinfo(of.uint64)):
        assert again(limits) == limits


def test_a_big_endian_machine_swaps_each_part(monkeypatch):
    x = of.asarray([1.5 - 2j])
    monkeypatch.setattr(sys, "byteorder", "big")
    assert fields_of(x)[1]["data"] == struct.pack(
        ">2f", 1.5, -2
    )  # since this machine's bytes are in fact little-endian
    assert again(x).tolist() == [1.5 - 2j]


@pytest.mark.opencl
def test_a_tensor_returns_to_its_device():
    x = of.asarray([[1, 2], [3, 4]], device=GPU).T
    assert described(again(x)) == described(x)
    with of.default_device(GPU):
        assert again(of.ones(2, device="cpu")).device == "cpu"


def test_without_its_device_a_tensor_loads_on_the_cpu():
    load, fields = fields_of(of.asarray([1, 2]))
    with pytest.warns(RuntimeWarning, match="'cuda:99' is loaded on the CPU"):
        x = load(*(fields | {"device": "cuda:99"}).values())
    assert (x.device, x.tolist()) == ("cpu", [1, 2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "format 2.*upgrade"),
        ({"format": "1"}, "damaged: its format"),
        ({"extra": 0}, "damaged: .*5 fields, got 6"),
        ({"dtype": "float8"}, "newer Onefold.*'float8'"),
        ({"dtype": "float32"}, "damaged: its checksum"),
        ({"shape": (3, 2)}, "damaged: its checksum"),
        ({"shape": (-2, -3)}, "damaged: its shape"),
        ({"shape": (2**40, 2**40)}, "damaged: .*bytes, got 24"),
        ({"device": None}, "damaged: its device"),
        ({"data": bytes(23)}, "damaged: .*24 bytes, got 23"),
        ({"data": bytes(24)}, "damaged: its checksum"),
    ],
)
def test_a_damaged_or_newer_payload_is_refused(change, message):
    load, fields = fields_of(of.ones((2, 3), dtype=of.int32))
    with pytest.raises(pickle.UnpicklingError, match=message):
        load(*(fields | change).values())


def test_no_damaged_element_goes_unnoticed():
    x = of.asarray([1.5, -2.25])
    saved = pickle.dumps(x)
    start = saved.index(np.asarray(x).tobytes())
    for position in range(start, start + 8):
        with pytest.raises(pickle.UnpicklingError, match="checksum"):
            pickle.loads(saved[:position] + bytes([saved[position] ^ 1]) + saved[position + 1 :])


def test_pickling_within_transforms():
    assert of.grad(lambda x: x * again(of.stop_gradient(x)))(of.asarray(3.0)).item() == 3
    with pytest.raises(RuntimeError, match="pickle: .*cannot be read"):
        of.compile(again)(of.ones(2))
