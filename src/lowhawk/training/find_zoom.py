"""The find-then-zoom networks in training: one step teaches both."""

from __future__ import annotations

import math
from concurrent.futures import Future

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from lowhawk.boxes import Floats
from lowhawk.gpu.replay import Replayed
from lowhawk.networks.recipes import Augmentation, FindZoomRecipe
from lowhawk.runtime import views
from lowhawk.training import losses
from lowhawk.training.crops import random_crops
from lowhawk.training.learner import Gradients
from lowhawk.training.one_target import Batch, OneTargetLearner


class FindZoomLearner(OneTargetLearner):
    """The zoom network learns on the second thread, from the views and mistakes of the finder's last step.

    No shape here depends on the data, so on a GPU each network's pass is one graph.
    """

    _recipe: FindZoomRecipe
    _zoom_step: Future[Tensor] | None = None

    def _set_heads(self) -> None:
        self._set_prior(self.modules["finder"])
        self.modules["zoom"].get_parameter("parts.head.conv.bias")[1:5] = self._floats(np.array([-0.5, -0.5, 0.5, 0.5]))
        self._finder_pass, self._zoom_pass = Replayed(self._find), Replayed(self._zoom)

    def _learn(self, rng: Generator, settings: Augmentation, is_gentle: bool, progress: float) -> float:
        """The finder's loss on this batch, plus the zoom network's on the one before."""
        batch = self._batch(self._recipe.batch, rng, settings, is_gentle, progress)
        side = views.cell_stride(self._recipe.design.finder) / views.WORKING_SCALE
        count, height, width, _ = batch.pictures.shape
        # Gumbel noise makes the decoys a draw in proportion to the finder's belief, and so varies them.
        noise = rng.gumbel(size=(count, round(height * width / side**2)))
        loss, gradients, found = self._finder_pass(batch.pictures, *map(self._floats, (*batch.targets, noise)))
        found, zoom_loss = found.cpu(), self._settle()
        if self._recipe.mining:
            self._remember(batch, found[:, 0])
        value, decoys = loss.item(), found[:, 1:].double().numpy()
        self._descend("finder", gradients, progress)
        self._zoom_step = self._second_thread.submit(self._teach, batch, decoys, settings.any_target, rng, progress)
        return value + zoom_loss

    def _sample(self, rng: Generator) -> dict[str, Tensor]:
        batch, zoom = self._usual_batch(self._recipe.batch, rng), self._recipe.design.zoom
        crops = random_crops(batch.targets, 3, 1.0, np.empty((len(batch.drawn), 0, 4)), zoom, rng)
        return {"finder": batch.pictures, "zoom": batch.easel(crops.windows, zoom.width, zoom.height)}

    def _find(self, pictures: Tensor, boxes: Tensor, counts: Tensor, noise: Tensor) -> tuple[Tensor, Gradients, Tensor]:
        """The loss and its gradients, and each view's best box followed by its most tempting wrong ones."""
        recipe, stride = self._recipe, views.cell_stride(self._recipe.design.finder)
        maps, imitation = self._run("finder", self.modules["finder"], pictures)
        loss, background = losses.finder_loss(maps, boxes, counts, stride, recipe.box_scale)
        decoys = (background + noise).topk(min(math.ceil(recipe.decoys / len(maps)), noise.shape[1])).indices
        cells = torch.cat((maps[:, :1].flatten(2).argmax(2), decoys), 1)
        found = losses.boxes_at(maps.detach(), cells, stride).nan_to_num()
        return *self._gradients("finder", loss + imitation), found

    def _teach(self, batch: Batch, decoys: Floats, any_target: float, rng: Generator, progress: float) -> Tensor:
        zoom, count = self._recipe.design.zoom, math.ceil(self._recipe.crops / len(decoys))
        windows, *wanted = random_crops(batch.targets, count, any_target, decoys, zoom, rng)
        loss, gradients = self._zoom_pass(batch.easel(windows, zoom.width, zoom.height), *map(self._floats, wanted))
        self._descend("zoom", gradients, progress)
        return loss

    def _zoom(self, pictures: Tensor, truth: Tensor, is_target: Tensor) -> tuple[Tensor, Gradients]:
        values, imitation = self._run("zoom", self.modules["zoom"], pictures)
        return self._gradients("zoom", losses.zoom_loss(values.flatten(1), truth, is_target) + imitation)

    def _settle(self) -> float:
        """Wait for the zoom network's step, and return its loss."""
        return self._zoom_step.result().item() if self._zoom_step else 0.0
