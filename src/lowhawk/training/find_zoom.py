"""The find-then-zoom networks in training: one step teaches both."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from lowhawk.boxes import Floats
from lowhawk.networks.recipes import Augmentation, FindZoomRecipe
from lowhawk.runtime import views
from lowhawk.training import losses
from lowhawk.training.augment import View
from lowhawk.training.crops import draw_crops
from lowhawk.training.one_target import Batch, OneTargetLearner


class FindZoomLearner(OneTargetLearner):
    """The zoom network learns on the second thread, from the views and mistakes of the finder's last step."""

    _recipe: FindZoomRecipe
    _zoom_step: Future[float] | None = None

    def _set_heads(self) -> None:
        self._set_prior(self.modules["finder"])
        self.modules["zoom"].get_parameter("parts.head.conv.bias")[1:5] = self._floats(np.array([-0.5, -0.5, 0.5, 0.5]))

    def _learn(self, rng: Generator, settings: Augmentation, is_gentle: bool, progress: float) -> float:
        """The finder's loss on this batch, plus the zoom network's on the one before."""
        batch = self._batch(self._recipe.batch, rng, settings, is_gentle, progress)
        loss, decoys = self._find(batch, rng)
        zoom_loss = self._settle()
        arguments = batch.views, decoys, settings.any_target, rng, progress
        self._zoom_step = self._second_thread.submit(self._teach_zoom, *arguments)
        return self._follow("finder", loss, progress) + zoom_loss

    def _sample(self, rng: Generator) -> dict[str, np.ndarray]:
        batch = self._usual_batch(self._recipe.batch, rng)
        crops = draw_crops(batch.views, 3, 1.0, np.empty((len(batch.views), 0, 4)), self._recipe.design.zoom, rng)
        return {"finder": batch.pictures, "zoom": crops.pixels}

    def _find(self, batch: Batch, rng: Generator) -> tuple[Tensor, Floats]:
        """The finder's loss, and its (views, decoys, 4) most tempting wrong boxes."""
        recipe, stride = self._recipe, views.cell_stride(self._recipe.design.finder)
        maps, imitation = self._run("finder", self.modules["finder"], batch.pictures)
        loss, background = losses.finder_loss(maps, *self._targets(batch), stride, recipe.box_scale)
        maps, pictures = maps.detach(), torch.arange(len(maps), device=self._device)
        if recipe.mining:
            self._remember(batch, losses.boxes_at(maps, pictures, maps[:, :1].flatten(2).argmax(2), stride)[:, 0])
        # Gumbel noise makes this a draw in proportion to the finder's belief, and so varies the decoys.
        noisy = background + self._floats(rng.gumbel(size=background.shape))
        cells = noisy.topk(min(math.ceil(recipe.decoys / len(maps)), noisy.shape[1])).indices
        return loss + imitation, losses.boxes_at(maps, pictures, cells, stride).nan_to_num().cpu().double().numpy()

    def _teach_zoom(
        self, batch: Sequence[View], decoys: Floats, any_target: float, rng: Generator, progress: float
    ) -> float:
        recipe = self._recipe
        crops = draw_crops(batch, math.ceil(recipe.crops / len(batch)), any_target, decoys, recipe.design.zoom, rng)
        values, imitation = self._run("zoom", self.modules["zoom"], crops.pixels)
        loss = losses.zoom_loss(values.flatten(1), self._floats(crops.truth), self._floats(crops.is_target))
        return self._follow("zoom", loss + imitation, progress)

    def _follow(self, name: str, loss: Tensor, progress: float) -> float:
        loss.backward()  # type: ignore[no-untyped-call]
        self._descend(name, progress)
        return loss.item()

    def _settle(self) -> float:
        """Wait for the zoom network's step, and return its loss."""
        return self._zoom_step.result() if self._zoom_step else 0.0
