"""vmap: on every operator, driven by its record, and with the other transforms."""

from collections import OrderedDict
from types import SimpleNamespace

import numpy as np
import pytest
from checking import fetched
from records import RECORDS
from sampling import WITH_LAYOUTS, in_turn, noting, some_dtypes

import onefold as of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, on empty input

BATCH = 3
RNG = np.random.default_rng(0)


def drawn(*shape):
    return RNG.uniform(-1, 1, shape)


def assert_near(got, want):
    assert got.shape == np.shape(want)
    np.testing.assert_allclose(np.asarray(got), want, rtol=1e-11, atol=1e-12)


def batches(name, dtype):
    """For some calls: a function of the operands, their axes, the batched operands, and those of each item."""
    record, rng = RECORDS[name], np.random.default_rng(0)
    calls = [call for call in record.calls if call.operands]
    for turn in range(min(len(calls), 4)):
        call = in_turn(calls, name, turn)
        count = len(call.operands)
        axes = [[0] * count, [-1] + [None] * (count - 1), [None] * (count - 1) + [0]][turn % 3]
        draws = [call.draw(rng, dtype) for _ in range(BATCH)]
        items = [[draw[i] if axis is not None else draws[0][i] for i, axis in enumerate(axes)] for draw in draws]
        stacked = [xs[0] if axis is None else np.stack(xs, axis) for axis, *xs in zip(axes, *items, strict=True)]
        function = lambda *operands, call=call: call.apply(record.function, operands, getattr(of, dtype))
        yield call, function, axes, [of.asarray(x) for x in stacked], items


TRACEABLE = [name for name in WITH_LAYOUTS if RECORDS[name].traceable]


@pytest.mark.parametrize("name", TRACEABLE)
def test_each_item_gets_the_reference_values(name):
    record = RECORDS[name]
    dtype = some_dtypes(record)[0]
    for call, function, axes, operands, items in batches(name, dtype):
        result = np.asarray(of.vmap(function, axes)(*operands))
        assert len(result) == BATCH
        for i, item in enumerate(items):
            with noting(call, "over axes", axes):
                record.check(result[i, ...], record.expected(call, item, dtype), dtype)


@pytest.mark.parametrize("name", [name for name in TRACEABLE if RECORDS[name].order])
def test_gradients_are_those_of_a_loop(name):
    """The loop's own gradients are checked against finite differences and PyTorch."""
    for call, function, axes, operands, _ in batches(name, "float64"):
        varied = tuple(i for i, operand in enumerate(call.operands) if not operand.dtype)

        def looped(*operands, function=function, axes=axes):
            items = [
                [x] * BATCH if axis is None else of.unstack(x, axis=axis)
                for x, axis in zip(operands, axes, strict=True)
            ]
            return of.stack([function(*item) for item in zip(*items, strict=True)])

        got, want = (
            of.grad(lambda *operands, f=f: of.sum(of.real(of.sin(f(*operands) + 1j))), varied)(*operands)
            for f in (of.vmap(function, axes), looped)
        )
        for ours, theirs in zip(got, want, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-9, err_msg=f"{call} {axes}")


def test_nested_arguments_and_results():
    x, w = drawn(4, 3), drawn(3, 5)

    def layer(batch, scale, *, shift):
        return {"y": batch["x"] @ batch["w"] * scale + shift, "rest": (batch["w"], 2.0, "text")}

    arguments = {"x": of.asarray(x), "w": of.asarray(w)}
    result = of.vmap(layer, ({"x": 0, "w": None}, 0), {"y": -1, "rest": 0})(arguments, 0.1, shift=1)
    assert_near(result["y"], (x @ w * 0.1 + 1).T)
    assert_near(result["rest"][0], np.stack([w] * 4))
    assert result["rest"][1].tolist() == [2.0] * 4
    assert result["rest"][2] == "text"


def test_nests_and_composes_with_compile(device):
    a, b = drawn(4, 3), drawn(5, 3)
    distance = lambda u, v, scale: of.linalg.vector_norm(u - v) * scale
    pairs = lambda f: of.vmap(of.vmap(f, (None, 0, 0)), (0, None, 0))
    for function in (pairs(distance), of.compile(pairs(distance)), pairs(of.compile(distance))):
        result = function(of.asarray(a, device=device), of.asarray(b, device=device), 0.5)
        assert_near(fetched(result, device), np.linalg.norm(a[:, None] - b, axis=-1) * 0.5)


