"""Weights and checkpoints as safetensors. Nothing is ever unpickled."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from tadbench.datasets.errors import InputError
from tadbench.datasets.files import write

from .processes import from_leader

_log = logging.getLogger(__name__)


def _packed(tensors: Mapping[str, Tensor]) -> bytes:
    return safetensors.torch.save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()})


def save_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    """Write tensors atomically."""
    write(path, _packed(tensors))


def load_tensors(path: Path) -> dict[str, Tensor]:
    """Read tensors."""
    try:
        return safetensors.torch.load(path.read_bytes())
    except (OSError, SafetensorError) as error:
        raise InputError(f"Cannot read the weights {path}: {error}. Restore the file.") from None


def leaders_tensors(read: Callable[[], Mapping[str, Tensor]]) -> dict[str, Tensor]:
    """What `read` gives in the leader, in every process."""
    return safetensors.torch.load(from_leader(lambda: _packed(read()), bytes))


def is_whole(path: Path) -> bool:
    """Whether saved tensors are there, and not cut off."""
    try:
        with safe_open(path, "pt"):
            return True
    except (FileNotFoundError, SafetensorError):
        return False


def is_usable(path: Path) -> bool:
    """Whether saved tensors are whole. Of a damaged file, it says that the work is done again."""
    if not (whole := is_whole(path)) and path.exists():
        _log.warning(f"{path} is damaged, so it is made again.")
    return whole


def load_into(network: nn.Module, path: Path) -> None:
    """Give a network its weights from a file, which may hold more layers."""
    tensors, own = load_tensors(path), network.state_dict()
    for name, tensor in own.items():
        if not name.endswith("num_batches_tracked") and (name not in tensors or tensors[name].shape != tensor.shape):
            raise InputError(f"{path} does not fit the network: it has no {name} of shape {tuple(tensor.shape)}.")
    network.load_state_dict({name: tensors.get(name, tensor) for name, tensor in own.items()})
