"""One collective call, as torch.distributed carries it: the devices, the agreement between processes, and failures."""

import contextlib
import hashlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.distributed as dist

import onefold as of

from ._core import Tensor, support

# PyTorch has renamed these two.
_all_gather = getattr(dist, "all_gather_single", dist.all_gather_into_tensor)
_reduce_scatter = getattr(dist, "reduce_scatter_single", dist.reduce_scatter_tensor)

#: Waits for a transfer, and gives its result.
Pending = Callable[[], Tensor]


class CommunicationError(RuntimeError):
    """Another process has stopped, or did not answer within the timeout."""


def _bytes(tensor: Any) -> Any:
    """Every back end can move these, whatever dtypes it knows."""
    return tensor.view(torch.uint8)


def _reals(tensor: Any) -> Any:
    return torch.view_as_real(tensor).view(-1) if tensor.is_complex() else tensor


class Channel:
    """The transfers take contiguous vectors that are not empty, and may overwrite them."""

    def __init__(self, caller: str, group: Any) -> None:
        if not dist.is_initialized():
            raise RuntimeError(f"{caller}: there is no process group: call onefold.distributed.init() first")
        self.caller, self.group = caller, group
        self.rank, self.size = int(dist.get_rank(group)), int(dist.get_world_size(group))
        if self.rank < 0:
            raise ValueError(f"{caller}: process {dist.get_rank()} is not a member of the group")

    def carrier(self, device: str) -> str:
        """The device on which the tensors of `device` travel."""
        served = {entry.partition(":")[0] for entry in dist.get_backend_config(self.group).split(",")}
        if device.partition(":")[0] == "cuda" and "cuda" in served and torch.cuda.is_available():
            return device
        return "cpu" if "cpu" in served else f"cuda:{torch.cuda.current_device()}"

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise CommunicationError(
                f"{self.caller}: process {self.rank} of {self.size} lost contact with another, which has stopped or "
                f"did not make this call within the timeout. torch.distributed reports: {error}"
            ) from error

    def _start(self, result: Any, collective: Callable[..., Any], *args: object, **kwargs: object) -> Pending:
        with self._reporting():
            work = collective(*args, **kwargs, group=self.group, async_op=True)

        def finish() -> Tensor:
            with self._reporting():
                work.wait()
            return of.from_dlpack(result)

        return finish

    def sum(self, x: Tensor) -> Pending:
        buffer = torch.from_dlpack(x)
        return self._start(buffer, dist.all_reduce, _reals(buffer))

    def sum_own_part(self, x: Tensor) -> Pending:
        buffer = torch.from_dlpack(x)
        result = buffer.new_empty(x.size // self.size)
        return self._start(result, _reduce_scatter, _reals(result), _reals(buffer))

    def gather(self, x: Tensor) -> Pending:
        """Gives one row for each process."""
        buffer = torch.from_dlpack(x)
        result = buffer.new_empty(self.size * x.size)
        return self._start(result.view(self.size, -1), _all_gather, _bytes(result), _bytes(buffer))

    def broadcast(self, x: Tensor, source: int) -> Pending:
        buffer = torch.from_dlpack(x)
        return self._start(buffer, dist.broadcast, _bytes(buffer), group_src=source)

    def _from_each(self, data: bytes) -> list[bytes]:
        sent = of.asarray(bytearray(data), device=self.carrier("cpu"))
        return [support.to_bytes(row) for row in self.gather(sent)()]

    def agree(self, lines: list[str]) -> None:
        """Raises in every process unless all give these lines. Gloo would mix the tensors up, or abort."""
        text = "\n".join(lines).encode()
        summaries = self._from_each(len(text).to_bytes(8) + hashlib.sha256(text).digest())
        if len(set(summaries)) == 1:
            return
        longest = max(int.from_bytes(summary[:8]) for summary in summaries)
        texts = [found.rstrip().decode().split("\n") for found in self._from_each(text.ljust(longest))]
        for said in itertools.zip_longest(*texts, fillvalue="nothing more"):
            for rank, line in enumerate(said):
                if line != said[0]:
                    raise ValueError(
                        f"{self.caller}: every process must make the same call on tensors of the same shapes and "
                        f"dtypes, but process 0 has {said[0]} where process {rank} has {line}"
                    )
