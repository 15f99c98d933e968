"""The find-then-zoom networks in training: one step teaches both."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from lowhawk.boxes import Floats
from lowhawk.networks.recipes import Augmentation, FindZoomRecipe, whole_cells
from lowhawk.runtime import views
from lowhawk.training import losses
from lowhawk.training.augment import View, random_view
from lowhawk.training.crops import draw_crops
from lowhawk.training.cutouts import cut_out
from lowhawk.training.examples import Example
from lowhawk.training.learner import Learner
from lowhawk.training.prior import position_prior

_CUTOUTS = 1000


class FindZoomLearner(Learner):
    """The zoom network learns on the second thread, from the views and mistakes of the finder's last step."""

    _recipe: FindZoomRecipe

    def __init__(self, recipe: FindZoomRecipe, examples: Sequence[Example], seed: int, device: torch.device) -> None:
        super().__init__(recipe, examples, seed, device)
        finder = recipe.design.finder
        self._stride = views.cell_stride(finder)
        drawn = self._draw(min(_CUTOUTS, 2 * len(examples)), np.random.default_rng(seed))
        cutouts = {index: cut_out(examples[index].pixels(), examples[index].box) for index in set(drawn)}
        self._cutouts = [cutout for index in drawn if (cutout := cutouts[index])]
        prior = recipe.prior_weight * position_prior([examples[index] for index in drawn], finder)
        with torch.no_grad():
            self.modules["finder"].stored_map("prior")[0] = self._floats(prior)
            half_window = self._floats(np.array([-0.5, -0.5, 0.5, 0.5]))
            self.modules["zoom"].get_parameter("parts.head.conv.bias")[1:5] = half_window
        self._zoom_step: Future[float] | None = None

    def _learn(self, rng: Generator, settings: Augmentation, is_gentle: bool, progress: float) -> float:
        """The finder's loss on this batch, plus the zoom network's on the one before."""
        batch, pictures = self._views(rng, settings, whole=is_gentle)
        loss, decoys = self._find(batch, self._tensor(pictures), rng)
        zoom_loss = self._settle()
        arguments = batch, decoys, settings.any_target, rng, progress
        self._zoom_step = self._second_thread.submit(self._teach_zoom, *arguments)
        return self._follow("finder", loss, progress) + zoom_loss

    def _sample(self, rng: Generator) -> dict[str, np.ndarray]:
        batch, pictures = self._views(rng, self._recipe.augmentation, whole=False)
        crops = draw_crops(batch, 3, 1.0, np.empty((len(batch), 0, 4)), self._recipe.design.zoom, rng)
        return {"finder": pictures, "zoom": crops.pixels}

    def _views(self, rng: Generator, settings: Augmentation, *, whole: bool) -> tuple[list[View], np.ndarray]:
        recipe, finder = self._recipe, self._recipe.design.finder
        share = 1.0 if whole else recipe.view_share
        width, height = whole_cells(finder.width * share), whole_cells(finder.height * share)
        size = width * views.WORKING_SCALE, height * views.WORKING_SCALE
        # Whole frames come in smaller batches, so that a step costs about the same.
        drawn = self._draw(recipe.batch // 2 if whole else recipe.batch, rng)
        batch = [random_view(self._examples[index], self._cutouts, size, settings, rng) for index in drawn]
        canvases = np.empty((len(batch), height, width, 3), np.uint8)
        for view, canvas in zip(batch, canvases, strict=True):
            view.draw_whole(canvas)
        return batch, canvases

    def _find(self, batch: Sequence[View], pictures: Tensor, rng: Generator) -> tuple[Tensor, Floats]:
        """The finder's loss, and its (views, decoys, 4) most tempting wrong boxes."""
        maps = self.modules["finder"].train()(pictures)
        boxes = self._floats(np.concatenate([view.boxes for view in batch]))
        owners = torch.tensor([index for index, view in enumerate(batch) for _ in view.boxes], device=self._device)
        loss, background = losses.finder_loss(maps, boxes, owners, self._stride)
        # Gumbel noise makes this a draw in proportion to the finder's belief, and so varies the decoys.
        noisy = background + self._floats(rng.gumbel(size=background.shape))
        cells = noisy.topk(self._recipe.decoys // len(batch)).indices
        decoys = losses.boxes_at(maps.detach(), torch.arange(len(batch), device=self._device), cells, self._stride)
        return loss, decoys.nan_to_num().cpu().numpy().astype(np.float64)

    def _teach_zoom(
        self, batch: Sequence[View], decoys: Floats, any_target: float, rng: Generator, progress: float
    ) -> float:
        recipe = self._recipe
        crops = draw_crops(batch, recipe.crops // len(batch), any_target, decoys, recipe.design.zoom, rng)
        values = self.modules["zoom"].train()(self._tensor(crops.pixels)).flatten(1)
        loss = losses.zoom_loss(values, self._floats(crops.truth), self._floats(crops.is_target))
        return self._follow("zoom", loss, progress)

    def _follow(self, name: str, loss: Tensor, progress: float) -> float:
        loss.backward()  # type: ignore[no-untyped-call]
        self._descend(name, progress)
        return loss.item()

    def _settle(self) -> float:
        """Wait for the zoom network's step, and return its loss."""
        return self._zoom_step.result() if self._zoom_step else 0.0
