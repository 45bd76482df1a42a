"""This process's place among those that `torchrun` started, and what they tell one another.

On a shared file system, what one process writes may reach the others late or never be seen to change. So the first
process, the leader, reads what all of them need, and passes it on.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import TypeVar

import msgspec
import torch
from torch import Tensor, distributed

from tadbench.datasets.errors import InputError

T = TypeVar("T")


def rank() -> int:
    """This process's number, from 0."""
    return distributed.get_rank() if distributed.is_initialized() else 0


def processes() -> int:
    """How many processes share the run."""
    return distributed.get_world_size() if distributed.is_initialized() else 1


def share(items: Sequence[T]) -> Sequence[T]:
    """This process's share of some work."""
    return items[rank() :: processes()]


@contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise InputError(f"Another process of this run stopped; its own message says why. ({error})") from None


def total(values: Tensor) -> Tensor:
    """The sum of all processes' values, without a gradient."""
    values = values.detach().clone()
    if processes() > 1:
        with _together():
            distributed.all_reduce(values)
    return values


def barrier() -> None:
    """Wait for all processes."""
    total(torch.zeros(1))


def batch_mean(own_sum: Tensor, own_count: Tensor | int) -> Tensor:
    """This process's term of a mean over the whole batch. The terms average to it, however the batch is shared."""
    count = total(torch.as_tensor(own_count, device=own_sum.device))
    return own_sum * processes() / count.clamp(min=1)


def _broadcast(content: bytes, source: int) -> bytes:
    if processes() == 1:
        return content
    size = int(total(torch.tensor([len(content) if rank() == source else 0])))
    buffer = bytearray(content if rank() == source else size)
    if size:
        with _together():
            distributed.broadcast(torch.frombuffer(buffer, dtype=torch.uint8), source)
    return bytes(buffer)


def from_leader(read: Callable[[], T], kind: type[T]) -> T:
    """What `read` gives in the leader, in every process."""
    content = _broadcast(msgspec.msgpack.encode(read()) if rank() == 0 else b"", 0)
    return msgspec.msgpack.decode(content, type=kind)


def gathered(own: dict[str, T], kind: type[T]) -> dict[str, T]:
    """All processes' entries, in the leader. The others get none."""
    every: dict[str, T] = {}
    for source in range(processes()):
        content = _broadcast(msgspec.msgpack.encode(own) if rank() == source else b"", source)
        if rank() == 0:
            every |= msgspec.msgpack.decode(content, type=dict[str, kind])  # type: ignore[valid-type]
    return every


@contextmanager
def cluster(device: torch.device) -> Iterator[None]:
    """Join the other processes, if `torchrun` started several."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or distributed.is_initialized():
        yield
        return
    # One process may wait days for another's share of the videos.
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=timedelta(days=7))
    with ExitStack() as undo:
        if device.type != "cuda":
            undo.callback(distributed.destroy_process_group)
        yield
    if device.type == "cuda":  # Not after an error, when NCCL may wait for the others, and the message with it.
        distributed.destroy_process_group()
