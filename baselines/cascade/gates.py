"""Two ways to score all of a video's windows with the same classifier, from frames that arrive in order."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tadbench.baselines.training.devices import upload
from tadbench.datasets.segments import Floats, Ints

from .networks import Classifier, fused, normalise, resize
from .recipe import Recipe
from .windows import HOPS, sliding_windows, window_frames

LITERAL_BATCH = 8


class Gate:
    """The windows of one video, and the logits of those scored so far."""

    def __init__(self, recipe: Recipe, frames: int, device: torch.device) -> None:
        self.recipe, self.frames, self.device = recipe, frames, device
        self.windows = sliding_windows(frames, recipe.windows.lengths)
        self.logits = np.zeros((len(self.windows), 2), np.float32)
        self.scored = np.zeros(len(self.windows), bool)
        self.seen = 0

    def feed(self, chunk: Tensor) -> None:
        """Take the next (N, H, W, 3) frames."""
        self.seen += len(chunk)

    def flush(self) -> None:
        """Score the windows whose frames have arrived."""
        raise NotImplementedError

    def scores(self) -> Floats:
        """Each window's probability of being an action; 0 until it is scored."""
        self.flush()
        return self.scored * (0.5 + 0.5 * np.tanh((self.logits[:, 1] - self.logits[:, 0]).astype(float) / 2))

    def _record(self, rows: Ints, logits: Tensor) -> None:
        self.logits[rows], self.scored[rows] = logits.float().cpu().numpy(), True


class LiteralGate(Gate):
    """Each window goes through the classifier as in training. `recall` gives the frames of a video by number."""

    def __init__(
        self, recipe: Recipe, frames: int, device: torch.device, network: Classifier, recall: Callable[[Ints], Tensor]
    ) -> None:
        super().__init__(recipe, frames, device)
        self._network, self._recall = network, recall

    def flush(self) -> None:
        """Score the windows whose frames have arrived."""
        ready = np.flatnonzero(~self.scored & (np.minimum(self.windows[:, 1], self.frames) <= self.seen))
        for start in range(0, len(ready), LITERAL_BATCH):
            rows = ready[start : start + LITERAL_BATCH]
            frames = window_frames(self.windows[rows], self.frames, self.recipe.windows)
            pixels = upload(resize(self._recall(frames.ravel()), self.recipe.classifier.size), self.device)
            self._record(rows, self._network(normalise(pixels.unflatten(0, frames.shape)).contiguous()))


class SharedStem:
    """The classifier, rearranged: its stem as three 2D convolutions a frame, one for each temporal tap."""

    def __init__(self, network: Classifier, dtype: torch.dtype) -> None:
        self.network, self.dtype = fused(network).to(dtype, memory_format=torch.channels_last_3d), dtype  # type: ignore[call-overload]
        stem = self.network.conv1
        weights = (weight.contiguous(memory_format=torch.channels_last) for weight in stem.weight.unbind(2))
        self._taps = list(zip(weights, (None, stem.bias, None), strict=True))

    def taps(self, frames: Tensor) -> list[Tensor]:
        """Three (N, C, H/2, W/2): what each frame adds to the next sample's output, to its own, and to the last's."""
        pixels = normalise(frames).to(self.dtype)
        return [functional.conv2d(pixels, weight, bias, 2, 3) for weight, bias in self._taps]


@dataclass
class _Scale:
    """One scale's stream of samples. A hop is a quarter of a window.

    `taps` starts one sample before the next hop. `inner` is the spatially pooled stem output from the next window's
    start on. For each hop in it, `opening` and `closing` are its first and last sample as a window's zero-padded end.
    """

    step: int
    rows: Ints
    taps: list[list[Tensor]] = field(default_factory=list)
    inner: Tensor = field(default_factory=lambda: torch.empty(0))
    opening: Tensor = field(default_factory=lambda: torch.empty(0))
    closing: Tensor = field(default_factory=lambda: torch.empty(0))


