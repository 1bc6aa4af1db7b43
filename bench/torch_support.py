"""What the benchmarks that run PyTorch have in common."""

from collections.abc import Callable
from typing import Any

from torch._inductor import cpu_vec_isa


def require_vectorised_inductor() -> None:
    if not cpu_vec_isa.pick_vec_isa():
        raise RuntimeError("Inductor found no vector instruction set, so it would be timed on scalar code")


def rewinder(cache: Any) -> Callable[[], None]:
    """A function that puts a KV cache of transformers back as it is now, so that every call decodes the same token."""
    saved = [(layer, layer.keys, layer.values) for layer in cache.layers]

    def rewind() -> None:
        for layer, keys, values in saved:
            layer.keys, layer.values = keys, values

    return rewind