def test_gradients_for_each_example():
    w, x, y = drawn(3), drawn(6, 3), drawn(6)
    each = of.vmap(of.grad(lambda w, x, y: (of.vecdot(w, x) - y) ** 2), (None, 0, 0))
    for function in (each, of.compile(each)):
        assert_near(function(*map(of.asarray, (w, x, y))), 2 * (x @ w - y)[:, None] * x)


def test_a_captured_tensor_gets_its_gradient():
    w, x = drawn(3), drawn(6, 3)
    total = lambda w: of.sum(of.vmap(lambda row: of.sum(of.exp(row * w)))(of.asarray(x)))
    assert_near(of.grad(total)(of.asarray(w)), (x * np.exp(x * w)).sum(0))


def test_a_custom_rule_is_kept():
    """This rule is wrong on purpose. One result does not depend on the mapped argument."""
    pair = of.custom_vjp(lambda x, w: (x * w, w * w), lambda g, y, x, w: (10 * g[0], 100 * g[0] + 1000 * g[1]))
    total = lambda x, w: sum(of.sum(part) for part in of.vmap(pair, (0, None))(x, w))
    by_x, by_w = of.grad(total, (0, 1))(of.ones((4, 2)), of.ones(2))
    assert by_x.tolist() == [[10, 10]] * 4
    assert by_w.tolist() == [4400, 4400]


def test_a_mapped_operator_is_still_one_kernel():
    assert len(of.explain(of.vmap(of.softmax), of.ones((8, 64))).kernels) == 1


def test_a_shared_matrix_or_table_is_not_repeated():
    shared = of.ones((50, 7))
    product = of.explain(of.vmap(of.matmul, (0, None)), of.ones((8, 2, 50)), shared).primitives
    lookup = of.grad(lambda table, ids: of.sum(of.vmap(of.embedding, (0, None))(ids, table)))
    for primitives in (product, of.explain(lookup, shared, of.zeros((8, 2), of.int64)).primitives):
        assert "[50, 7]" in primitives
        assert "[8, 50, 7]" not in primitives


def test_an_empty_batch():
    assert of.vmap(lambda x: of.softmax(x @ of.ones((3, 2))))(of.ones((0, 3))).shape == (0, 2)


def written(x):
    x += 1
    return x


@pytest.mark.parametrize(
    ("work", "error", "words"),
    [
        (lambda x: of.vmap(of.add)(x, x.T), ValueError, "vmap: the mapped axes must have one size, got 2 and 3"),
        (lambda x: of.vmap(of.exp, 2)(x), IndexError, "vmap: axis"),
        (lambda x: of.vmap(of.exp, None)(x), ValueError, "vmap: at least one"),
        (lambda x: of.vmap(of.exp, (0, 0))(x), ValueError, r"vmap: in_axes .* got \(0, 0\) for a tuple of 1"),
        (lambda x: of.vmap(of.exp, 0, 2)(x), ValueError, "vmap: out_axes"),
        (lambda x: of.vmap(written)(x), RuntimeError, "vmap: the function cannot write"),
        (lambda x: of.vmap(lambda row: row if row[0] > 0 else -row)(x), RuntimeError, "cannot be read"),
        (lambda x: of.vmap(of.take)(x, of.asarray([[0], [3]])), IndexError, r"vmap\(take\): .*3"),
    ],
)
def test_bad_input(work, error, words):
    x = of.ones((2, 3))
    with pytest.raises(error, match=words):
        work(x)
    assert x.tolist() == [[1] * 3] * 2


def test_every_number_among_the_results_is_stacked():
    results = of.vmap(lambda x: (len(x), True, 0.5), in_axes=np.int64(1))(of.ones((3, 2)))
    assert [y.tolist() for y in results] == [[3, 3], [True, True], [0.5, 0.5]]
    with pytest.raises(TypeError, match="must return tensors"):
        of.vmap(lambda x: SimpleNamespace(y=x))(of.ones(2))


@pytest.mark.parametrize("kind", [of.asarray, np.asarray])
@pytest.mark.parametrize("holder", [lambda x: x.tolist(), lambda x: OrderedDict(y=x), lambda x: [SimpleNamespace(y=x)]])
def test_a_batch_that_cannot_be_mapped_is_not_silently_shared(holder, kind):
    x = kind(of.ones(2))
    with pytest.raises(TypeError, match="vmap: .* cannot be mapped"):
        of.vmap(lambda x, _: x)(x, holder(x))
    assert of.vmap(lambda x, _: x, in_axes=(0, None))(x, holder(x)).shape == (2,)
