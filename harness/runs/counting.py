"""Counting the multiply-adds of whatever torch runs, with no help from the code that runs it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry


def _attention(query: Tensor, key: Tensor, value: Tensor, *_: object) -> int:
    return prod(query.shape[:-1]) * key.shape[-2] * (query.shape[-1] + value.shape[-1])


def _recurrent(steps: Tensor, weights: Sequence[Tensor]) -> int:
    return prod(steps.shape[:-1]) * sum(weight.numel() for weight in weights if weight.dim() == 2)


_RULES: dict[str, Callable[..., int]] = {
    "dot": lambda first, *_: first.numel(),
    "mv": lambda matrix, *_: matrix.numel(),
    "addmv": lambda _, matrix, *__: matrix.numel(),
    "_scaled_dot_product_flash_attention_for_cpu": _attention,
    "mkldnn_rnn_layer": lambda steps, inner, outer, *_: _recurrent(steps, (inner, outer)),
    "_cudnn_rnn": lambda steps, weights, *_: _recurrent(steps, weights),
}
"""The products that torch's own counter has no rule for."""


class Counter(TorchDispatchMode):
    """Adds up convolutions, matrix products, attention and recurrent layers. Norms and activations are not counted."""

    multiply_adds = 0

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operator, kwargs = getattr(function, "overloadpacket", None), kwargs or {}
        rule = _RULES.get(getattr(operator, "__name__", ""))
        if operator and not rule and operator not in flop_registry:
            with self:  # In inference mode a layer arrives whole, and is counted by its parts.
                if (result := function.decompose(*args, **kwargs)) is not NotImplemented:
                    return result
        result = function(*args, **kwargs)
        if rule:
            self.multiply_adds += rule(*args)
        elif operator in flop_registry:
            self.multiply_adds += flop_registry[operator](*args, **kwargs, out_val=result) // 2
        return result


@contextmanager
def counting() -> Iterator[Counter]:
    """Count what this thread runs. Transformer layers leave their fused path meanwhile, as it hides their work."""
    fused = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with Counter() as counter:  # type: ignore[no-untyped-call]
            yield counter
    finally:
        torch.backends.mha.set_fastpath_enabled(fused)
