"""ActionFormer as a method: training, loading and detecting."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from tadbench.baselines.method import Output, Progress, TrainingSet
from tadbench.baselines.training.devices import choose_device, memory_advice, seeded
from tadbench.baselines.training.loop import Task, train
from tadbench.baselines.training.processes import barrier, from_leader, rank
from tadbench.baselines.training.schedule import Schedule
from tadbench.baselines.training.weights import is_usable, leaders_tensors, load_tensors, save_tensors
from tadbench.datasets.errors import InputError
from tadbench.datasets.files import write_json
from tadbench.datasets.video.features import Features
from tadbench.datasets.video.inputs import Input

from .authors import read_checkpoint
from .batches import Batches, read_steps, timing
from .decoding import decode
from .loss import batch_loss
from .network import ActionFormerNetwork
from .recipe import Recipe

WEIGHTS, AUTHORS, CHECKPOINT, LOG = (
    f"actionformer.{suffix}" for suffix in ("safetensors", "pth.tar", "checkpoint.safetensors", "training.json")
)
"""The files in a fold's folder. `AUTHORS` is a checkpoint that was supplied."""


class ActionFormer:
    """The network's outputs follow `classes`. Without `network.classes` it has one, and gives proposals."""

    def __init__(self, recipe: Recipe, classes: Sequence[str], channels: int, seed: int) -> None:
        self.recipe, self._classes, self._device = recipe, classes, choose_device(recipe.device)
        with seeded(seed), memory_advice("Lower network.width"):
            outputs = len(classes) if recipe.network.classes else 1
            self.network = ActionFormerNetwork(recipe.network, channels, outputs, recipe.loss.prior)
        self.network.normaliser.fill_(recipe.loss.first_normaliser)

    def fit(self, training: TrainingSet, folder: Path, progress: Progress) -> None:
        """Train, unless the weights are there. A checkpoint of the authors' is turned into them."""
        if not from_leader(lambda: is_usable(folder / WEIGHTS), bool):
            if from_leader((folder / AUTHORS).is_file, bool):
                weights = leaders_tensors(lambda: read_checkpoint(folder / AUTHORS))
                self._take(self._in_our_order(weights, training.truth.class_ids), "The checkpoint")
            else:
                log = self._train(training, folder, progress)
                if rank() == 0:
                    write_json(folder / LOG, log)
            if rank() == 0:
                save_tensors(folder / WEIGHTS, self.network.state_dict())
                (folder / CHECKPOINT).unlink(missing_ok=True)
            barrier()
        self.load(folder)

    def load(self, folder: Path) -> None:
        """Take the finished weights."""
        self._take(leaders_tensors(lambda: load_tensors(folder / WEIGHTS)), str(folder / WEIGHTS))
        self.network.to(self._device).eval()

    def _take(self, weights: Mapping[str, Tensor], source: str) -> None:
        weights, own = {"normaliser": self.network.normaliser, **weights}, self.network.state_dict()
        for name in sorted(own.keys() | weights.keys()):
            theirs, ours = (tuple(side[name].shape) if name in side else "none" for side in (weights, own))
            if theirs != ours:
                raise InputError(
                    f"{source} does not fit the recipe and the labels: its {name} is {theirs}, and theirs is {ours}. "
                    "Pass the --recipe that it was trained with."
                )
        self.network.load_state_dict(weights)

    def _in_our_order(self, weights: dict[str, Tensor], class_ids: Mapping[str, str]) -> dict[str, Tensor]:
        """The authors order their outputs by `label_id`. Labels with no ids are taken to be alphabetical."""
        numbered = [class_ids[number] for number in sorted(class_ids, key=int)]
        if not self.recipe.network.classes or sorted(numbered) != sorted(self._classes):
            return weights
        order = [numbered.index(name) for name in self._classes]
        outputs = (
            name for name, own in weights.items() if name.startswith("classifier.output") and len(own) == len(order)
        )
        return weights | {name: weights[name][order] for name in outputs}

    def _train(self, training: TrainingSet, folder: Path, progress: Progress) -> dict[str, list[float]]:
        recipe, settings = self.recipe, self.recipe.training
        code_of = {name: code * recipe.network.classes for code, name in enumerate(self._classes)}
        videos, actions = [], []
        for video, own in training.videos():
            assert isinstance(video, Features)
            videos.append(timed := timing(video, recipe))
            rows = [(*timed.positions([start, end]), code_of[label]) for start, end, label in own if end > start]
            actions.append(np.array(rows).reshape(-1, 3))
        if not videos:
            raise InputError(f"No training video's features can be read: {next(iter(training.unreadable.values()))}.")
        batches, epochs = Batches(videos, actions, recipe, training.seed), settings.warmup_epochs + settings.epochs
        steps = settings.steps or epochs * batches.per_epoch
        warmup = steps * settings.warmup_epochs // max(epochs, 1)

        def pace(step: int) -> float:
            return (
                step / max(warmup - 1, 1)
                if step < warmup
                else (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
            )

        def loss(network: nn.Module, batch: Sequence[Tensor]) -> Tensor:
            own = batch or [read_steps(videos[0], slice(1)).to(self._device), torch.zeros(0, 3)]
            return batch_loss(network(own[::2]), own[1::2], self.network.normaliser, recipe, counts=bool(batch))

        schedule = Schedule(
            steps,
            settings.batch,
            "adamw",
            settings.learning_rate,
            max(steps, 1),
            0.9,
            settings.weight_decay,
            settings.clip_norm,
        )
        task = Task("training", self.network, schedule, "fp32", batches.draw, loss, pace, False, settings.average)
        with memory_advice("Lower training.batch or network.length"):
            return train(
                task,
                self._device,
                folder / CHECKPOINT,
                recipe.checkpoint_seconds,
                training.seed,
                lambda step: progress("Training ActionFormer", step, steps),
            )

    def detect(self, video: Input) -> Output:
        """Find the actions in one video's features."""
        assert isinstance(video, Features)
        timed = timing(video, self.recipe)
        with torch.inference_mode(), memory_advice("Give each level a window in network.windows"):
            (prediction,) = self.network([read_steps(timed).to(self._device)])
            spans, scores, labels = decode(prediction, self.recipe.decoding)
        rows = list(zip(timed.seconds(spans).tolist(), labels.tolist(), scores.tolist(), strict=True))
        if not self.recipe.network.classes:
            return Output(None, [(start, end, score) for (start, end), _, score in rows])
        return Output([(start, end, self._classes[label], score) for (start, end), label, score in rows])
