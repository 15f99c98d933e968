"""One frame through an anchor-based detector of one target."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from lowhawk.boxes import Boxes
from lowhawk.media.pictures import Pixels, resize
from lowhawk.runtime import views
from lowhawk.runtime.architecture import Anchored
from lowhawk.runtime.backends import Runner
from lowhawk.runtime.find_zoom import inside, sigmoid
from lowhawk.runtime.fitting import Canvas


class AnchoredPipeline:
    """Gives the guess with the highest logit. It owns its runner's buffers, so each thread needs its own."""

    def __init__(self, design: Anchored, runners: Mapping[str, Runner]) -> None:
        self._coding, self._run, self._slots = design.coding, runners["anchored"], views.anchor_slots(design)
        self._canvas = Canvas(design.network.width, design.network.height)

    def __call__(self, frame: Pixels, min_score: float) -> Boxes:
        place = self._canvas.place_for(frame)
        resize(frame, place.shape[1], len(place), place)
        values = self._run(self._canvas.batch)[0][0, :, 0]
        logit, *codes = values[:, best := int(values[0].argmax())].tolist()
        if (score := sigmoid(logit)) < min_score:
            return Boxes()
        codes = [min(max(code, -views.LARGEST_VALUE), views.LARGEST_VALUE) for code in codes]
        box = views.anchor_box(self._coding, self._slots[:, best].tolist(), codes)
        return Boxes((inside(frame, self._canvas.to_frame(np.array([box]))[0].tolist()),), (score,), (0,))
