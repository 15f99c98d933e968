"""The designs that `search` chooses among: changes to one recipe's keys."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from lowhawk.networks.outlines import LARGEST_SIDE, Outline
from lowhawk.networks.recipes import AnchoredRecipe, DenseRecipe, FindZoomRecipe

if TYPE_CHECKING:
    import optuna

_BITS = {"own": None, "7/8": (7, 8), "4/4": (4, 4)}
_FIRST_SHARES = (1.0, 1.0, 1.0), (0.5, 1.0, 1.0), (0.5, 0.7, 1.0), (1.0, 1.0, 0.5), (0.5, 1.0, 0.5), (0.3, 0.6, 0.5)
"""Width, depth and side of the first candidates. Half sides are the quickest to scale frames to."""


class Space:
    """Around `outline`, whose input for this data is `size`, for frames of `aspect` (width / height)."""

    def __init__(self, outline: Outline, size: tuple[int, int], aspect: float) -> None:
        self._outline, self._size, self._aspect = outline, size, aspect

    def first_choices(self) -> list[dict[str, Any]]:
        """The recipe itself and some plainly cheaper forms of it, before anything is left to chance."""
        recipe = self._outline.recipe
        same: dict[str, Any] = {"bits": "own", "box_scale": 1.0, "batch": 0, "learning_rate": 1.0}
        if isinstance(recipe, AnchoredRecipe):
            same["anchors"] = self._outline.parts.anchors
        return [
            same
            | {"width": width, "depth": depth, "side": max(2, round(side * self._size[0] / 32))}
            | ({"looks": self._outline.parts.looks if width == 1 else 2} if isinstance(recipe, FindZoomRecipe) else {})
            for width, depth, side in _FIRST_SHARES
        ]

    def keys(self, trial: optuna.Trial) -> dict[str, Any]:
        """What a trial changes in the recipe."""
        parts, recipe, cells = self._outline.parts, self._outline.recipe, self._size[0] // 32

        def scaled(name: str, value: float, low: float, high: float) -> float:
            return float(f"{value * trial.suggest_float(name, low, high, log=True):.2g}")

        width = 32 * trial.suggest_int("side", max(2, round(0.4 * cells)), min(round(1.25 * cells), LARGEST_SIDE // 32))
        height = min(32 * max(2, math.ceil(width / self._aspect / 32 - 0.1)), LARGEST_SIDE)
        batches = 2.0 ** trial.suggest_int("batch", -1, 1)
        keys: dict[str, Any] = {
            "width": scaled("width", parts.width, 0.25, 1.5),
            "depth": scaled("depth", parts.depth, 0.5, 1.3),
            "size": list(self._size if width == self._size[0] else (width, height)),
            "box_scale": scaled("box_scale", recipe.box_scale, 0.4, 2.5),
            "learning_rate": scaled("learning_rate", recipe.learning_rate, 0.3, 2.5),
        }
        if isinstance(recipe, DenseRecipe):
            keys["step_pixels"] = round(recipe.step_pixels * batches)
        else:
            keys["batch"] = max(4, round(recipe.batch * batches))
        if isinstance(recipe, AnchoredRecipe):
            keys["anchors"] = trial.suggest_int("anchors", 1, max(8, parts.anchors))
        if isinstance(recipe, FindZoomRecipe):
            keys["looks"] = trial.suggest_int("looks", 1, max(3, parts.looks))
        is_plain = parts.numbers == "int8" and not parts.bits
        choices = [name for name in _BITS if not (is_plain and name == "7/8")]
        if bits := _BITS[str(trial.suggest_categorical("bits", choices))]:
            keys["bits"] = {"*": list(bits), "stem": [7, bits[1]], "head*": [7, 8]}
        return keys
