"""The Array API's linear algebra extension, with more solvers and the matrix exponential.

A matrix is the last two axes, and any before them are a batch. The factorisations run LAPACK on the CPU. There,
integers give float32, and a matrix that holds NaN or infinity gives NaN, except that matrix_rank raises.
"""

from . import _core, _registry
from ._core import matmul as matmul
from ._core import matrix_transpose as matrix_transpose
from ._core import tensordot as tensordot
from ._core import vecdot as vecdot
from ._core.linalg import *  # noqa: F403
from ._results import CholeskyResult as CholeskyResult
from ._results import EighResult as EighResult
from ._results import EigResult as EigResult
from ._results import LstsqResult as LstsqResult
from ._results import LUFactorResult as LUFactorResult
from ._results import LUResult as LUResult
from ._results import QRResult as QRResult
from ._results import SlogdetResult as SlogdetResult
from ._results import SVDResult as SVDResult

globals()["__all__"] = _registry.names_in(_core.linalg, "matmul", "matrix_transpose", "tensordot", "vecdot")
