"""Putting a stride in place of a trained network's first pools."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from lowhawk.networks.modules import NetworkModule
from lowhawk.networks.shrinking import stridable, strided
from lowhawk.runtime.architecture import Network
from lowhawk.runtime.model_file import Weights


@torch.no_grad()
def stride_pools(network: Network, weights: Weights, pictures: Tensor, count: int) -> tuple[Network, Weights]:
    """At full resolution a layer and its pool have few MACs, but take much of the time, which pruning can't save.

    The new filter gives the mean of the four values where the pool took the largest. It is then scaled and shifted
    to match that largest, on `pictures`.
    """
    values, weights = NetworkModule.frozen(network, weights, pictures.device).activations(pictures), dict(weights)
    sources = {conv.name: conv.source for conv in network.convs}
    for name in (pool.source for pool in stridable(network)[:count]):
        filters, bias = (torch.tensor(weights[f"{name}.{key}"]) for key in ("weight", "bias"))
        before = functional.conv2d(values[sources[name]].cpu(), filters, padding=1)
        (spread, mean), (wanted_spread, wanted_mean) = (
            torch.std_mean(pool(before, 2), (0, 2, 3)) for pool in (functional.avg_pool2d, functional.max_pool2d)
        )
        gain = wanted_spread / spread.clamp(1e-6)
        wider = functional.avg_pool2d(functional.pad(filters, (1, 1, 1, 1)), 2, 1) * gain[:, None, None, None]
        weights |= {f"{name}.weight": wider.numpy(), f"{name}.bias": (bias + wanted_mean - gain * mean).numpy()}
    return strided(network, count), weights
