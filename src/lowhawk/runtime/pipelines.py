"""What every kind of model does with a frame."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from lowhawk.boxes import Boxes
from lowhawk.media.pictures import Pixels
from lowhawk.runtime.anchored import AnchoredPipeline
from lowhawk.runtime.architecture import Anchored, Design, FindZoom
from lowhawk.runtime.backends import Runner
from lowhawk.runtime.dense import DensePipeline
from lowhawk.runtime.find_zoom import FindZoomPipeline

Pipeline = Callable[[Pixels, float], Boxes]
"""From a frame and the least score to the boxes, best first. Each thread needs its own."""


def own_pipeline(design: Design, runners: Mapping[str, Runner]) -> Pipeline:
    if isinstance(design, Anchored):
        return AnchoredPipeline(design, runners)
    return FindZoomPipeline(design, runners) if isinstance(design, FindZoom) else DensePipeline(design, runners)
