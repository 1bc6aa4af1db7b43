"""The distributions, against JAX's keys and SciPy's tests of fit. The records check each value on each device."""

import itertools

import numpy as np
import pytest
from checking import FLOATS, fetched
from scipy import special, stats

import onefold as of

COUNT = 200_000
# Seeds are fixed, so a test that passes does so every time.
SIGNIFICANCE = 1e-3


@pytest.fixture
def key():
    return of.random.key(2024)


def assert_counts(samples, probabilities):
    counts = np.bincount(np.ravel(samples), minlength=len(probabilities))
    assert stats.chisquare(counts, np.multiply(probabilities, counts.sum())).pvalue > SIGNIFICANCE


@pytest.mark.peers
@pytest.mark.parametrize("seed", [0, 42, 2**63 + 12345])
def test_keys_and_float32_fractions_are_those_of_jax(seed):
    import jax

    def as_int64(keys):
        words = np.asarray(jax.random.key_data(keys), np.uint64)
        return (words[..., 0] << np.uint64(32) | words[..., 1]).view(np.int64)

    ours = of.random.key(seed)
    theirs = jax.random.wrap_key_data(np.array(divmod(seed, 2**32), np.uint32), impl="threefry2x32")
    with jax.threefry_partitionable(True):
        np.testing.assert_array_equal(of.random.split(ours, (2, 3)), as_int64(jax.random.split(theirs, (2, 3))))
        np.testing.assert_array_equal(of.random.fold_in(ours, 77), as_int64(jax.random.fold_in(theirs, 77)))
        np.testing.assert_array_equal(of.random.uniform(ours, 1001), jax.random.uniform(theirs, 1001, np.float32))
        chance = np.float32(0.3)
        np.testing.assert_array_equal(of.random.bernoulli(ours, 0.3, 1001), jax.random.bernoulli(theirs, chance, 1001))


CONTINUOUS = {
    "uniform": ((-2.0, 5.0), stats.uniform(-2, 7)),
    "normal": ((1.0, 3.0), stats.norm(1, 3)),
    "exponential": ((4.0,), stats.expon(scale=0.25)),
}


@pytest.mark.parametrize("dtype", [of.float32, of.float64], ids=str)
@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_distributions_fit(name, dtype, key):
    parameters, law = CONTINUOUS[name]
    samples = np.asarray(getattr(of.random, name)(key, COUNT, *parameters, dtype=dtype), np.float64)
    assert stats.kstest(samples, law.cdf).pvalue > SIGNIFICANCE
    # That test is weak in the tails, and blind to neighbours that depend on each other.
    edges = np.array([0, 1e-4, 1e-3, 1e-2, 0.99, 1 - 1e-3, 1 - 1e-4, 1])
    assert_counts(np.searchsorted(edges[1:-1], law.cdf(samples)), np.diff(edges))
    cells = np.minimum(law.cdf(samples) * 8, 7).astype(int)
    assert_counts(cells[::2] * 8 + cells[1::2], [1 / 64] * 64)


def test_new_keys_give_independent_numbers(key):
    draw = of.vmap(lambda key: of.random.randint(key, (), 0, 8))
    keys = of.random.split(key, 20_000)
    assert len(set(keys.tolist())) == 20_000
    for cells in map(np.asarray, (draw(keys), draw(of.vmap(of.random.key)(of.arange(20_000))))):
        assert_counts(cells[::2] * 8 + cells[1::2], [1 / 64] * 64)


@pytest.mark.parametrize("dtype", FLOATS)
def test_rounding_never_gives_the_upper_bound(dtype, key):
    info = of.finfo(getattr(of, dtype))
    for low, high in [(0.0, 1.0), (1.0, 1 + 2 * info.eps), (-1 - 2 * info.eps, -1.0), (-info.max, info.max)]:
        samples = np.asarray(of.random.uniform(key, 20_000, low, high, dtype=info.dtype)).astype(np.float64)
        assert low <= samples.min() < samples.max() < high
    assert of.random.uniform(key, 3, 2.0, 2.0, dtype=info.dtype).tolist() == [2, 2, 2]


