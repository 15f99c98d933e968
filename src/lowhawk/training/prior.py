"""Where in the frame targets tend to be."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lowhawk.boxes import Floats
from lowhawk.runtime import views
from lowhawk.runtime.architecture import Network
from lowhawk.training.examples import Example

_BLUR = 0.05
_FLOOR = 0.05


def position_prior(examples: Sequence[Example], finder: Network, layer: str) -> Floats:
    """The log density of target centres over the (rows, columns) cells of `layer`, with a peak of 0.

    Training views put targets anywhere, so the finder learns looks alone, and adding this to its
    logits is Bayes' rule. A drone that follows its target keeps it near the middle, which often
    tells it from a look-alike. The floor lets a clear target win anywhere in the frame.
    """
    centres = np.array([_centre(example, finder) for example in examples])
    _, rows, columns = finder.shapes()[layer]
    across, down = (
        np.exp(-0.5 * (((np.arange(cells) + 0.5) / cells - centres[:, axis, None]) / _BLUR) ** 2)
        for axis, cells in enumerate((columns, rows))
    )
    density = down.T @ (across + across[:, ::-1])
    prior: Floats = np.log((density / density.max() + _FLOOR) / (1 + _FLOOR))
    return prior


def _centre(example: Example, finder: Network) -> Floats:
    """The target's centre, from 0 to 1 across the finder's input."""
    centre = (example.box[:2] + example.box[2:]) / (2 * views.WORKING_SCALE)
    shares: Floats = (centre + views.finder_margins(example.pixels(), finder)) / (finder.width, finder.height)
    return shares
