"""Collectives over nested tensors, and data-parallel gradients, on torch.distributed.

Every process of the group must make the same calls in the same order. The arguments are left as they are.
"""

import atexit
import dataclasses
import datetime
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import torch
import torch.distributed as dist

import onefold as of

from ._core import Tensor, support
from ._transforms import _name_of
from ._transport import Channel, CommunicationError
from ._trees import leaves_of, named_parts, rebuilt

__all__ = [
    "CommunicationError",
    "all_gather",
    "all_reduce",
    "broadcast",
    "init",
    "rank",
    "reduce_scatter",
    "shutdown",
    "value_and_grad",
    "world_size",
]

_BUCKET_BYTES = 25 << 20

Reduction = Literal["sum", "mean", "max", "min"]
#: Starts to send a bucket. What it returns waits, and gives the result for each tensor.
Sender = Callable[[list[Tensor]], Callable[[], list[Tensor]]]


def init(backend: str | None = None, timeout: float = 300, **options: Any) -> None:
    """Joins the processes that torchrun started. A call that waits for one over `timeout` seconds fails.

    The back end is Gloo, and NCCL for CUDA tensors where PyTorch has both it and a GPU. The options go to
    torch.distributed.init_process_group: without torchrun, give init_method, rank and world_size. A group from
    torch.distributed.new_group does not inherit the timeout.
    """
    if not 0 < timeout < math.inf:
        raise ValueError(f"init: timeout must be a positive number of seconds, got {timeout}")
    if backend is None:
        backend = "cpu:gloo,cuda:nccl" if dist.is_nccl_available() and torch.cuda.is_available() else "gloo"
    dist.init_process_group(backend, timeout=datetime.timedelta(seconds=timeout), **options)
    atexit.register(shutdown)


def shutdown() -> None:
    """Leaves the processes that init joined. It happens at exit anyway."""
    if dist.is_initialized():
        dist.destroy_process_group()


def rank(group: Any = None) -> int:
    """This process's number in the group, from 0."""
    return Channel("rank", group).rank


def world_size(group: Any = None) -> int:
    """The count of processes in the group."""
    return Channel("world_size", group).size


def _paths(tree: object, path: str = "value") -> Iterator[str]:
    """The name of each leaf."""
    if (parts := named_parts(tree)) is None:
        yield path
        return
    for key, part in parts.items():
        yield from _paths(part, f"{path}[{key!r}]")


def _tensor(caller: str, path: str, leaf: Any) -> Tensor:
    if isinstance(leaf, str | bytes) or not (isinstance(leaf, int | float | complex) or hasattr(leaf, "__array__")):
        raise of.DTypeError(f"{caller}: {path} must be a tensor, an array, a number or None, got {type(leaf).__name__}")
    x = of.asarray(leaf, dtype={float: of.float64, complex: of.complex128}.get(type(leaf)))
    if support.is_recorded(x):
        raise RuntimeError(
            f"{caller}: a collective cannot be traced or differentiated, as {path} would be: call it outside compile "
            "and grad, or under grad on stop_gradient of the tensor"
        )
    return x


@dataclasses.dataclass
class _Bucket:
    places: list[int] = dataclasses.field(default_factory=list)
    bytes: int = 0


def _buckets(tensors: dict[int, Tensor], limit: int) -> list[_Bucket]:
    """Each has one dtype and device. A tensor over the limit goes alone."""
    buckets: list[_Bucket] = []
    filling: dict[tuple[of.DType, str], _Bucket] = {}
    for place, x in tensors.items():
        bucket = filling.get((x.dtype, x.device))
        if bucket is None or bucket.bytes + x.size * x.dtype.itemsize > limit:
            buckets.append(bucket := _Bucket())
            filling[x.dtype, x.device] = bucket
        bucket.places.append(place)
        bucket.bytes += x.size * x.dtype.itemsize
    return buckets


