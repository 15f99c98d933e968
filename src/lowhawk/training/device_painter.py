"""The pixels of views, on a GPU. Frames and cutouts stay there, and a step sends only a few numbers for each view."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lowhawk.boxes import Floats
from lowhawk.gpu.devices import upload
from lowhawk.gpu.pictures import less_grey, points, sample
from lowhawk.gpu.replay import Replayed
from lowhawk.objects import Ints
from lowhawk.runtime.views import GREY
from lowhawk.training.augment import BANDS, SLICES, Stock, Views
from lowhawk.training.examples import Example
from lowhawk.training.painter import Easel

_CUTOUT_SIDE = 128
_FRAMES_SHARE = 0.4
_LAYERS_AT_ONCE = 3
_QUARTER_TURNS = np.array([np.linalg.matrix_power([[0, -1], [1, 0]], turns) for turns in range(4)])
_NOWHERE = (0, 0, 9), (0, 0, 9)


class DevicePainter:
    """For one thread. If the frames need more than a share of the free memory, the least recent make way."""

    def __init__(
        self, examples: Sequence[Example], stock: Stock, device: torch.device, most: int | None = None
    ) -> None:
        self._examples, self._device = examples, device
        width, height = np.max([own.size for own in examples], 0).tolist()
        if most is None:
            most = int(_FRAMES_SHARE * torch.cuda.mem_get_info(device)[0] / (3 * width * height))
        self._frames = torch.empty((min(most, len(examples)), 3, height, width), dtype=torch.uint8, device=device)
        self._slots: OrderedDict[int, int] = OrderedDict()
        sheets = np.zeros((len(stock.cutouts) or 1, _CUTOUT_SIDE, _CUTOUT_SIDE, 4), np.uint8)
        for sheet, own in zip(sheets, stock.cutouts, strict=False):
            cv2.resize(np.dstack((own.pixels, own.matte)), sheet.shape[:2], sheet)
        self._cutouts = upload(sheets, device).permute(0, 3, 1, 2).contiguous()
        self._sized = functools.cache(lambda *size: Replayed(functools.partial(self._paint, *size)))

    def __call__(self, views: Views) -> Easel:
        patches, count = views.patches, len(views.frames)
        order = np.argsort(patches.views, kind="stable")
        layers = np.empty(len(order), int)
        layers[order] = np.arange(len(order)) - patches.views[order].searchsorted(patches.views[order])
        # Each number of layers has a graph of its own, so they come in a few sizes.
        shape, laid = (count, _LAYERS_AT_ONCE * (layers.max(initial=0) // _LAYERS_AT_ONCE + 1)), (patches.views, layers)
        cutouts, edges = np.zeros(shape, np.int64), np.zeros((*shape, 2))
        maps, tints = np.tile(np.array(_NOWHERE, float), (*shape, 1, 1)), np.zeros((*shape, BANDS, 3, 4))
        cutouts[laid], edges[laid], tints[laid] = patches.cutouts, 2 * patches.edges / SLICES - 1, patches.colours
        maps[laid] = _to_cutouts(views)
        numbers = upload(np.c_[self._held(views.frames), cutouts], self._device)
        rest = [upload(own, self._device, torch.float32) for own in (edges, tints, views.colours)]
        from_view = np.concatenate((views.to_frame[:, None, :2], maps), 1)[:, :, None]

        def easel(windows: Floats, width: int, height: int) -> Tensor:
            transforms = from_view[..., :2] @ windows[:, None] + from_view * (0, 0, 1)
            # A graph keeps what it is given and writes over it later, so it gets copies.
            given = upload(transforms, self._device, torch.float32), numbers.clone(), *(own.clone() for own in rest)
            pictures: Tensor = self._sized(width, height)(*given).clone()
            return pictures

        return easel

    def _held(self, frames: Ints) -> list[int]:
        """Their slots on the device."""
        if len(set(frames.tolist())) > len(self._frames):
            raise torch.OutOfMemoryError("There is no room for one step's frames")
        for index in frames.tolist():
            if index in self._slots:
                self._slots.move_to_end(index)
        for index in dict.fromkeys(own for own in frames.tolist() if own not in self._slots):
            is_full = len(self._slots) == len(self._frames)
            self._slots[index] = slot = self._slots.popitem(last=False)[1] if is_full else len(self._slots)
            pixels = upload(np.require(self._examples[index].pixels(), requirements=["C", "W"]), self._device)
            self._frames[slot].fill_(GREY)[:, : len(pixels), : pixels.shape[1]] = pixels.permute(2, 0, 1)
        return [self._slots[index] for index in frames.tolist()]

    def _paint(
        self,
        width: int,
        height: int,
        transforms: Tensor,
        numbers: Tensor,
        edges: Tensor,
        tints: Tensor,
        colours: Tensor,
    ) -> Tensor:
        """`transforms` and `numbers` are for each view's frame and then for its layers of patches."""
        pictures = sample(less_grey(self._frames[numbers[:, 0]]), transforms[:, 0], width, height).flatten(2) + GREY
        for layer in range(numbers.shape[1] - 1):
            grid, cutouts = points(transforms[:, 1 + layer], width, height), self._cutouts[numbers[:, 1 + layer]]
            patch = functional.grid_sample(cutouts.float(), grid.flatten(1, 2), "bilinear", "border", False).flatten(2)
            across, down = grid.flatten(1, 3)[:, None].unbind(3)
            bands = _coloured(patch[:, :3], tints[:, layer].flatten(1, 2)).chunk(BANDS, 1)
            first, second = edges[:, layer, :, None, None].unbind(1)
            tinted = torch.where(down < first, bands[0], torch.where(down < second, bands[1], bands[2]))
            pictures = pictures.lerp(tinted, patch[:, 3:] / 255 * (torch.maximum(across.abs(), down.abs()) < 1))
        return _coloured(pictures, colours).round().to(torch.uint8).mT.reshape(-1, height, width, 3)


def _coloured(pixels: Tensor, colours: Tensor) -> Tensor:
    """(n, 3, pixels) through (n, channels, 4) maps."""
    return torch.baddbmm(colours[..., 3:], colours[..., :3], pixels).clamp_(0, 255)


def _to_cutouts(views: Views) -> Floats:
    """For each patch, the 2x3 map from its view to its cutout, which runs from -1 to 1."""
    patches = views.patches
    centres, halves = (
        (patches.boxes[:, 2:] + patches.boxes[:, :2]) / 2,
        np.diff(patches.boxes.reshape(-1, 2, 2), 1, 1) / 2,
    )
    linear = _QUARTER_TURNS[patches.turns] / halves
    linear[patches.is_mirrored, 0] *= -1
    maps: Floats = np.concatenate((linear, -linear @ centres[..., None]), 2)
    return maps @ views.to_frame[patches.views] if views.is_in_frame else maps
