"""The Array API's linear algebra extension."""

from ._core import matmul, matrix_transpose, vecdot
from ._core.linalg import vector_norm

__all__ = ["matmul", "matrix_transpose", "vecdot", "vector_norm"]
