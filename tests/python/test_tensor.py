import copy
import math
import operator
import re

import numpy as np
import pytest
import typed_client

import onefold as of

COMPARES = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
COMPARE_NAMES = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
BITWISE = ["and", "or", "xor", "lshift", "rshift"]


def test_attributes():
    x = of.zeros((2, 3, 4), dtype=of.int16)
    assert (x.shape, x.strides, x.ndim, x.size, x.device, len(x)) == ((2, 3, 4), (12, 4, 1), 3, 24, "cpu", 2)
    assert x.dtype is of.int16
    assert (x.mT.shape, x.mT.strides) == ((2, 4, 3), (12, 1, 4))
    assert x[0].T.shape == (4, 3)
    assert x.to_device("cpu") is x
    with pytest.raises(ValueError, match=r"T: .*matrix"):
        _ = x.T


@pytest.mark.parametrize(
    ("values", "dtype", "shape"),
    [
        (True, of.bool, ()),
        (3, of.int64, ()),
        (0.5, of.float32, ()),
        ([], of.float32, (0,)),
        ([[], []], of.float32, (2, 0)),
        ([True, 2], of.int64, (2,)),
        ([[1, 2.5], [True, 4]], of.float32, (2, 2)),
        ([2**63 - 1, -(2**63), 2**53 + 1], of.int64, (3,)),
        ([2**64 - 1, 1], of.uint64, (2,)),
        ([np.int32(1), np.int32(2)], of.int64, (2,)),
    ],
)
def test_lists_round_trip_exactly(values, dtype, shape):
    x = of.asarray(values)
    assert (x.dtype, x.shape, x.tolist()) == (dtype, shape, values)


def test_a_numpy_scalar_is_copied_as_a_number_is():
    scalar = np.float32(2)
    x = of.asarray(scalar)
    x += 1
    assert (x.dtype, x.item(), scalar) == (of.float32, 3, 2)


@pytest.mark.parametrize("kind", [bool, int, float, complex])
def test_python_types_serve_as_dtypes_as_in_numpy(kind):
    assert of.zeros(1, dtype=kind).dtype.name == np.dtype(kind).name


@pytest.mark.parametrize("transform", [lambda fn: fn, of.compile], ids=["plain", "compiled"])
@pytest.mark.parametrize("as_operand", [of.asarray, np.asarray], ids=["tensor", "array"])
def test_a_list_keeps_its_digits_beside_float64(transform, as_operand):
    tenths, edges, times = np.arange(11) / 10, [0, 0.1, 0.3, 0.7, 1], [1.7e9, 1.7e9 + 1]

    def calls(xp, x):
        return (
            xp.histogram(x, edges)[0],
            xp.quantile(x, [0.1, 0.7]),
            xp.interp(x + 1.7e9, times, [0.1, 0.3]),
            xp.equal(x[1:2], [0.1]),
            xp.multiply([0.1j], x),
            xp.concat([x, [0.1]]),
        )

    for got, wanted in zip(transform(lambda x: calls(of, x))(as_operand(tenths)), calls(np, tenths), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-14)


def test_a_python_float_does_not_widen_a_list():
    def scaled(factor):
        return of.multiply([0.1], factor)

    assert scaled(0.5).dtype == of.compile(scaled)(0.5).dtype == of.float32


def test_lists_may_hold_tensors_arrays_and_ranges():
    assert of.asarray([of.asarray([1, 2]), np.array([3, 4]), range(5, 7)]).tolist() == [[1, 2], [3, 4], [5, 6]]
    assert of.grad(lambda x: of.sum(of.asarray([x, 2 * x, 1.0])))(1.0).item() == 3


@pytest.mark.parametrize(
    ("value", "dtype", "rounded"),
    [
        # Each lies just above a tie, and would fall onto it on the way through a wider type.
        (1 + 2**-11 + 2**-40, of.float16, 1 + 2**-10),
        (1 + 2**-8 + 2**-40, of.bfloat16, 1 + 2**-7),
        (2**60 + 2**36 + 1, of.float32, 2**60 + 2**37),
        (2**80 + 2**56 + 1, of.float32, 2**80 + 2**57),
        (2**80 + 1, of.float64, 2**80),
    ],
)
def test_python_numbers_round_once(value, dtype, rounded):
    assert of.asarray([value], dtype=dtype).tolist() == [rounded]
    assert of.full((), value, dtype=dtype).item() == rounded


@pytest.mark.parametrize("values", [[[1, 2], [3]], [[1], 2], [1, [2]], [[], [1]]])
def test_ragged_lists_are_refused(values):
    with pytest.raises(ValueError, match=r"asarray: .*ragged"):
        of.asarray(values)


def test_a_list_that_holds_itself_is_refused():
    for values in ([], [of.ones(())]):
        values.append(values)
        with pytest.raises(ValueError, match="asarray"):
            of.asarray(values)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(128, of.int8), (-129, of.int8), (-1, of.uint64), (2**64, None), (2**63, of.int64), (1e30, of.int32)],
)
def test_a_number_outside_the_dtype_is_refused(value, dtype):
    with pytest.raises(OverflowError, match=r"asarray: .*must fit"):
        of.asarray([value], dtype=dtype)


