"""Python's numbers keep their digits beside half types, and through the operators that meet nothing else."""

import cmath
import copy
import math
import operator
import pickle

import numpy as np
import pytest
from checking import HALVES, array, assert_close, assert_exact, both_ways, fetched, gradient_of_sum, tensor
from scipy import special

import onefold as of


def test_a_half_tensor_over_a_number_beyond_its_range(device):
    x = of.asarray([1024.0], of.float16, device=device)
    for number in (65536.0, 65536):
        for result in both_ways(operator.truediv, x, number):
            assert_exact(fetched(result, device), [1 / 64], "float16")


@pytest.mark.parametrize(
    ("function", "x", "number", "want"),
    [
        (operator.mul, 2**-10, 2.0**20, 2**10),
        (operator.mul, 2**15, 2.0**-30, 2**-15),
        (operator.mul, 0, 1e9, 0),
        (operator.add, -60000, 70000.0, 10000),
        (operator.sub, 2048, 2049, -1),
        (operator.mod, -60000, 70000.0, 10000),
        (operator.floordiv, 2**-20, 2.0**-30, 1024),
        (operator.pow, -1, 2049, -1),
        (lambda x, n: n / x, 1024, 65536.0, 64),
        (lambda x, n: of.divide(x, n, out=of.copy(x)), 1024, 65536.0, 1 / 64),
        (lambda x, n: x / 65536.0 * n, 1024, 1, 1 / 64),
        (of.atan2, 2**15, 2.0**20, math.atan2(1, 32)),
        (lambda x, n: of.lerp(0, x, n), 2**15, 2.0**-30, 2**-15),
        (lambda x, n: of.index_add(x * 0, 0, [0], x, alpha=n), 2**-10, 2.0**20, 2**10),
        (lambda x, n: of.einsum("i,->i", x, n), 2**-10, 2.0**20, 2**10),
        (lambda x, n: of.vmap(lambda item: item / n)(x), 1024, 65536.0, 1 / 64),
        (lambda x, n: of.grad(lambda x: of.sum(x / n) * 1024)(x), 1, 65536.0, 1 / 64),
        (lambda x, n: of.grad(lambda x: of.sum(x * n) / 1024)(x), 2**-10, 65536.0, 64),
    ],
)
def test_a_number_is_not_rounded_to_float16_first(function, x, number, want, cpu_path):
    for result in both_ways(function, tensor([x], "float16"), number):
        assert_exact(result, [want], "float16")


def test_a_decomposed_graph_does_not_round_a_number_first():
    x = tensor([1024, 2048], "float16")
    assert_exact(of.graph_of(lambda x: x / 65536.0, x).decompose()(x), [1 / 64, 1 / 32], "float16")


def test_a_number_is_not_rounded_to_float16_on_its_way_into_a_complex_tensor():
    for result in both_ways(of.complex, tensor([1], "float16"), 1e5):
        assert_exact(result, [1 + 1e5j], "complex64")


def test_a_number_in_a_list_of_tensors_keeps_its_digits():
    for result in both_ways(lambda x, number: of.stack([x, number, of.sqrt(number)]), tensor(1, "float64"), 0.1):
        assert_exact(result, [1, 0.1, math.sqrt(0.1)], "float64")


def test_a_decay_near_one_is_not_rounded_to_bfloat16_first():
    x = tensor([1], "bfloat16")
    assert_exact(0.999**x - 0.999, [1 - float(np.float32(0.999))], "bfloat16")
    assert_close(gradient_of_sum(lambda x: 0.999**x)(x), np.array([0.999 * math.log(0.999)]), "bfloat16", 200)


@pytest.mark.parametrize("dtype", HALVES)
def test_a_compare_finds_the_elements_made_from_a_number(dtype):
    for number in (0.1, 0.3, 1e-6, 1 + 2**-11 + 2**-40, 1 + 2**-8 + 2**-40):
        x = of.full(1, number, getattr(of, dtype))
        for compare in (operator.eq, operator.le, operator.ge, of.isin):
            assert [bool(result) for result in both_ways(compare, x, number)] == [True, True], (number, compare)
        assert [int(of.searchsorted(x, number, side=side)) for side in ("left", "right")] == [0, 1]


def test_a_compare_does_not_take_a_number_for_zero_or_infinity(cpu_path):
    x = array([-np.inf, -65504, 0, 2**-24, 65504, np.inf], "float16")
    for name in ("lt", "le", "eq", "ne", "ge", "gt"):
        for number in (1e-8, -1e-8, 1e5, -65536):
            for result in both_ways(getattr(operator, name), of.asarray(x), number):
                assert_exact(result, getattr(operator, name)(x.astype(np.float64), number), "bool")


