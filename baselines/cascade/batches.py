"""Drawing training clips. A batch depends only on its random generator and the pool."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch import Tensor

from tadbench.baselines.training.processes import share
from tadbench.baselines.training.weights import is_usable, load_tensors, save_tensors
from tadbench.datasets.files import digest, fingerprint
from tadbench.datasets.segments import Floats, Ints, pairwise_tiou

from .engines import FusedBackbone
from .networks import Backbone, resize
from .pool import Piece
from .recipe import Recipe, Training
from .windows import GRAIN, add_context, sample_frames, scales, within

Loaded = Sequence[tuple[Piece, Tensor]]
_KINDS = (0.1, 0.4, None, 0.1)
"""The jitter of each window in four: two positives, a near miss, and one from anywhere."""


def load_pixels(piece: Piece, recipe: Recipe, size: int, grain: int = 1) -> Tensor:
    """Every `grain`th frame of a piece as (N, size, size, 3) bytes, scaled as at inference."""
    pixels = torch.empty((-(-piece.labels.frames // grain), size, size, 3), dtype=torch.uint8)
    seen = 0
    for chunk in piece.video.chunks(recipe.frames.size, piece.start, piece.stop):
        if len(kept := torch.from_numpy(chunk[-seen % grain :: grain])):
            pixels[-(-seen // grain) :][: len(kept)] = resize(kept, size)
        seen += len(chunk)
    return pixels


def augment(frames: Tensor, rng: np.random.Generator, settings: Training, flip: bool | None = None) -> Tensor:
    """One random crop, flip and change of lighting for all of (N, H, W, 3) bytes."""
    size = frames.shape[1]
    height, width = np.ceil(size * rng.uniform(settings.smallest_crop, 1, 2)).astype(int).tolist()
    top, left = rng.integers(size - height + 1), rng.integers(size - width + 1)
    frames = resize(frames[:, top : top + height, left : left + width], size)
    gain, shift = np.exp(settings.lighting * rng.uniform(-1, 1)), 128 * settings.lighting * rng.uniform(-1, 1)
    frames = frames.float().mul_(gain).add_(128 * (1 - gain) + shift).clamp_(0, 255).byte()
    flipped = rng.random() < 0.5 if flip is None else flip
    return frames.flip(2) if flipped and settings.flip else frames


def _choose(rng: np.random.Generator, weights: Sequence[int]) -> int:
    ends = np.cumsum(weights)
    return int(np.searchsorted(ends, rng.integers(ends[-1]), "right"))


def _near_an_action(rng: np.random.Generator, pool: Loaded, jitter: float) -> tuple[int, Floats]:
    """A piece, and a true segment of it with its centre and length moved at random."""
    if not any(counts := [len(piece.labels.spans) for piece, _ in pool]):
        return _anywhere(rng, pool)
    which = _choose(rng, counts)
    start, end = pool[which][0].labels.spans[rng.integers(counts[which])]
    centre = (start + end) / 2 + (end - start) * rng.normal(0, jitter)
    return which, centre + (end - start) * np.exp(rng.normal(0, 1.5 * jitter)) * np.array([-0.5, 0.5])


def _anywhere(rng: np.random.Generator, pool: Loaded) -> tuple[int, Floats]:
    """A piece, and any window of it. Every scale is as likely, though the grid has few long windows."""
    which = _choose(rng, [piece.labels.frames for piece, _ in pool])
    piece = pool[which][0]
    length = rng.choice(scales(piece.labels.frames, piece.settings.lengths))
    return which, rng.uniform(0, max(piece.labels.frames - 0.75 * length, 0)) + np.array([0, length])


def _window(rng: np.random.Generator, pool: Loaded, recipe: Recipe, jitter: float | None) -> tuple[int, Ints, bool]:
    """A piece, a (1, 2) window, and whether it is positive. It is drawn near an action if there is a `jitter`.

    The first kind of draw is meant to be positive and the others negative, and is repeated a few times until it is.
    """
    for _ in range(20):
        which, (start, end) = _anywhere(rng, pool) if jitter is None else _near_an_action(rng, pool, jitter)
        labels, stretch = pool[which][0].labels, recipe.classifier.stretch
        length = min(recipe.windows.lengths, key=lambda own: abs(np.log(own / (end - start))))
        length = round(length * np.exp(rng.uniform(-stretch, stretch)))
        window = max(round((start + end - length) / 2), 0) + np.array([[0, length]])
        positive = bool(labels.best_tiou(window)[0] > recipe.windows.positive_tiou)
        if positive == (jitter == _KINDS[0]) and (positive or not pairwise_tiou(window, labels.ambiguous).any()):
            break
    return which, window, positive


def _seeds(seed: Sequence[int], batch: int) -> list[tuple[int, np.random.Generator]]:
    """This process's places in the global batch. Each has its own generator, so sharing changes no clip."""
    return [(place, np.random.default_rng([*seed, place])) for place in share(range(batch))]


