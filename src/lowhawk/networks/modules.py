"""A described network as a PyTorch module."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from lowhawk.networks.numbers import activation_grids, largest, quantise_weights
from lowhawk.runtime.architecture import INPUT, Conv, Flatten, Fold, Join, Network, Pool, Prior, Shape, Upsample, Vote
from lowhawk.runtime.model_file import Weights
from lowhawk.runtime.runners import Array, Input

_CLIPS = {2: 1.2, 3: 2.0, 4: 2.6}
"""The ends of a coarse grid, in root mean squares of the weights: about the least error for a bell curve."""


def cell_centres(shape: Shape) -> NDArray[np.float32]:
    """What `Vote` adds to its (values, rows, columns) maps to make positions of the offsets."""
    y, x = np.meshgrid(*((2 * np.arange(side) + 1) / side - 1 for side in shape[1:]), indexing="ij")
    centres = np.zeros((shape.channels // 2, *shape[1:]), np.float32)
    centres[1:5] = x, y, x, y
    return centres


def _on_grid(filters: Tensor, bits: int) -> Tensor:
    """The filters rounded to `bits`, with gradients that pass straight through the rounding."""
    with torch.no_grad():
        sizes, axes = filters.abs(), (1, 2, 3)
        if bits == 1:
            rounded = sizes.mean(axes, keepdim=True).copysign(filters)
        else:
            end = sizes.amax(axes, keepdim=True).clamp(1e-6)
            if bits in _CLIPS:
                end = end.minimum(_CLIPS[bits] * filters.square().mean(axes, keepdim=True).sqrt()).clamp(1e-6)
            step = end / largest(bits)
            rounded = (filters.clamp(-end, end) / step).round() * step
    return filters - filters.detach() + rounded


class _ConvBlock(nn.Module):
    def __init__(self, layer: Conv, source: Shape, is_aware: bool) -> None:
        super().__init__()
        self.bits = layer.weight_bits if is_aware else None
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
        if isinstance(self.norm, nn.BatchNorm2d) and layer.output_bits == 1 and layer.ceiling:
            nn.init.constant_(self.norm.bias, layer.ceiling / 2)  # Half of the bits start set.

    def filters(self) -> Tensor:
        return _on_grid(self.conv.weight, self.bits) if self.bits else self.conv.weight

    def convolve(self, x: Tensor) -> Tensor:
        conv = self.conv
        rest: Any = self.filters(), conv.bias, conv.stride, conv.padding, 1, conv.groups
        if min(x.shape[2:]) >= conv.kernel_size[0]:
            return functional.conv2d(x, *rest)
        # In bfloat16, oneDNN's gradients for a map smaller than the kernel can hold uninitialised memory.
        with torch.autocast(x.device.type, enabled=False):
            return functional.conv2d(x.to(conv.weight.dtype), *rest)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.norm(self.convolve(x))
        return result

    def folded(self) -> dict[str, Tensor]:
        """A norm scales whole channels, so filters that were on a grid stay on one."""
        weight, bias = self.filters(), self.conv.bias
        if isinstance(norm := self.norm, nn.BatchNorm2d):
            assert norm.running_mean is not None
            assert norm.running_var is not None
            statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            weight, bias = nn.utils.fuse_conv_bn_weights(weight, None, *statistics)
        assert bias is not None
        return {"weight": weight.detach(), "bias": bias.detach()}


class _Constant(nn.Module):
    map: Tensor

    def __init__(self, values: NDArray[np.float32]) -> None:
        super().__init__()
        self.register_buffer("map", torch.from_numpy(values))


class NetworkModule(nn.Module):
    """Runs a `Network` on (batch, height, width, 3) pictures from 0 to 255.

    Coarse layers round as they will once quantised, and so do all if `is_aware`.

    Attributes:
        steps: The layers whose outputs are rounded, each with its step.
    """

    def __init__(self, network: Network, *, is_aware: bool = False) -> None:
        super().__init__()
        self.network = network
        shapes, grids = network.shapes(), activation_grids(network)
        aware = {conv.name for conv in network.convs if is_aware or conv.is_coarse}
        self.steps = {name: grid.step for name, grid in grids.items() if name in aware}
        self.parts = nn.ModuleDict()
        for layer in network.layers:
            match layer:
                case Conv():
                    self.parts[layer.name] = _ConvBlock(layer, shapes[layer.source], layer.name in aware)
                case Prior():
                    self.parts[layer.name] = _Constant(np.zeros(shapes[layer.name], np.float32))
                case Vote():
                    self.parts[layer.name] = _Constant(cell_centres(shapes[layer.source]))

    @classmethod
    def frozen(cls, network: Network, weights: Weights, device: torch.device) -> NetworkModule:
        """With stored weights that don't learn. It takes pictures of any size, and so adds no prior."""
        layers = (replace(own, norm=False) if isinstance(own, Conv) else own for own in network.layers)
        module = cls(replace(network, layers=tuple(layers))).requires_grad_(False)
        for conv in network.convs:
            for key in ("weight", "bias"):
                module.get_parameter(f"parts.{conv.name}.conv.{key}").copy_(torch.tensor(weights[f"{conv.name}.{key}"]))
            module.get_submodule(f"parts.{conv.name}").bits = None  # type: ignore[assignment]
        return module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]

    @classmethod
    def shipped(cls, network: Network, weights: Weights, device: torch.device) -> NetworkModule:
        """With the weights rounded as the file's graph has them. Only coarse layers round their outputs."""
        rounded = dict(weights)
        for conv in (conv for conv in network.convs if conv.weight_bits):
            integers, steps = quantise_weights(weights[f"{conv.name}.weight"], conv.weight_bits or 0)
            rounded[f"{conv.name}.weight"] = integers * steps[:, None, None, None]
        module = cls.frozen(network, rounded, device).eval()
        for name in (own.name for own in network.layers if isinstance(own, Prior)):
            module.stored_map(name).copy_(torch.tensor(weights[f"{name}.map"]))
        return module

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def dtype(self) -> torch.dtype:
        return next(self.parameters()).dtype

    def forward(self, pictures: Tensor) -> Tensor:
        """The last layer's (batch, channels, rows, columns) output."""
        return self.activations(pictures)[self.network.layers[-1].name].float()

    def activations(self, pictures: Tensor) -> dict[str, Tensor]:
        values = {INPUT: pictures.permute(0, 3, 1, 2).to(self.dtype) / 255}
        for layer in self.network.layers:
            x = values[layer.source]
            match layer:
                case Conv():
                    x = self.parts[layer.name](x)
                    if layer.plus:
                        x = x + values[layer.plus]
                    if layer.ceiling:
                        x = functional.hardtanh(x, -layer.ceiling * layer.signed, layer.ceiling)
                    if step := self.steps.get(layer.name):
                        x.data.div_(step).round_().mul_(step)  # Unseen by autograd, so gradients pass straight through.
                case Pool():
                    x = functional.max_pool2d(x, 2)
                case Fold():
                    x = torch.cat([x[..., row::2, column::2] for row in (0, 1) for column in (0, 1)], 1)
                case Join():
                    x = torch.cat([values[name] for name in layer.sources], 1)
                case Flatten():
                    x = torch.cat([values[name].reshape(len(x), 5, 1, -1) for name in layer.sources], 3)
                case Upsample():
                    x = functional.interpolate(x, scale_factor=layer.factor)
                case Prior() if not self.training:
                    x = x + self.stored_map(layer.name)
                case Vote():
                    offsets, weights = x.float().chunk(2, 1)
                    votes = (offsets + self.stored_map(layer.name)).flatten(2) * weights.flatten(2).softmax(2)
                    x = votes.sum(2)[..., None, None]
            values[layer.name] = x
        return values

    @torch.no_grad()
    def round_first_layer(self) -> None:
        """Move the first layer's weights onto the grid that quantising will put them on.

        Its filters take small differences between colours, which rounding upsets more than all the
        other layers together. Done late in training, this lets those layers adapt to it.
        """
        if (bits := (layer := self.network.convs[0]).weight_bits) and layer.name not in self.steps:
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
                variance, mean = torch.var_mean(block.convolve(inputs[0]), (0, 2, 3))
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
            stored = part.folded() if isinstance(part, _ConvBlock) else part.state_dict()
            tensors |= {f"{name}.{key}": tensor for key, tensor in stored.items()}
        return {name: tensor.cpu().contiguous().numpy().copy() for name, tensor in tensors.items()}


class ModuleRunner:
    """Lets the runtime's pipeline run a module, to score a training on its way and to check its export."""

    def __init__(self, module: NetworkModule) -> None:
        self._device, axis = module.device, 3 if module.network.channels_last else 1
        self._output: Callable[[Tensor], Tensor] = lambda batch: module(batch).movedim(1, axis).contiguous()
        self.input = Input((1, module.network.height, module.network.width, 3), np.dtype(np.uint8))

    @torch.no_grad()
    def __call__(self, batch: Array) -> Sequence[Array]:
        return [self._output(torch.from_numpy(batch).to(self._device)).cpu().numpy()]