def test_integers_beyond_64_bits_need_a_floating_tensor():
    assert (of.ones((), dtype=of.float64) * 2**70).item() == 2**70
    assert of.add(2**70, of.zeros(())).item() == 2**70
    with pytest.raises(OverflowError, match=rf"add: .*{2**70}"):
        of.asarray([1]) + 2**70
    with pytest.raises(OverflowError, match=r"multiply: .*float64"):
        of.ones(()) * 10**400


@pytest.mark.parametrize("huge", [2**64, 2**70, 2**70 + 1, 2**70 - 1, -(2**63) - 1, -(2**70) - 1, 10**400, -(10**400)])
@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([0, 2**64 - 1], of.uint64),
        ([-(2**63), 5], of.int64),
        ([2.0**70, -(2.0**70), math.inf, -math.inf, math.nan], of.float32),
        ([65504.0, math.inf], of.float16),
    ],
)
def test_compares_with_huge_integers_are_exact(huge, values, dtype):
    x = of.asarray(values, dtype=dtype)
    for compare, name in zip(COMPARES, COMPARE_NAMES, strict=True):
        assert compare(x, huge).tolist() == [compare(value, huge) for value in values]
        assert getattr(of, name)(huge, x).tolist() == [compare(huge, value) for value in values]


def test_numbers_are_weak_and_so_are_the_floats_that_functions_make_of_them():
    assert (of.ones(2, dtype=of.float16) * 0.5).dtype == of.float16
    assert (1 + of.ones(2, dtype=of.uint8)).dtype == of.uint8
    assert [of.add(1.0, 2.0).dtype, of.add(1, 2).dtype, of.less(1, 2).dtype] == [of.float64, of.int64, of.bool]
    assert (of.add(1.0, 2.0) * of.ones(2, dtype=of.float16)).dtype == of.float16
    assert (of.add(1, 2) * of.ones(2, dtype=of.int8)).dtype == of.int64


@pytest.mark.parametrize("name", [*ARITHMETIC, *BITWISE, "matmul"])
def test_python_operators_agree_with_numpy(name):
    dtype = np.int32 if name in BITWISE else np.float64
    a, b = np.array([[7, 2], [3, 5]], dtype), np.array([[2, 3], [1, 4]], dtype)
    apply, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    x, y = of.asarray(a, copy=True), of.asarray(b)
    for result in (apply(x, y), apply(a, y), apply(x, b), apply(x, b.tolist())):
        assert isinstance(result, of.Tensor)
        np.testing.assert_allclose(result, apply(a, b), rtol=1e-15)
    if name != "matmul":
        np.testing.assert_allclose(apply(3, y), apply(3, b), rtol=1e-15)
        np.testing.assert_allclose(np.asarray(apply(dtype(3), y)), apply(3, b), rtol=1e-15)
    memory = np.asarray(x)
    assert in_place(x, y) is x
    np.testing.assert_allclose(memory, apply(a, b), rtol=1e-15)


OPERANDS = {
    "array": np.array([2, 3], np.float32),
    "0-D array": np.array(2, np.float32),
    "strided array": np.array([3, 0, 2], np.float32)[::-2],
    "float32": np.float32(2),
    "float64": np.float64(2),
    "int8": np.int8(2),
    "numpy bool": np.True_,
    "float": 2.0,
    "int": 2,
    "bool": True,
    "list": [2, 3],
}


@pytest.mark.parametrize("kind", OPERANDS)
def test_any_operand_works_on_either_side(kind):
    a, other = np.array([7, 2], np.float32), OPERANDS[kind]
    x, same = of.asarray(a), np.asarray(other, np.float32)
    for apply in [*COMPARES, *(getattr(operator, name) for name in ARITHMETIC)]:
        for result, want in [(apply(x, other), apply(a, same)), (apply(other, x), apply(same, a))]:
            assert isinstance(result, of.Tensor), apply
            np.testing.assert_allclose(np.asarray(result), want, rtol=1e-6, strict=True)
    assert [part.tolist() for part in divmod(x, other)] == [part.tolist() for part in divmod(a, same)]
    assert [part.tolist() for part in divmod(other, x)] == [part.tolist() for part in divmod(same, a)]


def test_a_numpy_array_on_the_left_keeps_the_gradient():
    weights = np.array([2, 3], np.float32)

    def total(x):
        return of.sum(weights * x + weights @ x + np.float32(5) * x)

    assert of.grad(total)(of.ones(2)).tolist() == [11, 14]
    assert weights.tolist() == [2, 3]


def test_unary_operators():
    x = of.asarray([-2, 3])
    assert [(-x).tolist(), (+x).tolist(), abs(x).tolist(), (~x).tolist()] == [[2, -3], [-2, 3], [2, 3], [1, -4]]


def test_other_types_get_their_turn():
    class Other:
        def __radd__(self, other):
            return "theirs"

    x = of.ones(2)
    assert x + Other() == "theirs"
    assert operator.eq(x, None) is False
    with pytest.raises(TypeError, match="unsupported operand"):
        x - "text"