class TunedGate(Gate):
    """Each frame goes through the stem once, and each sample through its pooling once, whatever windows hold them."""

    def __init__(self, recipe: Recipe, frames: int, device: torch.device, stem: SharedStem) -> None:
        super().__init__(recipe, frames, device)
        self._stem, self._samples = stem, recipe.windows.samples
        lengths = self.windows[:, 1] - self.windows[:, 0]
        self._scales = [
            _Scale(length // self._samples, np.flatnonzero(lengths == length)) for length in np.unique(lengths).tolist()
        ]
        self._waiting: list[tuple[Ints, Tensor]] = []
        self._last: list[Tensor] = []
        self._batch = max(8 * 112**2 // recipe.classifier.size**2, 1) * (16 if device.type == "cuda" else 1)

    def feed(self, chunk: Tensor) -> None:
        """Take the next (N, H, W, 3) frames."""
        grain = self._scales[0].step
        skipped = -self.seen % grain
        if skipped < len(chunk):
            taps = self._stem.taps(upload(resize(chunk[skipped::grain], self.recipe.classifier.size), self.device))
            self._last = [tap[-1:] for tap in taps]
            for scale in self._scales:
                scale.taps += [] if self.seen else [[torch.zeros_like(tap) for tap in self._last]]
                own = slice(-(self.seen + skipped) % scale.step // grain, None, scale.step // grain)
                self._advance(scale, [tap[own] for tap in taps])
        super().feed(chunk)
        for scale in self._scales if self.seen == self.frames else ():
            while len(scale.rows):
                self._advance(scale, [tap.expand(self._samples // HOPS, -1, -1, -1) for tap in self._last])
        if sum(len(rows) for rows, _ in self._waiting) >= self._batch:
            self.flush()

    def _advance(self, scale: _Scale, new: list[Tensor]) -> None:
        hop = self._samples // HOPS
        scale.taps += [new] if len(new[0]) else []
        hops = (sum(len(part[0]) for part in scale.taps) - 2) // hop
        if hops < 1 or not len(scale.rows):
            return
        taps, count = [_joined(*parts) for parts in zip(*scale.taps, strict=True)], hops * hop
        scale.taps = [[tap[count:] for tap in taps]]
        before, own, after = (part[at : at + count] for at, part in enumerate(taps))
        summed = before + own
        scale.opening = _joined(scale.opening, _pool(own[::hop] + after[::hop]))
        scale.closing = _joined(scale.closing, _pool(summed[hop - 1 :: hop]))
        scale.inner = _joined(scale.inner, _pool(summed.add_(after)))
        ready = min(len(scale.opening) - HOPS + 1, len(scale.rows))
        if ready > 0:
            self._waiting.append((scale.rows[:ready], self._pool_in_time(scale, ready)))
            scale.rows, scale.inner = scale.rows[ready:], scale.inner[ready * hop :]
            scale.opening, scale.closing = scale.opening[ready:], scale.closing[ready:]

    def _pool_in_time(self, scale: _Scale, count: int) -> Tensor:
        """The next windows' (count, S/2, H/4, W/4, C) pooled stems. Only the first and last step are a window's own."""
        hop, steps = self._samples // HOPS, self._samples // 2
        inner, opening, closing = (x.permute(0, 2, 3, 1) for x in (scale.inner, scale.opening, scale.closing))
        shared = torch.maximum(torch.maximum(inner[1:-2:2], inner[2:-1:2]), inner[3::2])
        pooled = inner.new_empty((count, steps, *inner.shape[1:]))
        pooled[:, 1:-1] = shared.unfold(0, steps - 2, hop // 2)[:count].movedim(-1, 1)
        pooled[:, 0] = torch.maximum(opening[:count], inner[1::hop][:count])
        ending = torch.maximum(inner[2 * steps - 3 :: hop][:count], inner[2 * steps - 2 :: hop][:count])
        pooled[:, -1] = torch.maximum(ending, closing[HOPS - 1 :][:count])
        return pooled.relu_()

    def flush(self) -> None:
        """Score the windows whose stems are ready."""
        if self._waiting:
            rows, stems = zip(*self._waiting, strict=True)
            self._record(np.concatenate(rows), self._stem.network.after_stem(torch.cat(stems).permute(0, 4, 1, 2, 3)))
            self._waiting = []


def _joined(*parts: Tensor) -> Tensor:
    """Concatenate (N, C, H, W) tensors, keeping the channels last in memory."""
    return torch.cat([part.permute(0, 2, 3, 1) for part in parts if len(part)]).permute(0, 3, 1, 2)


def _pool(x: Tensor) -> Tensor:
    return functional.max_pool2d(x, 3, 2, 1)
