"""ATen's operators in terms of Onefold's. Each module adds a family to the table."""

from . import (
    activations,
    attention,
    bessel,
    creation,
    fourier,
    indexing,
    losses,
    norms,
    pointwise,
    polynomials,
    products,
    reductions,
    resizing,
    shapes,
    spatial,
    special,
    statistics,
)
from .decomposed import decompositions
from .formulas import without_formulas
from .indexing import reads_data
from .namesakes import add_namesakes
from .table import LOWERINGS, cast

NAMESAKES = add_namesakes()  # last, since a row of the families comes first

__all__ = [
    "LOWERINGS",
    "NAMESAKES",
    "activations",
    "attention",
    "bessel",
    "cast",
    "creation",
    "decompositions",
    "fourier",
    "indexing",
    "losses",
    "norms",
    "pointwise",
    "polynomials",
    "products",
    "reads_data",
    "reductions",
    "resizing",
    "shapes",
    "spatial",
    "special",
    "statistics",
    "without_formulas",
]
