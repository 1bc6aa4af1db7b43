import itertools

import mpmath
import numpy as np
import pytest
from checking import FLOATS, array, assert_close, assert_exact, both_ways, limits, pull_back, special_values, tensor
from records.neural import pair_channels, rotary_embedding

import onefold as of

pytestmark = pytest.mark.usefixtures("cpu_path")

FORMS = [{"conj": conj, "interleaved": interleaved} for conj in (False, True) for interleaved in (False, True)]

# The leading axes of x, and those of the tables.
LEADING = [
    ((), ()),
    ((5,), (5,)),
    ((2, 5), (5,)),
    ((2, 5, 3), (5, 1)),
    ((2, 3, 5), (2, 1, 5)),
    ((5, 2, 3), (5, 1, 1)),
    ((2, 1, 3, 2, 5), (3, 1, 5)),
]


def draw(shape, dtype, seed):
    return array(np.random.default_rng(seed).uniform(-1, 1, shape), dtype)


def check(x, cos, sin, **options):
    """The value, and the gradient by x, which turns the other way."""
    dtype, exact = x.dtype.name, [part.astype(np.float64) for part in (x, cos, sin)]
    function = lambda x: of.rotary_embedding(x, of.asarray(cos), of.asarray(sin), **options)
    result, pullback = of.vjp(function, of.asarray(x))
    assert_close(result, rotary_embedding(*exact, **options), dtype, 2, 1)
    inverse = rotary_embedding(*exact, **options | {"conj": not options["conj"]})
    assert_close(pullback(of.asarray(x))[0], inverse, dtype, 2, 1)


def test_known_values():
    x, cos, sin = of.asarray([1.0, 2, 3, 4]), of.asarray([0.0, 1]), of.asarray([1.0, 0])
    wanted = [[-3, 2, 1, 4], [-2, 1, 3, 4], [3, 2, -1, 4], [2, -1, 3, 4]]
    for form, want in zip(FORMS, wanted, strict=True):
        for result in both_ways(of.rotary_embedding, x, cos, sin, **form):
            assert_exact(result, want, "float32")


@pytest.mark.parametrize("form", FORMS, ids=str)
@pytest.mark.parametrize("dtype", FLOATS)
def test_every_rank_and_width(form, dtype):
    for (leading, of_table), pairs in zip(LEADING, [131, 1, 37, 8, 32, 3, 16], strict=True):
        cos, sin = draw((2, *of_table, pairs), dtype, 1)
        check(draw((*leading, 2 * pairs), dtype, 0), cos, sin, **form)


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_position_ids_and_partial_widths(form):
    x, rng = draw((2, 5, 3, 41), "float32", 0), np.random.default_rng(2)
    for width, (shape, dtype) in itertools.product([0, 2, 40], [((2, 5, 1), "int64"), ((3,), "uint8"), ((), "int32")]):
        cos, sin = draw((2, 9, width // 2), "float32", 1)
        check(x, cos, sin, position_ids=rng.integers(0, 9, shape, dtype), rotary_dim=width, **form)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("dtype", FLOATS)
def test_channels_beyond_the_width_are_copied_exactly(interleaved, dtype):
    rest = special_values(dtype)
    x, table = np.concatenate([array([1, 2], dtype), rest]), tensor([np.nan], dtype)
    assert_exact(of.rotary_embedding(of.asarray(x), table, table, False, interleaved, rotary_dim=2)[2:], rest, dtype)


@pytest.mark.parametrize(("dtype", "of_tables"), list(itertools.permutations(FLOATS, 2)))
def test_the_result_has_the_dtype_of_x_and_the_tables_keep_their_digits(dtype, of_tables):
    cos, sin = draw((2, 3, 37), of_tables, 1)
    check(draw((3, 74), dtype, 0), cos, sin, **FORMS[0])


def test_half_products_may_overflow_where_their_sum_does_not():
    large = float(limits("float16").max)
    result = of.rotary_embedding(tensor([large, large], "float16"), tensor([2], "float16"), tensor([1.5], "float16"))
    assert_exact(result, [large / 2, np.inf], "float16")


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_repeated_positions_add_their_gradients_in_the_tables(form):
    x, cotangent = draw((2, 6, 3, 8), "float64", 0)
    ids = np.array([[3], [0], [3], [3], [1], [0]])
    function = lambda cos, sin: of.rotary_embedding(of.asarray(x), cos, sin, position_ids=ids, **form)
    by_cos, by_sin = pull_back(function, of.asarray(cotangent), *map(of.asarray, draw((2, 5, 4), "float64", 1)))

    real, imaginary = pair_channels(8, form["interleaved"])
    as_complex = lambda x: x[..., real] + 1j * x[..., imaginary]
    want = np.zeros((5, 4), complex)
    np.add.at(want, ids[:, 0], (as_complex(cotangent) * as_complex(x).conj()).sum(1))
    assert_close(by_cos, want.real, "float64", 16, 1)
    assert_close(by_sin, -want.imag if form["conj"] else want.imag, "float64", 16, 1)


@pytest.mark.parametrize("dtype", FLOATS)
def test_tables_are_accurate_at_late_positions(dtype):
    length, dim, base = 2**15, 6, 500000
    tables = of.rotary_tables(length, dim, base, getattr(of, dtype))
    positions = [0, 1, 4097, length - 1]
    with mpmath.workdps(30):
        angles = [[position * mpmath.root(base, dim) ** -j for j in range(0, dim, 2)] for position in positions]
        for table, function in zip(tables, (mpmath.cos, mpmath.sin), strict=True):
            want = np.array([[float(function(angle)) for angle in row] for row in angles])
            # An angle is rounded in float64.
            assert_close(np.asarray(table)[positions], want, dtype, 2, length if dtype == "float64" else 1e-3)


@pytest.mark.peers
def test_halves_are_the_rotation_of_llama():
    import torch
    from transformers import LlamaConfig
    from transformers.models.llama import modeling_llama

    x, ids = draw((2, 4, 5, 16), "float32", 0), np.array([[0, 1, 2, 3, 4], [9, 8, 7, 7, 0]])
    embedding = modeling_llama.LlamaRotaryEmbedding(LlamaConfig(hidden_size=64, num_attention_heads=4))
    query = torch.tensor(x)
    want, _ = modeling_llama.apply_rotary_pos_emb(query, query, *embedding(query, torch.tensor(ids)))
    result = of.rotary_embedding(of.asarray(x), *of.rotary_tables(10, 16), position_ids=ids[:, None])
    assert_close(result, want.numpy(), "float32", 16, 1)
