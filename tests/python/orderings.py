"""Seeded operands that are hard to order."""

import zlib

import numpy as np
from checking import FLOATS, array, special_values

import onefold as of


def generator(*words):
    return np.random.default_rng(zlib.crc32(repr(words).encode()))


def bits(x):
    return x.view(f"u{x.itemsize}")


def random_bits(rng, shape, dtype):
    if dtype == "bool":
        return rng.random(shape) < 0.5
    like = array(0, dtype)
    return rng.integers(0, 256**like.itemsize, shape, f"u{like.itemsize}").view(like.dtype)


def random_elements(rng, shape, dtype):
    """Any bits, or few values, or values that differ in their last bits among some far away."""
    anything = random_bits(rng, shape, dtype)
    kind = rng.integers(4)
    if kind == 0 or dtype == "bool":
        return anything
    special = special_values(dtype)
    if dtype in FLOATS:
        nans = bits(array([np.inf, -np.inf] * 4, dtype)) + np.arange(1, 9, dtype=bits(special).dtype)
        special = np.concatenate([special, nans.view(special.dtype)])
    few = rng.choice(special, shape)
    if kind == 1:
        return few
    close = (bits(array(3, dtype)) + (bits(anything) & rng.choice([3, 255]).item())).view(special.dtype)
    return np.where(rng.random(shape) < 0.05, few, close) if kind == 2 else close


def random_view(rng, shape, dtype):
    """The same elements in an array and a tensor, with axes that may be permuted, strided, reversed or broadcast."""
    steps = rng.choice([1, 1, 1, 1, -1, 2, 0], len(shape)).tolist()
    order = rng.permutation(len(shape)).tolist()
    stored = [size * abs(step) or 1 for size, step in zip(shape, steps, strict=True)]
    x = random_elements(rng, [stored[axis] for axis in order], dtype)
    back, index = tuple(np.argsort(order).tolist()), tuple(slice(None, None, step or 1) for step in steps)
    return [xp.broadcast_to(xp.permute_dims(xp.asarray(x), back)[index], shape) for xp in (np, of)]


def fetched_bits(tensor):
    return bits(np.asarray(tensor))


def exact(x):
    """NumPy orders bfloat16 and NaN properly only in a wider dtype."""
    with np.errstate(invalid="ignore"):
        return x.astype(np.float64) if x.dtype.name in FLOATS else x
