"""Running the networks over a video in one pass, in memory that does not depend on its length."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from tadbench.baselines.training.devices import upload
from tadbench.baselines.training.schedule import Precision
from tadbench.datasets.segments import Floats, Ints, Pixels
from tadbench.datasets.video.frames import Video

from .decoding import FrameOutputs
from .gates import LITERAL_BATCH, Gate, LiteralGate, SharedStem, TunedGate
from .networks import Backbone, Classifier, Detector, fused, normalise
from .recipe import Recipe
from .windows import GRAIN, within

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


def frames_at_once(size: int, device: torch.device) -> int:
    """How many frames of this size make a good batch: on a CPU, few enough to stay in its cache."""
    return 256 if device.type == "cuda" else int(np.clip(112**2 // size**2, 1, 8)) * 16


class FusedBackbone:
    """The backbone for inference: (N, H, W, 3) bytes to (N, channels) features."""

    def __init__(self, backbone: Backbone, precision: Precision, device: torch.device) -> None:
        self._dtype, self._device = DTYPES[precision], device
        self._backbone = fused(backbone).to(device, self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.no_grad()
    def __call__(self, frames: Tensor) -> Tensor:
        batches = frames.split(frames_at_once(frames.shape[1], self._device))
        return torch.cat([self._backbone(normalise(upload(b, self._device)).to(self._dtype)).float() for b in batches])


class Engine:
    """Both networks, prepared for the recipe's engine and precision. `seconds` adds up the time in each stage."""

    def __init__(self, recipe: Recipe, classifier: Classifier, detector: Detector, device: torch.device) -> None:
        self.recipe, self.device = recipe, device
        self.classifier, self.detector = classifier.to(device).eval(), detector.to(device).eval()
        self.seconds: defaultdict[str, float] = defaultdict(float)

    @cached_property
    def stem(self) -> SharedStem:
        """The classifier for the tuned engine."""
        return SharedStem(self.classifier, DTYPES[self.recipe.precision])

    @cached_property
    def backbone(self) -> FusedBackbone:
        """The backbone for the tuned engine."""
        return FusedBackbone(self.detector.backbone, self.recipe.precision, self.device)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Count a block's time, with the device's, towards a stage."""
        started = time.perf_counter()
        with torch.inference_mode():
            yield
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        self.seconds[name] += time.perf_counter() - started


class Pass:
    """One forward pass over a video, whose `chunks` are decoded when needed. The last `memory` frames are kept."""

    def __init__(self, engine: Engine, video: Video, chunks: Iterator[Pixels], memory: int) -> None:
        self._engine, self._video, self._chunks = engine, video, chunks
        recipe = engine.recipe
        self._step = frames_at_once(recipe.classifier.size, engine.device)
        size = recipe.frames.size
        self._ring = np.empty((min(memory + 2 * self._step + 16, len(video)), size, size, 3), np.uint8)
        self._decoded = 0
        self._features: dict[int, Floats] = {}

    @cached_property
    def gate(self) -> Gate:
        """The windows and their logits."""
        engine, frames = self._engine, len(self._video)
        if engine.recipe.engine == "literal":
            return LiteralGate(engine.recipe, frames, engine.device, engine.classifier, self._recall)
        return TunedGate(engine.recipe, frames, engine.device, engine.stem)

    def _recall(self, frames: Ints) -> Tensor:
        assert self._decoded - len(self._ring) <= frames.min() and frames.max() < self._decoded
        return torch.from_numpy(self._ring[frames % len(self._ring)])

    def _decode(self, until: int) -> None:
        with self._engine.stage("waiting"):
            while self._decoded < until:
                chunk = next(self._chunks)
                self._ring[np.arange(self._decoded, self._decoded + len(chunk)) % len(self._ring)] = chunk
                self._decoded += len(chunk)

    def window_scores(self, until: int) -> Floats:
        """A score for every sliding window. Those that end after frame `until` may still be 0."""
        with self._engine.stage("coarse"):
            gate = self.gate
        while gate.seen < min(until, len(self._video)):
            stop = min(gate.seen + self._step, len(self._video))
            self._decode(stop)
            with self._engine.stage("coarse"):
                gate.feed(self._recall(np.arange(gate.seen, stop)))
                if isinstance(gate, LiteralGate) and stop % 512 < self._step:
                    gate.flush()
        with self._engine.stage("coarse"):
            return gate.scores()

    def frame_outputs(self, frames: Ints) -> list[FrameOutputs]:
        """The detector's answer for (K, S) frames."""
        engine, shown = self._engine, within(frames, len(self._video), GRAIN)
        self._decode(int(shown.max()) + 1)
        outputs = []
        with engine.stage("fine"):
            seconds = torch.tensor((frames[:, 1] - frames[:, 0]) * self._video.duration / len(self._video))
            literal = engine.recipe.engine == "literal"
            if not literal:
                self._compute_features(shown)
            batch = LITERAL_BATCH if literal else 64
            for rows in (slice(start, start + batch) for start in range(0, len(frames), batch)):
                network = engine.detector if literal else engine.detector.head
                inputs = self._clips(shown[rows]) if literal else self._shared_features(shown[rows])
                prediction = network(inputs, seconds[rows].float().to(engine.device))
                action, classes, distances = (part.cpu().double() for part in prediction)
                parts = (action.sigmoid().numpy(), classes.sigmoid().numpy(), distances.numpy())
                outputs += list(map(FrameOutputs, frames[rows], *parts))
        return outputs

    def _clips(self, frames: Ints) -> Tensor:
        pixels = upload(self._recall(frames.ravel()), self._engine.device)
        return normalise(pixels.unflatten(0, frames.shape)).contiguous()

    def _compute_features(self, frames: Ints) -> None:
        """Send each frame through the backbone once, whatever candidates hold it."""
        oldest = self._decoded - len(self._ring)
        self._features = {frame: row for frame, row in self._features.items() if frame >= oldest}
        new = [frame for frame in np.unique(frames).tolist() if frame not in self._features]
        batch = frames_at_once(self._engine.recipe.frames.size, self._engine.device)
        for start in range(0, len(new), batch):
            part = new[start : start + batch]
            features = self._engine.backbone(self._recall(np.array(part))).cpu().numpy()
            self._features.update(zip(part, features, strict=True))

    def _shared_features(self, frames: Ints) -> Tensor:
        rows = np.stack([self._features[frame] for frame in frames.ravel().tolist()])
        return upload(torch.from_numpy(rows).unflatten(0, frames.shape), self._engine.device)
