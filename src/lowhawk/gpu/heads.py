"""From a batch of canvases to boxes, for each kind of design. No step depends on a value, so each is one graph.

A head takes (batch, 3, height, width) canvases less grey and their (batch, 6) `Placement`s. It gives
(batch, guesses, 6): corners in the frame, a logit and a class, best first.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lowhawk.gpu.pictures import network_input, sample
from lowhawk.networks.modules import NetworkModule
from lowhawk.runtime import views
from lowhawk.runtime.architecture import Anchored, Dense, Design, FindZoom
from lowhawk.runtime.suppress import MOST_CANDIDATES

Head = Callable[[Tensor, Tensor], Tensor]
Modules = Mapping[str, NetworkModule]


def head_for(design: Design, modules: Modules) -> Head:
    if isinstance(design, FindZoom):
        return _FindZoom(design, modules)
    return _anchored(design, modules["anchored"]) if isinstance(design, Anchored) else _dense(design, modules["dense"])


def _dense(design: Dense, module: NetworkModule) -> Head:
    cells = torch.from_numpy(np.array(views.dense_cells(*design.network.output[1:], design.split))).to(module.device)

    def head(canvases: Tensor, places: Tensor) -> Tensor:
        values = _run(module, canvases).reshape(len(canvases), -1, cells.shape[1])
        logits = values[:, 4:].flatten(1)
        logits, found = logits.topk(min(MOST_CANDIDATES, logits.shape[1]))
        where, labels = found % cells.shape[1], found // cells.shape[1]
        codes = values[:, :4].gather(2, where[:, None].expand(-1, 4, -1)).clamp(max=views.LARGEST_VALUE)
        corners = torch.stack(views.cell_box(*cells[:, where], design.stride, *codes.unbind(1)), -1)  # type: ignore[call-arg]
        boxes = _to_frame(corners, places).clamp(min=0).minimum(places[:, None, 4:].tile(2))
        return torch.cat((boxes, design.sharpness * logits[..., None], labels[..., None]), 2)

    return head


def _anchored(design: Anchored, module: NetworkModule) -> Head:
    slots = torch.from_numpy(views.anchor_slots(design)).to(module.device)

    def head(canvases: Tensor, places: Tensor) -> Tensor:
        values = _run(module, canvases)[:, :, 0]
        logits, best = values[:, 0].max(1, keepdim=True)
        codes = values[:, 1:].gather(2, best[:, None].expand(-1, 4, -1))
        codes = codes.clamp(-views.LARGEST_VALUE, views.LARGEST_VALUE)
        corners = torch.stack(views.anchor_box(design.coding, slots[:, best].unbind(), codes.unbind(1)), -1)
        sides = places[:, None, 4:]
        return _one_target(_inside(_to_frame(corners, places), torch.zeros_like(sides), sides), logits)

    return head


class _FindZoom:
    """As `FindZoomPipeline`, but every frame gets every look, and those that it would not have had are set aside."""

    def __init__(self, design: FindZoom, modules: Modules) -> None:
        self._design, self._finder, self._zoom = design, modules["finder"], modules["zoom"]
        self._stride = views.cell_stride(design.finder)

    def __call__(self, canvases: Tensor, places: Tensor) -> Tensor:
        design, low = self._design, views.WORKING_SCALE * places[:, None, :2]
        bounds = low, low + views.WORKING_SCALE * places[:, None, 2:4]
        beliefs, guesses = self._survey(canvases)
        guesses = _inside(guesses, *bounds)
        logits, boxes = self._look_closer(canvases, guesses, bounds)
        merits = (beliefs + design.zoom_weight * logits).masked_fill(
            beliefs < beliefs[:, :1] - design.margin, -math.inf
        )
        best = merits.argmax(1, keepdim=True)
        guess, box = (own.gather(1, best[..., None].expand(-1, -1, 4)) for own in (guesses, boxes))
        again_logit, again = self._look_closer(canvases, box, bounds)
        moved = ((guess - box).abs() / (box[..., 2:] - box[..., :2]).tile(2)).amax(2) > design.settled
        box = torch.where(moved[..., None], again, box) / views.WORKING_SCALE
        return _one_target(_to_frame(box, places), torch.where(moved, again_logit, logits.gather(1, best)))

    def _survey(self, canvases: Tensor) -> tuple[Tensor, Tensor]:
        """The finder's (batch, candidates) logits, and its boxes for them."""
        maps = _run(self._finder, functional.avg_pool2d(canvases, views.WORKING_SCALE))
        rows, columns = (torch.arange(side, device=maps.device) for side in maps.shape[2:])
        logits, beliefs, guesses = maps[:, 0], [], []
        for _ in range(self._design.candidates):
            logit, cell = logits.flatten(1).max(1, keepdim=True)
            row, column = cell // len(columns), cell % len(columns)
            dx, dy, *logs = maps.flatten(2)[:, 1:].gather(2, cell[:, None].expand(-1, 4, -1)).unbind(1)
            log_w, log_h = (own.clamp(max=views.LARGEST_LOG_SIZE) for own in logs)
            box = torch.cat(views.cell_box(column, row, self._stride, dx, dy, log_w, log_h), 1)
            beliefs.append(logit)
            guesses.append(box)
            reach = ((box[:, 2:] - box[:, :2]) / 2 / self._stride).clamp(min=1)
            across, down = (columns - column).abs() <= reach[:, :1], (rows - row).abs() <= reach[:, 1:]
            logits = logits.masked_fill(down[:, :, None] & across[:, None], -math.inf)
        return torch.cat(beliefs, 1), torch.stack(guesses, 1)

    def _look_closer(self, canvases: Tensor, guesses: Tensor, bounds: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        zoom, window = self._design.zoom, views.zoom_window(*guesses.unbind(2))
        transforms = torch.stack([torch.stack([*row], -1) for row in views.window_transform(window, zoom)], -2)
        crops = network_input(sample(canvases, transforms, zoom.width, zoom.height).movedim(1, 2), self._zoom.dtype)
        logits, *corners = self._zoom(crops.flatten(0, 1)).view(*guesses.shape[:2], 5).unbind(2)
        return logits, _inside(torch.stack(views.window_box(window, *corners), -1), *bounds)


def _run(module: NetworkModule, canvases: Tensor) -> Tensor:
    output: Tensor = module(network_input(canvases, module.dtype))
    return output


def _to_frame(corners: Tensor, places: Tensor) -> Tensor:
    places = places[:, None]
    return (corners - places[..., :2].tile(2)) * (places[..., 4:] / places[..., 2:4]).tile(2)


def _inside(boxes: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Cut to lie between two corners, and at least a pixel on each side."""
    first = boxes[..., :2].clamp(low, high - 1)
    return torch.cat((first, boxes[..., 2:].clamp(first + 1, high)), -1)


def _one_target(boxes: Tensor, logits: Tensor) -> Tensor:
    return functional.pad(torch.cat((boxes, logits[..., None]), 2), (0, 1))
