"""Labelled frames, held at the working size for random access."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
import simplejpeg
from numpy.typing import ArrayLike, NDArray

from lowhawk.boxes import Boxes, Floats
from lowhawk.media.pictures import Pixels, resize
from lowhawk.runtime import views
from lowhawk.runtime.architecture import Dense, Design
from lowhawk.runtime.fitting import Placement
from lowhawk.training.cutouts import Cutout, cut_out

_REFERENCE_FRAMES = 2000
_SAME_SCENE = 0.85
_VIDEO_FRAME = 0.08  # Neighbouring frames of a video are near twins.


@dataclass(frozen=True, slots=True)
class Example:
    """A working frame and its objects.

    Attributes:
        stored: The pixels, or a JPEG of them once the set is too large to hold decoded.
        size: Their width and height.
        objects: In working pixels. Their labels index the model's classes.
        ignored: (n, 4) corners of regions in which nothing counts.
        palette: A unit vector of the frame's colours, which is close for frames of one scene.
        weight: What it counts for beside a picture.
    """

    stored: Pixels | bytes
    size: tuple[int, int]
    objects: Boxes
    ignored: Floats
    palette: NDArray[np.float32]
    weight: float
    _cutouts: list[Cutout | None] = field(default_factory=list, repr=False)

    @classmethod
    def of(
        cls,
        frame: Pixels,
        objects: Boxes,
        design: Design,
        *,
        ignored: ArrayLike = (),
        from_video: bool = False,
        compress: bool = False,
    ) -> Example:
        if isinstance(design, Dense):
            working = resize(frame, *Placement.of(frame.shape[1::-1], design.main.width, design.main.height)[2:4])
        else:
            working = views.to_working_size(frame, design.main)
        size = np.tile(working.shape[1::-1], 2)
        own, regions = (
            (Boxes(part).xyxy * size / np.tile(frame.shape[1::-1], 2)).clip(0, size) for part in (objects.xyxy, ignored)
        )
        counts = cv2.calcHist([working[::4, ::4].copy()], [0, 1, 2], None, [8, 8, 8], [0, 256] * 3).ravel()
        return cls(
            simplejpeg.encode_jpeg(working, quality=95) if compress else working,
            (working.shape[1], len(working)),
            Boxes(own, None, objects.labels)[(own[:, 2:] > own[:, :2]).all(1)],
            regions,
            np.sqrt(counts / counts.sum(), dtype=np.float32),
            _VIDEO_FRAME if from_video else 1.0,
        )

    @property
    def box(self) -> Floats:
        """The (4,) corners of its one target."""
        corners: Floats = self.objects.xyxy[0]
        return corners

    @property
    def cutout(self) -> Cutout | None:
        """Its one target, if that comes away from the ground."""
        if not self._cutouts:  # Before Python 3.12, `cached_property` would make threads take turns.
            self._cutouts.append(cut_out(self.pixels(), self.box))
        return self._cutouts[0]

    def pixels(self) -> Pixels:
        """The frame, which callers must not change."""
        pixels: Pixels = simplejpeg.decode_jpeg(self.stored) if isinstance(self.stored, bytes) else self.stored
        return pixels


def working_area(design: Design) -> int:
    """The most pixels that an example has."""
    return (1 if isinstance(design, Dense) else views.WORKING_SCALE) ** 2 * design.main.width * design.main.height


def balanced_shares(examples: Sequence[Example], balance: float) -> Floats:
    """How often to draw each example, so that a long flight doesn't drown out the short ones.

    A frame's share falls with the number of frames that have much the same colours.
    """
    palettes = np.stack([example.palette for example in examples])
    step = -(-len(palettes) // _REFERENCE_FRAMES)
    blocks = np.array_split(palettes, step)
    weights = np.array([example.weight for example in examples])
    alike = np.concatenate([(block @ palettes[::step].T > _SAME_SCENE) @ weights[::step] for block in blocks])
    shares: Floats = weights * np.maximum(alike * step, 1.0) ** -balance
    shares /= shares.sum()
    return shares