def test_integers_have_no_bias_where_a_remainder_would(key):
    assert_counts(np.asarray(of.random.randint(key, COUNT, -3, 4)) + 3, [1 / 7] * 7)
    # A remainder of 64 bits would make the first third twice as likely, and their product the multiples of 3.
    wide = np.asarray(of.random.randint(key, COUNT, 0, 3 * 2**62, dtype=of.uint64))
    assert_counts((wide >> np.uint64(62)).astype(int) * 3 + (wide % np.uint64(3)).astype(int), [1 / 9] * 9)
    signed = np.asarray(of.random.randint(key, COUNT, -(2**63), 2**63))
    assert_counts((signed >> 61) + 4, [1 / 8] * 8)


def test_bernoulli(key):
    shares = np.asarray(of.random.bernoulli(key, [0.0, 0.01, 0.7, 1.0], (COUNT, 4))).sum(0)
    assert (shares[0], shares[3]) == (0, COUNT)
    assert min(stats.binomtest(shares[i], COUNT, p).pvalue for i, p in [(1, 0.01), (2, 0.7)]) > SIGNIFICANCE


@pytest.mark.parametrize("offset", [0, 2**22])
def test_categorical_follows_softmax(offset, key):
    logits = np.float32([-np.inf, 0.5, -6, 2, 1]) + offset
    samples = np.asarray(of.random.categorical(key, logits, shape=COUNT))
    assert samples.min() == 1
    assert_counts(samples - 1, special.softmax(logits[1:].astype(np.float64)))


def test_every_permutation_is_as_likely(key):
    orders = of.vmap(lambda key: of.random.permutation(key, 4))(of.random.split(key, 24_000)).tolist()
    number = {order: i for i, order in enumerate(itertools.permutations(range(4)))}
    assert_counts([number[tuple(order)] for order in orders], [1 / 24] * 24)


def test_a_count_stands_for_its_range(key):
    assert of.random.permutation(key, 50).tolist() == of.random.permutation(key, of.arange(50)).tolist()
    assert of.random.permutation(key, 0).shape == (0,)
    assert of.random.permutation(key, np.int32(50)).tolist() == of.random.permutation(key, 50).tolist()
    with pytest.raises(ValueError, match="permutation: x must be a plain integer or have an axis"):
        of.random.permutation(key, of.asarray(50))


@pytest.mark.parametrize(("dtype", "bound"), [("float16", 65520), ("bfloat16", 3.4e38), ("float32", 3.5e38)])
def test_bounds_must_fit_the_dtype(dtype, bound, key):
    dtype = getattr(of, dtype)
    for low, high in ((0, bound), (-bound, 0)):
        with pytest.raises(OverflowError, match="uniform: low and high must fit"):
            of.random.uniform(key, 2, low, high, dtype=dtype)
    assert of.all(of.isfinite(of.random.uniform(key, 2, of.finfo(dtype).min, of.finfo(dtype).max, dtype=dtype)))


def draws(key):
    return [
        of.random.uniform(key, 70_001),
        of.random.randint(key, 1001, -5, 2**40),
        of.random.permutation(key, 1001),
        of.dropout(of.full(70_001, 3.0), 0.3, key=key),
    ]


def test_the_bits_are_the_same_on_every_device(device, key):
    with of.default_device(device):
        found = draws(of.random.key(2024))
    before = of.cpu_path(), of.get_num_threads()
    try:
        of.set_cpu_path("portable")
        of.set_num_threads(1)
        for got, want in zip(found, draws(key), strict=True):
            np.testing.assert_array_equal(fetched(got, device), want)
    finally:
        of.set_cpu_path(before[0])
        of.set_num_threads(before[1])


def test_a_new_key_or_rate_needs_no_new_trace(key):
    traces = []

    def noisy(key, x, p):
        traces.append(None)
        first, second = of.random.split(key)
        return of.dropout(x + of.random.uniform(first, x.shape), p, key=second)

    compiled, x = of.compile(noisy), of.ones(100)
    calls = [(of.random.fold_in(key, step), x, step / 4) for step in range(3)]
    results = [compiled(*call).tolist() for call in calls]
    assert len(traces) == 1
    assert results == [noisy(*call).tolist() for call in calls]


