"""The library as a whole: its symbols, its errors, and its threads."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from diopi_host import (
    ERROR,
    FLOOR,
    LIBRARY,
    NOT_IMPLEMENTED,
    SIGNATURES,
    UNSUPPORTED_DTYPE,
    Fresh,
    Scalar,
    Sizes,
    call,
    compressed,
    handle,
    last_error,
    library,
    status_of,
)

import onefold as of

X = np.arange(6.0).reshape(2, 3)
INTEGERS = X.astype(np.int8)
OUT = object()


def test_it_exports_what_it_declares_and_nothing_else():
    listing = subprocess.run(["nm", "-D", "--defined-only", "-j", LIBRARY], capture_output=True, text=True, check=True)
    names = [*SIGNATURES, "GetVendorName", "GetImplVersion", "GetLastErrorString"]
    assert set(listing.stdout.split()) == {f"diopi{name}" for name in names}


def test_it_names_itself():
    assert library().diopiGetVendorName() == b"Onefold"
    assert library().diopiGetImplVersion().decode() == of.__version__


def altered(x, **fields):
    made = handle(x)
    for name, value in fields.items():
        setattr(made, name, value)
    return made


@pytest.mark.parametrize(
    ("name", "arguments", "status", "words"),
    [
        ("Add", [OUT, X, X.T, 1], ERROR, "[2, 3] and [3, 2]"),
        ("Add", [OUT, X, X, None], ERROR, "scalar"),
        ("Add", [None, X, X, 1], ERROR, "output"),
        ("Add", [OUT, INTEGERS, INTEGERS, 0.5], UNSUPPORTED_DTYPE, "integer"),
        ("AddScalar", [OUT, X, Scalar(15, 0), 1], UNSUPPORTED_DTYPE, "complex64"),
        ("Abs", [OUT, X], UNSUPPORTED_DTYPE, "float64 cannot be written to a tensor of dtype int8"),
        ("Abs", [OUT, altered(X, type=14)], UNSUPPORTED_DTYPE, "14"),
        ("Abs", [OUT, altered(X, type=255)], UNSUPPORTED_DTYPE, "255"),
        ("Abs", [OUT, altered(X, data=None)], ERROR, "null"),
        ("Abs", [OUT, np.ones([1] * 13)], ERROR, "13"),
        ("Abs", [OUT, compressed(X)], NOT_IMPLEMENTED, "sparse"),
        ("Div", [OUT, INTEGERS, INTEGERS, FLOOR], ERROR, "zero"),
        ("Div", [OUT, INTEGERS, INTEGERS, 3], ERROR, "rounding"),
        ("Fill", [OUT, 300], ERROR, "300"),
        ("Fill", [OUT, np.nan], ERROR, "nan"),
        ("Sum", [OUT, X, [2]], ERROR, "2"),
        ("Sum", [OUT, X, Sizes(None, 2)], ERROR, "length 2"),
        ("Sum", [OUT, X, Sizes(None, -1)], ERROR, "-1"),
        ("Cat", [OUT, [INTEGERS], -1, 0], ERROR, "-1"),
        ("Cat", [OUT, [INTEGERS, None], 2, 0], ERROR, "tensor"),
        ("Gather", [OUT, INTEGERS, 1, INTEGERS], ERROR, "3"),
        ("IndexPutInp", [OUT, np.array(9), [np.array([0, 2])], 1, False], ERROR, "2"),
        ("ScatterInpScalar", [OUT, 1, 5, INTEGERS // 3, "max"], ERROR, "max"),
        ("Gelu", [OUT, X, None], ERROR, "approximate"),
        ("MSELoss", [OUT, X, X, 3], ERROR, "reduction"),
        ("Mm", [OUT, X[0], X], ERROR, "2 axes"),
        ("Cholesky", [X[:, :2].copy(), None, -np.eye(2), False, False], ERROR, "positive definite"),
        ("ClipGradNorm", [np.zeros(()), [X + np.inf], 1, 1, 2, True], ERROR, "finite"),
        ("Sgd", [X.copy(), X, None, -1, 0, 0, 0, False], ERROR, "lr"),
        (
            "FlashAttentionBackward",
            [OUT, *[None] * 4, *[X[None, None]] * 3, *[None] * 3, 0.5, 1, False, -1, -1],
            ERROR,
            "dropout",
        ),
    ],
)
def test_bad_arguments(name, arguments, status, words):
    out = np.full((2, 3), 7, np.int8)
    assert status_of(name, *(out if item is OUT else item for item in arguments)) == status, last_error()
    assert last_error().startswith(f"diopi{name}: ")
    assert words in last_error()
    assert (out == 7).all()


def test_an_output_that_overlaps_itself_is_refused():
    memory = np.ones(3)
    assert status_of("Neg", np.broadcast_to(memory, (2, 3)), X) == ERROR
    assert "overlap" in last_error()
    assert (memory == 1).all()


def test_an_output_may_overlap_an_input():
    memory = np.arange(100.0)
    call("Neg", memory[1:], memory[:-1])
    assert (memory[1:] == -np.arange(99)).all()


def test_one_address_may_hold_other_tensors_in_turn():
    memory = np.arange(9.0).reshape(3, 3)
    for x in (memory, memory.T, memory.view(np.int64).T, memory[:2], memory[0], memory):
        out = np.empty_like(x)
        call("Neg", out, x)
        assert (out == -x).all()
        memory += 1


def test_scalars_with_equal_bits_keep_their_types():
    out = np.empty(1)
    for value in (1, 5e-324, True):
        call("Fill", out, value)
        assert out[0] == value


def test_a_fault_late_in_a_list_leaves_its_start():
    first = X.copy()
    assert status_of("ForeachmulInpScalar", [first, INTEGERS.copy()], 2, 0.5) == UNSUPPORTED_DTYPE
    assert (first == X).all()


def test_a_host_without_memory_is_reported():
    out = Fresh()
    assert status_of("Nonzero", out, X, has_memory=False) == ERROR
    assert "diopiRequireTensor" in last_error()
    assert out.value is None


def test_each_thread_has_its_own_error():
    def work(size):
        out = np.empty(size)
        for _ in range(50):
            assert status_of("Neg", np.empty(size + 1), out) == ERROR
            call("Fill", out, size)
            assert f"[{size}], got [{size + 1}]" in last_error()
        return out.sum()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(2, 6))) == [4, 9, 16, 25]