SHARED_WITH_MATH = "sqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh atanh erf erfc"
OF_NUMBERS = {
    **{name: ((0.3,), getattr(math, name)(0.3)) for name in SHARED_WITH_MATH.split()},
    **{name: ((0.3, 0.7), getattr(math, name)(0.3, 0.7)) for name in ("atan2", "hypot", "copysign", "pow")},
    **dict.fromkeys(["abs", "relu", "sum", "mean", "max", "prod", "logsumexp", "hardtanh"], ((0.3,), 0.3)),
    **dict.fromkeys(["nansum", "nanmean", "nanmax", "median", "nan_to_num"], ((0.3,), 0.3)),
    **{name: ((0.3,), getattr(special, name)(0.3)) for name in ("digamma", "i0", "ndtri")},
    "quantile": ((0.3, 0.5), 0.3),
    "divide": ((1, 3), 1 / 3),
    "rsqrt": ((2,), math.sqrt(0.5)),
    "floor": ((2**30 + 1.5,), 2**30 + 1),
    "erfinv": ((0.3,), special.erfinv(0.3)),
    "logaddexp": ((0.3, 0.7), np.logaddexp(0.3, 0.7)),
    "lerp": ((0.1, 0.2, 0.3), 0.13),
    "clip": ((1, 0.1, 0.3), 0.3),
    "where": ((True, 0.3, 1), 0.3),
    "angle": ((1j,), math.pi / 2),
    "sigmoid": ((0.3,), special.expit(0.3)),
    "softplus": ((0.3,), np.logaddexp(0, 0.3)),
    "gelu": ((0.3,), 0.3 * special.ndtr(0.3)),
    "mse_loss": ((0.1, 0.3), (0.1 - 0.3) ** 2),
    "binary_cross_entropy": ((0.3, 1), -math.log(0.3)),
    "elu": ((-0.3, 0.1), 0.1 * math.expm1(-0.3)),
}


@pytest.mark.parametrize("name", OF_NUMBERS)
def test_a_function_of_numbers_keeps_53_bits_and_promotes_nothing(name):
    numbers, want = OF_NUMBERS[name]
    for dtype in ("float64", "float32", "float16"):
        for result in both_ways(lambda x, *numbers: x * getattr(of, name)(*numbers), tensor([1], dtype), *numbers):
            assert_close(result, np.array([want], np.float64), dtype)


def test_a_root_of_two_beside_float64(device):
    x = of.ones(2, dtype=of.float64, device=device)
    for result in (x * of.sqrt(2.0), *both_ways(lambda x, root: x * root, x, of.sqrt(2.0))):
        assert_exact(fetched(result, device), [math.sqrt(2)] * 2, "float64")
    assert_exact(of.grad(lambda x: of.sum(x * of.sqrt(2.0)))(x).to_device("cpu"), [math.sqrt(2)] * 2, "float64")


def test_a_compiled_function_of_numbers_has_the_special_values_of_a_tensor():
    x = tensor([1], "float64")
    for result in both_ways(lambda x, zero: x * (1 / of.sqrt(zero)), x, 0.0):
        assert_exact(result, [np.inf], "float64")


def test_a_function_of_a_complex_number():
    for dtype, result in (("float64", "complex128"), ("float32", "complex64")):
        assert_close(tensor([1], dtype) * of.exp(0.3j), np.array([cmath.exp(0.3j)]), result)


def test_a_function_of_numbers_reads_and_converts_as_a_number_does():
    root = of.sqrt(2.0)
    assert root.item() == float(root) == np.asarray(root) == pickle.loads(pickle.dumps(root)).item() == math.sqrt(2)
    assert repr(root).startswith("Tensor(1.41421356")
    assert_exact(of.asarray(root), math.sqrt(2), "float32")
    assert_exact(of.asarray([root, 1], of.float64), [math.sqrt(2), 1], "float64")
    assert_exact(of.sum(0.3, dtype=of.float32), 0.3, "float32")
    with pytest.raises(ValueError, match="a number cannot be written to"):
        of.add(1.0, 2.0, out=root)


@pytest.mark.parametrize(
    "again", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), lambda x: x.to_device(x.device)]
)
def test_a_number_comes_back_as_a_number(again):
    for number, narrow, wide in ((of.sqrt(2.0), "float32", "float64"), (of.exp(0.3j), "complex64", "complex128")):
        assert_exact(again(number), number.item(), wide)
        assert_exact(tensor([1], "float32") * again(number), [number.item()], narrow)
    assert_exact(again(of.negative(0.0)), -0.0, "float64")


def test_a_damaged_pickle_of_a_number_is_refused():
    load, _ = of.sqrt(2.0).__reduce__()
    with pytest.raises(pickle.UnpicklingError, match="must be a float or a complex"):
        load("1.5")


def test_a_compiled_function_without_arguments_returns_a_number_as_a_tensor():
    root = of.sqrt(2.0)
    assert of.compile(lambda: of.sqrt(2.0))().item() == of.compile(lambda: root)().item() == math.sqrt(2)
