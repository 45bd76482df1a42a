"""Drawing training clips. A batch depends only on its random generator and the pool."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from tadbench.datasets.files import digest, fingerprint
from tadbench.datasets.segments import Floats, Ints

from .devices import share
from .engines import FusedTrunk
from .networks import Trunk, resize
from .pool import Piece
from .recipe import Recipe, Training
from .weights import load_tensors, save_tensors
from .windows import GRAIN, add_context, sample_frames, within

Loaded = Sequence[tuple[Piece, Tensor]]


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


def _draw(rng: np.random.Generator, options: Sequence[Ints | Floats]) -> tuple[int, Ints | Floats] | None:
    """A row chosen evenly from several arrays, with its array's number."""
    ends = np.cumsum([len(rows) for rows in options])
    if not ends[-1]:
        return None
    row = rng.integers(ends[-1])
    which = int(np.searchsorted(ends, row, "right"))
    return which, options[which][row - ends[which]]


def _window(rng: np.random.Generator, pool: Loaded, kind: int) -> tuple[int, Ints | Floats, int]:
    """A window of the kind asked for (see `Piece.windows`), or of the next kind that the pool has."""
    for tried in (kind, (kind + 1) % 3, (kind + 2) % 3):
        if drawn := _draw(rng, [piece.windows[tried] for piece, _ in pool]):
            return *drawn, tried
    return 0, np.array([0, pool[0][0].settings.lengths[0]]), 2


def _seeds(seed: Sequence[int], batch: int) -> list[tuple[int, np.random.Generator]]:
    """This process's places in the global batch. Each has its own generator, so the batch is the same however shared."""
    return [(place, np.random.default_rng([*seed, place])) for place in share(range(batch))]


def classifier_batch(pool: Loaded, recipe: Recipe, seed: Sequence[int]) -> list[Tensor]:
    """(B, S, H, W, 3) clips and their classes: half positive, a quarter near misses, a quarter background."""
    clips, classes = [], []
    for place, rng in _seeds(seed, recipe.classifier.batch):
        which, window, kind = _window(rng, pool, (0, 1, 2, 0)[(place + seed[-1]) % 4])
        piece, pixels = pool[which]
        frames = within(sample_frames(window[None].astype(int), recipe.windows.samples)[0], piece.labels.frames, 1)
        clips.append(augment(pixels[frames], rng, recipe.training))
        classes.append(int(kind == 0))
    return [torch.stack(clips), torch.tensor(classes)]


def detector_batch(pool: Loaded, recipe: Recipe, seed: Sequence[int]) -> list[Tensor]:
    """Extended candidates from jittered true segments and from other windows: inputs, sampling steps and targets."""
    settings, samples = recipe.detector, recipe.windows.samples
    rows = []
    for _, rng in _seeds(seed, settings.batch):
        drawn = _draw(rng, [piece.labels.spans for piece, _ in pool]) if rng.random() < settings.true_share else None
        which, span = drawn or _window(rng, pool, int(rng.integers(1, 3)))[:2]
        if drawn:  # The watershed's candidates tend to be longer than their actions.
            length = span[1] - span[0]
            centre = span.mean() + length * rng.normal(0, settings.jitter)
            length = min(length * np.exp(rng.normal(0.2, settings.jitter)), recipe.candidates.longest)
            span = centre + max(length, recipe.windows.lengths[0]) * np.array([-0.5, 0.5])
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
    """A frozen trunk's features on disk, keyed by everything that they depend on."""

    def __init__(self, folder: Path, trunk: Trunk, recipe: Recipe, device: torch.device) -> None:
        self._folder, self._recipe = folder, recipe
        self._trunk = FusedTrunk(trunk, recipe.training.precision, device)
        weights = hashlib.sha256(b"".join(x.cpu().numpy().tobytes() for x in trunk.state_dict().values())).hexdigest()
        self._key = [weights, recipe.frames, recipe.detector.views, recipe.training, device.type, GRAIN]

    def path(self, piece: Piece) -> Path:
        """Where a piece's features are kept."""
        return self._folder / f"{digest([self._key, self._identity(piece)])}.safetensors"

    def _identity(self, piece: Piece) -> str:
        return digest([fingerprint(piece.video.path), piece.start, piece.stop])

    def load(self, piece: Piece) -> Tensor:
        """(views, frames / GRAIN, channels) features. The first view is the plain video; the others are augmented."""
        path, recipe = self.path(piece), self._recipe
        if not path.exists():
            pixels = load_pixels(piece, recipe, recipe.frames.size, GRAIN)
            rng = np.random.default_rng(int(self._identity(piece), 16))
            views = [
                self._trunk(augment(pixels, rng, recipe.training, flip=view % 2 == 1) if view else pixels).half()
                for view in range(recipe.detector.views)
            ]
            save_tensors(path, {"features": torch.stack(views)})
        return load_tensors(path)["features"]
