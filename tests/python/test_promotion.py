import itertools

import numpy as np
import pytest
from checking import (
    DTYPES,
    FLOATS,
    HALVES,
    INTEGERS,
    SIGNED,
    all_pairs,
    array,
    assert_exact,
    both_ways,
    gradient_of_sum,
    limits,
    special_values,
    tensor,
)

import onefold as of


def promoted(a, b):
    """The Array API's table within a kind, and the higher kind across kinds. None where no dtype holds both."""
    if (a in FLOATS) != (b in FLOATS):
        return a if a in FLOATS else b
    if a != b and "bfloat16" in (a, b):
        return "float64" if "float64" in (a, b) else "float32"
    if "uint64" in (a, b) and (a in SIGNED or b in SIGNED):
        return None
    return np.promote_types(a, b).name


JOINING = {
    "add": of.add,
    "multiply": of.multiply,
    "maximum": of.maximum,
    "where": lambda a, b: of.where(of.asarray([True]), a, b),
    "concat": lambda a, b: of.concat([a, b], None),
}


@pytest.mark.parametrize("a", DTYPES)
def test_every_pair_of_dtypes_whatever_the_rank(a):
    for b, (name, function), shape in itertools.product(DTYPES, JOINING.items(), [(), (2,)]):
        x, y, want = of.ones((2,), getattr(of, a)), of.ones(shape, getattr(of, b)), promoted(a, b)
        if want is None:
            with pytest.raises(of.DTypeError, match=f"^{name}: .*{a}.*{b}"):
                function(x, y)
            continue
        assert function(x, y).dtype.name == want, (name, b)
        assert of.result_type(x, y).name == of.result_type(x.dtype, y.dtype).name == want
        assert of.divide(x, y).dtype.name == (want if want in FLOATS else "float32")


@pytest.mark.parametrize("a", DTYPES)
def test_operands_convert_before_they_combine(a, cpu_path):
    for b in DTYPES:
        if want := promoted(a, b):
            x, y = all_pairs(special_values(a), special_values(b))
            result = of.add(of.asarray(x), of.asarray(y))
            assert_exact(result, array(x, want) + array(y, want), want, (x, y))


@pytest.mark.peers
def test_the_table_is_that_of_pytorch():
    import torch

    for a, b in itertools.product([dtype for dtype in DTYPES if dtype not in ("uint16", "uint32", "uint64")], repeat=2):
        want = torch.promote_types(getattr(torch, a), getattr(torch, b))
        assert f"torch.{of.result_type(getattr(of, a), getattr(of, b))}" == str(want)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_python_number_counts_only_by_its_kind(dtype):
    x = of.ones((2,), getattr(of, dtype))
    wanted = [(True, dtype), (2, "int64" if dtype == "bool" else dtype), (2.5, dtype if dtype in FLOATS else "float32")]
    for number, want in wanted:
        for result in (*both_ways(of.multiply, x, number), number * x):
            assert_exact(result, [number] * 2, want)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide", "remainder", "floor_divide", "maximum"])
def test_a_python_float_takes_the_dtype_that_the_tensor_computes_in(name, dtype, cpu_path):
    x = array(np.arange(-65, 66) * 0.1, dtype)
    for number in (0.1, 0.3, -1 / 3):
        working = "float32" if dtype in HALVES else dtype
        want = array(getattr(np, name)(x.astype(np.float64), array(number, working).astype(np.float64)), working)
        for result in both_ways(getattr(of, name), of.asarray(x), number):
            assert_exact(result, want, dtype, [x])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_python_integer_must_fit_the_dtype(dtype, cpu_path):
    info, x = limits(dtype), tensor([0], dtype)
    for number in (info.min, info.max):
        for result in both_ways(of.add, x, number):
            assert_exact(result, [number], dtype)
    for number, name in itertools.product([info.min - 1, info.max + 1], ["add", "maximum", "bitwise_or"]):
        for function in (getattr(of, name), of.compile(getattr(of, name))):
            with pytest.raises(OverflowError, match=f"^{name}: .*{number}"):
                function(x, number)


@pytest.mark.parametrize("dtype", HALVES)
def test_compiling_keeps_the_rounding_between_half_operators(dtype, cpu_path):
    x = array(np.random.default_rng(0).uniform(1, 2, 131), dtype)
    for result in both_ways(lambda x: (x * x + x) - x * x, of.asarray(x)):
        assert_exact(result, (x * x + x) - x * x, dtype)


@pytest.mark.parametrize(("a", "b"), list(itertools.permutations(FLOATS, 2)))
def test_each_gradient_has_the_dtype_of_its_operand(a, b):
    for by_x, by_y in both_ways(gradient_of_sum(of.multiply, (0, 1)), tensor([2, 3], a), tensor(0.5, b)):
        assert_exact(by_x, [0.5, 0.5], a)
        assert_exact(by_y, 5, b)
