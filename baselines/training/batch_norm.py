"""Batch norm over the whole batch of all processes. torch's own `SyncBatchNorm` does not run on a CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .processes import processes, total

Layer = nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d


def batch_norms(network: nn.Module) -> list[Layer]:
    """A network's batch norm layers."""
    return [layer for layer in network.modules() if isinstance(layer, Layer)]


@contextmanager
def synchronised(network: nn.Module) -> Iterator[None]:
    """Within the block, the network trains on the statistics that one process would see."""
    layers = batch_norms(network) if processes() > 1 else []
    for layer in layers:
        vars(layer)["forward"] = partial(_forward, layer)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward


def _forward(layer: Layer, x: Tensor) -> Tensor:
    y = _Standardise.apply(x.float(), layer)  # type: ignore[no-untyped-call]
    if layer.affine:
        y = torch.addcmul(_along_channels(layer.bias, x), y, _along_channels(layer.weight, x))
    return y.to(x.dtype)


def _along_channels(values: Tensor, x: Tensor) -> Tensor:
    return values.float().view(-1, *[1] * (x.dim() - 2))


class _Standardise(torch.autograd.Function):
    """(N, C, ...) values less their channel's mean, over its deviation. Each direction costs one exchange."""

    @staticmethod
    def forward(context: Any, x: Tensor, layer: Layer) -> Tensor:
        assert layer.running_mean is not None and layer.running_var is not None and layer.momentum is not None
        mean, variance = (own.double() for own in torch.batch_norm_update_stats(x, None, None, 0))
        sums = total(torch.stack([torch.ones_like(mean), mean, variance + mean**2]) * (x.numel() // len(mean)))
        count, mean = sums[0], sums[1] / sums[0]
        variance = (sums[2] / count - mean**2).clamp(min=0)
        layer.running_mean.lerp_(mean.float(), layer.momentum)
        layer.running_var.lerp_((variance * count / (count - 1)).float(), layer.momentum)
        scale = _along_channels((variance + layer.eps).rsqrt(), x)
        y = (x - _along_channels(mean, x)).mul_(scale)
        context.save_for_backward(y, scale, count)
        return y

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        (gradient,), (y, scale, count) = gradients, context.saved_tensors
        others = [0, *range(2, y.dim())]
        shift, slope = total(torch.stack([gradient.sum(others), (gradient * y).sum(others)])) / count
        return (gradient - _along_channels(shift, y)).addcmul_(y, _along_channels(-slope, y)).mul_(scale), None
