"""Errors that give Onefold's spelling of a name from NumPy, JAX or PyTorch. None of these is a second name."""

import functools
import sys
from types import ModuleType
from typing import NoReturn

from ._core import Tensor


def _table(text: str) -> dict[str, str]:
    """Each line has names, a colon, and what to write instead."""
    rows = (line.split(":", 1) for line in text.strip().splitlines())
    return {name: ours.strip() for names, ours in rows for name in names.split()}


IN_MODULES = {
    "onefold": _table(
        """
        array tensor as_tensor from_numpy: onefold.asarray
        ndarray Array: onefold.Tensor
        dtype: onefold.DType
        bool_: onefold.bool
        half: onefold.float16
        float single: onefold.float32
        double: onefold.float64
        int long: onefold.int64
        identity: onefold.eye
        clone ascontiguousarray: onefold.copy
        detach no_grad: onefold.stop_gradient
        concatenate cat hstack vstack append: onefold.concat
        column_stack dstack: onefold.stack
        array_split chunk: onefold.split
        unbind: onefold.unstack
        transpose permute swapaxes: onefold.permute_dims, or onefold.matrix_transpose for the last two axes
        movedim rollaxis: onefold.moveaxis
        ravel: onefold.flatten
        unsqueeze: onefold.expand_dims
        expand: onefold.broadcast_to
        broadcast_tensors: onefold.broadcast_arrays
        fliplr flipud: onefold.flip
        repeat_interleave: onefold.repeat
        index_select: onefold.take
        take_along_dim: onefold.take_along_axis
        put_along_axis: onefold.scatter
        argwhere flatnonzero: onefold.nonzero
        unique: onefold.unique_values, onefold.unique_counts, onefold.unique_inverse or onefold.unique_all
        digitize bucketize: onefold.searchsorted
        top_k argpartition: onefold.topk
        cumsum: onefold.cumulative_sum
        cumprod: onefold.cumulative_prod
        cummax: onefold.cumulative_max
        cummin: onefold.cumulative_min
        percentile: onefold.quantile, with q / 100
        nanpercentile: onefold.nanquantile, with q / 100
        nancumsum: onefold.cumulative_sum(onefold.where(onefold.isnan(x), 0, x))
        histc: onefold.histogram
        amax: onefold.max
        amin: onefold.min
        average: onefold.mean
        norm: onefold.linalg.vector_norm or onefold.linalg.matrix_norm
        dot mm bmm mv: onefold.matmul, or the operator @
        inner vdot: onefold.vecdot
        sub: onefold.subtract
        mul: onefold.multiply
        div true_divide: onefold.divide
        mod: onefold.remainder
        power float_power: onefold.pow
        neg: onefold.negative
        absolute fabs: onefold.abs
        clamp: onefold.clip
        around rint: onefold.round
        fix: onefold.trunc
        conjugate: onefold.conj
        expit: onefold.sigmoid
        log_sigmoid: onefold.logsigmoid
        swish: onefold.silu
        gammaln: onefold.lgamma
        psi: onefold.digamma
        igamma: onefold.gammainc
        igammac: onefold.gammaincc
        arcsin: onefold.asin
        arccos: onefold.acos
        arctan: onefold.atan
        arctan2: onefold.atan2
        arcsinh: onefold.asinh
        arccosh: onefold.acosh
        arctanh: onefold.atanh
        eq: onefold.equal
        ne: onefold.not_equal
        lt: onefold.less
        le: onefold.less_equal
        gt: onefold.greater
        ge: onefold.greater_equal
        array_equal: onefold.all(x1 == x2)
        invert bitwise_not: onefold.bitwise_invert
        left_shift: onefold.bitwise_left_shift
        right_shift: onefold.bitwise_right_shift
        promote_types: onefold.result_type
        issubdtype: onefold.isdtype
        rand: onefold.random.uniform
        randn: onefold.random.normal
        randperm: onefold.random.permutation
        manual_seed: onefold.random.key
        multinomial: onefold.random.choice
        jit: onefold.compile
        lax: onefold.scan, onefold.while_loop, onefold.cond or onefold.dynamic_slice
        fori_loop: onefold.scan over onefold.arange, or onefold.while_loop
        switch: onefold.cond within onefold.cond
        remat: onefold.checkpoint
        jacrev jacfwd: onefold.jacobian
        make_jaxpr: onefold.graph_of
        tree tree_util: onefold.tree_map
        device_put: x.to_device
        torch: import onefold.torch
        paddle: import onefold.paddle
        distributed: import onefold.distributed
        """
    ),
    "onefold.fft": {f"{kind}2": f"onefold.fft.{kind}n with axes=(-2, -1)" for kind in ("fft", "ifft", "rfft", "irfft")},
    "onefold.linalg": _table(
        """
        norm: onefold.linalg.vector_norm or onefold.linalg.matrix_norm
        inverse: onefold.linalg.inv
        expm: onefold.linalg.matrix_exp
        cho_factor: onefold.linalg.cholesky
        cho_solve: onefold.linalg.cholesky_solve
        triangular_solve: onefold.linalg.solve_triangular
        """
    ),
    "onefold.random": _table(
        """
        PRNGKey seed default_rng RandomState: onefold.random.key
        rand random: onefold.random.uniform
        randn standard_normal: onefold.random.normal
        integers: onefold.random.randint
        shuffle: onefold.random.permutation
        """
    ),
}

