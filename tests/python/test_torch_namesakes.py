"""Each row that follows from the registry, against eager. One that fails needs a row of its own, or an exclusion."""

import contextlib
import itertools
import math

import pytest
import torch
from torch_checking import assert_same, compiled, fresh_compiler  # noqa: F401

import onefold.torch
from onefold.torch._aten import LOWERINGS, NAMESAKES

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore::UserWarning")]  # PyTorch's, on complex numbers

aten = torch.ops.aten
INF, NAN = math.inf, math.nan
REALS = [-INF, -30, -3, -2.5, -1, -0.5, -0.3, -1e-3, -0.0, 0, 1e-3, 0.5, 0.75, 1, 1.5, 2, 3, 6, 21, INF, NAN]
WHOLE = [-128, -7, -1, 0, 1, 2, 3, 7, 31, 64, 127]
# Libraries disagree on complex infinities, and test_complex_math.py holds ours to the standard.
COMPLEXES = [complex(real, imag) for real in (-2.5, -0.3, 0.75, 2) for imag in (-1.5, 0.25)]
OPTIONS = {"number": (3, -0.3), "float": (3.0, -0.3), "int": (2, -1), "bool": (True, False)}
FLOATS = [torch.float32, torch.float64, torch.bfloat16, torch.float16]
DTYPES = [*FLOATS, torch.complex64, torch.bool, torch.uint8, torch.int8, torch.int32, torch.int64]
MIXED = [
    (torch.int32, torch.float32),
    (torch.float16, torch.float64),
    (torch.uint8, torch.int8),
    (torch.bool, torch.int32),
]
TOLERANCES = {dtype: ulps * torch.finfo(dtype).eps for dtype, ulps in zip(DTYPES, (16, 16, 2, 2, 16), strict=False)}
# Eager takes infinity times 0 in these, and gives NaN. Onefold gives the limit, and docs/pytorch.md says so.
WITH_LIMITS = {aten.gelu, aten.i0, aten.mish, aten.silu}


def values(dtype):
    if dtype == torch.bool:
        return torch.tensor([False, True])
    return torch.tensor(COMPLEXES if dtype.is_complex else REALS if dtype.is_floating_point else WHOLE).to(dtype)


def type_of(parameter):
    return str(parameter.type).removeprefix("Optional[").removesuffix("]")


def arguments_in(overload, dtypes):
    """Each value of a tensor meets every value of the others. The other parameters take their defaults too."""
    parameters = overload._schema.arguments
    names = [parameter.name for parameter in parameters if type_of(parameter) == "Tensor"]
    lines = [values(dtype).view(-1, *[1] * axis) for axis, dtype in zip(range(len(names)), itertools.cycle(dtypes))]
    settings = [
        {each.name: OPTIONS[type_of(each)][turn] for each in parameters if type_of(each) in OPTIONS} for turn in (0, 1)
    ]
    for options in [{}, *filter(None, settings)]:
        yield {
            name: x.contiguous().clone() for name, x in zip(names, torch.broadcast_tensors(*lines), strict=True)
        } | options


def calls_of(overload, dtype_lists):
    """Those that eager takes, as keyword arguments."""
    calls = []
    for arguments in itertools.chain.from_iterable(arguments_in(overload, dtypes) for dtypes in dtype_lists):
        with contextlib.suppress(RuntimeError, TypeError):
            overload(**arguments)
            calls.append(arguments)
    return calls


def tensors_in(arguments):
    return [x for x in arguments.values() if torch.is_tensor(x)]


def run_all(overload, calls):
    return [overload(**arguments) for arguments in calls]


def assert_agree(overload, arguments, ours, theirs):
    label = f"{overload} of {[x.dtype if torch.is_tensor(x) else x for x in arguments.values()]}"
    if overload.overloadpacket in WITH_LIMITS:
        theirs = torch.where(arguments["self"].isinf() & theirs.isnan(), ours, theirs)
    tolerance = TOLERANCES.get(theirs.dtype, 0)
    if overload is aten.hardsigmoid.default:  # eager's gradient has 1 / 6 as a float32
        tolerance = max(tolerance, torch.finfo(torch.float32).eps)
    assert_same(ours, theirs, label, rtol=tolerance, atol=min(tolerance, 1e-6))  # eager's gelu cancels


@pytest.fixture
def dtypes_lowered(overload, monkeypatch):
    row, seen = LOWERINGS[str(overload)], set()

    def noting(*args, dtype, **named):
        seen.add(dtype)
        return row.function(*args, dtype=dtype, **named)

    monkeypatch.setitem(LOWERINGS, str(overload), row._replace(function=noting))
    return seen


def test_the_registry_gives_rows():
    assert {aten.sin.default, aten.atan2.default, aten.softplus.default, aten.bitwise_or.Scalar} <= set(NAMESAKES)
    assert not {aten.sign.default, aten.equal.default, aten.sin.out, aten.selu.default} & set(NAMESAKES)


@pytest.mark.parametrize("overload", NAMESAKES, ids=str)
def test_values(overload, dtypes_lowered):
    has_pair = [type_of(parameter) for parameter in overload._schema.arguments].count("Tensor") > 1
    calls = calls_of(overload, [*zip(DTYPES), *MIXED * has_pair])
    results = compiled(run_all, options={}, dynamic=False)(overload, calls)
    assert dtypes_lowered, "PyTorch replaced it before the back end saw it"
    for case in zip(calls, results, run_all(overload, calls), strict=True):
        assert_agree(overload, *case)
    assert [fallback for fallback in onefold.torch.fallbacks() if "complex" not in fallback.reason] == []


def is_differentiable(overload):
    return any(result.is_floating_point() for result in run_all(overload, calls_of(overload, [[torch.float32]])))


@pytest.mark.parametrize("overload", list(filter(is_differentiable, NAMESAKES)), ids=str)
@pytest.mark.parametrize(
    "dtypes", [pytest.param(FLOATS[:1], id="float32"), pytest.param(FLOATS[1:], id="others", marks=pytest.mark.full)]
)
def test_gradients(overload, dtypes):
    """Strict, so the backward pass runs in Onefold too."""
    calls = calls_of(overload, zip(dtypes))
    inputs = [(arguments, x.requires_grad_()) for arguments in calls for x in tensors_in(arguments)]
    found = []
    for run in (compiled(run_all, dynamic=False), run_all):
        results = run(overload, calls)
        weights = [torch.linspace(1, 2, y.numel()).view(y.shape).to(y) for y in results]
        found.append(torch.autograd.grad(results, [x for _, x in inputs], weights))
    for (arguments, _), ours, theirs in zip(inputs, *found, strict=True):
        assert_agree(overload, arguments, ours, theirs)
