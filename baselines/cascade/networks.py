"""The two networks, and the detector's loss. Layers have the names of the ImageNet checkpoints."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import pairwise
from typing import NamedTuple, Self, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval
from torch.utils.checkpoint import checkpoint

from tadbench.baselines.training.batch_norm import batch_norms
from tadbench.baselines.training.processes import batch_mean

from . import recipe

Network = TypeVar("Network", bound=nn.Module)


class Prediction(NamedTuple):
    """Logits of the action (B, S) and of the classes (B, S, C), and distances (B, S, 2) in sampling steps."""

    action: Tensor
    classes: Tensor
    distances: Tensor


def resize(frames: Tensor, size: int) -> Tensor:
    """(N, H, W, 3) bytes at another size."""
    if frames.shape[1:3] == (size, size):
        return frames
    resized = functional.interpolate(frames.permute(0, 3, 1, 2), (size, size), mode="bilinear", antialias=True)
    return resized.permute(0, 2, 3, 1)


def normalise(frames: Tensor) -> Tensor:
    """From (..., H, W, 3) pixels of 0 to 255 to (..., 3, H, W) floats, by ImageNet's means and deviations."""
    # Repeated along a row, so that the arithmetic runs over rows and not over three values at a time.
    mean = torch.tensor([123.675, 116.28, 103.53], device=frames.device).repeat(frames.shape[-2])
    deviation = torch.tensor([58.395, 57.12, 57.375], device=frames.device).repeat(frames.shape[-2])
    return (frames.flatten(-2).float() - mean).div_(deviation).view(frames.shape).movedim(-1, -3)


class Conv3d(nn.Conv3d):
    """A convolution that stays in fp32 on a CPU wherever oneDNN's bf16 cannot be trusted.

    That is wrong for some small volumes, such as one of depth 2 or one that a stride leaves 1 wide (PyTorch's pull
    request 188426). So bf16 is used only without gradients, and for outputs of more than 2 in every direction.
    """

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        small = any(side <= 2 * stride for side, stride in zip(input.shape[2:], self.stride, strict=True))
        if input.device.type != "cpu" or not (small or self.training):
            return super()._conv_forward(input, weight, bias)
        with torch.autocast("cpu", enabled=False):
            exact = super()._conv_forward(input.float(), weight.float(), None if bias is None else bias.float())
        return exact.to(input.dtype)


class BasicBlock3d(nn.Module):
    """Two 3x3x3 convolutions, with a projection shortcut where the shape changes."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = Conv3d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm3d(outputs)
        self.conv2, self.bn2 = Conv3d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm3d(outputs)
        projection = [Conv3d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm3d(outputs)] if stride > 1 else []
        self.downsample = nn.Sequential(*projection)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


class Classifier(nn.Module):
    """The narrow 3D ResNet-10: (B, S, 3, H, W) clips to (B, 2) logits of background and action."""

    def __init__(self, settings: recipe.Classifier) -> None:
        super().__init__()
        widths = [settings.width * factor for factor in (1, 1, 2, 4, 8)]
        self.conv1 = Conv3d(3, widths[0], (3, 7, 7), (1, 2, 2), (1, 3, 3), bias=False)
        self.bn1, self.maxpool = nn.BatchNorm3d(widths[0]), nn.MaxPool3d(3, 2, 1)
        self.blocks = nn.Sequential(*(BasicBlock3d(a, b, 1 if a == b else 2) for a, b in pairwise(widths)))
        self.avgpool, self.fc = nn.AdaptiveAvgPool3d(1), nn.Linear(widths[-1], 2)
        self._motion_filters = round(settings.motion_share * widths[0])

    def forward(self, clips: Tensor) -> Tensor:
        if self.training:
            first = self.conv1._conv_forward(clips.transpose(1, 2), self._stem_weight(), None)
        else:
            first = self.conv1(clips.transpose(1, 2))
        return self.after_stem(self.maxpool(self.bn1(first).relu_()))

    def _stem_weight(self) -> Tensor:
        """Some filters are held to sum to 0 over time. Blind to what stands still, they find motion in few steps."""
        moving, free = self.conv1.weight[: self._motion_filters], self.conv1.weight[self._motion_filters :]
        return torch.cat([moving - moving.mean(dim=2, keepdim=True), free])

    def train(self, mode: bool = True) -> Self:
        """On leaving training, the stem takes the weights that it was run with, and is a plain convolution again."""
        if self.training and not mode:
            self.conv1.weight.data.copy_(self._stem_weight().detach())
        return super().train(mode)

    def after_stem(self, pooled: Tensor) -> Tensor:
        """The logits from the (B, C, S/2, H/4, W/4) output of the stem's pooling."""
        return self.fc(self.avgpool(self.blocks(pooled)).flatten(1))


