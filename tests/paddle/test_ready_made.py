"""Where Onefold and Paddle agree. test_differences.py has the rest."""

import inspect
from functools import partial

import numpy as np
import paddle
import pytest
from comparing import assert_alike, outcome, random, tensor
from paddle.incubate.nn import functional as fused

import onefold.paddle as ours

COMPARES = ["equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal"]
ARITHMETIC = ["add", "subtract", "multiply", "divide", "floor_divide", "remainder", "maximum", "minimum", "pow"]
SHAPES = [((2, 3), (2, 3)), ((2, 1), (3,)), ((), ()), ((), (1,)), ((2, 3), ()), ((0, 3), (3,)), ((0,), ())]


def operands(name, x_shape, y_shape, dtype="float64"):
    x, y = random(x_shape), random(y_shape, 1)
    if name in COMPARES or dtype.startswith("int"):
        x, y = np.round(2 * x), np.round(2 * y)
    return (np.asarray(abs(z) if name == "pow" else z, dtype) for z in (x, y))


def test_the_signatures_are_paddles():
    pairs = [(getattr(ours, name), getattr(paddle, name)) for name in ["diag", *COMPARES, *ARITHMETIC]]
    pairs += [(ours.linalg.vector_norm, paddle.linalg.vector_norm)]
    pairs += [(ours.fused_rotary_position_embedding, fused.fused_rotary_position_embedding)]
    for pair in pairs:
        own, theirs = ([(p.name, p.kind, p.default) for p in inspect.signature(fn).parameters.values()] for fn in pair)
        assert own in (theirs, [*theirs, ("axis", inspect.Parameter.KEYWORD_ONLY, -1)])


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64"])
@pytest.mark.parametrize("name", COMPARES + ARITHMETIC)
def test_binary_operators(name, dtype):
    for shapes in SHAPES:
        tolerance = 1e-9 if dtype == "float64" else 1e-5
        assert_alike(getattr(ours, name), getattr(paddle, name), *operands(name, *shapes, dtype), tolerance=tolerance)


@pytest.mark.parametrize("name", COMPARES)
def test_compares_of_special_values(name):
    values = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1])
    assert_alike(getattr(ours, name), getattr(paddle, name), values[:, None], values)


@pytest.mark.parametrize("name", COMPARES + ARITHMETIC)
def test_axis_aligns_the_operand_of_lower_rank(name):
    for x_shape, y_shape, axis, x_as, y_as in [
        ((2, 3, 4, 5), (3, 4), 1, (2, 3, 4, 5), (1, 3, 4, 1)),
        ((2, 3, 4), (2, 1), 0, (2, 3, 4), (2, 1, 1)),
        ((3,), (2, 3, 4), 1, (1, 3, 1), (2, 3, 4)),
        ((2, 0, 4), (0,), 1, (2, 0, 4), (1, 0, 1)),
    ]:
        theirs = lambda x, y: getattr(paddle, name)(x.reshape(x_as), y.reshape(y_as))  # noqa: B023
        assert_alike(partial(getattr(ours, name), axis=axis), theirs, *operands(name, x_shape, y_shape))


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide"])
def test_axis_is_that_of_paddles_legacy_operators(name):
    legacy = getattr(paddle._legacy_C_ops, f"elementwise_{name[:3]}")
    for *shapes, axis in [((2, 3, 4, 5), (3, 4), 1), ((2, 3, 4), (2, 1), 0), ((3,), (2, 3, 4), 1), ((2, 3), (3,), -1)]:
        theirs = lambda x, y: legacy(x, y, "axis", axis)  # noqa: B023
        assert_alike(partial(getattr(ours, name), axis=axis), theirs, *operands(name, *shapes))


@pytest.mark.parametrize(
    "call",
    [
        lambda m, x, y: m.add(x, y, alpha=3),
        lambda m, x, y: m.subtract(input=x, other=y, alpha=-2),
        lambda m, x, y: m.divide(x, y, rounding_mode="trunc"),
        lambda m, x, y: m.divide(x, y, "name", rounding_mode="floor"),
        lambda m, x, y: m.pow(input=x, exponent=3) + m.remainder(y, 3),
        lambda m, x, y: m.equal(m.floor_divide(x, 2), 1),
    ],
)
@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_options(call, dtype):
    x, y = np.array([-7, 7, -6, 1, 3], dtype), np.array([2, -2, 2, -3, 2], dtype)
    assert_alike(partial(call, ours), partial(call, paddle), x, y)


