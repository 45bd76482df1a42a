"""What can be seen of a user's method from outside: its settings, the files that they name, and its tensors."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from tadbench.datasets.files import file_hash


def named_files(value: object) -> Iterator[object]:
    """The hash of each file that an option names; in a folder that it names, each file's size and time."""
    if isinstance(value, dict | list):
        for own in value.values() if isinstance(value, dict) else value:
            yield from named_files(own)
    elif isinstance(value, str) and value:
        with suppress(OSError, ValueError, RuntimeError):
            if (path := Path(value).expanduser()).is_file():
                yield file_hash(path)
            yield from ((own.name, own.stat().st_size, own.stat().st_mtime) for own in path.rglob("*") if own.is_file())


def suits_toml(value: object) -> bool:
    """Whether a recipe can hold a value."""
    if isinstance(value, dict):
        return all(type(key) is str and suits_toml(own) for key, own in value.items())
    if isinstance(value, list | tuple):
        return all(map(suits_toml, value))
    return type(value) in (str, int, float, bool)


def comparable(value: object) -> object:
    """A value as `run.json` keeps it. Raises `TypeError` for one that is no setting, such as a network."""

    def plain(other: object) -> object:
        if isinstance(other, Path | np.generic):
            return str(other)
        raise TypeError

    return json.loads(json.dumps(msgspec.to_builtins(value, str_keys=True, enc_hook=plain)), parse_constant=str)


def plain_attributes(instance: object) -> dict[str, Any]:
    """The public attributes that are settings. A module's mode changes by itself, and is none."""
    attributes: dict[str, Any] = {}
    for name, value in getattr(instance, "__dict__", {}).items():
        with suppress(TypeError, RecursionError):
            attributes |= {name: comparable(value)} if name[0] != "_" and name != "training" else {}
    return attributes


def tensor_bytes(value: object, depth: int = 4) -> Iterator[bytes]:
    """The content of the networks, tensors and arrays among an object's attributes."""
    if isinstance(value, torch.nn.Module):
        yield from tensor_bytes(value.state_dict(), 1)
    elif isinstance(value, torch.Tensor) and not torch.nn.parameter.is_lazy(value) and value.layout == torch.strided:
        plain = (value.dequantize() if value.is_quantized else value).detach().cpu()
        yield plain.reshape(-1).contiguous().view(torch.uint8).numpy().tobytes()
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield value.tobytes()
    elif depth and isinstance(value, Mapping | Sequence) and not isinstance(value, str | bytes):
        for own in value.values() if isinstance(value, Mapping) else value:
            yield from tensor_bytes(own, depth - 1)