def test_vmap_over_keys_draws_as_a_loop_does(key):
    keys, x = of.random.split(key, 3), of.reshape(of.arange(10.0), (2, 5))
    for draw in [
        lambda key: of.random.normal(key, (2, 5)),
        lambda key: of.random.categorical(key, x / 10),
        lambda key: of.grad(lambda x: of.sum(of.dropout(x, key=key)))(x),
    ]:
        assert of.vmap(draw)(keys).tolist() == [draw(each).tolist() for each in keys]


def test_gradients_reach_the_parameters_of_a_distribution(key):
    standard, fraction = np.asarray(of.random.normal(key, 50)), np.asarray(of.random.uniform(key, 50))
    by = lambda draw: of.grad(lambda a, b: of.sum(draw(key, 50, a, b)), (0, 1))(of.asarray(1.0), of.asarray(3.0))
    np.testing.assert_allclose(by(of.random.normal), [50, standard.sum()], 1e-5)
    np.testing.assert_allclose(by(of.random.uniform), [(1 - fraction).sum(), fraction.sum()], 1e-5)


def test_dropout_removes_even_what_is_not_finite(key):
    x = of.full(100, np.inf)
    kept = np.asarray(of.random.bernoulli(key, 0.75, 100))
    np.testing.assert_array_equal(of.dropout(x, 0.25, key=key), np.where(kept, np.inf, 0))


def test_kernel_counts(cpu_path, key):
    x = of.ones((64, 1024))
    dropped = lambda x, key: of.dropout(x, 0.1, key=key)
    for function, args in [
        (lambda key: of.random.uniform(key, x.shape), [key]),
        (lambda key: of.random.normal(key, x.shape), [key]),
        (lambda key: of.random.bernoulli(key, 0.3, x.shape), [key]),
        (of.random.categorical, [key, x]),
        (dropped, [x, key]),
        (lambda x, key: of.vjp(lambda x: dropped(x, key), x)[1](x), [x, key]),
    ]:
        assert [kernel.path for kernel in of.explain(function, *args).kernels] == [cpu_path]


@pytest.mark.parametrize("row", [[-np.inf, np.nan, 50.0], [-np.inf] * 3, [np.nan, np.inf, 0]])
@pytest.mark.parametrize("dtype", [of.bfloat16, of.float32, of.float64])
def test_categorical_refuses_a_row_that_gives_no_probabilities(row, dtype, key):
    for logits in (of.asarray(row, dtype), of.asarray([[0, 1, 2], row], dtype)):
        for draw in (of.random.categorical, of.compile(of.random.categorical)):
            with pytest.raises(ValueError, match="categorical: each row of logits"):
                draw(key, logits)


def test_infinite_logits_share_all_the_probability(key):
    samples = np.asarray(of.random.categorical(key, of.asarray([9, np.inf, np.inf, -np.inf]), shape=COUNT))
    assert_counts(samples - 1, [0.5, 0.5])


@pytest.mark.parametrize(
    ("draw", "bad"),
    [
        (lambda key, p: of.random.bernoulli(key, p, 3), 1.5),
        (lambda key, p: of.random.bernoulli(key, p, 3), np.nan),
        (lambda key, p: of.dropout(of.ones(3), p, key=key), -0.5),
        (lambda key, std: of.random.normal(key, 3, std=std), -1.0),
        (lambda key, rate: of.random.exponential(key, 3, rate), 0.0),
        (lambda key, high: of.random.uniform(key, 3, of.zeros(3), high), -2.0),
    ],
)
def test_a_tensor_outside_its_range_is_refused(draw, bad, key):
    for call in (draw, of.compile(draw)):
        np.testing.assert_allclose(call(key, of.asarray(0.5)), draw(key, 0.5), rtol=1e-6)
        with pytest.raises(ValueError, match=f"must .*got {bad:g}"):
            call(key, of.asarray(bad))
