"""Which rows each section times, and which of them the targets on bandwidth and on threads apply to."""

import math
from typing import NamedTuple

import ml_dtypes
import numpy as np

from .cases import BASIC_INPUTS, GPU_INPUTS, INPUTS, Array
from .formulas import FUSED

DTYPES = {"float32": np.float32, "float64": np.float64, "bfloat16": ml_dtypes.bfloat16, "float16": np.float16}
BEYOND_THE_CACHE = 2**24
WORTH_TWO_THREADS = 2**18
# Cases with no transcendental function, and those with one or more for each element.
MEMORY_BOUND = {
    *("divide", "less", "diag_grad", "norm2", "rotary", "rms_norm", "layer_norm", "layer_norm_grad", "column_sum"),
    *("adamw", "row_sum", "middle_sum", "transposed_add", "stencil"),
}
COMPUTE_BOUND = {"norm2.5", "norm2.5_grad", "cross_entropy_grad", *(formula.__name__ for formula in FUSED)} - {
    "correlation",
    "moments",
}


class Workload(NamedTuple):
    case: str
    size: str
    dtype: str = "float32"

    def shape(self) -> tuple[int, ...]:
        return tuple(map(int, self.size.split("x")))

    def inputs(self) -> list[Array]:
        arrays = (INPUTS | GPU_INPUTS)[self.case](*self.shape())
        return [array.astype(DTYPES[self.dtype], copy=False) if array.dtype.kind == "f" else array for array in arrays]

    def is_memory_bound(self) -> bool:
        return self.case in MEMORY_BOUND and math.prod(self.shape()) >= BEYOND_THE_CACHE

    def traffic(self, inputs: list[Array], results: list[Array]) -> tuple[int, int]:
        """The bytes that a call must read, and those that it must write."""
        needed = inputs[1:] if self.case == "diag_grad" else inputs  # that gradient takes only the shape of its input
        return sum(array.nbytes for array in needed), sum(array.nbytes for array in results)

    def is_compute_bound(self) -> bool:
        return self.case in COMPUTE_BOUND and math.prod(self.shape()) >= WORTH_TWO_THREADS

    def name(self) -> str:
        return self.case if self.dtype == "float32" else f"{self.case} in {self.dtype}"


BASIC = [Workload(case, size) for case in BASIC_INPUTS for size in ("1x4096", "64x1024", "4096x4096")]
VARIED = [
    Workload("rms_norm", "4096x4096", "bfloat16"),
    Workload("softmax", "256x1024", "bfloat16"),
    Workload("swiglu", "256x1024", "bfloat16"),
    Workload("divide", "4096x4096", "float64"),
    Workload("layer_norm", "256x1024", "float64"),
    Workload("softmax", "256x1024", "float64"),
    Workload("norm2", "65536x3"),
    Workload("softmax", "65536x3"),
    Workload("layer_norm", "16384x13"),
    Workload("softmax", "16384x13"),
    Workload("layer_norm", "256x771"),
    Workload("softmax", "256x771"),
    Workload("row_sum", "1x16777216"),
    Workload("softmax", "1x16777216"),
    Workload("middle_sum", "64x512x512"),
    Workload("middle_softmax", "16x128x128"),
    Workload("transposed_add", "4096x4096"),
    Workload("transposed_softmax", "512x512"),
    Workload("sliced_add", "256x1024"),
    Workload("sliced_rms_norm", "256x1024"),
    Workload("stencil", "512x512"),
    Workload("stencil", "4096x4096"),
    Workload("gather", "256x1024"),
    Workload("gather_rows", "8192x256"),
    Workload("scatter_add", "256x1024"),
    Workload("scatter_add_rows", "8192x256"),
    Workload("cross_entropy_grad", "256x8192"),
]
FUSED_ROWS = [Workload(formula.__name__, "256x1024") for formula in FUSED]
EVERY_ROW = [*BASIC, *VARIED, *FUSED_ROWS]
# Taken by position, so that no row is chosen for its result. The step meets each of the three basic sizes in turn.
SAMPLE = EVERY_ROW[::4]
# The graphs that growth.cpp compiles, and their two sizes.
GRAPHS = ("chain", "layers", "gradient")
GRAPH_STEPS = (200, 2000)