def classifier_batch(pool: Loaded, recipe: Recipe, seed: Sequence[int]) -> list[Tensor]:
    """(B, S, H, W, 3) clips and their classes: half positive, a quarter near misses, a quarter from anywhere."""
    clips, classes = [], []
    for place, rng in _seeds(seed, recipe.classifier.batch):
        which, window, positive = _window(rng, pool, recipe, _KINDS[(place + seed[-1]) % len(_KINDS)])
        piece, pixels = pool[which]
        frames = sample_frames(window, recipe.windows.samples)[0]
        clips.append(augment(pixels[within(frames, piece.labels.frames, 1)], rng, recipe.training))
        classes.append(int(positive))
    return [torch.stack(clips), torch.tensor(classes)]


def detector_batch(pool: Loaded, recipe: Recipe, seed: Sequence[int]) -> list[Tensor]:
    """Extended candidates from jittered true segments and from other windows: inputs, sampling steps and targets."""
    settings, samples = recipe.detector, recipe.windows.samples
    rows = []
    for _, rng in _seeds(seed, settings.batch):
        is_true = rng.random() < settings.true_share
        which, span = _near_an_action(rng, pool, settings.jitter) if is_true else _anywhere(rng, pool)
        # The watershed's candidates tend to be longer than their actions.
        length = np.clip(1.2 * (span[1] - span[0]), recipe.windows.lengths[0], recipe.candidates.longest)
        span = span.mean() + length * np.array([-0.5, 0.5])
        piece, content = pool[which]
        frames = sample_frames(add_context(span[None], settings.context, samples), samples)[0]
        shown = within(frames, piece.labels.frames, GRAIN) // GRAIN
        if settings.frozen:
            inputs = content[int(rng.integers(len(content)))].numpy()[shown]
        else:
            inputs = augment(content[shown], rng, recipe.training).numpy()
        seconds = np.float32((frames[1] - frames[0]) * piece.video.duration / len(piece.video))
        action, classes, distances, certain = piece.labels.frame_targets(frames)
        rows.append((inputs, seconds, action, classes, distances.astype(np.float32), certain))
    return [torch.from_numpy(np.stack(column)) for column in zip(*rows, strict=True)]


class FeatureCache:
    """A frozen backbone's features on disk, keyed by everything that they depend on."""

    def __init__(self, folder: Path, backbone: Backbone, recipe: Recipe, device: torch.device) -> None:
        self._folder, self._recipe = folder, recipe
        self._backbone = FusedBackbone(backbone, recipe.training.precision, device)
        weights = hashlib.sha256(
            b"".join(x.cpu().numpy().tobytes() for x in backbone.state_dict().values())
        ).hexdigest()
        augmentation = msgspec.structs.replace(recipe.training, memory_mb=1)
        layers = [repr(backbone), weights]
        self._key = [layers, recipe.frames, recipe.detector.views, augmentation, device.type, GRAIN]

    def path(self, piece: Piece) -> Path:
        """Where a piece's features are kept."""
        return self._folder / f"{digest([self._key, self._identity(piece)])}.safetensors"

    def _identity(self, piece: Piece) -> str:
        return digest([fingerprint(piece.video.path), piece.start, piece.stop])

    def load(self, piece: Piece) -> Tensor:
        """(views, frames / GRAIN, channels) features. The first view is the plain video; the others are augmented."""
        path, recipe = self.path(piece), self._recipe
        if is_usable(path):
            return load_tensors(path)["features"]
        pixels = load_pixels(piece, recipe, recipe.frames.size, GRAIN)
        rng = np.random.default_rng(int(self._identity(piece), 16))
        views = [
            self._backbone(augment(pixels, rng, recipe.training, flip=view % 2 == 1) if view else pixels).half()
            for view in range(recipe.detector.views)
        ]
        features = torch.stack(views).cpu()
        save_tensors(path, {"features": features})
        return features
