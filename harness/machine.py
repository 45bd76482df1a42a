"""The hardware and software that a figure was measured on."""

import os
import platform
import re
from importlib.metadata import distributions
from pathlib import Path

import torch

_PACKAGES = ("tadbench", "torch", "numpy", "decord", "av", "fvcore")


def hardware(device: torch.device) -> str:
    """The processor, the cores that this process may use, and the GPU if one is in use."""
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cpu = f"{model[1] if model else platform.machine()}, {cores} cores, {torch.backends.cpu.get_cpu_capability()}"
    return f"{torch.cuda.get_device_name(device)}; {cpu}" if device.type == "cuda" else cpu


def versions() -> dict[str, str]:
    """The versions of Python and of those packages that can change a result."""
    found = {name: package.version for name in _PACKAGES for package in distributions(name=name)}
    return {"python": platform.python_version(), **found}
