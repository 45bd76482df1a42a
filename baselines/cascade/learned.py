"""The trained classifier and detector of one run: fitting them, loading them, and running them over video."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path

import torch
from torch import Tensor, nn

from tadbench.baselines.method import Progress, TrainingSet
from tadbench.baselines.training.devices import choose_device, memory_advice, seeded
from tadbench.baselines.training.loop import Task, train
from tadbench.baselines.training.notes import forgive, noted_unreadable
from tadbench.baselines.training.processes import barrier, batch_mean, from_leader, gathered, rank, share
from tadbench.baselines.training.schedule import Schedule
from tadbench.baselines.training.weights import is_usable, leaders_tensors, load_into, save_tensors
from tadbench.datasets.errors import UnreadableVideo
from tadbench.datasets.files import write_json
from tadbench.datasets.segments import Floats
from tadbench.datasets.video.frames import Video

from .batches import FeatureCache, classifier_batch, detector_batch, load_pixels
from .engines import Engine, Pass
from .imagenet import load_imagenet
from .lengths import length_fit, usual_lengths
from .networks import Classifier, Detector, detection_loss, normalise
from .pool import Piece, Pool, cut_into_pieces
from .recipe import STAGES, Recipe
from .windows import GRAIN


class LearnedNetworks:
    """Both networks. They start untrained, as `seed` initialises them."""

    def __init__(self, recipe: Recipe, classes: Sequence[str], seed: int = 0) -> None:
        self.recipe, self.classes, self.device = recipe, classes, choose_device(recipe.device)
        with seeded(seed):
            self.classifier, self.detector = Classifier(recipe.classifier), Detector(len(classes), recipe.detector)
        self._fitted: set[str] = set()

    @cached_property
    def engine(self) -> Engine:
        """The networks, prepared for inference."""
        return Engine(self.recipe, self.classifier, self.detector, self.device)

    @contextmanager
    def read(self, video: Video, memory: int) -> Iterator[Pass]:
        """Start a pass over a video."""
        advice = "A test keeps the frames of the longest candidate, so lower candidates.longest, or free some memory"
        with memory_advice(advice), closing(video.chunks(self.recipe.frames.size)) as chunks:
            yield Pass(self.engine, video, chunks, memory)
            for _ in chunks:  # Damage in the last frames must show, whether or not they were needed.
                pass

    def length_fit(self, seconds: Floats) -> Floats:
        """How well each class fits each length, by the training labels."""
        return length_fit(self.detector.lengths.cpu().numpy(), seconds)

    def load(self, folder: Path) -> None:
        """Load both networks' trained weights."""
        for name in STAGES:
            load_into(getattr(self, name), folder / f"{name}.safetensors")
        self.__dict__.pop("engine", None)

    def fit(self, training: TrainingSet, folder: Path, progress: Progress, *, detector: bool = True) -> None:
        """Train each network that has no weights in `folder` yet, then load them all from there."""
        names = [name for name in STAGES[: 1 + detector] if name not in self._fitted]
        missing = from_leader(lambda: [n for n in names if not is_usable(folder / f"{n}.safetensors")], list[str])
        if missing and rank() == 0:
            forgive(training.files, folder)
        if "detector" in missing:
            self._from_leader(self.detector.backbone, partial(load_imagenet, source=self.recipe.detector.weights))
            self.detector.lengths.copy_(torch.from_numpy(usual_lengths(training.truth.instances)))
        barrier()
        pieces = cut_into_pieces(training, self.recipe, folder, progress) if missing else []
        for name in missing:
            with memory_advice(self._memory_advice(name)), self.task(name, pieces, training, folder, progress) as task:
                self._train(task, training.seed, folder, progress)
        for name in names:
            self._from_leader(getattr(self, name), partial(load_into, path=folder / f"{name}.safetensors"))
        self._fitted.update(names)
        training.unreadable.update(gathered(noted_unreadable(folder), str))

    def _from_leader(self, network: nn.Module, load: Callable[[nn.Module], None]) -> None:
        """Load a network's weights in the leader, and pass them on."""
        if rank() == 0:
            load(network)
        network.load_state_dict(leaders_tensors(network.state_dict))
        self.__dict__.pop("engine", None)

    def _train(self, task: Task, seed: int, folder: Path, progress: Progress) -> None:
        def advance(step: int) -> None:
            progress(f"Training the {task.name}", step, task.schedule.steps)

        checkpoint = folder / f"{task.name}.checkpoint.safetensors"
        history = train(task, self.device, checkpoint, self.recipe.checkpoint_seconds, seed, advance)
        if rank() == 0:
            write_json(folder / f"{task.name}.training.json", history)
            save_tensors(folder / f"{task.name}.safetensors", getattr(self, task.name).eval().state_dict())
            checkpoint.unlink(missing_ok=True)

    def _memory_advice(self, name: str) -> str:
        detector, samples = self.recipe.detector, self.recipe.windows.samples
        parts = [own for own in range(max(2 * detector.accumulate, 8), samples + 1) if not samples % own]
        if name == "classifier" or detector.frozen or not parts:
            lighter = f"{name}.batch={max(getattr(self.recipe, name).batch // 2, 1)}"
        else:
            lighter = f"detector.accumulate={parts[0]}" if detector.recompute else "detector.recompute=true"
        return f"To train the {name} in less, add --set {lighter}; to hold less video, lower training.memory_mb"

    @contextmanager
    def task(
        self, name: str, pieces: Sequence[Piece], training: TrainingSet, folder: Path, progress: Progress
    ) -> Iterator[Task]:
        """What the classifier or the detector learns from, and by which loss."""
        recipe, settings = self.recipe, self.recipe.detector
        schedule: Schedule = getattr(recipe, name)
        network: nn.Module = getattr(self, name)
        size, grain = (recipe.classifier.size, 1) if name == "classifier" else (recipe.frames.size, GRAIN)
        load: Callable[[Piece], Tensor] = partial(load_pixels, recipe=recipe, size=size, grain=grain)
        frame_bytes = 3 * size**2
        if name == "detector" and settings.frozen:
            cache = FeatureCache(training.cache, self.detector.backbone, recipe, self.device)
            network, load, frame_bytes = (
                self.detector.head,
                cache.load,
                2 * settings.views * self.detector.backbone.channels,
            )
            own = share(pieces) if schedule.steps else []
            for done, piece in enumerate(own):
                progress("Caching the backbone's features", done, len(own))
                # The pool meets a video's fault again, and notes it.
                with suppress(UnreadableVideo), memory_advice("To cache features in less, lower detector.views"):
                    cache.load(piece)
                progress("Caching the backbone's features", done + 1, len(own))
            barrier()
        fitting = (recipe.training.memory_mb << 20) * grain // frame_bytes
        batch, loss = (classifier_batch, _classifier_loss) if name == "classifier" else (detector_batch, self._loss)
        with closing(Pool(pieces, load, fitting, schedule.steps * schedule.batch, training.seed, folder)) as pool:

            def draw(step: int) -> list[Tensor]:
                return batch(pool.at(step / schedule.steps), recipe, [training.seed, step])

            yield Task(name, network, schedule, recipe.training.precision, draw, loss)

    def _loss(self, network: nn.Module, batch: Sequence[Tensor]) -> Tensor:
        inputs, seconds, action, classes, distances, certain = batch
        outputs = network(inputs.float() if self.recipe.detector.frozen else normalise(inputs), seconds)
        return detection_loss(outputs, action, classes, distances, certain, self.recipe.detector)


def _classifier_loss(network: nn.Module, batch: Sequence[Tensor]) -> Tensor:
    clips, classes = batch
    logits = network(normalise(clips).contiguous())
    return batch_mean(nn.functional.cross_entropy(logits, classes, reduction="sum"), len(classes))
