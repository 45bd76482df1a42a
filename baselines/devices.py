"""Where the networks run: the device, and this process's place among those that `torchrun` started."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

import torch
from torch import distributed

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


def barrier() -> None:
    """Wait for all processes."""
    try:
        if distributed.is_initialized():
            distributed.all_reduce(torch.zeros(1))
    except RuntimeError:
        raise InputError("Another process of this run stopped; its own message says why.") from None


def choose_device(name: str) -> torch.device:
    """The recipe's device; under `torchrun`, this process's own GPU."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    number = int(os.environ.get("LOCAL_RANK", "0"))
    if number >= torch.cuda.device_count():
        raise InputError(
            f"This needs CUDA device {number}, and torch sees {torch.cuda.device_count()}. Use device=cpu."
        )
    torch.cuda.set_device(number)
    # fp32 is to mean fp32, and a seed is to give one result.
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.deterministic = False, True
    return torch.device("cuda", number)


def upload(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Move a tensor to the device, through pinned memory if that is a GPU."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


@contextmanager
def cluster(device_name: str) -> Iterator[None]:
    """Join the other processes, if `torchrun` started several."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or distributed.is_initialized():
        yield
        return
    backend = "cpu:gloo,cuda:nccl" if choose_device(device_name).type == "cuda" else "gloo"
    # One process may wait days for another's share of the videos.
    distributed.init_process_group(backend, timeout=timedelta(days=7))
    try:
        yield
    finally:
        distributed.destroy_process_group()