KEYS = [
    1,
    -1,
    np.int64(1),
    (0, 1, 2),
    slice(None, None, -1),
    (slice(1, 10**30), slice(-(10**30), 2)),
    (..., slice(3, 0, -2)),
    (None, 0, ..., None),
    (),
    [1, 0],
    [],
    (slice(None), np.array([[2], [0]])),
    ([0, 1], slice(None), [3, 1]),
]


@pytest.mark.parametrize("key", KEYS, ids=repr)
def test_indexing_and_assignment_agree_with_numpy(key):
    a = np.arange(24).reshape(2, 3, 4)
    x = of.asarray(a, copy=True)
    np.testing.assert_array_equal(np.asarray(x[key]), a[key], strict=True)
    x[key] = -1
    a[key] = -1
    x[key] += 5
    a[key] += 5
    assert x.tolist() == a.tolist()


@pytest.mark.parametrize("key", [2, -3, 10**30, (0, 0, 0), 0.5, "a", [5]], ids=repr)
def test_bad_indices_are_index_errors(key):
    with pytest.raises(IndexError, match="index"):
        of.ones((2, 2))[key]


def test_iteration_and_conversions():
    assert [row.tolist() for row in of.asarray([[1, 2], [3, 4]])] == [[1, 2], [3, 4]]
    assert (bool(of.asarray([0.0])), int(of.asarray(-2.7)), float(of.asarray([[3]]))) == (False, -2, 3.0)
    assert [value in of.eye(2) for value in (1, 0.5, 2**70, None)] == [True, False, False, False]
    assert "abc"[of.asarray(1)] == "b"
    assert f"{of.asarray(0.125):.2f}" == "0.12"
    for refused in (len, iter, operator.index):
        with pytest.raises(TypeError, match="0-D"):
            refused(of.asarray(1.0))
    with pytest.raises(ValueError, match="bool: .*one element"):
        bool(of.ones(2))


def test_round_gives_a_python_number():
    assert (repr(round(of.asarray(2.5))), repr(round(of.asarray([2.567]), 2))) == ("2", "2.57")
    with pytest.raises(ValueError, match="round: .*one element"):
        round(of.ones(2))


@pytest.mark.parametrize("vector", [np.array, of.asarray])
def test_a_vector_of_integers_serves_as_sizes_or_axes(vector):
    assert of.sum(of.zeros(vector([2, 3, 4])), axis=vector([0, -1])).shape == (3,)
    with pytest.raises(TypeError, match="integer"):
        of.zeros(vector([2.0, 3.0]))


def test_copies_are_independent():
    x = of.ones(2)
    copies = [copy.copy(x), copy.deepcopy([x])[0]]
    x += 1
    assert [y.tolist() for y in copies] == [[1, 1], [1, 1]]


def test_the_class_cannot_be_called():
    for construct in (lambda: of.Tensor([1]), lambda: of.Tensor.__new__(of.Tensor)):
        with pytest.raises(TypeError, match="asarray"):
            construct()


@pytest.mark.parametrize(
    ("call", "classes", "message"),
    [
        (lambda: of.ones(2) + of.ones(3), [ValueError], "add: "),
        (lambda: of.ones(2) & of.ones(2), [TypeError, ValueError], "bitwise_and: .*float32"),
        (lambda: of.sum(of.ones(2), axis=3), [IndexError, ValueError], "sum: .*3"),
        (lambda: of.asarray([1]) // 0, [ZeroDivisionError], "floor_divide: "),
        (lambda: of.empty(2**55), [MemoryError], "empty: "),
        (lambda: of.exp("text"), [TypeError], "exp: .*str"),
        (lambda: of.sum(of.ones(2), axis=0.5), [TypeError], "sum: .*0.5"),
        (lambda: of.zeros(2, dtype="float33"), [TypeError], "zeros: .*'float33'"),
        (lambda: of.zeros(2, device="tpu"), [ValueError], "zeros: .*'tpu'"),
        (lambda: of.exp(of.ones(2), out=np.ones(2)), [TypeError], "exp: out .*ndarray"),
        (lambda: of.set_cpu_path("quantum"), [ValueError], "quantum"),
        (lambda: of.set_num_threads(0), [ValueError], "set_num_threads"),
    ],
)
def test_errors_have_their_class_and_name_the_operator(call, classes, message):
    for expected in classes:
        with pytest.raises(expected, match=message):
            call()


def test_the_typed_client_runs():
    typed_client.main()


def test_settings():
    assert "cpu" in of.devices()
    assert of.cpu_path() in of.cpu_paths()
    assert re.fullmatch(r"\d+\.\d+\.\d+", of.__version__)
    before = of.get_num_threads()
    of.set_num_threads(before + 1)
    assert of.get_num_threads() == before + 1
    of.set_num_threads(before)
    of.ones(1 << 22)
    assert of.cached_memory() >= 4 << 22
    of.release_cached_memory()
    assert of.cached_memory() < 4 << 22
