"""What is timed: each workload's inputs and targets. Each library has a module that says how it computes them."""

import importlib
import itertools
import math
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import rows

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"

LLAMA = "HuggingFaceTB/SmolLM2-135M-Instruct"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MINILM_ONNX = "Xenova/all-MiniLM-L6-v2"
PROMPT_TOKENS = 128

WIDTHS = (2, 64, 64, 64, 1)
INTERIOR_POINTS, BOUNDARY_POINTS = 2048, 256
VISCOSITY = 0.01 / math.pi
RATE, BETA1, BETA2, ADAM_EPS = 1e-3, 0.9, 0.999, 1e-8


class Workload(NamedTuple):
    name: str
    kind: str
    """The name of the function, in each library's module, that prepares it."""
    dtype: str
    targets: dict[str, float | None]
    """For each peer, the speed-up over it that is wanted. 1 means ahead, and None that it is only reported."""
    shape: tuple[int, int] = (1, PROMPT_TOKENS)
    """Of the token ids."""

    def key(self) -> rows.Workload:
        model, _, size = self.name.partition("-")
        return rows.Workload(model, size, self.dtype)


def _workloads() -> list[Workload]:
    found = []
    for dtype in ("float32", "bfloat16"):
        for kind in ("decode", "prefill"):
            found.append(Workload(f"smollm2-{kind}", kind, dtype, {"eager": 1.4, "inductor": 1, "llama.cpp": None}))
    for dtype in ("float32", "bfloat16"):
        for lines, tokens in ((1, 16), (1, 128), (32, 128)):
            targets: dict[str, float | None] = {"eager": 1.3, **({"onnxruntime": 1} if dtype == "float32" else {})}
            found.append(Workload(f"minilm-{lines}x{tokens}", "encode", dtype, targets, (lines, tokens)))
    return found + [
        Workload("burgers-step", "train", dtype, {"eager": 2, "jax": 1.2}) for dtype in ("float32", "float64")
    ]


WORKLOADS = _workloads()


def example(name: str) -> Any:
    """A module of examples/, so that what is timed is what users run."""
    if str(EXAMPLES) not in sys.path:
        sys.path.insert(0, str(EXAMPLES))
    return importlib.import_module(name)


def token_ids(shape: tuple[int, int]) -> NDArray[np.int64]:
    """Ordinary tokens in both vocabularies."""
    return np.random.default_rng(0).integers(1000, 30000, shape)


class Burgers(NamedTuple):
    """u_t + u u_x = VISCOSITY u_xx, where u is -sin(pi x) at t = 0, and 0 at x = -1 and x = 1."""

    parameters: list[Any]
    """Each layer's weight, [outputs, inputs], and then its bias."""
    x: Any
    t: Any
    boundary_x: Any
    boundary_t: Any
    boundary_u: Any


def burgers(dtype: str, convert: Any) -> Burgers:
    """The same numbers on every call, as `convert` makes them from NumPy's arrays."""
    random = np.random.default_rng(0)
    parameters = []
    for inputs, outputs in itertools.pairwise(WIDTHS):
        parameters += [random.normal(0, inputs**-0.5, (outputs, inputs)), random.normal(0, 0.1, outputs)]
    x, t = random.uniform(-1, 1, INTERIOR_POINTS), random.uniform(0, 1, INTERIOR_POINTS)
    half = BOUNDARY_POINTS // 2
    boundary_x = np.concatenate([random.uniform(-1, 1, half), random.choice([-1, 1], half)])
    boundary_t = np.concatenate([np.zeros(half), random.uniform(0, 1, half)])
    points = (x, t, boundary_x, boundary_t, -np.sin(np.pi * boundary_x))
    return Burgers([convert(p.astype(dtype)) for p in parameters], *(convert(p.astype(dtype)) for p in points))
