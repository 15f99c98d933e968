"""The detector of many objects in training."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch
from msgspec.structs import replace
from numpy.random import Generator
from torch import Tensor

from lowhawk.boxes import Floats
from lowhawk.networks.modules import NetworkModule
from lowhawk.networks.recipes import Augmentation, DenseRecipe, whole_cells
from lowhawk.runtime import views
from lowhawk.training import losses
from lowhawk.training.learner import Learner
from lowhawk.training.painter import whole
from lowhawk.training.scenes import Draw, Scene, Scenes

_SMALLEST_VIEW, _GENTLE_GROWTH = 128, 1.7
_CROWDING = 0.5
_FEW_FRAMES, _LEAST_DECAY = 400, 0.2

_Worst = list[tuple[Draw, float, Floats]]
"""The loss and place of each view's worst cell."""


class DenseLearner(Learner):
    _recipe: DenseRecipe

    def _study(self) -> None:
        recipe, examples = self._recipe, self._examples
        # Decay makes the weights forget in a fixed number of steps, which must be enough to see all the frames.
        decay = recipe.weight_decay * min(1, max(_FEW_FRAMES / len(examples), _LEAST_DECAY))
        self._recipe, self._stride = replace(recipe, weight_decay=decay), recipe.design.stride
        # A view holds only some of a frame's objects, so crowded frames are drawn more often.
        counts = np.array([len(example.objects) for example in examples])
        shares = np.diff(self._cumulative_shares, prepend=0) * (counts + 2.0) ** _CROWDING
        self._cumulative_shares = shares.cumsum() / shares.sum()
        self._scenes = Scenes(examples, recipe.focus, np.random.default_rng(self._seed))
        self._stock = self._scenes.stock
        corners = np.concatenate([example.objects.xyxy for example in examples])
        sides = corners[:, 2:] - corners[:, :2]
        self._view_side = max(_SMALLEST_VIEW, 1.5 * float(np.percentile(sides.max(1), 90)))
        self._usual_sides = np.median(sides, 0)

    def _set_heads(self) -> None:
        bias = self.modules["dense"].get_parameter("parts.head.conv.bias").view(-1, self._recipe.design.split**2)
        bias[2:4] = self._floats(np.log2(self._usual_sides / 2 / self._stride))[:, None]
        bias[4:] = losses.FIRST_LOGIT

    def _learn(self, rng: Generator, settings: Augmentation, is_gentle: bool, progress: float) -> float:
        loss, notes = self._in_parts("dense", rng, progress, partial(self._part, settings, is_gentle))
        for (index, known), worst, place in (mistake for part in notes for mistake in part):
            self._mistakes.note(index, worst, place, is_revisit=known is not None)
        return loss

    def _parted(self, output: Tensor) -> tuple[Tensor, Tensor]:
        values = output.reshape(len(output), output.shape[1] // self._recipe.design.split**2, -1)
        return values[:, 4:], values[:, :4]

    def _sample(self, rng: Generator) -> dict[str, Tensor]:
        return {"dense": torch.cat([self._views(rng, self._recipe.gentle, True, 1)[0] for _ in range(2)])}

    def _views(
        self, rng: Generator, settings: Augmentation, is_gentle: bool, parts: int
    ) -> tuple[Tensor, list[Draw], list[Scene]]:
        """Small views hold more objects for their cost. Larger ones, at the end, look more like whole frames."""
        network, side = self._recipe.design.network, self._view_side * (_GENTLE_GROWTH if is_gentle else 1)
        width, height = min(network.width, whole_cells(side)), min(network.height, whole_cells(side))
        count = max(2, round(self._recipe.step_pixels / parts / (width * height)))
        draws: list[Draw] = [*self._mistakes.draw(rng.binomial(count, self._recipe.mining * is_gentle), rng)]
        draws += [(index, None) for index in self._draw(count - len(draws), rng)]
        own, scenes = self._scenes.draw(draws, (width, height), settings, rng)
        return self._painter(own)(whole(own), width, height), draws, scenes

    def _part(
        self, settings: Augmentation, is_gentle: bool, module: NetworkModule, rng: Generator, parts: int
    ) -> tuple[Tensor, _Worst]:
        pictures, draws, scenes = self._views(rng, settings, is_gentle, parts)
        output, imitation = self._run("dense", module, pictures)
        cells = np.array(views.dense_cells(output.shape[2], output.shape[3], self._recipe.design.split))
        x, y = (cells + 0.5) * self._stride
        is_counted = np.ones((len(scenes), len(x)), bool)
        for counted, scene in zip(is_counted, scenes, strict=True):
            for x1, y1, x2, y2 in scene.ignored.tolist():
                counted &= (x < x1) | (x > x2) | (y < y1) | (y > y2)
        loss, by_cell = losses.dense_loss(
            output.reshape(len(scenes), -1, len(x)),
            self._floats(cells),
            self._stride,
            self._floats(np.concatenate([scene.boxes for scene in scenes])),
            self._tensor(np.repeat(np.arange(len(scenes)), [len(scene.boxes) for scene in scenes])),
            self._tensor(np.concatenate([scene.labels for scene in scenes])),
            self._tensor(is_counted),
            self._recipe.box_scale,
        )
        most, where = (own.tolist() for own in by_cell.max(1))
        places = [scene.to_frame @ (x[at], y[at], 1) for scene, at in zip(scenes, where, strict=True)]
        return loss + imitation, list(zip(draws, most, places, strict=True))
