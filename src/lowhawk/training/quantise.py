"""Choosing the integer range of each activation."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from lowhawk.networks.modules import NetworkModule
from lowhawk.runtime.architecture import INPUT, Conv, Network, Upsample

_BINS = 2048


def quantised_layers(network: Network) -> list[str]:
    """The layers whose output an integer convolution reads. The head's output stays float, so scores survive."""
    return list(dict.fromkeys(c.source for c in network.convs if c.input_bits and c.source != INPUT))


@torch.no_grad()
def calibrate(module: NetworkModule, batches: Sequence[Tensor]) -> dict[str, float]:
    """The top of the range 0..top that gives each activation the least squared error at 8 bits."""
    module.eval()
    network = module.network
    enlarged = {layer.name: layer.source for layer in network.layers if isinstance(layer, Upsample)}
    rectified = {layer.name for layer in network.layers if isinstance(layer, Conv) and layer.relu}
    names = [*quantised_layers(network), *enlarged.values()]
    if signed := [name for name in names if enlarged.get(name, name) not in rectified]:
        raise ValueError(f"{signed[0]} feeds an integer layer, so it must end in a ReLU")
    peaks: dict[str, float] = defaultdict(lambda: 1e-3)
    for batch in batches:
        for name, values in module.activations(batch).items():
            peaks[name] = max(peaks[name], values.max().item())
    counts = {name: torch.zeros(_BINS) for name in names}
    for batch in batches:
        activations = module.activations(batch)
        for name in counts:
            counts[name] += activations[name].histc(_BINS, peaks[name] / _BINS, peaks[name]).cpu()
    ranges = {name: peaks[name] * _best_share(counts[name]) for name in counts}
    return ranges | {name: ranges[source] for name, source in enlarged.items()}


def _best_share(counts: Tensor) -> float:
    values = torch.arange(1, _BINS + 1) / _BINS
    tops = torch.linspace(0.3, 1, 36)[:, None]
    errors = (values - tops).clamp(0) ** 2 + (tops / 255) ** 2 / 12
    return float(tops[(errors @ counts).argmin()])
