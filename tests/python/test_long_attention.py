"""Attention over sequences that are long enough to be cut into blocks."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.special
from checking import fetched

import onefold as of

# The leading axes of query, key and value, their lengths, the mask's shape and dtype, and whether it is causal.
CASES = {
    "plain": ((2,), (2,), (2,), 300, 270, None, None, False),
    "causal with more queries": ((), (), (), 400, 260, None, None, True),
    "causal with more keys": ((2, 1), (3,), (), 257, 400, (400,), float, True),
    "grouped": ((6,), (2,), (3,), 260, 260, (6, 260, 260), bool, False),
    "added mask": ((4,), (2,), (2,), 260, 300, (1, 260, 300), float, True),
}


def drawn(name):
    queries, keys, values, length, seen, mask_shape, mask_dtype, is_causal = CASES[name]
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=shape) for shape in [(*queries, length, 4), (*keys, seen, 4), (*values, seen, 3)]]
    mask = None if mask_shape is None else rng.normal(size=mask_shape)
    if mask_dtype is bool:
        mask = mask > 0
        mask[:, 200] = False  # a query that sees no key
    return arrays, mask, {"is_causal": is_causal, "enable_gqa": len(queries) == 1 and queries != keys}


def reference(query, key, value, mask, scale, is_causal, enable_gqa):
    if enable_gqa:
        key, value = (np.repeat(x, len(query) // len(x), 0) for x in (key, value))
    scores = query @ key.mT * scale
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if is_causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    return np.nan_to_num(scipy.special.softmax(scores, -1)) @ value


@pytest.mark.parametrize("name", CASES)
def test_values_and_two_derivatives(name, cpu_path):
    arrays, mask, options = drawn(name)
    varies_mask = mask is not None and mask.dtype != bool
    point = [*arrays, np.array(1.5), *([mask] if varies_mask else [])]
    ours = lambda q, k, v, scale, m=mask: of.scaled_dot_product_attention(q, k, v, m, scale=scale, **options)
    theirs = lambda q, k, v, scale, m=mask: reference(q, k, v, m, scale, **options)
    tensors = [of.asarray(x) for x in point]
    assert "attention_in_blocks" in str(of.graph_of(ours, *tensors).decompose(["attention_in_blocks"]))
    np.testing.assert_allclose(ours(*tensors), theirs(*point), rtol=0, atol=1e-12)

    rng, step = np.random.default_rng(1), 1e-4
    directions = [rng.normal(size=x.shape) for x in point]
    moved = lambda sign, which: [
        x + sign * step * d * (i in which) for i, (x, d) in enumerate(zip(point, directions, strict=True))
    ]
    loss = lambda point: np.sin(theirs(*point)).sum()
    gradient = of.grad(lambda tensors: of.sum(of.sin(ours(*tensors))))
    for i, (got, direction) in enumerate(zip(of.compile(gradient)(tensors), directions, strict=True)):
        want = (loss(moved(1, [i])) - loss(moved(-1, [i]))) / (2 * step)
        np.testing.assert_allclose((np.asarray(got) * direction).sum(), want, rtol=1e-5, atol=1e-5)

    along = lambda parts: sum(of.sum(part * d) for part, d in zip(parts, directions, strict=True))
    every = range(len(point))
    want = (loss(moved(1, every)) - 2 * loss(point) + loss(moved(-1, every))) / step**2
    np.testing.assert_allclose(along(of.grad(lambda tensors: along(gradient(tensors)))(tensors)), want, rtol=1e-4)


def test_narrow_dtypes_on_each_device(device):
    arrays, mask, options = drawn("plain")
    for dtype, error in [(of.float32, 1e-6), (of.bfloat16, 4e-3)]:
        tensors = [of.asarray(x, dtype, device=device) for x in arrays]
        result = of.scaled_dot_product_attention(*tensors, **options)
        assert result.dtype == dtype
        *rounded, got = (fetched(of.astype(x, of.float64), device) for x in (*tensors, result))
        np.testing.assert_allclose(got, reference(*rounded, mask, 0.5, **options), rtol=0, atol=error)


PEAK = """
import resource
import onefold as of

total = lambda x: of.sum(of.scaled_dot_product_attention(x, x + 1, x + 2, is_causal=True) ** 2)
x = of.random.normal(of.random.key(0), (8192, 16))
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
of.grad(total)(x), of.compile(of.value_and_grad(total))(x)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""


def test_memory_is_far_less_than_one_matrix_of_scores():
    # A shell comes between, since a process starts with the peak of the one that it replaces.
    kilobytes = int(subprocess.check_output(["sh", "-c", '"$0" -c "$1"; exit', sys.executable, PEAK]))
    assert 0 < kilobytes * 1024 < 8192 * 8192 * 4 / 2
