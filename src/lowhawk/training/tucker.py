"""Tucker decomposition of a trained network's convolutions."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lowhawk.networks.modules import NetworkModule
from lowhawk.networks.shrinking import decomposable, decomposed, select_ranks
from lowhawk.runtime.architecture import Conv, Network
from lowhawk.runtime.model_file import Weights

_RIDGE = 1e-4
_HEADROOM = 0.8


class _Factors(NamedTuple):
    """A convolution in the directions that matter most, which come first.

    Attributes:
        first: From the input's channels to its directions, and `core` from those to the output's.
        last: From the output's directions to its channels, around `mean`.
        inner_peaks: The largest size of each input direction on the sample, as `outer_peaks` is of the output's.
    """

    first: Tensor
    core: Tensor
    core_bias: Tensor
    last: Tensor
    mean: Tensor
    inner_peaks: Tensor
    outer_peaks: Tensor
    spectra: tuple[Tensor, Tensor]


@torch.no_grad()
def decompose(network: Network, weights: Weights, pictures: Tensor, macs: float) -> tuple[Network, Weights]:
    """Divide the MACs by about `macs`.

    Directions are judged by what they carry on `pictures`, as the filters alone are close to full rank.
    """
    values = NetworkModule.frozen(network, weights, pictures.device).activations(pictures)
    convs = {conv.name: conv for conv in decomposable(network)}
    factors = {name: _factors(conv, weights, values[conv.source].cpu()) for name, conv in convs.items()}
    spectra = {name: (own.spectra[0].numpy(), own.spectra[1].numpy()) for name, own in factors.items()}
    ranks, weights = select_ranks(network, spectra, macs), dict(weights)
    for name, (inner, outer) in ranks.items():
        own, room = factors[name], _HEADROOM * (convs[name].ceiling or 0)
        # The two new maps are scaled to fill their clipping range, which is also their integer range.
        into, out_of = room / own.inner_peaks[:inner], room / own.outer_peaks[:outer]
        parts = {
            f"{name}-in.weight": (own.first[:inner] * into[:, None])[..., None, None],
            f"{name}-in.bias": torch.zeros(inner),
            f"{name}-core.weight": own.core[:outer, :inner] * (out_of[:, None] / into)[..., None, None],
            f"{name}-core.bias": own.core_bias[:outer] * out_of,
            f"{name}.weight": (own.last[:, :outer] / out_of)[..., None, None],
            f"{name}.bias": own.mean,
        }
        weights |= {key: tensor.contiguous().numpy() for key, tensor in parts.items()}
    return decomposed(network, ranks), weights


def as_rows(maps: Tensor) -> Tensor:
    """(positions, channels) from (batch, channels, rows, columns)."""
    return maps.permute(0, 2, 3, 1).flatten(0, 2)


def _factors(conv: Conv, weights: Weights, given: Tensor) -> _Factors:
    filters, bias = (torch.tensor(weights[f"{conv.name}.{key}"]) for key in ("weight", "bias"))
    inputs, outputs = as_rows(given), as_rows(functional.conv2d(given, filters, bias, conv.stride, conv.padding))
    # About zero and not the mean, so that the core's padding still stands for an input of zero.
    power, axes = _directions(inputs.T @ inputs / len(inputs))
    spread = (power + _RIDGE * power.mean() + 1e-12).sqrt()
    whitened = torch.einsum("oihw,ij->ojhw", filters, axes * spread)
    inner_spectrum, inner = _directions(torch.einsum("oihw,ojhw->ij", whitened, whitened))
    outputs = outputs - (mean := outputs.mean(0))
    outer_spectrum, outer = _directions(outputs.T @ outputs / len(outputs))
    first = inner.T @ (axes / spread).T
    core = torch.einsum("op,ojhw->pjhw", outer, torch.einsum("oihw,ij->ojhw", whitened, inner))
    inner_peaks, outer_peaks = (own.abs().amax(0).clamp(1e-3) for own in (inputs @ first.T, outputs @ outer))
    spectra = inner_spectrum, outer_spectrum
    return _Factors(first, core, outer.T @ (bias - mean), outer, mean, inner_peaks, outer_peaks, spectra)


def _directions(moments: Tensor) -> tuple[Tensor, Tensor]:
    """Eigenvalues, largest first, and their vectors as columns."""
    values, vectors = torch.linalg.eigh(moments.double())
    return values.flip(0).clamp(0).float(), vectors.flip(1).float()