def _exchange(
    channel: Channel,
    call: str,
    tree: object,
    send: Sender,
    bucket_bytes: int,
    check: Callable[[str, Tensor], None] = lambda path, x: None,
) -> Any:
    if not isinstance(bucket_bytes, int) or bucket_bytes < 1:
        raise ValueError(f"{channel.caller}: bucket_bytes must be a positive integer, got {bucket_bytes!r}")
    leaves, paths = list(leaves_of(tree)), list(_paths(tree))
    # In the order of their names, so that dicts match by key.
    places = sorted((place for place, leaf in enumerate(leaves) if leaf is not None), key=paths.__getitem__)
    tensors = {place: _tensor(channel.caller, paths[place], leaves[place]) for place in places}
    if support.is_recorded(of.asarray(0)):  # a function that is being traced may also capture the tensors
        raise RuntimeError(f"{channel.caller}: a collective cannot be traced: call it outside compile and vmap")
    buckets = _buckets(tensors, bucket_bytes)
    kinds = {place: f"{x.dtype} {x.shape} on {x.device.partition(':')[0]}" for place, x in tensors.items()}
    channel.agree(
        [
            call,
            *(f"{paths[place]}: {kinds[place]}" for place in places),
            *(f"a bucket of {[paths[place] for place in bucket.places]}" for bucket in buckets),
        ]
    )
    for place, x in tensors.items():
        check(paths[place], x)

    # Each bucket is on its way while the next is packed.
    transfers = [send([tensors[place] for place in bucket.places]) for bucket in buckets]
    for bucket, finish in zip(buckets, transfers, strict=True):
        for place, result in zip(bucket.places, finish(), strict=True):
            leaves[place] = result.to_device(tensors[place].device)
    return rebuilt(tree, iter(leaves))


