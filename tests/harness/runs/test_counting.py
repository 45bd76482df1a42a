"""The multiply-adds of torch's layers, against counts made by hand."""

from contextlib import nullcontext

import pytest
import torch
from torch import nn

from tadbench.harness.runs.counting import counting

X = torch.ones(2, 10, 8)
LAYERS = {
    "linear": (nn.Linear(8, 5), 2 * 10 * 8 * 5),
    "grouped convolution": (nn.Conv1d(10, 6, 3, groups=2), 2 * 6 * 6 * 5 * 3),
    "transposed convolution": (nn.ConvTranspose1d(10, 4, 3, 2), 2 * 8 * 10 * 4 * 3),
    "lstm": (nn.LSTM(8, 4, bidirectional=True), 2 * 20 * 4 * 4 * (8 + 4)),
    "gru": (nn.GRU(8, 4), 20 * 3 * 4 * (8 + 4)),
    "transformer": (
        nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval(),
        20 * (4 * 8 * 8 + 2 * 8 * 16) + 2 * 2 * 10 * 10 * 8,
    ),
    "vector": (lambda x: x[0] @ x[0, 0] + x[0, 0] @ x[0, 0], 10 * 8 + 8),
    "einsum": (lambda x: torch.einsum("bic,bjc->bij", x, x), 2 * 10 * 10 * 8),
    "no product": (nn.Sequential(nn.BatchNorm1d(10).eval(), nn.ReLU()), 0),
}


@pytest.mark.parametrize("mode", [nullcontext, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize(("layer", "expected"), LAYERS.values(), ids=LAYERS)
def test_a_layer_is_counted_in_every_mode(layer, expected, mode):
    with counting() as counter, mode():
        layer(X)
    assert counter.multiply_adds == expected
