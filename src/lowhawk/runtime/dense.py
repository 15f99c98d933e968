"""From the output of the detector of many objects to its boxes."""

from __future__ import annotations

import numpy as np

from lowhawk.boxes import Boxes
from lowhawk.runtime import views
from lowhawk.runtime.architecture import Dense
from lowhawk.runtime.fitting import Canvas
from lowhawk.runtime.runners import Array
from lowhawk.runtime.suppress import best_rows, least_logit, suppress


class DenseDecoder:
    def __init__(self, design: Dense) -> None:
        self._design = design
        cells = np.array(views.dense_cells(*design.network.output[1:], design.split))
        self._cells = cells.reshape(2, design.split**2, -1).transpose(0, 2, 1).reshape(2, -1)  # In the output's order.
        self._stride, self._parts = design.stride, design.split**2
        self._values = design.network.output.channels // self._parts
        self._box_offsets = self._parts * np.arange(4)[:, None]
        self._is_logit = np.tile(np.arange(self._values).repeat(self._parts) >= 4, cells.shape[1] // self._parts)

    def __call__(self, output: Array, canvas: Canvas, min_score: float) -> Boxes:
        output, sharpness = output.ravel(), self._design.sharpness
        least = least_logit(min_score) / sharpness
        if not len(found := best_rows(np.flatnonzero((output >= least) & self._is_logit), output)):
            return Boxes()
        rows, part = np.divmod(found, self._parts)
        position, value = np.divmod(rows, self._values)
        columns, rows = self._cells[:, position * self._parts + part]
        values = np.minimum(output[found - value * self._parts + self._box_offsets], views.LARGEST_VALUE)
        corners = np.array(views.cell_box(columns, rows, self._stride, *values)).T
        scores = 1 / (1 + np.exp(-sharpness * output[found].astype(np.float64)))
        return suppress(canvas.to_frame(corners), scores, value - 4, self._design.overlap)
