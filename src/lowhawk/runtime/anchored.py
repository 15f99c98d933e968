"""From the output of an anchor-based detector of one target to its box."""

from __future__ import annotations

import numpy as np

from lowhawk.boxes import Boxes
from lowhawk.runtime import views
from lowhawk.runtime.architecture import Anchored
from lowhawk.runtime.find_zoom import inside, sigmoid
from lowhawk.runtime.fitting import Canvas
from lowhawk.runtime.runners import Array


class AnchoredDecoder:
    """Gives the guess with the highest logit."""

    def __init__(self, design: Anchored) -> None:
        self._coding, self._slots = design.coding, views.anchor_slots(design)

    def __call__(self, output: Array, canvas: Canvas, min_score: float) -> Boxes:
        values = output[0, :, 0]
        logit, *codes = values[:, best := int(values[0].argmax())].tolist()
        if (score := sigmoid(logit)) < min_score:
            return Boxes()
        codes = [min(max(code, -views.LARGEST_VALUE), views.LARGEST_VALUE) for code in codes]
        box = views.anchor_box(self._coding, self._slots[:, best].tolist(), codes)
        return Boxes((inside(canvas.frame_shape, canvas.to_frame(np.array([box]))[0].tolist()),), (score,), (0,))