class Bottleneck(nn.Module):
    """ResNet-50's block."""

    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, width, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = nn.Conv2d(width, 4 * width, 1, bias=False), nn.BatchNorm2d(4 * width)
        self.downsample = nn.Sequential()
        if inputs != 4 * width:
            self.downsample.extend([nn.Conv2d(inputs, 4 * width, 1, stride, bias=False), nn.BatchNorm2d(4 * width)])

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())).relu_()
        return self.bn3(self.conv3(y)).add_(self.downsample(x)).relu_()


class Backbone(nn.Sequential):
    """ResNet-50 cut after some stages and pooled over space: (N, 3, H, W) frames to (N, channels) features."""

    def __init__(self, settings: recipe.Detector) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.relu, self.maxpool = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
        self.channels = 64
        for stage, depth in enumerate((3, 4, 6)[: settings.stages]):
            width = 64 << stage
            first = Bottleneck(self.channels, width, 2 if stage else 1)
            rest = [Bottleneck(4 * width, width, 1) for _ in range(depth - 1)]
            self.add_module(f"layer{stage + 1}", nn.Sequential(first, *rest))
            self.channels = 4 * width
        self.avgpool, self.flatten = nn.AdaptiveAvgPool2d(settings.cells), nn.Flatten()
        self.channels *= settings.cells**2

    def recomputing(self, frames: Tensor) -> Tensor:
        """The same features and gradients in a third of the memory: only each block's input is kept."""
        x = _recomputed(nn.Sequential(self.conv1, self.bn1, self.relu, self.maxpool), frames)
        for block in self.modules():
            x = _recomputed(block, x) if isinstance(block, Bottleneck) else x
        return self.flatten(self.avgpool(x))


def _recomputed(layers: nn.Module, x: Tensor) -> Tensor:
    """Run layers, and run them again when their gradient is needed."""
    return checkpoint(layers, x, use_reentrant=False, context_fn=lambda: (nullcontext(), _statistics_held(layers)))


@contextmanager
def _statistics_held(layers: nn.Module) -> Iterator[None]:
    momenta = {layer: layer.momentum for layer in batch_norms(layers)}
    for layer in momenta:
        layer.momentum = 0.0
    try:
        yield
    finally:
        for layer, momentum in momenta.items():
            layer.momentum = momentum


class Head(nn.Module):
    """Temporal convolutions over (B, S, channels) features, then the frame-level branches for scores and distances.

    It sees each frame's features and their change from the frame before, and is told the (B,) seconds between
    samples, without which a slow motion sampled sparsely would look like a quick one.
    """

    def __init__(self, channels: int, classes: int, settings: recipe.Detector) -> None:
        super().__init__()
        self.settings, width = settings, settings.width
        self.norm, self.change_norm = nn.BatchNorm1d(channels, affine=False), nn.BatchNorm1d(channels, affine=False)
        self.look, self.change, self.pace = nn.Linear(channels, width), nn.Linear(channels, width), nn.Linear(1, width)
        self.temporal = nn.ModuleList(
            nn.Sequential(nn.Conv1d(width, width, 3, 1, gap, gap, bias=False), nn.BatchNorm1d(width), nn.ReLU())
            for gap in (1, 2, 4, 8, 1)
        )
        self.scores, self.offsets = nn.Conv1d(width, 1 + classes, 1), nn.Conv1d(width, 2, 1)

    def forward(self, features: Tensor, seconds: Tensor) -> Prediction:
        x = self.norm(features.flatten(0, 1)).view(features.shape)
        change = x.diff(dim=1, prepend=x[:, :1]).abs()
        # Scaled by frame, the change says which features move, however fast.
        change = self.change_norm((change / (change.mean(dim=2, keepdim=True) + 0.1)).flatten(0, 1)).view(x.shape)
        if self.training:
            kept = functional.dropout(torch.ones_like(x[:, :1]), self.settings.dropout)
            x, change = x * kept, change * kept
        x = (
            self.settings.look_weight * self.look(x)
            + self.change(change)
            + self.pace(seconds.log2()[:, None, None] + 2)
        )
        x = x.transpose(1, 2)
        for layer in self.temporal:
            x = x + layer(x)
        scores, offsets = self.scores(x).transpose(1, 2).float(), self.offsets(x).transpose(1, 2).float()
        return Prediction(scores[..., 0], scores[..., 1:], 4 * functional.softplus(offsets))