def test_out_takes_the_result_and_its_gradient():
    x, out = tensor([1.0, 2.0], varies=True), paddle.empty([0])
    assert ours.multiply(x, x, out=out) is out
    out.sum().backward()
    assert (out.tolist(), x.grad.tolist()) == ([1, 4], [2, 4])


@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 3), (3, 2), (0, 3)])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_diag(shape, dtype):
    for offset in (0, 1, -1, 3, -5):
        options = {"offset": offset, "padding_value": 9}
        assert_alike(partial(ours.diag, **options), partial(paddle.diag, **options), (4 * random(shape)).astype(dtype))


@pytest.mark.parametrize("p", [0, 1, 2, 2.5, 0.5, -1, np.inf, -np.inf])
def test_norms(p):
    cases = [((2, 3, 4), 1), ((2, 3), -1), ((0, 3), 1)] + [((3, 0), 1)] * (0 <= p < np.inf)
    for shape, axis in cases:
        for keepdim, asvector in [(False, False), (True, False), (False, True), (True, True)]:
            if not (asvector and 0 in shape and not 0 <= p < np.inf):
                arguments = p, axis, 1e-12, keepdim, asvector
                pair = (lambda x, fn=fn: fn(x, *arguments) for fn in (ours.p_norm, paddle._C_ops.p_norm))  # noqa: B023
                assert_alike(*pair, random(shape), tolerance=1e-6)
    several = [((2, 3), []), ((2, 3, 4), (0, -1))] * (p != 0)
    for shape, axis in [*cases[:2], ((), None), ((2, 3), None), ((2, 3), [0]), *several]:
        for options in ({"p": p, "axis": axis}, {"ord": p, "dim": axis, "keepdim": True, "dtype": "float64"}):
            pair = (partial(module.linalg.vector_norm, **options) for module in (ours, paddle))
            assert_alike(*pair, random(shape, dtype="float32"), tolerance=1e-5)


