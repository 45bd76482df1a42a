"""The training loop: data-parallel under `torchrun`, and resumable to the same weights."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from tadbench.datasets.errors import InputError

from .batch_norm import synchronised
from .devices import seeded, upload
from .processes import processes, rank, total
from .schedule import Precision, Schedule
from .weights import is_usable, leaders_tensors, load_tensors, save_tensors


@dataclass(frozen=True)
class Task:
    """One network's training. `draw` gives this process's share of a step's batch; `loss` runs the network on it.

    The processes' losses must average to that of the whole batch, as those made with `batch_mean` do.
    """

    name: str
    network: nn.Module
    schedule: Schedule
    precision: Precision
    draw: Callable[[int], list[Tensor]]
    loss: Callable[[nn.Module, Sequence[Tensor]], Tensor]
    pace: Callable[[int], float] = lambda step: 1.0
    """A further factor on each step's learning rate."""
    decays_vectors: bool = True
    """Whether weight decay reaches biases, norms and scales too."""
    average: float = 0.0
    """The decay of a moving average of the weights, which is then the result."""


class Trainer:
    """A network with its optimiser."""

    def __init__(self, task: Task, device: torch.device) -> None:
        self._task, self._device, self._bf16 = task, device, task.precision == "bf16"
        network, schedule = task.network.to(device).train(), task.schedule
        self._model = DistributedDataParallel(network) if processes() > 1 else network
        shared = {"lr": schedule.learning_rate, "weight_decay": schedule.weight_decay}
        self._weights = list(network.parameters())
        self._averages = [own.detach().clone() for own in self._weights if task.average]
        groups: list[dict[str, Any]] = [
            {"params": [own for own in self._weights if task.decays_vectors or own.dim() > 1]}
        ]
        if not task.decays_vectors:
            groups.append({"params": [own for own in self._weights if own.dim() <= 1], "weight_decay": 0.0})
        self._optimizer: torch.optim.Optimizer = (
            torch.optim.SGD(groups, momentum=schedule.momentum, **shared)  # type: ignore[arg-type]
            if schedule.optimizer == "sgd"
            else torch.optim.AdamW(groups, betas=(schedule.momentum, 0.999), fused=True, **shared)  # type: ignore[arg-type]
        )

    def step(self, number: int, batch: Sequence[Tensor]) -> float:
        """Learn from one batch, and give its loss."""
        schedule = self._task.schedule
        for group in self._optimizer.param_groups:
            group["lr"] = schedule.learning_rate * 0.1 ** (number // schedule.decay_every) * self._task.pace(number)
        self._optimizer.zero_grad()
        with synchronised(self._task.network):
            with torch.autocast(self._device.type, torch.bfloat16, self._bf16):
                loss = self._task.loss(self._model, [upload(tensor, self._device) for tensor in batch])
            loss.backward()
        if schedule.clip_norm:
            nn.utils.clip_grad_norm_(self._weights, schedule.clip_norm)
        self._optimizer.step()
        if self._averages:
            with torch.no_grad():
                torch._foreach_lerp_(self._averages, self._weights, 1 - self._task.average)  # type: ignore[arg-type]
        return total(loss).item() / processes()

    def finish(self) -> None:
        """Give the network its averaged weights, if it has any."""
        for weight, average in zip(self._weights, self._averages, strict=False):
            weight.detach().copy_(average)

    def state(self) -> dict[str, Tensor]:
        """The weights and the optimiser's state, by flat names."""
        moments = self._optimizer.state_dict()["state"]
        return {
            **{f"network/{name}": tensor for name, tensor in self._task.network.state_dict().items()},
            **{f"optimizer/{index}/{name}": tensor for index, own in moments.items() for name, tensor in own.items()},
            **{f"average/{index}": tensor for index, tensor in enumerate(self._averages)},
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        """Go back to a saved state."""
        weights: dict[str, Tensor] = {}
        moments: dict[int, dict[str, Tensor]] = {}
        for key, tensor in state.items():
            match key.split("/"):
                case ["network", name]:
                    weights[name] = tensor
                case ["average", index]:
                    self._averages[int(index)].copy_(tensor)
                case ["optimizer", index, name]:
                    moments.setdefault(int(index), {})[name] = tensor
        self._task.network.load_state_dict(weights)
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})


def train(
    task: Task,
    device: torch.device,
    checkpoint: Path,
    checkpoint_seconds: float,
    seed: int,
    progress: Callable[[int], None],
) -> dict[str, list[float]]:
    """Run the steps that `checkpoint` has not done.

    Gives each step's `loss`, its `seconds`, and how many of those were spent `waiting` for clips.
    """
    trainer, steps = Trainer(task, device), task.schedule.steps
    log: list[list[float]] = []
    if state := leaders_tensors(lambda: load_tensors(checkpoint) if is_usable(checkpoint) else {}):
        trainer.restore(state)
        log = state["log"].tolist()
    saved = time.monotonic()
    # On a CPU the step keeps every core busy, so drawing ahead would only slow it.
    with ThreadPoolExecutor(1) as loader:
        coming = None
        for step in range(len(log), steps):
            progress(step)
            started = time.perf_counter()
            batch = coming.result() if coming else task.draw(step)
            coming = loader.submit(task.draw, step + 1) if device.type == "cuda" and step + 1 < steps else None
            waiting = time.perf_counter() - started
            with seeded(int(np.random.default_rng([seed, step, rank()]).integers(1 << 62)), device):
                loss = trainer.step(step, batch)
            if not math.isfinite(loss):
                raise InputError(f"The {task.name}'s loss is {loss} at step {step}. Lower {task.name}.learning_rate.")
            log.append([loss, time.perf_counter() - started, waiting])
            if rank() == 0 and time.monotonic() - saved >= checkpoint_seconds:
                save_tensors(checkpoint, trainer.state() | {"log": torch.tensor(log, dtype=torch.float64)})
                saved = time.monotonic()
    trainer.finish()
    progress(steps)
    return {name: [row[column] for row in log] for column, name in enumerate(("loss", "seconds", "waiting"))}
