"""The gradients of every operator, driven by its record."""

import dataclasses
import functools
import itertools
import operator

import numpy as np
import pytest
from checking import COMPLEXES, GPU, HALVES, array, assert_close, fetched, limits, pull_back, wide
from records import RECORDS
from records.record import Call, Record
from sampling import in_turn

import onefold as of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, on empty input

DIFFERENTIABLE = [name for name, record in RECORDS.items() if record.order]
STEP_FOR_ORDER = {1: 1e-5, 2: 3e-4, 3: 2e-3}
STENCIL = {-2: 1 / 12, -1: -8 / 12, 1: 8 / 12, 2: -1 / 12}
TOLERANCE = 2e-6


@dataclasses.dataclass
class Problem:
    """A call, as a function of the operands that have the dtype under test."""

    record: Record
    call: Call
    arrays: list
    device: str = "cpu"
    dtype: str = "float64"

    def __post_init__(self):
        self.constants = self.tensors(self.arrays)  # a trace could not move them

    @property
    def varied(self):
        return [i for i, operand in enumerate(self.call.operands) if not operand.dtype]

    @property
    def point(self):
        return [self.arrays[i] for i in self.varied]

    def operands_at(self, point, convert):
        replaced = dict(zip(self.varied, point, strict=True))
        return [replaced[i] if i in replaced else convert(x) for i, x in enumerate(self.arrays)]

    def reference(self, point):
        return self.record.expected(self.call, self.operands_at(map(np.asarray, point), np.asarray), self.dtype)

    def tensor(self, x):
        return of.asarray(x, device=self.device)

    def tensors(self, arrays):
        return [self.tensor(x) for x in arrays]

    @property
    def ours(self):
        """Not a method, or each trace of it would watch the whole record for changes, which is slow."""
        call, function, varied, constants = self.call, self.record.function, self.varied, self.constants

        def ours(point):
            replaced = dict(zip(varied, point, strict=True))
            return call.apply(function, [replaced.get(i, x) for i, x in enumerate(constants)], None)

        return ours


def real_part(x):
    """Of an array, a tensor or one of PyTorch's."""
    if "complex" not in str(x.dtype):
        return x
    return of.real(x) if isinstance(x, of.Tensor) else x.real


def inner(gradient, direction):
    """The terms of the derivative along a direction, which is conjugated already."""
    return real_part(gradient * direction)


def conjugates(arrays):
    return [np.asarray(np.conj(x)) for x in arrays]


def uniform_like(x, rng):
    real = rng.uniform(-1, 1, x.shape)
    return np.asarray(real + 1j * rng.uniform(-1, 1, x.shape)) if np.iscomplexobj(x) else real


def loss(result, weights):
    """Not linear, so that higher orders also pass through each rule's dependence on its incoming gradient."""
    return real_part(result * (weights + 0.25 * result))


def finite_difference(function, point, directions, step):
    total = 0
    for offsets in itertools.product(STENCIL, repeat=len(directions)):
        moves = [sum(map(operator.mul, offsets, parts)) for parts in zip(*directions, strict=True)]
        moved = [x + step * move for x, move in zip(point, moves, strict=True)]
        total = total + np.prod([STENCIL[offset] for offset in offsets]) * function(moved)
    return total / step ** len(directions)


def slopes_of(problem, weights, directions, probe, step):
    """For each operand, the derivative along its part of `probe` of the derivative along `directions`."""
    function = lambda point: loss(problem.reference(point), weights)
    alone = lambda i: [part * (i == j) for j, part in enumerate(probe)]
    terms = [finite_difference(function, problem.point, [*directions, alone(i)], step) for i in range(len(probe))]
    terms = np.nan_to_num(terms)  # the mean of no elements is NaN, and depends on nothing
    return np.array([term.sum() for term in terms]), 1 + sum(np.abs(term).sum() for term in terms)


