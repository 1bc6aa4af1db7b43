"""ATen's operators in terms of Onefold's. Each module adds a family to the table."""

from . import (
    activations,
    attention,
    bags,
    bessel,
    creation,
    detection,
    distributions,
    drawing,
    experts,
    exponents,
    fourier,
    indexing,
    linalg,
    losses,
    norms,
    pointwise,
    polynomials,
    products,
    reductions,
    resizing,
    sequences,
    sets,
    shapes,
    spatial,
    special,
    statistics,
    transformer,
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
    "bags",
    "bessel",
    "cast",
    "creation",
    "decompositions",
    "detection",
    "distributions",
    "drawing",
    "experts",
    "exponents",
    "fourier",
    "indexing",
    "linalg",
    "losses",
    "norms",
    "pointwise",
    "polynomials",
    "products",
    "reads_data",
    "reductions",
    "resizing",
    "sequences",
    "sets",
    "shapes",
    "spatial",
    "special",
    "statistics",
    "transformer",
    "without_formulas",
]