@of.compile
def _packed(tensors: list[Tensor], rows: int, dtype: of.DType, divisor: int) -> Tensor:
    """A new vector, with the first of `rows` equal parts of each tensor, then the second of each, and so on."""
    joined = of.astype(of.concat([of.reshape(x, (rows, x.size // rows)) for x in tensors], axis=1), dtype)
    return of.copy(of.reshape(joined if divisor == 1 else joined / divisor, (-1,)))


def _start(
    channel: Channel, transfer: Callable[[Tensor], Callable[[], Tensor]], packed: Tensor, copies: int | None = None
) -> Callable[[], Tensor]:
    if packed.size == 0:
        return lambda: packed if copies is None else of.reshape(packed, (copies, 0))
    return transfer(packed.to_device(channel.carrier(packed.device)))


def _unpacked(packed: Tensor, shapes: Sequence[tuple[int, ...]]) -> list[Tensor]:
    """Cuts up the last axis."""
    parts = of.split(packed, [math.prod(shape) for shape in shapes], axis=-1)
    return [of.reshape(part, (*packed.shape[:-1], *shape)) for part, shape in zip(parts, shapes, strict=True)]


def _gathering(channel: Channel, tensors: list[Tensor], rows: int = 1) -> Callable[[], Tensor]:
    return _start(channel, channel.gather, _packed(tensors, rows, tensors[0].dtype, 1), copies=channel.size)


def _summed_as(dtype: of.DType, op: str) -> tuple[of.DType, of.DType]:
    """The dtype to add in, and that of the result, which is the one that sum or mean gives."""
    if of.isdtype(dtype, ("real floating", "complex floating")):
        return of.result_type(dtype, of.float32), dtype
    if op == "mean":
        return of.float64, of.float32
    return of.int64, of.uint64 if of.isdtype(dtype, "unsigned integer") else of.int64


def _reducer(channel: Channel, op: str, scatter: bool) -> Sender:
    if op not in ("sum", "mean", "max", "min"):
        raise ValueError(f"{channel.caller}: op must be 'sum', 'mean', 'max' or 'min', got {op!r}")
    rows = channel.size if scatter else 1

    def send(tensors: list[Tensor]) -> Callable[[], list[Tensor]]:
        shapes = [(x.shape[0] // rows, *x.shape[1:]) if scatter else x.shape for x in tensors]
        if op in ("sum", "mean"):
            wide, dtype = _summed_as(tensors[0].dtype, op)
            packed = _packed(tensors, rows, wide, channel.size if op == "mean" else 1)
            total = _start(channel, channel.sum_own_part if scatter else channel.sum, packed)
            return lambda: _unpacked(of.astype(total(), dtype, copy=False), shapes)

        # The back ends' own extremes can lose a NaN, and lack some dtypes.
        gathered = _gathering(channel, tensors, rows)
        size = sum(map(math.prod, shapes))
        own = slice(channel.rank * size, (channel.rank + 1) * size) if scatter else slice(None)
        return lambda: _unpacked((of.max if op == "max" else of.min)(gathered()[:, own], axis=0), shapes)

    return send


def all_reduce(value: Any, op: Reduction = "sum", *, group: Any = None, bucket_bytes: int = _BUCKET_BYTES) -> Any:
    """For each tensor, what sum, mean, max or min gives over its values in all the processes."""
    channel = Channel("all_reduce", group)
    return _exchange(channel, f"all_reduce by {op}", value, _reducer(channel, op, scatter=False), bucket_bytes)


def reduce_scatter(value: Any, op: Reduction = "sum", *, group: Any = None, bucket_bytes: int = _BUCKET_BYTES) -> Any:
    """This process's part of what all_reduce gives. Axis 0 is cut into equal parts, in the order of the ranks."""
    channel = Channel("reduce_scatter", group)

    def check(path: str, x: Tensor) -> None:
        if x.ndim == 0 or x.shape[0] % channel.size != 0:
            raise ValueError(f"reduce_scatter: axis 0 of {path} must cut into {channel.size} parts, got {x.shape}")

    send = _reducer(channel, op, scatter=True)
    return _exchange(channel, f"reduce_scatter by {op}", value, send, bucket_bytes, check)


def all_gather(value: Any, *, group: Any = None, bucket_bytes: int = _BUCKET_BYTES) -> Any:
    """Each tensor of all the processes, joined on axis 0 in the order of the ranks. A 0-D one counts as length 1."""
    channel = Channel("all_gather", group)

    def joined(stack: Tensor) -> Tensor:
        return of.reshape(stack, (math.prod(stack.shape[:2]), *stack.shape[2:]))

    def send(tensors: list[Tensor]) -> Callable[[], list[Tensor]]:
        gathered = _gathering(channel, tensors)
        return lambda: [joined(stack) for stack in _unpacked(gathered(), [x.shape for x in tensors])]

    return _exchange(channel, "all_gather", value, send, bucket_bytes)


def broadcast(value: Any, src: int = 0, *, group: Any = None, bucket_bytes: int = _BUCKET_BYTES) -> Any:
    """The tensors of the process whose rank in the group is src. The others give any of the same shapes and dtypes."""
    channel = Channel("broadcast", group)
    if not isinstance(src, int) or not 0 <= src < channel.size:
        raise ValueError(f"broadcast: src must be a rank in [0, {channel.size}), got {src!r}")

    def send(tensors: list[Tensor]) -> Callable[[], list[Tensor]]:
        received = _start(channel, lambda x: channel.broadcast(x, src), _packed(tensors, 1, tensors[0].dtype, 1))
        return lambda: _unpacked(received(), [x.shape for x in tensors])

    return _exchange(channel, f"broadcast from {src}", value, send, bucket_bytes)


def value_and_grad(
    fn: Callable[..., object],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    compile: bool = False,
    group: Any = None,
    bucket_bytes: int = _BUCKET_BYTES,
) -> Callable[..., tuple[Any, Any]]:
    """onefold.value_and_grad, with the value and the gradients averaged over the processes. aux stays each one's own.

    If fn is a mean over its batch, and the processes have equal parts of a batch, they all get the results for the
    whole of it. With compile, each one's own forward and backward passes are compiled together.
    """
    local = of.value_and_grad(fn, argnums, has_aux)
    if compile:
        local = of.compile(local)

    def averaged(*args: object, **kwargs: object) -> tuple[Any, Any]:
        channel = Channel("value_and_grad", group)
        result, gradients = local(*args, **kwargs)
        own = {"value": result[0] if has_aux else result, "gradients": gradients}
        mean = _exchange(channel, "value_and_grad", own, _reducer(channel, "mean", scatter=False), bucket_bytes)
        return (mean["value"], result[1]) if has_aux else mean["value"], mean["gradients"]

    averaged.__name__ = f"value_and_grad({_name_of(fn)})"
    return averaged