def smooth_sample(record, call, order, rng, dtype="float64"):
    """Draws until two step sizes agree, which they do not across a kink of the reference."""
    for _ in range(20):
        problem = Problem(record, call, call.draw(rng, dtype), dtype=dtype)
        weights = uniform_like(problem.reference(problem.point), rng)
        *directions, probe = ([uniform_like(x, rng) for x in problem.point] for _ in range(order))
        (want, size), (again, _) = (
            slopes_of(problem, weights, directions, probe, STEP_FOR_ORDER[order] * scale) for scale in (1, 1.5)
        )
        if (np.abs(want - again) <= TOLERANCE * size).all():
            return problem, weights, directions, probe, want, size
    raise AssertionError(f"{record.name}{call} has no smooth sample")


@functools.cache
def samples(name, order, dtype="float64"):
    record, rng = RECORDS[name], np.random.default_rng(order)
    calls = [call for call in record.calls if any(not operand.dtype for operand in call.operands)]
    if order > 1:  # finite differences of a higher order are slow, and seldom miss every kink of a large sample
        calls = [call for call in calls if max(np.prod(operand.shape) for operand in call.operands) < 100 * (4 - order)]
    assert calls
    return [smooth_sample(record, call, order, rng, dtype) for call in calls]


def nested_gradient(problem, weights, directions):
    """The gradient of the loss, after a derivative along each direction."""

    def along(gradient, direction):
        return of.grad(lambda point: sum(of.sum(inner(g, d)) for g, d in zip(gradient(point), direction, strict=True)))

    ours, placed = problem.ours, problem.tensor(weights)
    gradient = of.grad(lambda point: of.sum(loss(ours(point), placed)))
    return functools.reduce(along, map(problem.tensors, map(conjugates, directions)), gradient)


def samples_on(device, name, order, dtype="float64"):
    """Each new kernel takes a device's compiler long, so it gets one sample, of several elements."""
    found = samples(name, order, dtype)
    if device != "cpu":
        found = [in_turn([sample for sample in found if sample[0].point[0].size > 1] or found[-1:], name, order)]
    return [(dataclasses.replace(problem, device=device), *rest) for problem, *rest in found]


ORDERS = [(name, order) for name in DIFFERENTIABLE for order in range(1, RECORDS[name].order + 1)]
ON_COMPLEX = [name for name in DIFFERENTIABLE if "complex128" in RECORDS[name].dtypes]
CASES = [
    *((name, order, "float64") for name, order in ORDERS),
    *((name, order, "complex128") for name, order in ORDERS if name in ON_COMPLEX and order <= 2),
]


# Their rules take dozens of kernels for each order and dtype, and are the same graphs on every device.
LONG_RULES = {
    "cumulative_prod",
    *(
        f"linalg.{name}"
        for name in ("det", "slogdet", "pinv", "lstsq", "qr", "eigh", "eigvalsh", "eig", "eigvals", "svd", "svdvals")
    ),
}


def runs_on_gpu(name, order, dtype):
    chosen = [(1, "float64"), in_turn([(2, "float64"), (1, "complex128")], name)]
    return name not in LONG_RULES or (order, dtype) in chosen


@pytest.mark.one_cpu_path
@pytest.mark.parametrize(("name", "order", "dtype"), CASES)
def test_against_finite_differences(name, order, dtype, cpu_path):
    check_against_finite_differences(name, order, dtype, "cpu")


@pytest.mark.full
@pytest.mark.opencl
@pytest.mark.parametrize(("name", "order", "dtype"), [case for case in CASES if runs_on_gpu(*case)])
def test_against_finite_differences_on_gpu(name, order, dtype):
    check_against_finite_differences(name, order, dtype, GPU)


