"""SkyNet and UltraNet in PyTorch, in FP16 and channels last, from decoded frames on the device to boxes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional

Peer = Callable[[Tensor], Tensor]
"""From (batch, 3, height, width) uint8 RGB to (batch, 4) corners."""


def _network(path: Path, device: torch.device) -> Callable[[Tensor], Tensor]:
    graph = onnx.load(path).graph
    stored = {own.name: torch.tensor(numpy_helper.to_array(own)) for own in graph.initializer}
    steps = []
    for node in graph.node:
        given = [stored[name] for name in node.input if name in stored]
        keys = {own.name: helper.get_attribute_value(own) for own in node.attribute}
        if node.op_type == "Conv":
            weight, *bias = (own.to(device, torch.float16) for own in given)
            weight = weight.contiguous(memory_format=torch.channels_last)
            options = {"bias": bias[0] if bias else None, "padding": keys["pads"][0], "groups": keys["group"]}
            step = functools.partial(functional.conv2d, weight=weight, **options)
        elif node.op_type == "Clip":
            step = functools.partial(torch.clamp_, min=float(given[0]), max=float(given[1]))
        else:
            step = {
                "MaxPool": lambda x: functional.max_pool2d(x, 2),
                "SpaceToDepth": lambda x: torch.cat([x[..., y::2, z::2] for y in (0, 1) for z in (0, 1)], 1),
                "Concat": lambda *parts: torch.cat(parts, 1),
            }[node.op_type]
        steps.append((step, [name for name in node.input if name not in stored], node.output[0]))

    def run(pictures: Tensor) -> Tensor:
        values = {graph.input[0].name: pictures.contiguous(memory_format=torch.channels_last)}
        for step, sources, name in steps:
            values[name] = step(*(values[own] for own in sources))
        return values[name].float()

    return run


def _scaled(frames: Tensor) -> Tensor:
    return functional.interpolate(frames.half(), (160, 320), mode="bilinear")


def _corners(frames: Tensor, x: Tensor, y: Tensor, w: Tensor, h: Tensor) -> Tensor:
    height, width = frames.shape[2:]
    return torch.stack(((x - w / 2) * width, (y - h / 2) * height, (x + w / 2) * width, (y + h / 2) * height), 1)


def skynet(folder: Path, device: torch.device) -> Peer:
    network = _network(folder / "skynet.onnx", device)
    anchors = torch.tensor(((1.4940, 2.3598), (4.0113, 5.7609)), device=device)

    def detect(frames: Tensor) -> Tensor:
        grid = network(_scaled(frames).sub_(127.5).div_(63.75)).reshape(-1, 2, 5, 800).transpose(1, 2).flatten(2)
        best = grid[:, 4].argmax(1)
        codes = grid.gather(2, best[:, None, None].expand(-1, 5, 1))[..., 0]
        (x, y), (w, h) = codes[:, :2].sigmoid().T, (codes[:, 2:4].exp() * anchors[best // 800]).T
        return _corners(frames, (best % 40 + x) / 40, (best % 800 // 40 + y) / 20, w / 40, h / 20)

    return detect


def ultranet(folder: Path, device: torch.device) -> Peer:
    network = _network(folder / "ultranet.onnx", device)

    def detect(frames: Tensor) -> Tensor:
        grid = network(_scaled(frames).flip(1).div_(255)).reshape(-1, 6, 6, 200)
        best = grid[:, :, 4].sigmoid().sum(1).argmax(1)
        codes = grid.gather(3, best[:, None, None, None].expand(-1, 6, 6, 1))[..., 0]
        (x, y), (w, h) = codes[..., :2].sigmoid().mean(1).T, codes[..., 2:4].exp().mean(1).T
        return _corners(frames, (best % 20 + x) / 20, (best // 20 + y) / 10, w / 16, h / 8)

    return detect


PEERS = {"skynet": skynet, "ultranet": ultranet}
