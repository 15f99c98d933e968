"""A described network as a PyTorch module."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from lowhawk.networks.numbers import quantise_weights
from lowhawk.runtime.architecture import INPUT, Conv, Network, Prior, Shape, Upsample, Vote
from lowhawk.runtime.backends import Array, Input
from lowhawk.runtime.model_file import Weights


def cell_centres(shape: Shape) -> NDArray[np.float32]:
    """What `Vote` adds to its (values, rows, columns) maps to make positions of the offsets."""
    y, x = np.meshgrid(*((2 * np.arange(side) + 1) / side - 1 for side in shape[1:]), indexing="ij")
    centres = np.zeros((shape.channels // 2, *shape[1:]), np.float32)
    centres[1:5] = x, y, x, y
    return centres


class _ConvBlock(nn.Module):
    def __init__(self, layer: Conv, source: Shape) -> None:
        super().__init__()
        self.conv = nn.Conv2d(
            source.channels,
            layer.channels,
            layer.kernel,
            layer.stride,
            layer.padding,
            groups=layer.groups,
            bias=not layer.norm,
        )
        self.norm = nn.BatchNorm2d(layer.channels, momentum=0.05) if layer.norm else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.norm(self.conv(x))
        return result

    def folded(self) -> nn.Conv2d:
        if isinstance(self.norm, nn.BatchNorm2d):
            return nn.utils.fuse_conv_bn_eval(self.conv, self.norm)
        return self.conv


class _Constant(nn.Module):
    map: Tensor

    def __init__(self, values: NDArray[np.float32]) -> None:
        super().__init__()
        self.register_buffer("map", torch.from_numpy(values))


class NetworkModule(nn.Module):
    """Runs a `Network` on (batch, height, width, 3) uint8 pictures."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        shapes = network.shapes()
        self.parts = nn.ModuleDict()
        for layer in network.layers:
            match layer:
                case Conv():
                    self.parts[layer.name] = _ConvBlock(layer, shapes[layer.source])
                case Prior():
                    self.parts[layer.name] = _Constant(np.zeros(shapes[layer.name], np.float32))
                case Vote():
                    self.parts[layer.name] = _Constant(cell_centres(shapes[layer.source]))

    def forward(self, pictures: Tensor) -> Tensor:
        """The last layer's (batch, channels, rows, columns) output."""
        values = {INPUT: pictures.permute(0, 3, 1, 2).float().div_(255)}
        for layer in self.network.layers:
            x = values[layer.source]
            match layer:
                case Conv():
                    x = self.parts[layer.name](x)
                    if layer.plus:
                        x = x + values[layer.plus]
                    if layer.ceiling:
                        x = functional.hardtanh(x, 0, layer.ceiling)
                case Upsample():
                    x = functional.interpolate(x, scale_factor=layer.factor)
                case Prior() if not self.training:
                    x = x + self.stored_map(layer.name)
                case Vote():
                    offsets, weights = x.float().chunk(2, 1)
                    votes = (offsets + self.stored_map(layer.name)).flatten(2) * weights.flatten(2).softmax(2)
                    x = votes.sum(2)[..., None, None]
            values[layer.name] = x
        return x

    @torch.no_grad()
    def round_first_layer(self) -> None:
        """Move the first layer's weights onto the grid that quantising will put them on.

        Its filters take small differences between colours, which rounding upsets more than all the
        other layers together. Done late in training, this lets those layers adapt to it.
        """
        if bits := (layer := self.network.convs[0]).weight_bits:
            filters = self.get_parameter(f"parts.{layer.name}.conv.weight")
            integers, steps = quantise_weights(filters.cpu().numpy(), bits)
            filters.copy_(torch.from_numpy(integers * steps[:, None, None, None]))

    @torch.no_grad()
    def adopt(self, weights: Weights, pictures: Tensor) -> None:
        """Take stored weights, so as to give their outputs again in training.

        They have batch norm folded in. Each norm is set to undo itself on `pictures`, and each filter
        is brought to a length that suits the optimiser, which the norm then hides.
        """

        def unfold(block: _ConvBlock, inputs: tuple[Tensor]) -> None:
            if isinstance(norm := block.norm, nn.BatchNorm2d):
                lengths = block.conv.weight.flatten(1).norm(dim=1).clamp(1e-6)
                block.conv.weight.div_(lengths[:, None, None, None])
                variance, mean = torch.var_mean(block.conv(inputs[0]), (0, 2, 3))
                norm.weight.copy_((variance + norm.eps).sqrt() * lengths)
                norm.bias.add_(mean * lengths)
                norm.load_state_dict({"running_mean": mean, "running_var": variance}, strict=False)

        blocks = {name: part for name, part in self.parts.items() if isinstance(part, _ConvBlock)}
        for name, block in blocks.items():
            bias = block.norm.bias if isinstance(block.norm, nn.BatchNorm2d) else block.conv.bias
            assert bias is not None
            block.conv.weight.copy_(torch.tensor(weights[f"{name}.weight"]))
            bias.copy_(torch.tensor(weights[f"{name}.bias"]))
        hooks = [block.register_forward_pre_hook(unfold) for block in blocks.values()]
        self.eval().training = True  # The norms use what was set, and no prior is added: it may be for another size.
        self(pictures)
        for hook in hooks:
            hook.remove()

    def stored_map(self, layer: str) -> Tensor:
        return self.get_buffer(f"parts.{layer}.map")

    def weights(self) -> Weights:
        """The weights as they ship. The module must be in evaluation mode."""
        tensors: dict[str, Tensor] = {}
        for name, part in self.parts.items():
            stored = (part.folded() if isinstance(part, _ConvBlock) else part).state_dict()
            tensors |= {f"{name}.{key}": tensor for key, tensor in stored.items()}
        return {name: tensor.cpu().contiguous().numpy().copy() for name, tensor in tensors.items()}


class ModuleRunner:
    """Lets the runtime's pipeline run a module, to score a checkpoint and to check its export."""

    def __init__(self, module: NetworkModule) -> None:
        self._module = module
        self._device = next(module.parameters()).device
        self.input = Input((1, module.network.height, module.network.width, 3), np.dtype(np.uint8))

    @torch.no_grad()
    def __call__(self, batch: Array) -> Sequence[Array]:
        output = self._module(torch.from_numpy(batch).to(self._device))
        return [output.movedim(1, 3 if self._module.network.channels_last else 1).contiguous().cpu().numpy()]
