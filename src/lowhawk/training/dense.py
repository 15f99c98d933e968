"""The detector of many objects in training."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from lowhawk.networks.modules import NetworkModule
from lowhawk.networks.recipes import Augmentation, DenseRecipe, whole_cells
from lowhawk.runtime import views
from lowhawk.training import losses
from lowhawk.training.examples import Example
from lowhawk.training.learner import Learner
from lowhawk.training.scenes import Scene, Scenes

_SMALLEST_VIEW = 128
_CROWDING = 0.7
_FIRST_LOGIT = -4.6


class DenseLearner(Learner):
    """Each thread draws half of a step's views and finds their gradients, which are then added."""

    _recipe: DenseRecipe

    def __init__(self, recipe: DenseRecipe, examples: Sequence[Example], seed: int, device: torch.device) -> None:
        super().__init__(recipe, examples, seed, device)
        # A view holds only some of a frame's objects, so crowded frames are drawn more often.
        counts = np.array([len(example.objects) for example in examples])
        shares = np.diff(self._cumulative_shares, prepend=0) * (counts + 2.0) ** _CROWDING
        self._cumulative_shares = shares.cumsum() / shares.sum()
        self._scenes = Scenes(examples, recipe.focus, np.random.default_rng(seed))
        self._stride, self._module = recipe.design.stride, self.modules["dense"]
        self._parameters = list(self._module.parameters())
        # It shares the weights, but has running statistics of its own, so that the threads never race.
        self._twin = copy.deepcopy(self._module, {id(value): value for value in self._parameters})
        corners = np.concatenate([example.objects.xyxy for example in examples])
        sides = corners[:, 2:] - corners[:, :2]
        self._view_side = max(_SMALLEST_VIEW, 1.5 * float(np.percentile(sides.max(1), 90)))
        with torch.no_grad():
            bias = self._module.get_parameter("parts.head.conv.bias").view(-1, recipe.design.split**2)
            bias[2:4] = self._floats(np.log2(np.median(sides, 0) / 2 / self._stride))[:, None]
            bias[4:] = _FIRST_LOGIT

    def _learn(self, rng: Generator, settings: Augmentation, is_gentle: bool, progress: float) -> float:
        own, other = rng.spawn(2)
        second = self._second_thread.submit(self._gradients, self._twin, other, settings, is_gentle)
        halves = self._gradients(self._module, own, settings, is_gentle), second.result()
        for value, *gradients in zip(self._parameters, *(half[1] for half in halves), strict=True):
            value.grad = torch.add(*gradients)
        self._descend("dense", progress)
        return (halves[0][0] + halves[1][0]) / 2

    def _sample(self, rng: Generator) -> dict[str, np.ndarray]:
        return {"dense": np.concatenate([self._views(rng, self._recipe.augmentation, False)[0] for _ in range(4)])}

    def _views(self, rng: Generator, settings: Augmentation, is_gentle: bool) -> tuple[np.ndarray, list[Scene]]:
        """Small views hold more objects for their cost. Larger ones, at the end, look more like whole frames."""
        network, side = self._recipe.design.network, self._view_side * (1.7 if is_gentle else 1)
        width, height = min(network.width, whole_cells(side)), min(network.height, whole_cells(side))
        count = max(2, round(self._recipe.step_pixels / 2 / (width * height)))
        canvases = np.empty((count, height, width, 3), np.uint8)
        drawn = self._draw(count, rng)
        return canvases, [self._scenes.draw(*own, settings, rng) for own in zip(drawn, canvases, strict=True)]

    def _gradients(
        self, module: NetworkModule, rng: Generator, settings: Augmentation, is_gentle: bool
    ) -> tuple[float, Sequence[Tensor]]:
        pictures, scenes = self._views(rng, settings, is_gentle)
        output = module.train()(self._pictures(pictures))
        cells = np.array(views.dense_cells(*output.shape[2:], self._recipe.design.split))  # type: ignore[call-arg]
        x, y = (cells + 0.5) * self._stride
        is_counted = np.ones((len(scenes), len(x)), bool)
        for counted, scene in zip(is_counted, scenes, strict=True):
            for x1, y1, x2, y2 in scene.ignored.tolist():
                counted &= (x < x1) | (x > x2) | (y < y1) | (y > y2)
        owners = np.repeat(np.arange(len(scenes)), [len(scene.boxes) for scene in scenes])
        loss = losses.dense_loss(
            output.reshape(len(scenes), -1, len(x)),
            self._floats(cells),
            self._stride,
            self._floats(np.concatenate([scene.boxes for scene in scenes])),
            *(self._pictures(part) for part in (owners, np.concatenate([own.labels for own in scenes]), is_counted)),
        )
        return loss.item(), torch.autograd.grad(loss, self._parameters)