IN_TENSOR = _table(
    """
    cumsum: x.cumulative_sum
    cumprod: x.cumulative_prod
    ravel: x.flatten
    view: x.reshape
    permute swapaxes: x.transpose, which takes all the axes, or x.mT
    unsqueeze: x.expand_dims
    expand: x.broadcast_to
    clamp: x.clip
    conjugate: x.conj
    clone contiguous: x.copy
    to: x.astype or x.to_device
    cpu cuda: x.to_device
    numel: x.size
    dim: x.ndim
    dot: the operator @
    sort: onefold.sort, which gives a new tensor
    diagonal: onefold.linalg.diagonal
    trace: onefold.linalg.trace
    norm: onefold.linalg.vector_norm
    fill: x[...] = value
    at: x[index] = value, on x.copy() to keep the old values
    numpy: numpy.asarray(x)
    detach: onefold.stop_gradient
    backward: onefold.grad
    """
)


def _refuse(module_name: str, name: str) -> NoReturn:
    """The __getattr__ of a module."""
    message = f"module {module_name!r} has no attribute {name!r}"
    ours = IN_MODULES[module_name].get(name) or (None if name.startswith("_") else _elsewhere(name))
    raise AttributeError(f"{message}: use {ours}" if ours else message)


def _elsewhere(name: str) -> str | None:
    """Where in the package the name is."""
    package = sys.modules["onefold"]
    inner = (module for key, module in vars(package).items() if isinstance(module, ModuleType) and key[0] != "_")
    homes = [module.__name__ for module in inner if name in getattr(module, "__all__", ())]
    return " or ".join(f"{home}.{name}" for home in (["onefold"] if name in vars(package) else homes))


class _Missing:
    """Not an attribute: its error says what to write instead."""

    __nb_signature__ = ""  # which keeps it out of the stubs

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> NoReturn:
        raise AttributeError(f"a Tensor has no attribute {self._name!r}: use {IN_TENSOR[self._name]}")


def _attributes(x: Tensor) -> list[str]:
    return [name for name in object.__dir__(x) if name not in IN_TENSOR]


def install() -> None:
    """This is done at run time, since a type checker that saw a __getattr__ would accept every name."""
    for name in IN_MODULES:
        vars(sys.modules[name])["__getattr__"] = functools.partial(_refuse, name)
    # With a __getattr__ on the class, Python would look up every method the slow way.
    for name, value in {"__dir__": _attributes, **{name: _Missing(name) for name in IN_TENSOR}}.items():
        setattr(Tensor, name, value)
