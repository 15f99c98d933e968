"""`media.pictures.resize` and `runtime.views.sample` for (batch, channels, height, width) tensors.

Frames are held as floats less `GREY`, so that what lies beyond their edges is zero.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from lowhawk.media.pictures import resize_steps
from lowhawk.runtime.views import GREY


def less_grey(pixels: Tensor, out: Tensor | None = None) -> Tensor:
    """Of uint8 pictures."""
    return torch.sub(pixels, float(GREY), out=out)


def resize(pictures: Tensor, width: int, height: int) -> Tensor:
    for size in resize_steps(pictures.shape[3], pictures.shape[2], width, height):
        pictures = functional.interpolate(pictures, size[::-1], mode="bilinear")
    return pictures


def points(transforms: Tensor, width: int, height: int) -> Tensor:
    """Where (..., 2, 3) maps send the centres of a canvas's pixels: (..., height, width, 2)."""
    across, down = (torch.arange(side, device=transforms.device) + 0.5 for side in (width, height))
    by_column, by_row, shift = transforms[..., None, None, :, :].unbind(-1)
    return (by_column * across[:, None] + shift) + by_row * down[:, None, None]


def sample(frames: Tensor, transforms: Tensor, width: int, height: int) -> Tensor:
    """(batch, channels, canvases, height, width) from each frame, by (batch, canvases, 2, 3) maps into it."""
    rows = (transforms[..., at, :] * (2 / side) for at, side in enumerate(frames.shape[:1:-1]))
    to_unit = torch.stack(list(rows), -2)
    to_unit[..., 2] -= 1
    grid = points(to_unit, width, height)
    samples = functional.grid_sample(frames, grid.flatten(1, 2), align_corners=False)
    return samples.reshape(*frames.shape[:2], -1, height, width)


def network_input(pictures: Tensor, dtype: torch.dtype) -> Tensor:
    """(..., height, width, 3) whole numbers from 0 to 255, of (..., 3, height, width) pictures less grey."""
    pictures = pictures.movedim(-3, -1)
    # Halves round up, as in OpenCV's halving.
    return torch.add(pictures, GREY + 0.125, out=pictures.new_empty(pictures.shape, dtype=dtype)).round_()
