"""Finding the ImageNet weights that the detector starts from."""

import re
from pathlib import Path

from torch import nn

from tadbench.baselines.training.weights import load_into
from tadbench.datasets.errors import InputError
from tadbench.datasets.files import file_hash

RANDOM = "random"
"""The `detector.weights` that leave the backbone as it was initialised."""

MODEL = "timm/resnet50.a1_in1k"
REVISION = "767268603ca0cb0bfe326fa87277f19c419566ef"
SHA256 = "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb"
_FILE = "model.safetensors"
_REMEDY = f"Download {_FILE} from huggingface.co/{MODEL}, and pass --set detector.weights=FOLDER with its folder."


def imagenet_file(source: str) -> Path:
    """The weights in a file, in a folder with `model.safetensors`, or in a Hugging Face MODEL or MODEL@REVISION."""
    path, on_hub = Path(source).expanduser(), re.fullmatch(r"(\w[\w.-]*/\w[\w.-]*)(?:@([\w./-]+))?", source)
    if on_hub and not path.exists() and (on_hub[1] == MODEL or not path.parent.exists()):
        path = _from_hub(on_hub[1], on_hub[2] or (REVISION if on_hub[1] == MODEL else None))
        if source == MODEL and file_hash(path) != SHA256:
            raise InputError(f"{path} is not the published file. Delete it and the file that it links to.")
    path = path / _FILE if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"There are no weights at {path}. {_REMEDY}")
    return path


def imagenet_hash(source: str) -> str:
    """The SHA-256 of the weights. That of the default model is known without a download."""
    if source == RANDOM:
        return RANDOM
    return SHA256 if source == MODEL and not Path(source).exists() else file_hash(imagenet_file(source))


def load_imagenet(backbone: nn.Module, source: str) -> None:
    """Give a backbone its first weights."""
    if source != RANDOM:
        load_into(backbone, imagenet_file(source))


def _from_hub(model: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(model, _FILE, revision=revision)
    try:
        return Path(cached if isinstance(cached, str) else hf_hub_download(model, _FILE, revision=revision))
    except Exception as error:  # The hub's client lets the errors of its HTTP library through.
        raise InputError(f"Cannot get the weights {model} ({type(error).__name__}). {_REMEDY}") from None