def rotated(x, sin, cos, neighbours):
    """Paddle has no CPU kernel for it. The tables broadcast against x, and may be narrower."""
    width = sin.shape[-1]
    firsts = np.arange(0, width, 2) if neighbours else np.arange(width // 2)
    seconds = firsts + (1 if neighbours else width // 2)
    quarter_turn = np.zeros((width, width))
    quarter_turn[seconds, firsts], quarter_turn[firsts, seconds] = -1, 1
    part = x[..., :width]
    return paddle.concat([part * cos + (part[..., None] * tensor(quarter_turn)).sum(-2) * sin, x[..., width:]], -1)


@pytest.mark.parametrize("neighbours", [True, False])
@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize("has_ids", [False, True])
def test_rotary_embedding(neighbours, time_major, has_ids):
    ids = np.array([[4, 0, 0], [1, 2, 3]]) if has_ids else np.array([[0, 1, 2]] * 2)
    places = tensor(ids.T if time_major else ids)
    q, k, v = (random((*places.shape, heads, 8), heads) for heads in (4, 2, 1))
    options = {"use_neox_rotary_style": neighbours, "time_major": time_major}
    turn = partial(ours.fused_rotary_position_embedding, position_ids=tensor(ids) if has_ids else None, **options)

    def expected(q, k, v, sin, cos):
        sin, cos = (table.reshape([-1, table.shape[-1]])[places].unsqueeze(2) for table in (sin, cos))
        return tuple(rotated(x, sin, cos, neighbours) for x in (q, k, v))

    # The two members of a pair have entries of their own.
    for shape in [(ids.max() + 1, 8), (1, ids.max() + 1, 1, 4)]:
        assert_alike(turn, expected, q, k, v, random(shape, 5), random(shape, 6))

    angles = np.arange(5)[:, None] * 500.0 ** (np.arange(4) / -4)
    angles = tensor(np.repeat(angles, 2, 1) if neighbours else np.tile(angles, 2))
    assert_alike(partial(turn, rotary_emb_base=500), partial(expected, sin=angles.sin(), cos=angles.cos()), q, k, v)


def test_neox_style_pairs_neighbours():
    q = tensor([[[[1, 2, 3, 4]]]], "float32").astype("bfloat16")
    neighbours = ours.fused_rotary_position_embedding(q, sin=tensor([[1.0, 1, 0, 0]]), cos=tensor([[0.0, 0, 1, 1]]))
    halves = ours.fused_rotary_position_embedding(
        q, None, q, tensor([[1.0, 0, 1, 0]]), tensor([[0.0, 1, 0, 1]]), use_neox_rotary_style=False
    )
    assert (neighbours[0].dtype, neighbours[1:], halves[1]) == (paddle.bfloat16, (None, None), None)
    assert neighbours[0].astype("float32").flatten().tolist() == [-2, 1, 3, 4]
    assert halves[2].astype("float32").flatten().tolist() == [-3, 2, 1, 4]


@pytest.mark.parametrize("shape", [(0, 3, 2, 4), (2, 0, 2, 4), (2, 3, 0, 4), (2, 3, 2, 0)])
def test_rotary_embedding_of_nothing(shape):
    table = tensor(random((shape[1], shape[3])))
    for tables in ({}, {"sin": table, "cos": table}):
        found = outcome(partial(ours.fused_rotary_position_embedding, **tables), random(shape))
        assert [array.shape for array in found] == [shape, shape]


Q, TABLE, ROTARY = tensor(np.ones((1, 2, 1, 4))), tensor(np.ones((2, 4))), ours.fused_rotary_position_embedding


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ours.add(Q, TABLE, 1), TypeError, "name must be a str.*axis by keyword"),
        (lambda: ours.add(Q, TABLE, axis=3), ValueError, "add: "),
        (lambda: ours.less_than(TABLE, TABLE.T), ValueError, "less: "),
        (lambda: ours.divide(Q, Q, rounding_mode="up"), ValueError, "divide: rounding_mode .*'up'"),
        (lambda: ours.diag(Q), ValueError, "diag: .*2 axes"),
        (lambda: ours.p_norm(TABLE, axis=2), IndexError, "p_norm: "),
        (lambda: ROTARY(None), TypeError, "q must be"),
        (lambda: ROTARY(tensor(1.0)), ValueError, r"4 axes, got \(\)"),
        (lambda: ROTARY(Q.astype("int32")), TypeError, "floating-point, got int32"),
        (lambda: ROTARY(Q, Q[:, :1]), ValueError, "count of heads"),
        (lambda: ROTARY(Q[..., :3]), ValueError, "even, got 3"),
        (lambda: ROTARY(Q, rotary_emb_base=0), ValueError, "rotary_emb_base"),
        (lambda: ROTARY(Q, sin=TABLE), ValueError, "together, got only sin"),
        (lambda: ROTARY(Q, sin=TABLE, cos=TABLE[:1]), ValueError, "one shape"),
        (lambda: ROTARY(Q, sin=TABLE[:1], cos=TABLE[:1]), ValueError, "2 rows"),
        (lambda: ROTARY(Q, sin=TABLE[0], cos=TABLE[0]), ValueError, r"\[positions, width\]"),
        (lambda: ROTARY(Q[..., :2], sin=TABLE, cos=TABLE), ValueError, "at most 2, got 4"),
        (lambda: ROTARY(Q, position_ids=tensor([0, 1])), ValueError, r"\[batch, sequence\]"),
        (lambda: ROTARY(Q, position_ids=tensor([[0.0, 1]])), TypeError, "integers"),
        (lambda: ROTARY(Q, sin=TABLE, cos=TABLE, position_ids=tensor([[0, 2]])), IndexError, "2"),
        (lambda: ROTARY(Q, sin=TABLE, cos=TABLE, position_ids=tensor([[0, -1]])), IndexError, "embedding"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
