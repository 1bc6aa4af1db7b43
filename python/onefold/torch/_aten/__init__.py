"""ATen's operators in terms of Onefold's. Each module adds a family to the table."""

from . import attention, creation, fourier, indexing, norms, pointwise, products, reductions, shapes, spatial
from .decomposed import decompositions
from .indexing import reads_data
from .table import LOWERINGS, cast

__all__ = [
    "LOWERINGS",
    "attention",
    "cast",
    "creation",
    "decompositions",
    "fourier",
    "indexing",
    "norms",
    "pointwise",
    "products",
    "reads_data",
    "reductions",
    "shapes",
    "spatial",
]
