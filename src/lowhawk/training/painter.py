"""The pixels of views, on the CPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from lowhawk.boxes import Floats
from lowhawk.media.pictures import Pixels
from lowhawk.runtime.views import sample
from lowhawk.training.augment import SLICES, Patches, Stock, Views
from lowhawk.training.examples import Example

Easel = Callable[[Floats, int, int], Tensor]
"""From (views, windows, 2, 3) maps into the views, a width and a height, to (all windows, height, width, 3) uint8.

Patches that are in the views' own pixels allow only the `whole` window at a scale of 1.
"""
Painter = Callable[[Views], Easel]


def whole(views: Views, scale: int = 1) -> Floats:
    """A window on all of each view, at this fraction of its size."""
    return np.tile(scale * np.eye(2, 3), (len(views.frames), 1, 1, 1))


class HostPainter:
    """It keeps no state between views, so threads may share it."""

    def __init__(self, examples: Sequence[Example], stock: Stock) -> None:
        self._examples, self._cutouts = examples, stock.cutouts

    def __call__(self, views: Views) -> Easel:
        frames = [self._examples[index].pixels() for index in views.frames.tolist()]
        if views.is_in_frame:
            for at in np.unique(views.patches.views).tolist():
                frames[at] = frames[at].copy()
            self._lay(views.patches, frames)

        def easel(windows: Floats, width: int, height: int) -> Tensor:
            canvases = np.empty((*windows.shape[:2], height, width, 3), np.uint8)
            to_frame = views.to_frame[:, None, :2]
            transforms = (to_frame[..., :2] @ windows + to_frame * (0, 0, 1)).tolist()
            for frame, its_transforms, its_canvases in zip(frames, transforms, canvases, strict=True):
                for transform, canvas in zip(its_transforms, its_canvases, strict=True):
                    sample(frame, transform, canvas)
            if not views.is_in_frame:
                self._lay(views.patches, list(canvases[:, 0]))
            for colours, sheet in zip(views.colours, canvases.reshape(len(frames), -1, width, 3), strict=True):
                cv2.transform(sheet, colours, sheet)
            return torch.from_numpy(canvases).flatten(0, 1)

        return easel

    def _lay(self, patches: Patches, pictures: Sequence[Pixels]) -> None:
        rows = zip(*(field.tolist() for field in patches[:-1]), patches.colours, strict=True)
        for view, number, (x1, y1, x2, y2), is_mirrored, turns, edges, colours in rows:
            if not (place := pictures[view][max(y1, 0) : max(y2, 0), max(x1, 0) : max(x2, 0)]).size:
                continue
            pixels, matte = self._cutouts[number].pixels.copy(), self._cutouts[number].matte
            ends = [round(len(pixels) * edge / SLICES) for edge in (0, *edges, SLICES)]
            for band, own in zip(map(slice, ends, ends[1:]), colours, strict=True):
                if band.start < band.stop:
                    cv2.transform(pixels[band], own, pixels[band])
            pixels, matte = (
                cv2.resize(np.rot90(part[:, :: -1 if is_mirrored else 1], turns), (x2 - x1, y2 - y1))[
                    max(-y1, 0) :, max(-x1, 0) :
                ][: len(place), : place.shape[1]]
                for part in (pixels, matte)
            )
            weight = matte.astype(np.float32) / 255
            place[:] = cv2.blendLinear(pixels, place, weight, 1 - weight)
