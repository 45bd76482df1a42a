"""Multiply-adds: each network's count, and the paper's equations 4 and 5 as printed, as corrected and as measured."""

import copy
import warnings
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from tadbench.baselines.cascade.learned import LearnedNetworks
from tadbench.baselines.cascade.output import Work
from tadbench.reports.results import Cost, Formula, Layer, Network


def count(network: nn.Module, inputs: tuple[Tensor, ...], layers: Sequence[str]) -> Network:
    """Count one pass with fvcore, and read the named layers from the model."""
    with warnings.catch_warnings(action="ignore"):  # fvcore traces with torch.jit, which torch has deprecated.
        from fvcore.nn import FlopCountAnalysis

        network = copy.deepcopy(network).cpu().eval()
        analysis = FlopCountAnalysis(network, inputs).unsupported_ops_warnings(False).uncalled_modules_warnings(False)
        counts = analysis.by_module()
    shapes: dict[nn.Module, list[int]] = {}
    modules = [network.get_submodule(name) for name in layers]
    for module in modules:
        module.register_forward_hook(lambda module, _, output: shapes.update({module: list(output.shape[1:])}))
    with torch.no_grad():
        network(*inputs)
    return Network(
        list(inputs[0].shape[1:]),
        _parameters(network),
        int(counts[""]),
        dict(sorted(analysis.unsupported_ops().items())),
        [
            Layer(name, _operation(module), shapes[module], _parameters(module), int(counts[name]))
            for name, module in zip(layers, modules, strict=True)
        ],
    )


def _parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def _operation(module: nn.Module) -> str:
    def size(value: object) -> str:
        return "x".join(map(str, value)) if isinstance(value, tuple) else str(value)

    convolutions = [part for part in module.modules() if isinstance(part, nn.Conv1d | nn.Conv2d | nn.Conv3d)]
    if convolutions:
        main = [part for part in convolutions if max(part.kernel_size) > 1] or convolutions
        shortcut = " and a projection" if isinstance(main[0], nn.Conv3d) and len(main) < len(convolutions) else ""
        noun = f"{len(main)} convolutions" if len(main) > 1 else "convolution"
        return f"{noun} of {size(main[0].kernel_size)}, stride {size(main[0].stride)}{shortcut}"
    if isinstance(module, nn.MaxPool2d | nn.MaxPool3d):
        return f"max pool of {size(module.kernel_size)}, stride {size(module.stride)}"
    return {nn.Linear: "fully connected", nn.BatchNorm3d: "batch norm, ReLU"}.get(type(module), "average pool")


def count_networks(networks: LearnedNetworks) -> tuple[Network, Network]:
    """One window through the classifier, and one extended candidate through the detector."""
    recipe = networks.recipe
    window, candidate = (
        torch.zeros(1, recipe.windows.samples, 3, size, size) for size in (recipe.classifier.size, recipe.frames.size)
    )
    blocks = [f"blocks.{number}" for number in range(len(networks.classifier.blocks))]
    stages = [f"backbone.layer{number + 1}" for number in range(recipe.detector.stages)]
    head = [f"head.temporal.{len(networks.detector.head.temporal) - 1}", "head.scores", "head.offsets"]
    return (
        count(networks.classifier, (window,), ["conv1", "bn1", "maxpool", *blocks, "avgpool", "fc"]),
        count(networks.detector, (candidate, torch.ones(1)), ["backbone.conv1", *stages, "backbone.avgpool", *head]),
    )


def cost(classifier: Network, detector: Network, work: Work, scales: int, positive_tiou: float) -> Cost:
    """The paper takes the pass rate to be 1 - tIoU, and as printed it spares the classifier too."""
    light, heavy, assumed = classifier.multiply_adds, detector.multiply_adds, 1 - positive_tiou

    def gated(rate: float) -> Formula:
        return Formula(work.windows, rate, work.windows * heavy, work.windows * (light + rate * heavy))

    windows = sum(work.frames / 32**scale for scale in range(1, scales + 1))
    printed = Formula(windows, assumed, windows * heavy, windows * assumed * (light + heavy))
    measured = gated(work.refined / max(work.windows, 1))
    return Cost(classifier, detector, work.frames, work.refined, printed, gated(assumed), measured, 1 - light / heavy)


def multiply_adds(counts: Cost, classified: int, refined: int) -> int:
    """The cost of so many passes through each network."""
    return classified * counts.classifier.multiply_adds + refined * counts.detector.multiply_adds