class Detector(nn.Module):
    """The backbone on each of (B, S, 3, H, W) frames, then the head. It carries the classes' usual `lengths`."""

    def __init__(self, classes: int, settings: recipe.Detector) -> None:
        super().__init__()
        self.settings, self.backbone = settings, Backbone(settings)
        self.head = Head(self.backbone.channels, classes, settings)
        self.lengths = nn.Buffer(torch.ones(2, classes))
        self.register_state_dict_post_hook(_as_stored)  # type: ignore[no-untyped-call]
        self.register_load_state_dict_pre_hook(_as_loaded)  # type: ignore[no-untyped-call]

    def forward(self, clips: Tensor, seconds: Tensor) -> Prediction:
        settings, learning = self.settings, self.training and torch.is_grad_enabled()
        if not learning or settings.accumulate == 1:
            backbone = self.backbone.recomputing if learning and settings.recompute else self.backbone
            return self.head(backbone(clips.flatten(0, 1)).unflatten(0, clips.shape[:2]), seconds)
        # Each part has frames of every clip, so its batch norms see much what those of the whole batch would. The
        # head sees the whole batch, and the backbone's gradient then adds up part by part.
        parts = [clips[:, first :: settings.accumulate].flatten(0, 1) for first in range(settings.accumulate)]
        features = torch.stack([_recomputed(self.backbone, part) for part in parts], dim=1)
        return self.head(features.view(*clips.shape[:2], -1), seconds)


def _renamed(state: dict[str, Tensor], old: str, new: str) -> None:
    for name in [name for name in state if name.startswith(old)]:
        state[new + name.removeprefix(old)] = state.pop(name)


def _as_stored(_: nn.Module, state: dict[str, Tensor], prefix: str, *__: object) -> None:
    """Weight files and checkpoints of format 1 have the backbone under `trunk`."""
    _renamed(state, f"{prefix}backbone.", f"{prefix}trunk.")


def _as_loaded(_: nn.Module, state: dict[str, Tensor], prefix: str, *__: object) -> None:
    _renamed(state, f"{prefix}trunk.", f"{prefix}backbone.")


def detection_loss(
    prediction: Prediction,
    action: Tensor,
    classes: Tensor,
    distances: Tensor,
    certain: Tensor,
    settings: recipe.Detector,
) -> Tensor:
    """Equations 1 to 3: -log tIoU on the action's frames, plus lambda times the classification loss."""

    def entropy(logits: Tensor, target: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits, target, reduction="none")

    overlap = torch.minimum(prediction.distances, distances).sum(-1)
    regression = -torch.log((overlap + 1e-6) / torch.maximum(prediction.distances, distances).sum(-1))
    target = classes * (1 - 2 * settings.smoothing) + settings.smoothing
    which = entropy(prediction.classes, target)
    on_action = batch_mean(((regression + settings.class_weight * which.sum(-1)) * action).sum(), action.sum())
    everywhere = batch_mean((entropy(prediction.action, action.float()) * certain).sum(), action.numel())
    return on_action + settings.class_weight * everywhere


def fused(network: Network) -> Network:
    """A copy for inference, with each batch norm folded into the convolution before it."""
    network = copy.deepcopy(network).eval()
    for parent in list(network.modules()):
        for (name, conv), (next_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d | nn.Conv3d) and isinstance(norm, nn.BatchNorm2d | nn.BatchNorm3d):
                setattr(parent, name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, next_name, nn.Identity())
    return network
