"""One frame through the detector of many objects."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from lowhawk.boxes import Boxes
from lowhawk.media.pictures import Pixels, resize
from lowhawk.runtime import views
from lowhawk.runtime.architecture import Dense
from lowhawk.runtime.backends import Runner
from lowhawk.runtime.fitting import Canvas
from lowhawk.runtime.suppress import best_rows, suppress


class DensePipeline:
    """Turns RGB frames into boxes. It owns its runner's buffers, so each thread needs its own."""

    def __init__(self, design: Dense, runners: Mapping[str, Runner]) -> None:
        self._design, self._run = design, runners["dense"]
        self._canvas = Canvas(design.network.width, design.network.height)
        self._columns, self._rows = views.dense_cells(*design.network.output[1:], design.split)
        self._stride = design.stride

    def __call__(self, frame: Pixels, min_score: float) -> Boxes:
        place = self._canvas.place_for(frame)
        resize(frame, place.shape[1], len(place), place)
        maps = self._run(self._canvas.batch)[0].reshape(-1, len(self._rows))
        logits, sharpness = maps[4:].ravel(), self._design.sharpness
        least = math.log(min_score / (1 - min_score)) / sharpness if min_score < 1 else math.inf
        if not len(found := best_rows(np.flatnonzero(logits >= least), logits)):
            return Boxes()
        labels, cells = np.divmod(found, len(self._rows))
        values = np.minimum(maps[:4, cells], views.LARGEST_VALUE)
        corners = np.array(views.cell_box(self._columns[cells], self._rows[cells], self._stride, *values)).T
        scores = 1 / (1 + np.exp(-sharpness * logits[found].astype(np.float64)))
        return suppress(self._canvas.to_frame(corners), scores, labels, self._design.overlap)
