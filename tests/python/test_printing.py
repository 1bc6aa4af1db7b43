import math
import sys

import ml_dtypes
import numpy as np
import pytest
from checking import GPU
from commands import run

import onefold as of


def assert_shown(x, *lines):
    assert repr(x) == str(x) == f"{x}" == "\n".join(lines)


def test_scalars_show_every_digit_that_they_need():
    assert_shown(of.asarray(True), "Tensor(True, dtype=bool)")
    assert_shown(of.asarray(2**64 - 1), "Tensor(18446744073709551615, dtype=uint64)")
    assert_shown(of.asarray(0.1), "Tensor(0.1, dtype=float32)")
    assert_shown(of.asarray(0.1 + 0.2, dtype=of.float64), "Tensor(0.30000000000000004, dtype=float64)")
    assert_shown(of.asarray(65504, dtype=of.float16), "Tensor(65504.0, dtype=float16)")


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_a_printed_scalar_reads_back_as_itself(dtype):
    limits = ml_dtypes.finfo(dtype)
    drawn = np.frombuffer(np.random.default_rng(0).bytes(200 * limits.bits // 8), dtype)
    edges = np.array([limits.max, limits.smallest_normal, limits.smallest_subnormal, 1 - limits.epsneg, 2**-13], dtype)
    values = np.concatenate([drawn[np.isfinite(drawn)], edges])
    texts = [repr(x).removeprefix("Tensor(").split(",")[0] for x in of.asarray(values)]
    assert np.array(list(map(float, texts))).astype(dtype).tobytes() == values.tobytes()


def test_columns_line_up():
    assert_shown(of.asarray([True, False]), "Tensor([ True, False], dtype=bool)")
    assert_shown(
        of.asarray([[0.125, -200], [math.inf, -0.0]]),
        "Tensor([[   0.125, -200.0  ],",
        "        [     inf,   -0.0  ]], dtype=float32)",
    )
    assert_shown(
        of.reshape(of.arange(4, 12, dtype=of.int8), (2, 2, 2)),
        "Tensor([[[ 4,  5],",
        "         [ 6,  7]],",
        "",
        "        [[ 8,  9],",
        "         [10, 11]]], dtype=int8)",
    )


def test_arrays_show_up_to_eight_decimals_in_one_notation():
    assert_shown(of.asarray([1 / 3, 0.1 + 0.2], dtype=of.float64), "Tensor([0.33333333, 0.3       ], dtype=float64)")
    assert_shown(of.asarray([1e-10, 1.25, math.nan]), "Tensor([1.00e-10, 1.25e+00,      nan], dtype=float32)")
    assert_shown(of.asarray([0, 3e38]), "Tensor([0.0e+00, 3.0e+38], dtype=float32)")
    assert_shown(of.asarray([math.nan, -math.inf]), "Tensor([ nan, -inf], dtype=float32)")


def test_complex_numbers():
    assert_shown(of.asarray(0.1 - 2j), "Tensor(0.1-2.0j, dtype=complex64)")
    assert_shown(
        of.asarray([[1 + 0.25j], [complex(-10.5, -0.0)], [complex(math.nan, math.inf)]], dtype=of.complex128),
        "Tensor([[  1.0+0.25j],",
        "        [-10.5-0.0j ],",
        "        [  nan+infj ]], dtype=complex128)",
    )


def test_the_shape_is_given_when_the_values_do_not_show_it():
    assert_shown(of.ones((0, 2)), "Tensor([], shape=(0, 2), dtype=float32)")
    assert_shown(of.arange(2000), "Tensor([   0,    1,    2, ..., 1997, 1998, 1999], shape=(2000,), dtype=int64)")
    assert_shown(
        of.reshape(of.arange(1002), (2, 501)).T[::-1],
        "Tensor([[ 500, 1001],",
        "        [ 499, 1000],",
        "        [ 498,  999],",
        "        ...,",
        "        [   2,  503],",
        "        [   1,  502],",
        "        [   0,  501]], shape=(501, 2), dtype=int64)",
    )


@pytest.mark.parametrize("shape", [(1000,), (10**6, 10**6), (9,) * 5, (20,) * 12, (1, 1, 1, 1, 1, 100)])
def test_the_text_is_of_bounded_size(shape):
    text = repr(of.broadcast_to(of.asarray(-1 / 3), shape))
    assert 0 < text.count("-0.33333334") <= 4096
    assert max(map(len, text.splitlines())) <= 100


def test_printing_within_transforms():
    seen = []

    def total(x):
        seen.append(repr(x))
        return of.sum(x * x)

    assert of.grad(total)(of.asarray([1.0, 2.0])).tolist() == [2, 4]
    of.compile(total)(of.ones(2))
    of.vmap(total)(of.ones((3, 2)))
    assert seen == ["Tensor([1.0, 2.0], dtype=float32)", *["Tensor(traced, shape=(2,), dtype=float32)"] * 2]


@pytest.mark.opencl
def test_a_device_is_named():
    assert_shown(of.asarray([1, 2], device=GPU), f"Tensor([1, 2], dtype=int64, device='{GPU}')")


def test_dtypes():
    assert (repr(of.float32), str(of.float32)) == ("onefold.float32", "float32")


def test_printing_and_pickling_need_no_numpy():
    source = (
        "import pickle, sys; sys.modules['numpy'] = None; import onefold as of\n"
        "print(pickle.loads(pickle.dumps(of.asarray([1.5, 2], dtype=of.bfloat16))))"
    )
    printed = run(sys.executable, "-c", source)
    assert printed == "Tensor([1.5, 2.0], dtype=bfloat16)\n"
