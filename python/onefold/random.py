"""Random numbers from a counter-based generator. There is no hidden state: each function takes a key."""

from ._core.random import (
    bernoulli,
    categorical,
    exponential,
    fold_in,
    key,
    normal,
    permutation,
    randint,
    split,
    uniform,
)

__all__ = [
    "bernoulli",
    "categorical",
    "exponential",
    "fold_in",
    "key",
    "normal",
    "permutation",
    "randint",
    "split",
    "uniform",
]
