"""Where the networks run: the device, its threads, its random numbers and its memory."""

import logging
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import torch

from tadbench.datasets.cores import granted_cores
from tadbench.datasets.errors import InputError

_OUT_OF_MEMORY = "out of memory|allocate memory|not enough memory|bad_alloc|ALLOC_FAILED"
_log = logging.getLogger(__name__)


def choose_device(name: str) -> torch.device:
    """The recipe's device; under `torchrun`, this process's own GPU."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    number = int(os.environ.get("LOCAL_RANK", "0"))
    if number >= torch.cuda.device_count():
        raise InputError(
            f"This needs CUDA device {number}, and torch sees {torch.cuda.device_count()}. Use device=cpu."
        )
    return torch.device("cuda", number)


def _has_gpu() -> bool:
    """Whether the driver shows a GPU that the user has not hidden."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    if any(Path("/dev").glob("nvidia[0-9]*")):
        return True
    with suppress(OSError, subprocess.SubprocessError):
        return bool(shutil.which("nvidia-smi") and subprocess.check_output(["nvidia-smi", "-L"], timeout=10))
    return False


def _threads() -> int:
    """What the user set, or else what is granted. torch counts a container's host, and `torchrun` sets just 1."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        with suppress(psutil.Error):
            if "OMP_NUM_THREADS" not in psutil.Process(os.getppid()).environ():
                return granted_cores()
    own = torch.get_num_threads()
    return own if "OMP_NUM_THREADS" in os.environ else min(own, granted_cores())


@contextmanager
def computing(name: str) -> Iterator[torch.device]:
    """Set torch up for a job on the recipe's device, and give the caller's settings back afterwards."""
    device, cudnn = choose_device(name), torch.backends.cudnn
    if name == "auto" and device.type == "cpu" and _has_gpu():
        why = f"for CUDA {torch.version.cuda} cannot use it; check the driver" if torch.version.cuda else "has no CUDA"
        _log.warning(f"This runs on the CPU: there is a GPU, but torch {torch.__version__} {why}.")
    with ExitStack() as undo:
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(_threads())
        if device.type == "cuda":
            undo.enter_context(torch.cuda.device(device))
            for flag, value in (("allow_tf32", False), ("deterministic", True)):  # fp32 is to mean fp32.
                undo.callback(setattr, cudnn, flag, getattr(cudnn, flag))
                setattr(cudnn, flag, value)
        yield device


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch on the CPU and the device for a block. The caller's random numbers go on as if it had not run."""
    gpus = [device.index] if device and device.type == "cuda" else []
    with torch.random.fork_rng(gpus, device_type="cuda"):
        for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)):
            generator.manual_seed(seed)
        yield


@contextmanager
def memory_advice(advice: str) -> Iterator[None]:
    """Turn running out of memory into a message that says what to set."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not isinstance(error, MemoryError | torch.OutOfMemoryError) and not re.search(_OUT_OF_MEMORY, str(error)):
            raise
        raise InputError(f"The job ran out of memory. {advice}. Finished work is kept.") from None


def upload(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Move a tensor to the device, through pinned memory if that is a GPU."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor
