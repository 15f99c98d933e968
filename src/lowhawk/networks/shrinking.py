"""The shapes that striding, pruning and Tucker decomposition leave. `training` finds the weights for them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from lowhawk.boxes import Floats
from lowhawk.networks.parts import whole_channels
from lowhawk.networks.recipes import Recipe
from lowhawk.runtime.architecture import INPUT, Conv, Design, Flatten, Join, Layer, Network, Pool, with_networks

Ranks = Mapping[str, tuple[int, int]]
"""How many input and output channels the core of each decomposed convolution has."""

_FEWEST_DECOMPOSED = 32
_FEWEST_KEPT = 16
"""Fewer channels don't fill a CPU's vectors, so they would cost accuracy and save no time."""
_WORTHWHILE = 0.75


def channel_groups(network: Network) -> dict[str, str]:
    """For each convolution that can lose channels, the first of those that must lose the same ones.

    Layers that are added together are such a group. A depthwise layer follows its source, and is in none.
    """
    origins: dict[str, str | None] = {INPUT: None}
    groups: dict[str, str] = {}
    for layer in network.layers:
        if isinstance(layer, Conv) and layer.groups == 1:
            origins[layer.name] = layer.name
            if layer.ceiling:
                groups[layer.name] = groups[origins[layer.plus] or ""] if layer.plus else layer.name
        else:
            origins[layer.name] = None if isinstance(layer, Join | Flatten) else origins[layer.source]
    return groups


def narrowed(network: Network, counts: Mapping[str, int]) -> Network:
    """With these numbers of channels, by the names of `channel_groups`."""
    groups, layers = channel_groups(network), list[Layer]()
    for layer in network.layers:
        if isinstance(layer, Conv) and layer.groups > 1:
            count = replace(network, layers=tuple(layers)).shapes()[layer.source].channels
            layer = replace(layer, channels=count, groups=count)
        elif isinstance(layer, Conv) and layer.name in groups:
            layer = replace(layer, channels=counts[groups[layer.name]])
        layers.append(layer)
    return replace(network, layers=tuple(layers))


def pruned_counts(network: Network, macs: float, parameters: float | None) -> dict[str, int]:
    """The channels to keep, so as to divide the MACs, and any parameters, by about these factors.

    Wide layers lose a larger share. They hold most of the parameters, so that tilt is what sets the second factor.
    """
    shapes = network.shapes()
    before = {name: shapes[name].channels for name in channel_groups(network).values()}

    def plan(tilt: float, share: float) -> dict[str, int]:
        return {
            name: min(own, max(_FEWEST_KEPT, whole_channels(share * own * (own / 64) ** -tilt)))
            for name, own in before.items()
        }

    def error(counts: Mapping[str, int]) -> float:
        after = narrowed(network, counts)
        misses = [after.macs * macs / network.macs] if macs > 1 or not parameters else []
        misses += [after.parameters * parameters / network.parameters] if parameters else []
        return sum(math.log(miss) ** 2 for miss in misses)

    tilts = np.linspace(-0.2, 0.5, 8).tolist() if parameters and macs > 1 else [0.15]
    plans = (plan(tilt, share) for tilt in tilts for share in np.geomspace(0.06, 1.4, 60).tolist())
    return min({tuple(own.values()): own for own in plans}.values(), key=error)


def stridable(network: Network) -> list[Pool]:
    """The pools that alone read a plain 3x3 convolution, first to last."""
    plain = {
        conv.name for conv in network.convs if (conv.kernel, conv.stride, conv.groups, conv.plus) == (3, 1, 1, None)
    }
    reads = Counter(name for layer in network.layers for name in layer.sources)
    return [own for own in network.layers if isinstance(own, Pool) and own.source in plain and reads[own.source] == 1]


def strided(network: Network, count: int) -> Network:
    """The first `count` of those pools become a stride of 2, on a 4x4 kernel that covers the same pixels."""
    convs, layers = {pool.name: pool.source for pool in stridable(network)[:count]}, list[Layer]()
    for layer in network.layers:
        if isinstance(layer, Conv) and layer.name in convs.values():
            layer = replace(layer, kernel=4, stride=2)
        if isinstance(layer, Join):
            layer = replace(layer, others=tuple(convs.get(name, name) for name in layer.others))
        if layer.name not in convs:
            layers.append(replace(layer, source=convs.get(layer.source, layer.source)))
    return replace(network, layers=tuple(layers))


def decomposable(network: Network) -> list[Conv]:
    shapes = network.shapes()
    return [
        conv
        for conv in network.convs
        if conv.kernel > 1 and conv.groups == 1 and conv.ceiling
        if min(conv.channels, shapes[conv.source].channels) >= _FEWEST_DECOMPOSED
    ]


def decomposed(network: Network, ranks: Ranks) -> Network:
    """Each of these convolutions becomes three: a 1x1 to fewer channels, a small core, and a 1x1 back."""
    layers: list[Layer] = []
    for layer in network.layers:
        if isinstance(layer, Conv) and layer.name in ranks:
            (inner, outer), name = ranks[layer.name], layer.name
            bits = layer.output_bits and max(layer.output_bits, 2)
            linear, point = (
                replace(layer, plus=None, signed=True, output_bits=bits),
                {"kernel": 1, "stride": 1, "padding": 0},
            )
            layers.append(replace(linear, name=f"{name}-in", channels=inner, **point))
            layers.append(replace(linear, name=f"{name}-core", source=f"{name}-in", channels=outer))
            layer = replace(layer, source=f"{name}-core", **point)
        layers.append(layer)
    return replace(network, layers=tuple(layers))


def select_ranks(network: Network, spectra: Mapping[str, tuple[Floats, Floats]], macs: float) -> Ranks:
    """Ranks that divide the MACs by about `macs`, with every layer keeping the same share of its signal.

    `spectra` has the signal in each direction of a layer's input and output, largest first. A layer that would
    gain little stays whole.
    """
    shapes, sizes = network.shapes(), network.filter_sizes()
    convs = {conv.name: conv for conv in network.convs}

    def plan(share: float) -> Ranks:
        ranks = {}
        for name, pair in spectra.items():
            inner, outer = (min(len(own), whole_channels((own.cumsum() < share * own.sum()).sum() + 1)) for own in pair)
            conv, given = convs[name], shapes[convs[name].source].channels
            after = given * inner * conv.stride**2 + inner * outer * conv.kernel**2 + outer * conv.channels
            if after < _WORTHWHILE * sizes[name]:
                ranks[name] = inner, outer
        return ranks

    plans = map(plan, (1 - np.geomspace(1e-4, 0.95, 200)).tolist())
    return min(plans, key=lambda ranks: abs(math.log(decomposed(network, ranks).macs * macs / network.macs)))


def expected_design(recipe: Recipe) -> Design:
    """What training will leave of the design. Tucker's ranks depend on the weights, and are taken to be even."""
    networks = recipe.design.networks
    for name, network in networks.items():
        network = strided(network, recipe.strided_pools)
        if recipe.tucker > 1:
            shapes = network.shapes()
            flat = {
                conv.name: (np.ones(shapes[conv.source].channels), np.ones(conv.channels))
                for conv in decomposable(network)
            }
            network = decomposed(network, select_ranks(network, flat, recipe.tucker))
        if recipe.prune > 1 or recipe.prune_parameters:
            network = narrowed(network, pruned_counts(network, recipe.prune, recipe.prune_parameters))
        networks[name] = network
    return with_networks(recipe.design, networks)
