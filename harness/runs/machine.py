"""The hardware and software that a figure was measured on."""

import platform
import re
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

import torch

from tadbench import baselines, datasets
from tadbench.datasets.cores import node_cores
from tadbench.datasets.files import digest, file_hash

_PACKAGES = ("tadbench", "torch", "numpy", "decord", "av", "fvcore")


def hardware(device: torch.device) -> str:
    """The processor, the cores that this process may use, and the GPU if one is in use."""
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    cpu = (
        f"{model[1] if model else platform.machine()}, {node_cores()} cores, {torch.backends.cpu.get_cpu_capability()}"
    )
    return f"{torch.cuda.get_device_name(device)}; {cpu}" if device.type == "cuda" else cpu


def versions() -> dict[str, str]:
    """The versions of Python and of those packages that can change a result."""
    found = {name: package.version for name in _PACKAGES for package in distributions(name=name)}
    return {"python": platform.python_version(), **found}


@cache
def code_hash() -> str:
    """A hash of the code that turns a video into an answer. It changes with an edit, as the version does not."""
    folders = [Path(package.__path__[0]) for package in (baselines, datasets)]
    return digest([file_hash(path) for folder in folders for path in sorted(folder.rglob("*.py"))])
