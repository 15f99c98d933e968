"""What every kind of model does with a frame."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from lowhawk.boxes import Boxes
from lowhawk.media.pictures import Pixels
from lowhawk.runtime.anchored import AnchoredDecoder
from lowhawk.runtime.architecture import Anchored, Design, FindZoom
from lowhawk.runtime.dense import DenseDecoder
from lowhawk.runtime.find_zoom import FindZoomPipeline
from lowhawk.runtime.fitting import Canvas
from lowhawk.runtime.runners import Runner

Pipeline = Callable[[Pixels, float], Boxes]
"""From a frame and the least score to the boxes, best first. Each thread needs its own."""


def own_pipeline(design: Design, runners: Mapping[str, Runner]) -> Pipeline:
    if isinstance(design, FindZoom):
        return FindZoomPipeline(design, runners)
    decode = AnchoredDecoder(design) if isinstance(design, Anchored) else DenseDecoder(design)
    (run,), canvas = runners.values(), Canvas(design.network.width, design.network.height)
    return lambda frame, min_score: decode(run(canvas.draw(frame))[0], canvas, min_score)
