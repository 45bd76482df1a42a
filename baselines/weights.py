"""Weights and checkpoints as safetensors. Nothing is ever unpickled."""

import re
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor, nn

from tadbench.datasets.errors import InputError
from tadbench.datasets.files import write

RANDOM = "random"
"""The `detector.weights` that leave the trunk as it was initialised."""


def save_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    """Write tensors atomically."""
    write(path, safetensors.torch.save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}))


def load_tensors(path: Path) -> dict[str, Tensor]:
    """Read tensors."""
    try:
        return safetensors.torch.load(path.read_bytes())
    except (OSError, SafetensorError) as error:
        raise InputError(f"Cannot read the weights {path}: {error}. Restore the file.") from None


def load_into(network: nn.Module, path: Path) -> None:
    """Give a network its weights from a file, which may hold more layers."""
    tensors, own = load_tensors(path), network.state_dict()
    for name, tensor in own.items():
        if not name.endswith("num_batches_tracked") and (name not in tensors or tensors[name].shape != tensor.shape):
            raise InputError(f"{path} does not fit the network: it has no {name} of shape {tuple(tensor.shape)}.")
    network.load_state_dict({name: tensors.get(name, tensor) for name, tensor in own.items()})


def load_imagenet(trunk: nn.Module, source: str) -> None:
    """Load ImageNet weights from a safetensors file, a folder with `model.safetensors`, or a Hugging Face model."""
    if source == RANDOM:
        return
    path = Path(source).expanduser()
    remedy = (
        "Download model.safetensors from huggingface.co/timm/resnet50.a1_in1k, "
        "and pass --set detector.weights=FOLDER with the folder that holds it."
    )
    if not path.exists() and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source) and not path.parent.exists():
        path = _from_hub(source, remedy)
    path = path / "model.safetensors" if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"There are no weights at {path}. {remedy}")
    load_into(trunk, path)


def _from_hub(model: str, remedy: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(model, "model.safetensors")
    try:
        return Path(cached if isinstance(cached, str) else hf_hub_download(model, "model.safetensors"))
    except Exception as error:  # The hub's client lets the errors of its HTTP library through.
        raise InputError(f"Cannot get the weights {model} ({type(error).__name__}). {remedy}") from None
