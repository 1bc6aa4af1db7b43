"""A tensor's methods, other libraries' dtypes, and the errors for their names."""

import inspect
import pickle
import pkgutil
import re

import ml_dtypes
import numpy as np
import pytest

import onefold as of
from onefold import _spellings

ARRAY = np.random.default_rng(0).uniform(0.5, 3, (2, 3, 4))
METHODS = [name for name, value in vars(of.Tensor).items() if type(value) is type(of.Tensor.sum)]


@pytest.mark.parametrize(
    "call",
    [
        *(
            f"{name}({axis})"
            for name in ["sum", "prod", "mean", "var", "std", "max", "min", "argmax", "argmin"]
            for axis in ("", "1")
        ),
        *("sum(axis=(0, 2), keepdims=True)", "sum(dtype='float32').round()", "any()", "all(axis=0)", "argsort()"),
        *("reshape(4, 6)", "reshape((4, -1))", "reshape(-1)", "reshape([24])", "reshape(2, 12, copy=True)"),
        *("transpose()", "transpose(None)", "transpose(1, 0, 2)", "transpose((2, 0, -2))", "sum().transpose()"),
        *("flatten().transpose(0)", "reshape(1, 24).squeeze()", "repeat(2, axis=1)", "take([2, 0], axis=1)", "copy()"),
        *("astype(np.int32)", "astype('uint8')", "clip(1, 2)", "round()", "conj()", "real", "imag", "nonzero()[2]"),
    ],
)
def test_a_method_gives_what_numpys_does(call):
    got, want = (eval(f"x.{call}", {"x": x, "np": np}) for x in (of.asarray(ARRAY), ARRAY))
    assert type(got) is of.Tensor
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    np.testing.assert_allclose(got, want, rtol=1e-12)


@pytest.mark.parametrize("name", sorted(set(METHODS) - {"reshape", "transpose"}))
def test_a_method_has_the_parameters_of_its_function(name):
    function, method = getattr(of, name), getattr(of.ones(1), name)
    assert list(inspect.signature(method).parameters.values()) == [*inspect.signature(function).parameters.values()][1:]
    assert method.__doc__.endswith(function.__doc__)


def test_methods_are_objects_like_any_other():
    x = of.asarray([1, 2])
    assert pickle.loads(pickle.dumps(x.sum))().item() == 3
    assert pickle.loads(pickle.dumps(of.Tensor.sum)) is of.Tensor.sum
    assert str(inspect.signature(x.reshape)).startswith("(*shape: int | Sequence[int], copy")


def test_methods_trace_and_differentiate():
    def fn(x):
        return (x.reshape(3, 2).transpose().square() * 1j).imag.sum(axis=0).sum()

    assert of.compile(of.grad(fn))(of.arange(6.0)).tolist() == [0, 2, 4, 6, 8, 10]
    assert of.grad(fn)(of.arange(6.0)).tolist() == [0, 2, 4, 6, 8, 10]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("x.reshape()", TypeError, "reshape: .*shape is missing"),
        ("x.reshape(4, 2)", ValueError, "reshape: "),
        ("x.reshape(2, 3.0)", TypeError, "reshape: .*3.0"),
        ("x.transpose(0)", ValueError, "transpose: "),
        ("x.sum(dim=0)", TypeError, "sum: .*axis.*'dim'"),
        ("of.Tensor.transpose()", TypeError, "x is missing"),
        ("of.Tensor.transpose(None)", TypeError, "axes is missing"),
        ("(x * 1j).real[0] = 1", ValueError, "read-only"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        exec(call, {"x": of.ones((2, 3)), "of": of})


@pytest.mark.parametrize(
    "call",
    [
        *(
            f"{name}(x)"
            for name in [
                "sum",
                "prod",
                "mean",
                "var",
                "std",
                "max",
                "amax",
                "min",
                "amin",
                "argmax",
                "argmin",
                "any",
                "all",
                "argsort",
            ]
        ),
        *(
            f"{name}(x)"
            for name in [
                "transpose",
                "permute_dims",
                "squeeze",
                "round",
                "around",
                "real",
                "imag",
                "cumsum",
                "ravel",
                "sort",
            ]
        ),
        *("sum(a=x, axis=1)", "real(val=x)", "reshape(x, -1)", "clip(x, 1, 2)", "take(x, [0])", "repeat(x, 2)"),
        *("moveaxis(x, 0, 2)", "swapaxes(x, 0, 1)", "nonzero(x)[0]", "searchsorted(x[0, 0], 1)"),
    ],
)
def test_numpys_functions_do_not_call_the_methods(call):
    got, want = (eval(f"np.{call}", {"x": x, "np": np}) for x in (of.asarray(ARRAY), ARRAY))
    assert type(got) is type(want)
    np.testing.assert_array_equal(got, want, strict=True)


def test_numpy_finds_a_shape_without_data():
    assert of.compile(lambda x: (np.shape(x), np.ndim(x), np.size(x)))(of.ones((2, 3))) == ((2, 3), 2, 6)


@pytest.mark.parametrize("dtype", list(of.DType), ids=str)
def test_a_dtype_is_its_name_and_numpys(dtype):
    numpys = np.dtype(ml_dtypes.bfloat16 if dtype is of.bfloat16 else dtype.name)
    for other in (dtype.name, numpys, numpys.type):
        assert of.zeros(1, dtype=other).dtype is of.asarray([1], other).dtype is of.result_type(other) is dtype
        assert [each for each in of.DType if each == other] == [each for each in of.DType if other == each] == [dtype]
        assert [each for each in of.DType if not each != other] == [dtype]  # noqa: SIM202
        assert of.isdtype(other, other) and of.can_cast(other, other)
    assert {dtype.name: 1}[dtype] == 1


@pytest.mark.parametrize(
    "other", ["f4", "float", "float32\0", "", np.floating, np.dtype(">f4"), np.str_, np.dtype("M8"), 4]
)
def test_what_is_not_a_dtype(other):
    assert all(dtype != other for dtype in of.DType)
    with pytest.raises(of.DTypeError, match="zeros: a dtype must be"):
        of.zeros(1, dtype=other)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="NumPy does not ask for it yet")
def test_numpy_takes_our_dtypes():
    assert np.zeros(1, dtype=of.uint16).dtype.name == "uint16"


def test_limits_by_numpys_dtypes():
    assert (of.finfo(np.float16).max, of.iinfo("int8").min) == (65504, -128)


def test_each_spelling_is_for_a_missing_name_and_gives_one_that_exists():
    x = of.ones((1, 1))
    tables = [(pkgutil.resolve_name(name), table) for name, table in _spellings.IN_MODULES.items()]
    for owner, table in [*tables, (x, _spellings.IN_TENSOR)]:
        for name, ours in table.items():
            if ours.startswith("import "):  # another test may have done so
                continue
            with pytest.raises(AttributeError, match=f"'{name}': use {re.escape(ours)}"):
                getattr(owner, name)
            assert name not in dir(owner)
            for path in re.findall(r"\b(?:onefold|x)(?:\.\w+)+", ours):
                eval(path, {"onefold": of, "x": x})


def test_a_name_in_another_module_is_pointed_out():
    for owner, name, ending in [
        (of, "solve", ": use onefold.linalg.solve"),
        (of.linalg, "einsum", ": use onefold.einsum"),
        (of, "nothing", "module 'onefold' has no attribute 'nothing'"),
    ]:
        with pytest.raises(AttributeError, match=f"{ending}$"):
            getattr(owner, name)
