"""What the detectors of one target share in training: their views, and their memory of hard frames."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from torch import Tensor

from lowhawk.boxes import paired_iou
from lowhawk.networks.modules import NetworkModule
from lowhawk.networks.recipes import AnchoredRecipe, Augmentation, FindZoomRecipe, whole_cells
from lowhawk.runtime import views
from lowhawk.runtime.architecture import Prior
from lowhawk.training.augment import Stock
from lowhawk.training.learner import Learner
from lowhawk.training.painter import Easel, whole
from lowhawk.training.prior import position_prior
from lowhawk.training.targets import Targets, target_views
from lowhawk.workers import ordered_map, usable_cores

_CUTOUTS = 1000
_MINING_FROM = 0.5
_MEMORY = 0.6


class Batch(NamedTuple):
    """Views of the examples `drawn`, with their (views, height, width, 3) pictures. `easel` paints closer looks."""

    drawn: Sequence[int]
    targets: Targets
    pictures: Tensor
    easel: Easel


class OneTargetLearner(Learner):
    _recipe: FindZoomRecipe | AnchoredRecipe

    def _study(self) -> None:
        drawn = self._draw(min(_CUTOUTS, 2 * len(self._examples)), np.random.default_rng(self._seed))
        self._usual = [self._examples[index] for index in drawn]
        found = ordered_map(lambda example: example.cutout, self._usual, usable_cores())
        self._stock = Stock([cutout for cutout in found if cutout])
        self._boxes = np.array([example.box for example in self._examples])

    def _set_prior(self, module: NetworkModule) -> None:
        for name in (own.name for own in module.network.layers if isinstance(own, Prior)):
            prior = self._recipe.prior_weight * position_prior(self._usual, module.network, name)
            module.stored_map(name)[0] = self._floats(prior)

    def _batch(self, count: int, rng: Generator, settings: Augmentation, is_whole: bool, progress: float) -> Batch:
        """Whole frames come in smaller batches, so that a step costs about the same."""
        recipe, network = self._recipe, self._recipe.design.main
        share, count = (1.0, max(2, count // 2)) if is_whole else (recipe.view_share, count)
        width, height = whole_cells(network.width * share), whole_cells(network.height * share)
        size = width * views.WORKING_SCALE, height * views.WORKING_SCALE
        is_mining = recipe.mining and progress >= _MINING_FROM
        drawn = (
            [index for index, _ in self._mistakes.draw(rng.binomial(count, recipe.mining), rng)] if is_mining else []
        )
        drawn += self._draw(count - len(drawn), rng)
        own, targets = target_views(
            frames := np.array(drawn), self._boxes[frames], self._sizes[frames], self._stock, size, settings, rng
        )
        easel = self._painter(own)
        return Batch(drawn, targets, easel(whole(own, views.WORKING_SCALE), width, height), easel)

    def _usual_batch(self, count: int, rng: Generator) -> Batch:
        """Like the first of the training. Whole frames and small views give the norms different statistics."""
        recipe, is_gentle = self._recipe, self._recipe.gentle_share == 1
        return self._batch(count, rng, recipe.gentle if is_gentle else recipe.augmentation, is_gentle, 0)

    def _remember(self, batch: Batch, found: Tensor) -> None:
        """A frame is hard as far as the (views, 4) best guesses keep missing every target in its views."""
        fits = paired_iou(found.nan_to_num().cpu().numpy()[:, None], batch.targets.boxes).max(1)
        for index, fit in zip(batch.drawn, fits.tolist(), strict=True):
            self._mistakes.blend(index, 1 - fit, _MEMORY)
