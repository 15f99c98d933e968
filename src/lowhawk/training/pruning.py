"""Taking whole channels out of a trained network."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

from lowhawk.networks.modules import NetworkModule
from lowhawk.networks.shrinking import channel_groups, narrowed, pruned_counts
from lowhawk.runtime.architecture import INPUT, Conv, Fold, Join, Network
from lowhawk.runtime.model_file import Weights
from lowhawk.training.tucker import as_rows

_RIDGE = 1e-3


@torch.no_grad()
def prune(
    network: Network, weights: Weights, pictures: Tensor, macs: float, parameters: float | None
) -> tuple[Network, Weights]:
    """Divide the MACs, and any parameters, by about these factors.

    The channels that stay are those that the others can't stand in for on `pictures`. Each layer that read a
    lost channel gets its best linear estimate from them instead.
    """
    values = NetworkModule.frozen(network, weights, pictures.device).activations(pictures)
    readers = [conv for conv in network.convs if conv.groups == 1 and conv.source != INPUT]
    groups, counts = channel_groups(network), pruned_counts(network, macs, parameters)
    moments = {name: _moments(values[name]) for name in {*counts, *(conv.source for conv in readers)}}
    numbers, starts = _channel_numbers(network, groups)
    tensors = {key: torch.tensor(own) for key, own in weights.items()}

    worth = torch.zeros(sum(own.numel() for own in numbers.values()))
    for conv in readers:
        strength = tensors[f"{conv.name}.weight"].square().sum((0, 2, 3))
        worth.index_add_(0, numbers[conv.source], strength / strength.mean().clamp(1e-12))
    is_kept = torch.ones(len(worth), dtype=torch.bool)
    for name, count in counts.items():
        is_kept[numbers[name]] = False
        is_kept[starts[name] + _most_needed(moments[name][1], worth[numbers[name]], count)] = True

    for conv in network.convs:
        filters, bias = tensors[f"{conv.name}.weight"], tensors[f"{conv.name}.bias"]
        if conv in readers:
            filters, bias = _reading_fewer(filters, bias, *moments[conv.source], is_kept[numbers[conv.source]])
        stays = is_kept[numbers[conv.name]]
        tensors[f"{conv.name}.weight"], tensors[f"{conv.name}.bias"] = filters[stays], bias[stays]
    return narrowed(network, counts), {key: own.contiguous().numpy() for key, own in tensors.items()}


def _moments(maps: Tensor) -> tuple[Tensor, Tensor]:
    """The channels' means and covariance."""
    rows = as_rows(maps)
    rows = rows - (mean := rows.mean(0))
    return mean.cpu().double(), (rows.T @ rows / len(rows)).cpu().double()


def _channel_numbers(network: Network, groups: Mapping[str, str]) -> tuple[dict[str, Tensor], dict[str, int]]:
    """A number for each channel of each layer, which is the same wherever they must go together."""
    numbers, starts, total = {INPUT: torch.arange(3)}, dict[str, int](), 3
    for layer in network.layers:
        if isinstance(layer, Conv) and layer.groups == 1:
            start = starts.setdefault(groups.get(layer.name, layer.name), total)
            numbers[layer.name], total = start + torch.arange(layer.channels), total + layer.channels
        elif isinstance(layer, Join):
            numbers[layer.name] = torch.cat([numbers[name] for name in layer.sources])
        else:
            numbers[layer.name] = numbers[layer.source].repeat(4 if isinstance(layer, Fold) else 1)
    return numbers, starts


def _most_needed(covariance: Tensor, worth: Tensor, count: int) -> Tensor:
    """One by one, the channel that explains most of what its readers still lack: a pivoted Cholesky factorisation."""
    left, worth, chosen = covariance.clone(), worth.double() + 1e-6, list[int]()
    floor = _RIDGE * float(covariance.diagonal().mean()) + 1e-12
    for _ in range(count):
        gains = left.square() @ worth / (left.diagonal().clamp(0) + floor)
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        column = left[best].clone()
        left.addr_(column, column, alpha=-1 / (max(float(column[best]), 0) + floor))
    return torch.tensor(chosen)


def _reading_fewer(
    filters: Tensor, bias: Tensor, mean: Tensor, covariance: Tensor, stays: Tensor
) -> tuple[Tensor, Tensor]:
    kept = covariance[stays][:, stays]
    ridge = (_RIDGE * kept.diagonal().mean() + 1e-12) * torch.eye(len(kept))
    estimate = torch.linalg.solve(kept + ridge, covariance[stays][:, ~stays])
    offset, lost = mean[~stays] - mean[stays] @ estimate, filters[:, ~stays]
    return (
        filters[:, stays] + torch.einsum("olhw,kl->okhw", lost, estimate.float()),
        bias + lost.sum((2, 3)) @ offset.float(),
    )
