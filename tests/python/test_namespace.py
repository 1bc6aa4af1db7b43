"""The Array API's inspection interface and its questions about dtypes."""

import inspect

import ml_dtypes
import numpy as np
import pytest
from checking import GPU

import onefold as of

KINDS = ["bool", "signed integer", "unsigned integer", "integral", "real floating", "complex floating", "numeric"]
STANDARD = [dtype for dtype in of.DType if dtype not in (of.float16, of.bfloat16)]
INFO = of.__array_namespace_info__()


def test_an_array_names_its_namespace():
    x = of.ones(2)
    for version in (None, "2021.12", "2024.12", of.__array_api_version__):
        assert x.__array_namespace__(api_version=version) is of
    for version in ("2026.12", "2025", 2025.12):
        with pytest.raises(ValueError, match=f"__array_namespace__: .*{version}"):
            x.__array_namespace__(api_version=version)


def test_the_capabilities_are_true():
    capabilities = INFO.capabilities()
    most = capabilities.pop("max dimensions")
    assert of.ones((1,) * most).ndim == most
    with pytest.raises(ValueError, match=str(most)):
        of.ones((1,) * (most + 1))
    assert capabilities == {"boolean indexing": True, "data-dependent shapes": True}


def test_the_default_dtypes_are_those_that_operators_give():
    assert INFO.default_dtypes() == {
        "real floating": of.asarray(1.0).dtype,
        "complex floating": of.asarray(1j).dtype,
        "integral": of.asarray(1).dtype,
        "indexing": of.argmax(of.ones(2)).dtype,
    }


@pytest.mark.opencl
def test_devices():
    assert INFO.devices() == tuple(of.devices())
    with of.default_device(GPU):
        assert INFO.default_device() == GPU
        assert INFO.dtypes(kind="complex floating")["complex64"] is of.complex64
    assert INFO.default_device() == "cpu"


@pytest.mark.parametrize("kind", [None, *KINDS, ("bool", "complex floating")], ids=str)
def test_the_dtypes_of_a_kind_are_numpys(kind):
    names = np.__array_namespace_info__().dtypes(kind=kind)
    assert INFO.dtypes(kind=kind, device="cpu") == {name: getattr(of, name) for name in names}
    if kind is not None:
        assert {dtype.name for dtype in STANDARD if of.isdtype(dtype, kind)} == set(names)


def test_isdtype_with_dtypes_and_half_types():
    assert of.isdtype(of.int8, (of.int8, "bool"))
    assert not of.isdtype(of.int8, of.int16)
    for dtype in (of.float16, of.bfloat16):
        assert [kind for kind in KINDS if of.isdtype(dtype, kind)] == ["real floating", "numeric"]


def test_can_cast_is_numpys_safe_cast_but_for_integers_to_floats():
    for source in STANDARD:
        for target in STANDARD:
            rounds = np.dtype(source.name).kind in "iu" and np.dtype(target.name).kind in "fc"
            assert of.can_cast(source, target) == (np.can_cast(source.name, target.name) or rounds), (source, target)
    assert of.can_cast(of.ones(1, dtype=of.bfloat16), of.float32)
    assert not of.can_cast(of.float16, of.bfloat16)


@pytest.mark.parametrize("dtype", list(of.DType)[1:], ids=str)
def test_limits_agree_with_numpy(dtype):
    if "int" in dtype.name:
        ours, theirs = of.iinfo(of.empty(1, dtype=dtype)), np.iinfo(dtype.name)
        fields = ["bits", "max", "min"]
    else:
        ours, theirs = of.finfo(dtype), ml_dtypes.finfo(dtype.name)
        fields = ["bits", "eps", "max", "min", "smallest_normal"]
    assert [getattr(ours, field) for field in fields] == [np.asarray(getattr(theirs, field)).item() for field in fields]
    assert ours.dtype.name == theirs.dtype.name


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: of.finfo(of.int8), TypeError, "finfo: .*int8"),
        (lambda: of.finfo("float33"), TypeError, "finfo: .*'float33'"),
        (lambda: of.iinfo(of.bool), TypeError, "iinfo: .*bool"),
        (lambda: of.isdtype(np.str_, "numeric"), TypeError, "isdtype: .*numpy.str_"),
        (lambda: of.isdtype(of.int8, "integer"), ValueError, "isdtype: .*'integral'.*'integer'"),
        (lambda: of.isdtype(of.int8, ["bool"]), TypeError, r"isdtype: .*\['bool'\]"),
        (lambda: of.can_cast(of.int8, of.ones(1)), TypeError, "can_cast: .*Tensor"),
        (lambda: INFO.dtypes(kind="real"), ValueError, "dtypes: .*'real'"),
        (lambda: INFO.dtypes(device="tpu"), ValueError, "'tpu'"),
        (lambda: INFO.default_dtypes(device="tpu"), ValueError, "'tpu'"),
    ],
)
def test_bad_questions(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_conversion_to_a_complex_number():
    assert (complex(of.asarray(1.5 - 2j)), complex(of.asarray([True])), bool(of.asarray(2j))) == (1.5 - 2j, 1, True)
    for convert in (int, float):
        with pytest.raises(TypeError, match=f"{convert.__name__}: .*real.*complex64"):
            convert(of.asarray(1 + 0j))


def test_functions_and_methods_have_signatures():
    parameters = inspect.signature(of.add).parameters
    assert [(name, p.kind.name, p.default) for name, p in parameters.items()][1:] == [
        ("x2", "POSITIONAL_OR_KEYWORD", inspect.Parameter.empty),
        ("axis", "KEYWORD_ONLY", -1),
        ("out", "KEYWORD_ONLY", None),
    ]
    assert parameters["out"].annotation == "Tensor | None"
    assert inspect.signature(of.rotary_tables).parameters["dtype"].default is of.float32
    assert list(inspect.signature(of.Tensor.to_device).parameters) == ["self", "device", "stream"]
    assert list(inspect.signature(of.ones(1).to_device).parameters) == ["device", "stream"]
