"""The network: a convolutional embedding, a pyramid of transformer blocks, and two heads that all levels share.

Tensors are (batch, steps, channels). The authors pad each sequence to a fixed length, and the values in that padding
reach the last real step of each level. One padded step at the top level gives the same outputs, so the rest is skipped.
"""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .recipe import Network

_QUERIES_AT_ONCE = 32
_FIRST_SCALE = 1e-4


class Prediction(NamedTuple):
    """One video's points, level after level. `offsets` are the distances to an action's two ends, in strides."""

    logits: Tensor
    offsets: Tensor
    counts: list[int]
    """The points of each level."""

    @property
    def points(self) -> tuple[Tensor, Tensor]:
        """Each point's position, in steps, and its level."""
        device = self.logits.device
        position = torch.cat([torch.arange(count, device=device) << at for at, count in enumerate(self.counts)])
        return position.float(), torch.repeat_interleave(torch.tensor(self.counts, device=device))


def _as_image(x: Tensor) -> Tensor:
    """A view in the channels-last layout, for which torch has its fast kernels."""
    return x[:, None].permute(0, 3, 1, 2)


def _as_steps(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).flatten(1, 2)


class Linear(nn.Linear):
    """A linear layer on each step or, with 3 `taps`, on each step and its two neighbours."""

    def __init__(self, inputs: int, outputs: int, taps: int = 1, bias: bool = True) -> None:
        super().__init__(taps * inputs, outputs, bias)
        self.taps = taps

    def forward(self, x: Tensor) -> Tensor:
        """On a CPU a convolution is the faster forward, and a matrix product by far the faster backward."""
        if not torch.is_grad_enabled():
            kernel = self.weight.view(self.out_features, 1, self.taps, -1).permute(0, 3, 1, 2)
            return _as_steps(F.conv2d(_as_image(x), kernel, self.bias, padding=(0, self.taps // 2)))
        if self.taps > 1:
            padded = F.pad(x, (0, 0, 1, 1))
            x = torch.cat([padded[:, :-2], x, padded[:, 2:]], dim=2)
        return super().forward(x)


class Convolution(nn.Module):
    """A convolution of size 3, a layer norm and a ReLU."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear, self.norm = Linear(inputs, outputs, 3, bias=False), nn.LayerNorm(outputs)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        return self.norm(self.linear(x) * real).relu_()


class Projection(nn.Module):
    """What makes the queries, the keys or the values. Its convolution does the downsampling."""

    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.depthwise = nn.Conv2d(width, width, (1, 3), (1, stride), (0, 1), groups=width, bias=False)
        self.norm, self.linear = nn.LayerNorm(width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(self.norm(_as_steps(self.depthwise(_as_image(x)))))


def attention(query: Tensor, key: Tensor, value: Tensor, real: Tensor, heads: int, window: int) -> Tensor:
    """Each step attends to the real steps within half a window of it, or to all for a window of 0."""
    batch, steps, width = query.shape
    reach = window // 2
    if not window:
        return _attend(query, key, value, real.transpose(1, 2) > 0, heads)
    size = _QUERIES_AT_ONCE
    spare, span = -steps % size, size + 2 * reach
    columns = torch.arange(span, device=query.device)
    places = (torch.arange(0, steps, size, device=query.device)[:, None] + columns).flatten()

    def blocks(x: Tensor) -> Tensor:
        return F.pad(x, (0, 0, reach, reach + spare)).index_select(1, places).view(-1, span, x.shape[2])

    distance = (columns - reach - columns[:size, None]).abs()
    allowed = (distance <= reach) & (blocks(real).transpose(1, 2) > 0) | (distance == 0)
    queries = F.pad(query, (0, 0, 0, spare)).view(-1, size, width)
    return _attend(queries, blocks(key), blocks(value), allowed, heads).view(batch, -1, width)[:, :steps]


def _attend(query: Tensor, key: Tensor, value: Tensor, allowed: Tensor, heads: int) -> Tensor:
    query, key, value = (own.unflatten(2, (heads, -1)).transpose(1, 2) for own in (query, key, value))
    return F.scaled_dot_product_attention(query, key, value, allowed[:, None]).transpose(1, 2).flatten(2)


class Block(nn.Module):
    """Attention and an MLP. With stochastic depth, each has a learned scale that starts near 0."""

    def __init__(self, settings: Network, window: int, stride: int) -> None:
        super().__init__()
        width, self.heads, self.window, self.stride = settings.width, settings.heads, window, stride
        self.attention_norm, self.mlp_norm, self.drop = nn.LayerNorm(width), nn.LayerNorm(width), settings.drop_path
        self.query, self.key, self.value = (Projection(width, stride) for _ in range(3))
        self.projection = nn.Linear(width, width)
        self.mlp = nn.Sequential(Linear(width, 4 * width), nn.GELU(), Linear(4 * width, width))
        if self.drop:
            self.attention_scale, self.mlp_scale = (nn.Parameter(torch.full((width,), _FIRST_SCALE)) for _ in range(2))

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        """`real` marks the steps of the output that are no padding."""
        normed = self.attention_norm(x)
        attended = attention(self.query(normed), self.key(normed), self.value(normed), real, self.heads, self.window)
        x = x if self.stride == 1 else _as_steps(F.max_pool2d(_as_image(x), (1, 3), (1, 2), (0, 1)))
        x = self._added(x, self.projection(attended), "attention_scale")
        return self._added(x, self.mlp(self.mlp_norm(x)), "mlp_scale") * real

    def _added(self, x: Tensor, branch: Tensor, scale: str) -> Tensor:
        if not self.drop:
            return x + branch
        kept = (torch.rand(len(x), 1, 1, device=x.device) >= self.drop) / (1 - self.drop) if self.training else 1
        return torch.addcmul(x, branch, getattr(self, scale) * kept)


class Head(nn.Module):
    """Convolutions that end in some numbers for each point."""

    def __init__(self, settings: Network, outputs: int) -> None:
        super().__init__()
        widths = [settings.width, *[settings.head_width] * (settings.head_layers - 2)]
        self.layers = nn.ModuleList(Convolution(width, settings.head_width) for width in widths)
        self.output = Linear(settings.head_width, outputs, 3)

    def forward(self, x: Tensor, real: Tensor, inside: Tensor) -> Tensor:
        """The levels follow one another, with a step of zeros between them that is not `inside`."""
        for layer in self.layers:
            x = layer(x, real) * inside
        return self.output(x)


class ActionFormerNetwork(nn.Module):
    """`normaliser` is the running number of positive points that the loss is divided by."""

    normaliser: Tensor

    def __init__(self, settings: Network, channels: int, classes: int, prior: float = 0.01) -> None:
        super().__init__()
        self.settings, width, (first, *later) = settings, settings.width, settings.windows
        inputs = [channels, *[width] * (settings.embedding_layers - 1)]
        self.embedding = nn.ModuleList(Convolution(own, width) for own in inputs)
        self.stem = nn.ModuleList(Block(settings, first, 1) for _ in range(settings.stem_blocks))
        self.branch = nn.ModuleList(Block(settings, window, 2) for window in later)
        self.level_norms = nn.ModuleList(nn.LayerNorm(width) for _ in settings.windows)
        self.classifier, self.regressor = Head(settings, classes), Head(settings, 2)
        self.level_scales = nn.ParameterList(torch.ones(()) for _ in settings.windows)
        self.register_buffer("normaliser", torch.ones(()))
        for layer in self.modules():
            if isinstance(layer, nn.Linear) and layer.bias is not None:
                nn.init.zeros_(layer.bias)
        nn.init.constant_(self.classifier.output.bias, math.log(prior / (1 - prior)))

    def forward(self, videos: Sequence[Tensor]) -> list[Prediction]:
        """Predict from each video's (steps, channels) features. Videos of like length go together."""
        order = sorted(range(len(videos)), key=lambda at: -len(videos[at]))
        longest, found = len(videos[order[0]]), dict[int, Prediction]()
        for _, group in groupby(order, lambda at: int(math.log(longest / len(videos[at]), 1.25))):
            places = list(group)
            found |= dict(zip(places, self._predict([videos[at] for at in places]), strict=True))
        return [found[at] for at in range(len(videos))]

    def _predict(self, videos: Sequence[Tensor]) -> list[Prediction]:
        settings, top, device = self.settings, 1 << len(self.branch), videos[0].device
        lengths = [len(video) for video in videos]
        padded = max(settings.length, -(-max(lengths) // settings.multiple) * settings.multiple)
        steps = min(padded, (-(-max(lengths) // top) + 1) * top)
        x = torch.stack([F.pad(video, (0, 0, 0, steps - len(video))) for video in videos])
        real = (torch.arange(steps, device=device) < torch.tensor(lengths, device=device)[:, None])[..., None].float()
        for layer in self.embedding:
            x = layer(x, real)
        if settings.positions:
            x = x + self._positions(padded)[:steps].to(device) * real
        for block in self.stem:
            x = block(x, real)
        levels, reals = [x], [real]
        for block in self.branch:
            reals.append(reals[-1][:, ::2].contiguous())
            levels.append(block(levels[-1], reals[-1]))
        normed = [norm(level) for norm, level in zip(self.level_norms, levels, strict=True)]
        x, real, inside = (
            torch.cat([F.pad(own, (0, 0, 0, 1)) for own in each], dim=1)
            for each in (normed, reals, [torch.ones_like(own) for own in reals])
        )
        scale = torch.cat(
            [own.expand(level.shape[1] + 1) for own, level in zip(self.level_scales, levels, strict=True)]
        )
        logits, offsets = self.classifier(x, real, inside), (self.regressor(x, real, inside) * scale[:, None]).relu()
        counts = [[-(-length >> level) for level in range(len(levels))] for length in lengths]
        rows = [own[:, 0].nonzero()[:, 0] for own in real]
        return [Prediction(logits[at, own], offsets[at, own], counts[at]) for at, own in enumerate(rows)]

    def _positions(self, steps: int) -> Tensor:
        """Sines and cosines of the position, stretched over a sequence that is longer than in training."""
        length, width = self.settings.length, self.settings.width
        channel = torch.arange(width, dtype=torch.float64)
        angles = torch.arange(length) / 10000 ** (channel[:, None] // 2 * 2 / width)
        table = (torch.where(channel[:, None] % 2 == 0, angles.sin(), angles.cos()) / width**0.5).float()
        return F.interpolate(table[None], steps, mode="linear")[0].T
