"""A program that uses the package with types. mypy checks it against the stubs, and a test runs it.

Under strict checking a needless `type: ignore` is an error, so each of those asserts that a misuse is caught.
"""

from typing import TYPE_CHECKING, assert_type

import numpy as np

import onefold as of


@of.compile
def standardised(x: of.TensorLike, eps: float = 1e-5) -> of.Tensor:
    return (x - of.mean(x, axis=0)) / of.sqrt(of.var(x, axis=0) + eps)


def main() -> None:
    x = of.asarray([[2.0, 1.0], [1.0, 3.0]], dtype=of.float64)
    assert_type(x.shape, tuple[int, ...])
    assert_type(x.dtype, of.DType)
    assert_type(standardised(x), of.Tensor)

    assert_type(2 * x + 1j, of.Tensor)
    assert_type(x @ np.eye(2) - np.float32(1) + [1, 2], of.Tensor)
    assert_type(x[x > 1], of.Tensor)
    assert_type(x == x.T, of.Tensor)
    assert_type(complex(x[0, 0]), complex)
    assert_type(of.concat([x, np.eye(2)]), of.Tensor)
    assert_type(of.complex(x, x), of.Tensor)

    assert_type(x.reshape(1, 4).transpose().astype("float32").sum(axis=0), of.Tensor)
    assert_type(x.reshape((4,)).astype(np.dtype("int8")).topk(2).indices, of.Tensor)
    assert_type(of.zeros(2, dtype=np.float32).real, of.Tensor)

    assert_type(of.finfo(x).eps, float)
    assert_type(of.isdtype(x.dtype, ("integral", of.bool)), bool)
    assert_type(of.__array_namespace_info__().capabilities()["max dimensions"], int)

    assert_type(of.linalg.solve(x, x), of.Tensor)
    assert_type(of.linalg.eigh(x).eigenvalues, of.Tensor)
    assert_type(of.unique_counts(x).counts, of.Tensor)
    assert_type(of.random.normal(of.random.key(0), (2, 2)), of.Tensor)
    assert_type(of.optim.Adam.init([x]), of.optim.Adam)

    if TYPE_CHECKING:
        of.exp("text")  # type: ignore[arg-type]
        of.zeros(2, dtype=32)  # type: ignore[arg-type]
        of.sum(x, dim=0)  # type: ignore[call-arg]
        x.sum(dim=0)  # type: ignore[call-arg]
        x.cumsum(0)  # type: ignore[attr-defined]
        of.concatenate([x])  # type: ignore[attr-defined]
        of.linalg.solve(x)  # type: ignore[call-arg]
        of.random.gaussian(x)  # type: ignore[attr-defined]
        standardised(x, eps="small")  # type: ignore[arg-type]