def check_against_finite_differences(name, order, dtype, device):
    found = samples_on(device, name, order, dtype)
    for number, (problem, weights, directions, probe, want, size) in enumerate(found):
        gradient = nested_gradient(problem, weights, directions)
        compiles = RECORDS[name].traceable and (number % 3 == order % 3 or len(found) < 3)
        functions = [gradient, of.compile(gradient)][: 1 + compiles]
        for function in functions if device == "cpu" else functions[-1:]:
            results = function(problem.tensors(problem.point))
            assert [(g.dtype, g.shape) for g in results] == [(getattr(of, dtype), x.shape) for x in problem.point]
            got = [inner(fetched(g, device), part).sum() for g, part in zip(results, conjugates(probe), strict=True)]
            np.testing.assert_allclose(got, want, rtol=0, atol=TOLERANCE * size, err_msg=f"{problem.call} {function}")


def rounded(weights, dtype):
    return array(weights, "complex64" if np.iscomplexobj(weights) else dtype)


@pytest.mark.one_cpu_path
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_narrow_dtypes_agree_with_float64(name, device):
    """Finite differences vouch for float64, but are too coarse to take in these dtypes."""
    record = RECORDS[name]
    for number, (problem, weights, *_) in enumerate(samples_on(device, name, 1)):
        on_cpu = dataclasses.replace(problem, device="cpu")
        for dtype in ("float32", HALVES[number % 2]) if device == "cpu" else [in_turn(("float32", *HALVES), name)]:
            point, cotangent = [array(x, dtype) for x in problem.point], rounded(weights, dtype)
            got, want = (
                pull_back(on.ours, on.tensor(cotangent.astype(result)), on.tensors(x.astype(each) for x in point))[0]
                for on, each, result in [(problem, dtype, record.result(dtype)), (on_cpu, "float64", weights.dtype)]
            )
            # A rule may read the operator's output, which was rounded to the dtype.
            ulps = 32 + (float(limits(dtype).eps) * 2**23 if dtype in HALVES else 0)
            for narrow, exact in zip(got, map(wide, want), strict=True):
                assert_close(fetched(narrow, device), exact, dtype, ulps, np.abs(exact).max(initial=1))


@pytest.mark.parametrize("name", ON_COMPLEX)
def test_complex64_agrees_with_complex128(name):
    for problem, weights, *_ in samples(name, 1, "complex128")[::2]:
        point, cotangent = [array(x, "complex64") for x in problem.point], rounded(weights, "float32")
        got, want = (
            pull_back(problem.ours, of.asarray(cotangent), [of.asarray(x.astype(dtype)) for x in point])[0]
            for dtype in COMPLEXES
        )
        for narrow, exact in zip(got, map(wide, want), strict=True):
            assert_close(narrow, exact, "complex64", 64, np.abs(exact).max(initial=1))


def peer_of(torch, record):
    if record.peer:
        return functools.partial(record.peer, torch)
    return getattr(torch.nn.functional, record.name, None) or operator.attrgetter(record.name)(torch)


@pytest.mark.peers
@pytest.mark.filterwarnings("ignore::UserWarning")  # PyTorch's, on empty input
@pytest.mark.parametrize(("name", "order", "dtype"), CASES)
def test_against_pytorch(name, order, dtype):
    import torch

    def gradients_of(value, point):
        if not value.requires_grad:
            return [torch.zeros_like(x) for x in point]
        return torch.autograd.grad(value, point, create_graph=True, materialize_grads=True)

    as_torch = lambda x: torch.tensor(x.astype(np.float64) if x.dtype.kind == "f" else x)
    for problem, weights, directions, *_ in samples(name, order, dtype):
        point = [as_torch(x).requires_grad_() for x in problem.point]
        result = problem.call.apply(peer_of(torch, problem.record), problem.operands_at(point, as_torch), None)
        want = gradients_of(loss(result, torch.tensor(weights)).sum(), point)
        for direction in map(conjugates, directions):
            want = gradients_of(
                sum(inner(g, torch.tensor(d)).sum() for g, d in zip(want, direction, strict=True)), point
            )
        got = nested_gradient(problem, weights, directions)(problem.tensors(problem.point))
        for ours, theirs in zip(got, want, strict=True):
            np.testing.assert_allclose(ours, theirs.numpy(force=True), rtol=1e-9, atol=1e-9, err_msg=str(problem.call))
